"""A made-up past for the sample fleet. It varies the fleet's own objects and bills them by the real rules."""

import random
from collections.abc import Iterator
from itertools import pairwise

from attrs import evolve

from exporter.counting.bill import Bill, GuestView, compute_bill
from exporter.counting.sizes import Sizes
from exporter.demo import SAMPLE_LABELS
from exporter.demo.deliveries import seed_deliveries
from exporter.demo.holdings import held_spans
from exporter.fleet.billed import BilledCluster
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.invoicing.amending import amend
from exporter.invoicing.closing import CloseRequest, close_month
from exporter.ledger.amendments import Amendment, AmendmentKind
from exporter.ledger.database import Database
from exporter.ledger.machine_days import write_rolls
from exporter.ledger.showback_days import write_held
from exporter.ledger.writing import record
from exporter.metering.history import Roll
from exporter.metering.observations import DUMP_MANAGEMENT_ID, Observation
from exporter.metering.readings import reading_of
from exporter.model.clusters import Node, NodeClaim
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR, Span, midnight, uncovered
from exporter.rating.price_file import EXAMPLE, load_prices
from exporter.reports.report_formats import render_all
from exporter.sources.dump.load import DEMO, load_dumps
from exporter.sources.services.ec2 import packaged_sizes
from exporter.usage.billed import DEFAULT_MAX_GAP

_WHOLE_MONTHS = 3


def sample_fleet() -> Fleet:
    fleet = Fleet(
        Settings(allocation_labels=SAMPLE_LABELS, records_showback=True), packaged_sizes(), lambda: None
    )
    load_dumps(fleet, [DEMO])
    return fleet


def seed_sample_ledger(location: str, now: int) -> None:
    seed_history(location, sample_fleet(), now)
    seed_decisions(location, now)
    seed_deliveries(location, now)


def seed_history(location: str, fleet: Fleet, now: int) -> None:
    """Write three whole months and the running one. Each month is the same on whatever day this runs."""
    months = [Period.containing(now)]
    for _ in range(_WHOLE_MONTHS):
        months.insert(0, months[0].previous)
    past = [pair for billed in fleet.billed(0) for pair in _past(billed, fleet.sizes, months, now)]
    observations = [observation for observation, _ in past]
    with Database(location, "create") as database, database.writing("bills", "showback") as connection:
        record(connection, observations, DUMP_MANAGEMENT_ID)
        write_rolls(connection, (roll for pair in past for roll in _rolls(*pair)))
        write_held(connection, held_spans(fleet, observations))


def _rolls(seen: Observation, bill: Bill) -> Iterator[Roll]:
    cluster = seen.reading.cluster
    for at in (seen.start, *range(midnight(seen.start) + DAY, seen.end, DAY)):
        yield Roll(cluster.id, cluster.uid, seen.reading.source, at, bill.sightings)


def _past(
    billed: BilledCluster, sizes: Sizes, months: list[Period], now: int
) -> Iterator[tuple[Observation, Bill]]:
    is_youngest = billed.cluster.platform == "KubeVirt"
    created_at = months[0].start + (9 * DAY + 14 * HOUR if is_youngest else 0)
    billed = evolve(billed, cluster=evolve(billed.cluster, created_at=created_at))
    provisions = billed.guest.provisions(0) if billed.guest else None
    today = now - now % DAY
    for month in months:
        chance = random.Random(f"{billed.cluster.id} {month}")
        exporter_down = Span(month.start + 11 * DAY + 9 * HOUR, month.start + 11 * DAY + 9 * HOUR + 2400)
        guest_down = Span(month.start + 5 * DAY, month.start + 5 * DAY + 3 * HOUR)
        orphan_runs = Span(month.start + 17 * DAY + 6 * HOUR, month.start + 21 * DAY + 15 * HOUR)
        changes = {month.start + chance.randrange(0, 28 * DAY, 60) for _ in range(18)}
        edges = {month.start, month.end, guest_down.start, guest_down.end, orphan_runs.start, orphan_runs.end}
        for start, end in pairwise(sorted(changes | edges)):
            varied, view = _varied(billed, chance, with_orphans=orphan_runs.overlaps(start, end))
            if guest_down.overlaps(start, end) and billed.bill.unbilled_vcpus:
                view = GuestView()
            bill = compute_bill(varied.cluster, varied.pools, view, sizes)
            reading = reading_of(varied.cluster, bill, sizes, provisions if view.nodes else None)
            for recorded in uncovered([exporter_down], max(start, created_at), min(end, today)):
                yield Observation(reading, *recorded), bill
    yield Observation(reading_of(billed.cluster, billed.bill, sizes, provisions), today, now), billed.bill


