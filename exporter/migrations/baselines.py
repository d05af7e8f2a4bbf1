"""Values each closed month under today's rules, so that an upgrade alone creates no correction.

A correction that was still to be charged must stay. So a baseline leaves out the facts that came after corrections
were last charged. For an amendment that is exact. Intervals bear no date, so a cluster with late ones enters the
baseline with the quantities that its month was closed with.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, delete, select, text, update

from exporter.invoicing import blockers
from exporter.invoicing.closed import BASELINE, SHARED, Baseline, ClosedMonths
from exporter.invoicing.corrections import charged_for
from exporter.invoicing.detail import ClusterDetail, Detail, Share, details_of
from exporter.invoicing.measuring import Measurement, cluster_row
from exporter.invoicing.report import Problem, Report
from exporter.ledger import closings, schema
from exporter.ledger.closings import PackedText
from exporter.ledger.database import Database, is_outdated
from exporter.metering.meters import METERS
from exporter.metering.observations import IMPORTED_UID
from exporter.migrations.format_1_data import Store, move_reports
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER, Span
from exporter.model.times import format_time, parse_time
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge
from exporter.rating.rate import rate_month
from exporter.rating.tariff import Tariff
from exporter.usage.query import digests, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts

_MARKS = text("SELECT cluster_id, min(since) FROM changes JOIN objects ON id = object_id GROUP BY cluster_id")


def note_terms(database: Database, period: Period, connection: Connection) -> bool:
    """Move the month's `max_gap` to its column, and say of each exception which account it is about."""
    if not is_outdated(connection) or closings.closed_periods(connection)[period] is not None:
        return True
    move_reports(database, connection, period)
    shared = dict(closings.closed_bodies(connection, period, [SHARED])).get(SHARED)
    report = msgspec.json.decode(shared or closings.closed_body(connection, period, "json"), type=Report)
    of_month = schema.closings.c.period == str(period)
    connection.execute(update(schema.closings).where(of_month).values(max_gap=report.max_gap_seconds))

    def named(problems: Iterable[Problem]) -> list[Problem]:
        return [
            replace(p, account=p.subject[8:]) if not p.id and p.subject[:8] == "account " else p
            for p in problems
        ]

    if shared:
        texts = schema.closed_texts.c
        connection.execute(
            delete(schema.closed_texts).where(texts.period == str(period), texts.name == SHARED)
        )
        report = replace(report, exceptions=named(report.exceptions), warnings=named(report.warnings))
        closings.save_texts(database, connection, period, [PackedText.of(SHARED, report)])
    return True


def of_month(connection: Connection, period: Period, now: int) -> Store | None:
    is_done = select(schema.closings.c.digests.is_not(None)).where(schema.closings.c.period == str(period))
    if connection.scalar(is_done):
        return None
    records = Records(connection, now)
    closed, window = ClosedMonths(records), records.window(period)
    stored, charged_at = closed.report(period), _last_charged_at(closed, period)
    marks = _marks(records)
    late_amendments = {
        key: late
        for key, its in records.amendments.items()
        if (late := [a for a in its if a.made_at >= charged_at and marks.get(key, FOREVER) <= a.start_at])
    }
    earlier = records.assuming(
        {key: [a for a in records.amendments[key] if a not in late] for key, late in late_amendments.items()}
    )
    measured = Measurement(earlier, window, stored.prices, ALL_ACCOUNTS)
    with_late_record = _with_late_lifetime(records, stored, charged_at) | _with_late_intervals(
        records, stored, marks
    )

    due, charged = _by_account(measured.charges(period)), defaultdict[str, list[Charge]](list)
    accepted: list[Problem] = []
    for report in (ClosedMonths(records).report(later) for later in closed if later >= period):
        accepted += report.exceptions
        for charge in charged_for(period, report):
            charged[charge.account].append(charge)
    for account in records.accounts_of(with_late_record):
        due[account] = _as_closed(earlier, closed, stored, account, charged[account], with_late_record)
    new = defaultdict[str, list[Problem]](list)
    for exception in blockers.not_accepted(measured.exceptions, accepted):
        for account in exception.accounts if exception.id not in with_late_record else ():
            new[account].append(exception)

    texts, through, pending = [], str(max(closed)), with_late_record | late_amendments.keys()
    for account in sorted(due.keys() | charged.keys()):
        if any(charge.line.amount is None for charge in due[account]):
            due[account] = charged[account]  # Late usage without a price stays an exception.
            pending |= set(records.clusters_of(Accounts.named([account])))
        if new[account] or corrections(due[account], charged[account]):
            texts.append(PackedText.of(BASELINE + account, Baseline(through, due[account], new[account])))
    usage = digests(records, window) | dict.fromkeys(pending, "pending")

    def store(database: Database, writer: Connection) -> None:
        if not writer.scalar(is_done):
            closings.save_texts(database, writer, period, texts)
            closings.save_digests(writer, period, usage)

    return store


def _last_charged_at(closed: ClosedMonths, period: Period) -> int:
    """A month took the corrections if it followed the latest that was closed by then."""
    nobody = Accounts.named(())
    closed_at = {month: parse_time(closed.report(month, nobody).closed_at or "") for month in closed}
    last, latest = closed_at[period], None
    for month in sorted(closed_at, key=closed_at.__getitem__):
        if latest and month == latest.next:
            last = max(last, closed_at[month])
        latest = max(latest or month, month)
    return last


