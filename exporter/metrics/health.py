"""The exporter's own series."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from exporter import __version__
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.fleet.views import Tenant, tenant_guests
from exporter.metrics import families as f
from exporter.metrics.clusters import cluster_labels
from exporter.metrics.text import Blocks, Family, Samples, label_pairs

if TYPE_CHECKING:  # --no-ledger should not pay for SQLAlchemy
    from exporter.ledger.recorder import Recorder


def health_blocks(fleet: Fleet, served: int, over_limit: Collection[Tenant], now: float) -> Blocks:
    samples, read_counts = Samples(), fleet.read_counts
    samples.add(f.BUILD_INFO, 1, __version__, str(fleet.settings.shard))
    samples.add(f.GUESTS_ENABLED, fleet.settings.read_guests)
    samples.add(f.READY, fleet.ready)
    samples.add(f.MANAGEMENT_UP, fleet.management_up(now))
    if fleet.listed:
        samples.add(f.CLUSTERS, served, "served")
        samples.add(
            f.CLUSTERS, max(len(fleet.own_clusters()) - served, 0) + len(fleet.without_id()), "waiting"
        )
    counters: Iterable[tuple[Family, Counter[Any]]] = (
        (f.LISTS, read_counts.lists),
        (f.EVENTS, read_counts.events),
        (f.WATCH_ERRORS, read_counts.watch_errors),
        (f.SKIPPED, read_counts.skipped),
        (f.BAD_ANNOTATIONS, read_counts.bad_annotations),
        (f.KUBELET_ERRORS, read_counts.kubelet_errors),
        (f.WORKLOAD_DROPS, read_counts.workload_drops),
    )
    for family, counts in counters:
        for labels, count in counts.items():
            samples.add(family, count, *labels)
    samples.add(f.EC2_ERRORS, read_counts.ec2_errors)
    samples.add(f.TASKS, len(asyncio.all_tasks()))
    samples.add(f.MEMORY_LIMIT, fleet.budget.for_each, "guest")
    samples.add(f.MEMORY_LIMIT, fleet.budget.for_all, "fleet")
    _add_watches(samples, fleet, now)
    for tenant, guest in tenant_guests(fleet).items():
        samples.subject = label_pairs(f.PLANE, ("guest", *tenant))
        samples.add(f.GUEST_MEMORY, guest.share.used)
        if guest.dropped:
            samples.add(f.WORKLOADS_DROPPED, 1, guest.dropped.reason)
        if tenant in over_limit:
            samples.add(f.SERIES_DROPPED, 1)
    return samples.blocks()


def ledger_blocks(recorder: "Recorder", clusters: Collection[BilledCluster]) -> Blocks:
    samples, health = Samples(), recorder.health()
    samples.add(f.LEDGER_UP, health.up)
    samples.add(f.LEDGER_WRITES, health.writes)
    samples.add(f.LEDGER_ERRORS, health.write_errors)
    samples.add(f.LEDGER_PENDING, health.pending_intervals)
    samples.add(f.LEDGER_DROPPED, health.dropped_intervals)
    samples.add(f.LEDGER_LAST_COMMIT, health.last_commit_at)
    samples.add(f.LEDGER_CREATED, health.created_at)
    observed = recorder.vcpu_seconds
    for billed in clusters:
        samples.subject = cluster_labels(billed.cluster)
        samples.add(f.VCPU_SECONDS, observed.get(billed.cluster.key, 0))
    return samples.blocks()


def _add_watches(samples: Samples, fleet: Fleet, now: float) -> None:
    guests = tenant_guests(fleet)
    stores = [(Tenant(), store) for store in fleet.management_stores()]
    stores += [(tenant, store) for tenant, guest in guests.items() for store in guest.stores()]
    ages: dict[tuple[str, str], float] = {}
    objects = Counter[tuple[str, str]]()
    failing = {
        ("guest", *tenant, "Secret", guest.credentials_failure.reason)
        for tenant, guest in guests.items()
        if guest.credentials_failure
    }
    for tenant, store in stores:
        labels = store.origin.plane, store.kind.name
        if store.confirmed_at is not None:
            objects[labels] += len(store.records)
            ages[labels] = max(ages.get(labels, 0), now - store.confirmed_at)
        if store.failure:
            failing.add((store.origin.plane, *tenant, store.kind.name, store.failure.reason))
    for labels, age in ages.items():
        samples.add(f.WATCH_AGE, round(age, 3), *labels)
        samples.add(f.OBJECTS, objects[labels], *labels)
    for *subject, kind, reason in sorted(failing):
        samples.subject = label_pairs(f.PLANE, subject)
        samples.add(f.WATCH_FAILING, 1, kind, reason)
