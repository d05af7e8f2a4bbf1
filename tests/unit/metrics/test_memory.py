"""What guests hold is counted truly, and the limits on it cost only the largest their workloads."""

import asyncio
import copy
import gc
import json
import random
import time
import tracemalloc

import pytest

from exporter.fleet.budget import GuestAllowance, MemoryBudget
from exporter.fleet.settings import Settings
from exporter.metrics import collector, workloads
from exporter.metrics.collector import Collector
from exporter.model.kinds import Kind
from exporter.model.memory import small_cache
from exporter.model.times import format_time
from exporter.pressure import evaluate
from exporter.sources.decode.kubelet import kubelet_thresholds, node_stats
from exporter.sources.live.reader import MAX_GUEST_NODE_BYTES, MAX_GUEST_NODES
from tests.bench.fleet import PODS, guest_pod
from tests.support import kubelet, objects
from tests.support.fleets import FedFleet
from tests.support.greedy import greedy_pod

MIB = 2**20


def killed_pod(number):
    statuses = [objects.oom_status(f"c{index}", format_time(time.time()), run=number) for index in range(20)]
    return objects.pod(f"{'k' * 200}{number}", status={"containerStatuses": statuses})


def report_pressure(fed, node):
    stats = node_stats(json.dumps(kubelet.summary()).encode())
    fed.guest.set_pressure(node, evaluate(stats, (), None, fed.guest.plane.identify, 0))


def empty_the_caches():
    for value in gc.get_objects():
        if type(value).__name__ == "_lru_cache_wrapper" and value.__module__.startswith("exporter."):
            value.cache_clear()
    gc.collect()


@pytest.mark.parametrize(
    "make",
    [
        greedy_pod,
        killed_pod,
        guest_pod,
        lambda number: objects.pod(f"bare-{number}"),
        lambda number: objects.pod(f"p{number}", metadata=objects.owned_by("K", "😀" + f"{number:500}")),
        lambda number: objects.volume_claim(f"claim-{number}", "1Gi", "gp3"),
        lambda number: objects.job(f"j{number}", metadata=objects.owned_by("CronJob", f"c{number}")),
    ],
)
def test_the_estimate_is_near_the_real_memory_and_not_below_it(make):
    fed, items = FedFleet(), [*map(make, range(200))]
    scraper = Collector(fed.fleet)
    asyncio.run(scraper.collect())
    empty_the_caches()
    tracemalloc.start()
    try:
        fed.to_guest(*items)
        asyncio.run(scraper.collect())
        empty_the_caches()
        real = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.95 * real < fed.guest.share.used < 2.5 * real


def test_all_that_was_counted_is_given_back():
    fed, rng = FedFleet(guest=objects.karpenter_node("k")), random.Random(1)
    makers = (
        greedy_pod,
        killed_pod,
        guest_pod,
        lambda _: objects.job("backup-1", metadata=objects.owned_by("C", "c")),
    )
    items = [make(number) for make in makers for number in range(5)]
    pods = fed.guest_store(Kind.Pod)
    for _ in range(60):
        fed.to_guest(*rng.sample(items, 3), event=rng.choice(["MODIFIED", "DELETED"]))
        report_pressure(fed, "k")
        with pods.listing():
            for key, record in pods.records.items():
                pods.add_listed(key, record)
        if rng.random() < 0.2:
            fed.scrape()
    assert fed.fleet.budget.workloads.used == fed.guest.share.used > 0

    fed.to_guest(*items, *objects.karpenter_node("k"), event="DELETED")
    fed.guest.set_pressure("k", None)
    fed.wall_time += 2 * 86400
    fed.guest.plane.expire()

    assert fed.scrape().value("exporter_guest_memory_bytes") == fed.fleet.budget.used == 0


def test_a_relist_counts_only_what_has_changed_in_full():
    fed, changed = (
        FedFleet(guest=[*map(greedy_pod, range(20))]),
        FedFleet(guest=[*map(greedy_pod, range(20, 40))]),
    )
    pods, share = fed.guest_store(Kind.Pod), fed.guest.share
    before, growth = share.used, []
    for source in (fed, changed):
        with pods.listing():
            for key, record in source.guest_store(Kind.Pod).records.items():
                pods.add_listed(key, record)
            growth.append(round(share.used / before, 1))
    assert (growth, share.used) == ([1, 2], before)


def test_the_default_limit_has_room_for_twice_the_benchmarks_fleet():
    fed = FedFleet(guest=[*map(guest_pod, range(PODS))])
    assert 0 < 2 * 500 * fed.scrape().value("exporter_guest_memory_bytes") < Settings().max_workload_memory