def _varied(
    billed: BilledCluster, chance: random.Random, *, with_orphans: bool
) -> tuple[BilledCluster, GuestView]:
    """Vary the cluster at random: Karpenter's Nodes come and go, and a pool sometimes has one more."""
    sets, cluster = billed.bill.sets, billed.cluster
    assert sets, "every sample cluster has a guest"
    nodes: list[Node] = list(sets.unattributed) if with_orphans else []
    claims: list[NodeClaim] = []
    for node, claim in sets.karpenter:
        for number in range(chance.choice([0, 1, 1, 2])):
            nodes.append(_numbered(node, number))
            claims.append(evolve(claim, name=nodes[-1].name, node_name=nodes[-1].name))
    pools = [evolve(pool, replicas=pool.replicas + chance.choice([0, 0, 1])) for pool in billed.pools]
    for pool in pools:
        present = sets.pools[pool.name]
        more = (_numbered(present[0], number + 1) for number in range(pool.replicas - len(present)))
        nodes += [evolve(node, ready=True) for node in (*present, *more)]
    if cluster.autonode_vcpus == billed.bill.claimed_vcpus:  # Otherwise its status is stuck, and always was.
        cluster = evolve(cluster, autonode_vcpus=sum(claim.vcpus for claim in claims))
    return evolve(billed, cluster=cluster, pools=tuple(pools)), GuestView(nodes, claims)


def _numbered(node: Node, number: int) -> Node:
    """The Node itself for 0, and otherwise a copy with its own name and ID."""
    if not number:
        return node
    provider_id = (
        f"{node.provider_id[:-2]}{number:02}"
        if node.provider_id.startswith("aws")
        else f"{node.provider_id}{number}"
    )
    return evolve(node, name=f"{node.name}{number}", provider_id=provider_id)


def seed_decisions(location: str, now: int) -> None:
    """Amend and close the first two months. The others stay open, so that any price file can be tried on them."""
    later = Period.containing(now).previous.previous
    earlier = later.previous

    def draft(
        month: Period, kind: AmendmentKind, days: range, reason: str, vcpus: int | None, note: str | None
    ) -> Amendment:
        start, end = month.start + days.start * DAY, month.start + days.stop * DAY
        return Amendment(0, "", kind, start, end, vcpus, None, reason, month.end + 9 * HOUR, note)

    orphan_days = range(17, 22)
    amendments = [
        ("globex-web", draft(earlier, "waive", orphan_days, "Karpenter lost the machine", None, None)),
        (
            "globex-web",
            draft(later, "recover", orphan_days, "it ran their pods", None, "A Node without a pool."),
        ),
        (
            "acme-prod",
            draft(later, "add_vcpus", range(7, 10), "support case", -4, "One faulty Node is not charged."),
        ),
    ]
    request = CloseRequest(load_prices(EXAMPLE), DEFAULT_MAX_GAP)
    with Database(location, "write") as database:
        with database.writing() as connection:
            for cluster, amendment in amendments:
                amend(connection, cluster, amendment, DEFAULT_MAX_GAP).store(connection)
        for month in (earlier, later):
            close_month(database, month, request, month.end + DAY + 10 * HOUR, render_all)
