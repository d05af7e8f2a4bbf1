import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.model.workloads import Ref
from exporter.pressure import SIGNALS, evaluate, parse_thresholds, split_flag
from exporter.sources.decode.kubelet import node_stats
from tests.support.kubelet import GIB, filesystem, pod_stats, summary

OTHER_DISK = filesystem(capacity=500 * GIB)


def thresholds(hard="", soft="", grace="", reclaim=""):
    return parse_thresholds(
        split_flag(hard, "<"), split_flag(soft, "<"), split_flag(grace, "="), split_flag(reclaim, "=")
    )


def look(reply, limits=(), previous=None, now=0):
    def identify(pod):
        return Ref("default", "Deployment", pod.name.split("-")[0]), ["scratch"]

    return evaluate(node_stats(json.dumps(reply).encode()), limits, previous, identify, now)


def met_over_time(limits, *free_inodes):
    pressure, met = None, []
    for minute, free in enumerate(free_inodes):
        pressure = look(summary(nodefs=filesystem(inodes_free=free)), limits, pressure, minute * 60)
        met.append(pressure.thresholds[0].met)
    return met


def test_signals():
    levels = look(summary()).levels
    assert levels["memory.available"] == (6 * GIB, 16 * GIB)
    assert levels["pid.available"] == (32000, 32768)
    assert levels["nodefs.inodesFree"] == (600_000, 1_000_000)
    assert "containerfs.available" not in levels


def test_what_the_kubelet_did_not_observe_is_absent_and_meets_nothing():
    limits = thresholds("nodefs.inodesFree<5%,memory.available<1Gi")
    pressure = look({"node": {"fs": filesystem(inodes_free=0, inodes=0)}}, limits)
    assert pressure.levels.keys() == {"nodefs.available"}
    assert [(state.value, state.met) for state in pressure.thresholds] == [(GIB, None)]


def test_thresholds_are_in_the_signals_unit_and_can_be_turned_off():
    limits = thresholds(
        "nodefs.inodesFree<5%, imagefs.inodesFree<150Mi,memory.available<0%,pid.available<100%"
    )
    assert [state.value for state in look(summary(), limits).thresholds] == [50_000, 150 * 2**20]


def test_a_threshold_is_met_strictly_below_it():
    assert met_over_time(thresholds("nodefs.inodesFree<5%"), 50_000, 49_999, 50_000) == [False, True, False]


def test_a_met_threshold_holds_until_the_minimum_reclaim():
    limits = thresholds("nodefs.inodesFree<100", reclaim="nodefs.inodesFree=50")
    assert met_over_time(limits, 120, 99, 120, 149, 150, 120) == [False, True, True, True, False, False]


def test_a_soft_threshold_waits_for_an_unbroken_grace_period():
    limits = thresholds(soft="nodefs.inodesFree<100", grace="nodefs.inodesFree=1m30s")
    assert met_over_time(limits, 9, 9, 500, 9, 9, 9) == [False] * 5 + [True]


@pytest.mark.parametrize(
    ("disks", "expected"),
    [
        ({}, {"nodefs": 222, "imagefs": 222}),
        ({"imagefs": filesystem(available=40 * GIB - 4096)}, {"nodefs": 222, "imagefs": 222}),
        ({"imagefs": OTHER_DISK}, {"nodefs": 22, "imagefs": 200}),
        ({"imagefs": filesystem(available=90 * GIB)}, {"nodefs": 22, "imagefs": 200}),
        (
            {"imagefs": OTHER_DISK, "containerfs": OTHER_DISK},
            {"nodefs": 22, "imagefs": 200, "containerfs": 200},
        ),
        ({"imagefs": OTHER_DISK, "containerfs": filesystem()}, {"nodefs": 222, "containerfs": 222}),
    ],
)
def test_a_workloads_inodes_count_on_the_filesystem_that_holds_them(disks, expected):
    pods = [pod_stats(f"web-{n}", rootfs=100, logs=10, scratch=1, remote=5000) for n in range(2)]
    consumers = look(summary(*pods, **disks)).consumers
    inodes = {
        signal.split(".")[0]: top[0][1] for signal, top in consumers.items() if top and "inodes" in signal
    }
    assert inodes == expected
    assert consumers["nodefs.available"][0][1] == expected["nodefs"] * 1000


def test_only_the_five_largest_workloads_are_kept():
    top = look(summary(*(pod_stats(f"w{n}", rootfs=n) for n in range(8)))).consumers["nodefs.inodesFree"]
    assert [workload.name for workload, _ in top] == ["w7", "w6", "w5", "w4", "w3"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"hard": "nodefs.inodes<5%"}, "unknown signal 'nodefs.inodes'"),
        ({"soft": "memory.available<1Gi"}, "memory.available has no grace period"),
        ({"hard": "memory.available<-1Gi"}, "'-1Gi' is negative"),
        ({"hard": "memory.available<1GB"}, "'1GB' is not a quantity"),
        ({"hard": "memory.available<101%"}, "'101%'"),
        ({"hard": "memory.available>1Gi"}, "SIGNAL<VALUE"),
        ({"hard": "pid.available<1,pid.available<2"}, "twice"),
        ({"grace": "memory.available=soon"}, "'soon' is not a duration"),
        ({"reclaim": "memory.available=-5%"}, "'-5%'"),
    ],
)
def test_a_bad_threshold_is_named(flags, named):
    with pytest.raises(ValueError, match=named):
        thresholds(**flags)


values = st.text("0123456789.%-eMimsh", max_size=6) | st.text(max_size=4)
flags = st.lists(
    st.tuples(st.sampled_from([*SIGNALS, "x"]), st.sampled_from("<=,"), values).map("".join), max_size=2
)


@settings(max_examples=500)
@given(st.lists(flags.map(",".join), min_size=4, max_size=4), st.sets(st.integers(0, 3)))
def test_any_flags_give_usable_thresholds_or_a_value_error(texts, left_out):
    try:
        limits = thresholds(*("" if place in left_out else text for place, text in enumerate(texts)))
    except ValueError:
        return
    assert all(state.value >= 0 for state in look(summary(), limits).thresholds)
