"""Classes and meters, from Kubernetes objects to a usage query."""

import random
import time
from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec.structs import replace

from exporter.metering.limits import EXACT_CHANGES, MAX_ITEMS, SLOT_SECONDS
from exporter.metering.tracker import Tracker
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from exporter.rating.prices import Rate
from tests.support.fleets import FedFleet, altered
from tests.support.objects import hosted_cluster, node, node_claim, node_pool, size_config
from tests.unit.ledger.helpers import APRIL, HOUR, MAY, PRICES, T0, Writer, reading


def record_an_hour(ledger, management, guest, **settings):
    [billed] = FedFleet([hosted_cluster(id="c1"), *management], guest, **settings).fleet.billed(
        time.monotonic()
    )
    ledger.write(billed.reading, T0, T0 + HOUR, departed=True)


def claimed(name, cpu, instance_type, **capacity):
    labels = {
        "karpenter.sh/nodepool": "batch",
        "karpenter.sh/capacity-type": "spot",
        "kubernetes.io/arch": "arm64",
        "node.kubernetes.io/instance-type": instance_type,
    }
    machine = altered(node(name), "status.capacity", {"cpu": str(cpu), **capacity})
    return [machine, node_claim(name, cpu, node=name, labels=labels)]


def test_a_pool_has_the_class_of_its_spec_and_karpenter_that_of_its_claim(ledger):
    pool = node_pool(replicas=2, labels={"team": "blue", "other": "x"})
    record_an_hour(ledger, [pool], claimed("k", 8, "c6g.2xlarge"), meter_labels={"team"})
    keys = "component pool karpenter_pool instance_type arch capacity_type platform region label:team label:other"
    assert ledger.usage(*keys.split()) == {
        ("karpenter", "", "batch", "c6g.2xlarge", "arm64", "spot", "AWS", "us-east-1", "", ""): 8,
        ("nodepools", "workers", "", "m5.xlarge", "amd64", "on-demand", "AWS", "us-east-1", "blue", ""): 8,
    }
    meters = {meter: ledger.usage(meter=meter)[()] for meter in ("cluster", "node", "memory", "gpu")}
    assert meters == {"cluster": 1, "node": 3, "memory": 2 * 16 + 16, "gpu": 0}


@pytest.mark.parametrize(
    ("path", "value", "capacity_type"),
    [
        ("spec.platform.aws.placement", {"marketType": "Spot"}, "spot"),
        ("metadata.annotations", {"hypershift.openshift.io/enable-spot": "true"}, "on-demand"),
        (
            "spec.platform.aws.placement",
            {"capacityReservation": {"preference": "CapacityReservationsOnly"}},
            "reserved",
        ),
        ("spec.platform.aws.placement", {"marketType": "CapacityBlocks"}, "reserved"),
        ("spec.platform.aws.placement", {"capacityReservation": {"id": "cr-1"}}, "reserved"),
        ("spec.platform.aws.placement", {"capacityReservation": {"preference": "Open"}}, "on-demand"),
    ],
)
def test_a_pools_capacity_type(ledger, path, value, capacity_type):
    record_an_hour(ledger, [altered(node_pool(), path, value)], [])
    assert ledger.usage("capacity_type") == {(capacity_type,): 8}


def test_gpus_are_the_instance_types_and_only_otherwise_the_nodes(ledger):
    guest = [
        *claimed("sliced", 96, "p4d.24xlarge", **{"nvidia.com/gpu": "56"}),
        *claimed("fraction", 2, "g6f.large", **{"nvidia.com/gpu": "1"}),
        *claimed("new", 4, "z9.gpu", **{"amd.com/gpu": "2", "memory": "1536Mi"}),
    ]
    record_an_hour(ledger, [], guest)
    assert ledger.usage("instance_type", meter="gpu") == {
        ("g6f.large",): Fraction(1, 8),
        ("p4d.24xlarge",): 8,
        ("z9.gpu",): 2,
    }
    assert ledger.usage("instance_type", meter="memory")["z9.gpu",] == Fraction(3, 2)