def test_the_most_nodes_allowed_fit_their_size_limit_while_they_are_listed_again():
    zone, sample = "ap-southeast-2a", 200
    fed = FedFleet(
        guest=[
            objects.node(
                f"ip-10-0-{n}-100.{zone}.compute.internal",
                pool=f"workers-{zone}",
                provider_id=f"aws:///{zone}/i-{n:017}",
            )
            for n in range(sample)
        ]
    )
    nodes = fed.guest.nodes
    with nodes.listing():
        for key, record in nodes.records.items():
            nodes.add_listed(key, record)
        assert 0 < nodes.account.used / sample * MAX_GUEST_NODES < MAX_GUEST_NODE_BYTES


def assert_dropped(series, reason):
    assert series.by("reason", "exporter_workloads_dropped", cluster_name="c1") == {reason: 1}
    assert series.value("exporter_watch_failing", kind="Pod", reason=reason) == 1
    assert not series.select("workload_pods", plane="guest")
    assert not series.select("node_signal_available")
    assert (series.value("cluster_vcpus"), series.value("exporter_guest_memory_bytes")) == (4, 0)


def test_lines_that_would_not_fit_are_never_formatted():
    owner = objects.owned_by("😀" * 500, "😀" * 500)
    pods = [greedy_pod(number, metadata=owner) for number in range(100)]
    fed = FedFleet(guest=[*pods, *objects.karpenter_node("k")], max_guest_memory=4 * MIB)
    assert fed.guest.share.used < 2 * MIB
    tracemalloc.start()
    try:
        series, peak = fed.scrape(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_dropped(series, "guest_memory")
    assert peak < 4 * MIB  # The lines come to 27 MB.


def test_node_stats_count_too():
    fed = FedFleet(guest=objects.karpenter_node("k"), max_guest_memory=MIB)
    for number in range(1000):
        if not fed.guest.dropped:
            report_pressure(fed, f"n{number}" if number else "k")
    assert_dropped(fed.scrape(), "guest_memory")


def test_a_reader_that_has_not_yet_stopped_cannot_make_a_dropped_plane_look_whole():
    fed = FedFleet(guest=[objects.pod("p"), *objects.karpenter_node("k")])
    pods = fed.guest_store(Kind.Pod)
    [(key, record)] = pods.records.items()

    fed.guest.drop_workloads("fleet_memory", "no room")
    pods.put(key, record)
    pods.confirm(time.monotonic(), 60)

    assert_dropped(fed.scrape(), "fleet_memory")
    assert (pods.records, fed.fleet.budget.workloads.used) == ({}, 0)


@pytest.mark.parametrize(
    ("module", "name"), [(workloads, "workload_blocks"), (collector.NodesText, "refresh")]
)
def test_a_fault_in_a_guests_series_costs_only_those(monkeypatch, module, name):
    fed = FedFleet(guest=[objects.pod("p"), *objects.karpenter_node("k")])
    report_pressure(fed, "k")
    monkeypatch.setattr(module, name, None)
    assert_dropped(fed.scrape(), "internal")


class Tenants:
    def __init__(self, budget):
        self.budget, self.shares, self.dropped = budget, {}, []

    def grow(self, name, size, earlier_need=0, purpose="workloads"):
        def drop(reason, _message):
            self.dropped.append((name, reason))
            self.shares.pop(name).close()

        if name not in self.shares:
            self.shares[name] = GuestAllowance(getattr(self.budget, purpose), drop, earlier_need)
        self.shares[name].add(size)
        self.shares[name].enforce()


def test_past_the_sum_the_largest_go_first_and_no_more_than_need_to():
    tenants = Tenants(MemoryBudget(for_each=60, for_all=100))
    for name, size in (("huge", 61), ("large", 50), ("middle", 30), ("small", 20), ("tiny", 1)):
        tenants.grow(name, size)
    assert (tenants.dropped, tenants.budget.used) == (
        [("huge", "guest_memory"), ("large", "fleet_memory")],
        51,
    )


def test_a_guest_that_tries_to_come_back_does_not_push_out_a_smaller_one():
    tenants = Tenants(MemoryBudget(for_each=100, for_all=100))
    tenants.grow("staying", 60)
    tenants.grow("returning", 41, earlier_need=70)
    assert tenants.dropped == [("returning", "fleet_memory")]


def test_other_guests_nodes_cannot_push_out_workloads_that_keep_to_their_half():
    tenants = Tenants(MemoryBudget(for_each=100, for_all=100))
    tenants.grow("pods", 45)
    for name, size in (("most nodes", 30), ("many nodes", 20), ("few nodes", 6)):
        tenants.grow(name, size, purpose="nodes")
    assert (tenants.dropped, tenants.budget.used) == ([("most nodes", "fleet_memory")], 71)


def test_other_guests_workloads_cannot_push_out_nodes_that_keep_to_their_half():
    tenants = Tenants(MemoryBudget(for_each=40, for_all=100))
    tenants.grow("nodes", 45, purpose="nodes")
    for name, size in (("most pods", 30), ("many pods", 20), ("few pods", 6)):
        tenants.grow(name, size)
    assert (tenants.dropped, tenants.budget.used) == ([("most pods", "fleet_memory")], 71)


def test_an_ordinary_guest_loses_nothing_however_the_others_grow():
    tenants, rng = Tenants(MemoryBudget(for_each=500, for_all=1000)), random.Random(1)
    purposes = ("nodes", "workloads")
    for purpose in purposes:
        tenants.grow(("ordinary", purpose), 500 // 11, purpose=purpose)
    for _ in range(2000):
        purpose = rng.choice(purposes)
        tenants.grow((rng.randrange(10), purpose), rng.randrange(300), rng.randrange(900), purpose)
        assert tenants.budget.used == sum(share.used for share in tenants.shares.values()) <= 1000
    assert {name for (name, _), _ in tenants.dropped} == set(range(10))


def test_there_is_room_to_come_back_in_what_is_free_or_within_the_own_half():
    tenants = Tenants(MemoryBudget(for_each=100, for_all=100))
    tenants.grow("pods", 80)
    tenants.grow("nodes", 10, purpose="nodes")

    def room(purpose):
        return max(filter(purpose.has_room_for, range(101)))

    assert (room(tenants.budget.nodes), room(tenants.budget.workloads)) == (40, 10)


@pytest.mark.parametrize("kind", [Kind.Node, Kind.NodeClaim])
def test_a_guest_whose_nodes_or_claims_are_dropped_is_billed_from_status_and_says_why(kind):
    machines = [item for number in range(3) for item in objects.karpenter_node(f"k{number}")]
    fed = FedFleet([objects.hosted_cluster(status_vcpus=20)], machines)
    store = fed.guest_store(kind)
    records = dict(store.records)
    assert fed.scrape().value("cluster_vcpus") == 12

    store.account.add(Settings().max_workload_memory)
    store.account.enforce()
    # Its feed has not yet stopped.
    store.put(*next(iter(records.items())))
    store.confirm(time.monotonic(), 60)

    series = fed.scrape()
    assert series.value("cluster_vcpus") == 20
    assert series.by("kind", "exporter_watch_failing", reason="fleet_memory") == {kind.name: 1}
    [billed] = fed.fleet.last_billed()
    [finding] = [finding for finding in billed.findings(time.time()) if finding.kind == "guest_trouble"]
    assert "--max-workload-memory, 256Mi" in finding.message
    assert "--max-workload-memory" in finding.next_step

    fed.guest.reopen(store)
    store.replace(records)
    assert fed.scrape().value("cluster_vcpus") == 20
    store.confirm(time.monotonic(), 60)
    assert fed.scrape().value("cluster_vcpus") == 12

    fed.fleet.remove_guest(billed.cluster.key)
    fed.guest.reopen(store)
    assert (fed.fleet.budget.used, fed.fleet.budget.nodes.shares) == (0, set())


def test_volumes_that_are_counted_apart_meet_the_limits_too_and_are_then_unknown():
    fed = FedFleet([objects.hosted_cluster()], [objects.volume_claim("data", "5Gi")])
    guest, now = fed.guest, time.monotonic()
    known, records = (
        copy.deepcopy(guest.provisions(now)),
        dict(fed.guest_store(Kind.PersistentVolumeClaim).records),
    )
    guest.drop_workloads("guest_memory", "too many pods")
    assert guest.provisions(now) == {}

    share, (volumes, _services) = guest.count_provisions_apart(0)
    volumes.replace(records)
    volumes.confirm(now, 60)
    assert guest.provisions(now) == {"storage": known["storage"]}
    assert fed.fleet.budget.workloads.used == share.used > 0

    share.add(Settings().max_guest_memory)
    share.enforce()
    assert (guest.provisions(now), fed.fleet.budget.workloads.used) == ({}, 0)


def test_a_cache_is_bounded_by_the_size_of_its_entries():
    cached = small_cache(str.upper)
    assert cached("small") is cached("small")
    for number in range(100):
        cached(f"{'x' * MIB}{number}")
    assert cached.cache_info().currsize <= 2


@pytest.mark.parametrize(
    ("decode", "reply", "cause"),
    [
        (node_stats, kubelet.summary(nodefs=kubelet.filesystem(capacity=10**400)), "64 bits"),
        (node_stats, kubelet.summary(kubelet.pod_stats("p") | {"volume": [{}] * 500_001}), "values"),
        (
            kubelet_thresholds,
            kubelet.configz(evictionSoftGracePeriod={"pid.available": "1s" * 999}),
            "length",
        ),
    ],
)
def test_a_kubelet_cannot_report_what_would_spoil_a_scrape_or_fill_the_memory(decode, reply, cause):
    with pytest.raises(ValueError, match=cause):
        decode(json.dumps(reply).encode())