def _marks(records: Records) -> dict[str, int]:
    """By cluster, the earliest instant that was written since then. Format 1 had one mark for all."""
    marks: dict[str, int] = dict(records.connection.execute(_MARKS).all())
    of_all = records.connection.scalar(text("SELECT changed_since FROM hypershift_ledger"))
    return marks if of_all is None else {key: min(of_all, marks.get(key, FOREVER)) for key in records.objects}


def _with_late_lifetime(records: Records, stored: Report, charged_at: int) -> set[str]:
    """The clusters that were found, or found to be going or gone, after their time in the month was charged."""
    month, rows = records.window(Period.parse(stored.period)), stored.accounts_by_cluster()

    def is_recorded_only_later(cluster_id: str) -> bool:
        return records.reader.first_recorded(records.tracks_of(cluster_id)) >= month.end

    return {
        held.cluster_id
        for objects in records.objects.values()
        for held in objects
        if held.uid != IMPORTED_UID
        and max(held.last_seen_at, held.gone_at or 0) > charged_at
        and (
            (held.gone_at and held.last_seen_at < month.reach[1])
            or (held.deleting_at or FOREVER) < month.end
            or (
                held.created_at < month.end
                and not rows[held.cluster_id]
                and is_recorded_only_later(held.cluster_id)
            )
        )
    }


def _with_late_intervals(records: Records, stored: Report, marks: Mapping[str, int]) -> set[str]:
    """A mark does not say what was written. But late intervals make more time known, or fill a gap otherwise."""
    month, closed_at = records.window(Period.parse(stored.period)), parse_time(stored.closed_at or "")
    marked = {key for key, since in marks.items() if since < month.reach[1]}
    amended = marked & records.amendments.keys()
    as_closed = records.assuming(
        {key: [a for a in records.amendments[key] if a.made_at <= closed_at] for key in amended}
    )
    rows = (cluster_row(own, amounts(own.spans)) for own in timelines(as_closed, month, cluster_ids=marked))
    gained = defaultdict[str, Counter[str]](Counter)
    for sign, row in (*((1, row) for row in rows), *((-1, row) for row in stored.clusters)):
        known = row.observed_seconds + row.estimated_seconds
        gained[row.id].update(
            observed=sign * row.observed_seconds, known=sign * known, vcpu=sign * row.vcpu_seconds
        )

    def is_late(cluster_id: str) -> bool:
        gain = gained[cluster_id]
        was_imported = any(held.uid == IMPORTED_UID for held in records.objects[cluster_id])
        return (
            gain["observed"] > 0
            or gain["known"] > 0
            or bool(gain["vcpu"] and was_imported and not gain["known"])
        )

    # A meter that was unknown at the month's end may have been estimated since. Format 1 did not bill a cluster
    # that was created anew after an amendment had ended it, so that time is no late fact.
    open_ended = {
        e.id or "" for e in stored.exceptions if e.kind == "unmetered" and e.end == format_time(month.end)
    }
    ended = {
        key for key in amended if stored.rules == 1 and any(a.ends_life for a in records.amendments[key])
    }
    return set(filter(is_late, marked - ended)) | (marked & open_ended)


def _as_closed(
    earlier: Records,
    closed: ClosedMonths,
    stored: Report,
    account: str,
    charged: list[Charge],
    late: set[str],
) -> list[Charge]:
    """The account's month at today's way of pricing, with the `late` clusters as they were closed."""
    period, scope = Period.parse(stored.period), Accounts.named([account])
    was = closed.details(closed.report(period, scope), [account]).get(account)
    if not (was and stored.prices) or was.is_rebuilt:
        return charged
    # What was corrected since is known only as lines, so then no cluster can be told apart.
    corrected = [charge for charge in charged if charge.line.kind == "correction"]
    clusters = [(was, cluster) for cluster in was.clusters if corrected or cluster.id in late]
    if not corrected:
        today = details_of(earlier, earlier.window(period), stored.prices, scope).get(account, Detail())
        clusters += [(today, cluster) for cluster in today.clusters if cluster.id not in late]
    metered = _quantities(Tariff(stored.prices, account), period, clusters)
    return [*rate_month(period, {account: metered}, stored.prices.of([account])), *corrected]


def _quantities(
    tariff: Tariff, period: Period, clusters: Iterable[tuple[Detail, ClusterDetail]]
) -> dict[str, dict[Span, dict[MachineClass, Fraction]]]:
    rate_spans = tariff.rate_spans(period.start, period.end)
    found = {
        meter: {time: defaultdict[MachineClass, Fraction](Fraction) for time in rate_spans}
        for meter in METERS
    }

    def was_charged_at(share: Share, machine_class: MachineClass, moment: int) -> bool:
        """A rate that was issued again unchanged now has the ID of its first issue, and then either will do."""
        return tariff.rate_id_for(METERS[share.meter], machine_class, moment) == share.rate_id

    for detail, cluster in clusters:
        for day in cluster.days:
            times = [time for time in rate_spans if time.overlaps(day.start, day.start + DAY)]
            for share in day.shares:
                its = detail.classes[share.class_index]
                time = next((t for t in times if was_charged_at(share, its, t.start)), times[-1])
                found[share.meter][time][its] += Fraction(share.amount, METERS[share.meter].scale)
    return {meter: {time: dict(sums) for time, sums in its.items()} for meter, its in found.items()}


def _by_account(charges: Iterable[Charge]) -> defaultdict[str, list[Charge]]:
    found = defaultdict[str, list[Charge]](list)
    for charge in charges:
        found[charge.account].append(charge)
    return found