def test_a_meter_that_was_not_recorded_is_unknown_and_an_exception_only_if_it_has_a_price(ledger):
    record_an_hour(ledger, [node_pool(size="z9"), size_config({"z9": "4"})], None)
    assert (ledger.usage(), ledger.usage(meter="node"), ledger.usage(meter="gpu")) == (
        {(): 8},
        {(): 2},
        {(): None},
    )
    ledger.amend(T0, account="acme")
    assert ledger.report().exceptions == []
    with_gpus = replace(PRICES, rates=[*PRICES.rates, Rate("gpu", 0, Decimal(1), Decimal(1))])
    assert [each.kind for each in ledger.report(prices=with_gpus).exceptions] == ["unmetered"]


def test_a_gap_has_the_classes_of_the_lower_neighbour_and_of_the_earlier_on_a_tie(ledger):
    def of_type(name, vcpus):
        return reading(
            0, nodes=[Node("k", vcpus)], claims=[NodeClaim("k", vcpus, "k", labels=MachineLabels("", name))]
        )

    for hour, (name, vcpus) in enumerate([("large", 16), ("first", 4), ("second", 4)]):
        ledger.write(
            of_type(name, vcpus), T0 + 2 * hour * HOUR, T0 + (2 * hour + 1) * HOUR, departed=hour == 2
        )
    assert ledger.usage("instance_type", "quality")["first", "estimated"] == 8
    assert ledger.usage("instance_type") == {("large",): 16, ("first",): 12, ("second",): 4}


SIZES = [reading(seed=seed) for seed in range(1, 65)]


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_guest_that_flaps_each_second_costs_few_rows_and_its_sum_is_exact(ledger, replicas):
    chance, writers, truth = random.Random(2), [Writer(ledger) for _ in range(replicas)], []
    for second in range(2 * SLOT_SECONDS + 100):
        now = chance.choice(SIZES)
        truth.append(now.state.vcpus)
        if second == 400 and replicas > 1:
            writers[1] = Writer(ledger)  # a restart, after which it writes some seconds exactly
        for number, writer in enumerate(writers):
            writer.see(second, second, now)
            if second % 20 == 10 * number:
                writer.commit()
    for writer in writers:
        writer.see(len(truth), len(truth)).commit(final=True)
    [row] = ledger.report().clusters
    assert (row.vcpu_seconds, row.observed_seconds) == (sum(truth), len(truth))
    assert ledger.usage(end=T0 + SLOT_SECONDS)[()] * HOUR == sum(truth[:SLOT_SECONDS])
    assert ledger.rows() <= (2 + replicas) * (EXACT_CHANGES + 2)


def test_a_guest_that_comes_and_goes_each_second_costs_few_rows_too(ledger):
    writer, both = Writer(ledger), [reading(seed=4), reading(seed=8, guest=False)]
    for second in range(SLOT_SECONDS):
        writer.see(second, second, both[second % 2])
    writer.see(SLOT_SECONDS, SLOT_SECONDS + 1).commit()
    assert (ledger.report().clusters[0].vcpu_seconds, ledger.rows() <= EXACT_CHANGES + 2) == (
        14 * SLOT_SECONDS,
        True,
    )


def test_a_flapping_guest_pushes_nobody_out_of_the_queue_while_the_ledger_is_away(ledger):
    writer, calm = Writer(ledger), reading(id="calm")
    writer.tracker = Tracker(max_pending=100)
    for second in range(3 * SLOT_SECONDS):
        writer.see(second, second, SIZES[second % 2], calm)
    writer.see(3 * SLOT_SECONDS, 3 * SLOT_SECONDS + 1).commit()
    assert writer.tracker.dropped == 0
    assert [row.vcpu_seconds for row in ledger.report().clusters] == [9.5 * 1800, 8 * 1800]


def test_countless_classes_are_folded_and_keep_their_sums(ledger):
    count = 3 * MAX_ITEMS
    nodes = [Node(f"k{n}", n + 1, memory_mib=1024) for n in range(2 * count)]
    claims = [NodeClaim(f"k{n}", n + 1, f"k{n}", labels=MachineLabels(f"pool-{n}")) for n in range(count)]
    ledger.write(reading(0, nodes=nodes, claims=claims), APRIL.end - HOUR, MAY.start, departed=True)
    assert ledger.sql("SELECT count(*) FROM items")[0][0] < 2 * MAX_ITEMS + 20
    ledger.amend(APRIL.end - HOUR, APRIL.end, kind="recover")
    sums = [ledger.usage(meter=meter, start=APRIL.end - HOUR)[()] for meter in ("vcpu", "node", "memory")]
    assert sums == [count * (2 * count + 1), 2 * count, 2 * count]
