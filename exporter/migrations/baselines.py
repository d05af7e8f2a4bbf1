"""Values each closed month under today's rules, so that an upgrade alone creates no correction.

A correction that was still to be charged must stay, so a baseline leaves out the facts that came after corrections
were last charged. Amendments bear a date. Intervals do not, so a cluster's day that shows late ones enters the baseline
with the quantities that it was closed with.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import filterfalse

from sqlalchemy import Connection, text

from exporter.invoicing import blockers
from exporter.invoicing.closed import BASELINE, Baseline, ClosedMonths
from exporter.invoicing.corrections import charged_for
from exporter.invoicing.detail import Day, Detail, details_of
from exporter.invoicing.measuring import Measurement, cluster_row
from exporter.invoicing.report import Problem
from exporter.ledger.amendments import Amendment
from exporter.ledger.closings import PackedText
from exporter.metering.meters import METERS, OF_MACHINES, VCPU
from exporter.metering.observations import IMPORTED_UID
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER, Span
from exporter.model.times import parse_time
from exporter.rating.corrections import corrections
from exporter.rating.lines import Charge
from exporter.rating.rate import rate_month
from exporter.rating.tariff import Tariff
from exporter.usage.query import digests, timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts

_Days = dict[tuple[str, int], tuple[Day, Sequence[MachineClass]]]  # by cluster ID and start
_NO_DAY = Day(0, 0, 0, 0, 0, 0, ()), ()


def of_month(connection: Connection, period: Period, now: int) -> tuple[list[PackedText], dict[str, str]]:
    """Return the baselines that differ from what was charged, and the digests of the usage that they stand for."""
    month = _Month(Records(connection, now), period)
    records, texts = month.records, []
    measured = Measurement(month.as_charged, month.window, month.stored.prices, ALL_ACCOUNTS)
    due, with_late_record = _by_account(measured.charges(period)), set[str]()
    suspects = month.suspects()
    for account in records.accounts_of(suspects):
        # If its corrections add up to today's usage, whatever came late has been charged.
        if not month.corrected(account) or _seconds(due[account]) != _seconds(month.charged[account]):
            late, charges = month.without_late_record(account, suspects)
            if late:
                due[account] = charges
                with_late_record |= late

    new = defaultdict[str, list[Problem]](list)
    for exception in blockers.not_accepted(measured.exceptions, month.accepted):
        for account in exception.accounts if exception.id not in with_late_record else ():
            new[account].append(exception)
    pending = with_late_record | month.as_charged.unlike_stored
    for account in sorted(due.keys() | month.charged.keys()):
        if any(charge.line.amount is None for charge in due[account]):
            due[account] = month.charged[account]  # Late usage without a price stays an exception.
            pending.update(records.clusters_of(Accounts.named([account])))
        if new[account] or corrections(due[account], month.charged[account]):
            baseline = Baseline(str(max(records.closed)), due[account], new[account])
            texts.append(PackedText.of(BASELINE + account, baseline))
    return texts, digests(records, month.window) | dict.fromkeys(pending, "pending")


def without_amendments(records: Records, is_left_out: Callable[[Amendment], bool]) -> Records:
    changed = {key: made for key, made in records.amendments.items() if any(map(is_left_out, made))}
    return records.assuming({key: list(filterfalse(is_left_out, made)) for key, made in changed.items()})


class _Month:
    def __init__(self, records: Records, period: Period) -> None:
        self.records, self.period, self.window = records, period, records.window(period)
        self.closed = ClosedMonths(records)
        self.stored = self.closed.report(period)
        self.charged, self.accepted = defaultdict[str, list[Charge]](list), list[Problem]()
        for report in (ClosedMonths(records).report(later) for later in self.closed if later >= period):
            self.accepted += report.exceptions
            for charge in charged_for(period, report):
                self.charged[charge.account].append(charge)
        self.marks, self.charged_at = _marks(records), _last_charged_at(self.closed, period)
        closed_at = parse_time(self.stored.closed_at or "")
        self.as_closed = without_amendments(records, lambda amendment: amendment.made_at > closed_at)
        self.as_charged = without_amendments(
            records,
            lambda made: made.made_at >= self.charged_at and self.marks[made.cluster_id] <= made.start_at,
        )

    def corrected(self, account: str) -> list[Charge]:
        return [charge for charge in self.charged[account] if charge.line.kind == "correction"]

    def suspects(self) -> dict[str, int]:
        """The clusters that may have a late record, each with the earliest time that it can bear on."""
        gains = defaultdict[str, Counter[str]](Counter)
        rows = (cluster_row(own, amounts(own.spans)) for own in timelines(self.as_closed, self.window))
        for sign, row in (*((1, row) for row in rows), *((-1, row) for row in self.stored.clusters)):
            known = row.observed_seconds + row.estimated_seconds
            figures = {"known": known, "observed": row.observed_seconds, "amended": row.amended_seconds}
            figures |= {"lived": known + row.incomplete_seconds, "metered": row.cluster_seconds}
            figures |= {"vcpu": row.vcpu_seconds, f"of {row.account}": known}
            gains[row.id].update({name: sign * seconds for name, seconds in figures.items()})
        unmetered = {exception.id for exception in self.stored.exceptions if exception.kind == "unmetered"}
        found = {}
        for key, gain in gains.items():
            is_marked = self.marks[key] < self.window.reach[1]
            if self.stored.rules == 1:
                if self._is_late_in_format_1(key, gain, is_marked):
                    found[key] = -FOREVER
            elif gain["lived"] or gain["metered"]:  # A change of its lifetime left no mark.
                found[key] = -FOREVER
            elif is_marked and (any(gain.values()) or key in unmetered):
                found[key] = self.marks[key] - self.window.max_gap
        return found

    def _is_late_in_format_1(self, cluster_id: str, gain: Counter[str], is_marked: bool) -> bool:
        """Whether the cluster gained usage late. Format 1 had other rules for several objects or an amended end."""
        objects = self.records.objects[cluster_id]
        if any(amendment.ends_lifetime for amendment in self.as_closed.in_force(cluster_id)):
            return is_marked and len(objects) == 1 and gain["known"] > 0
        went_late = any(
            (held.gone_at or 0) > self.charged_at and held.last_seen_at < self.window.reach[1]
            for held in objects
        )
        if (gain["lived"] or gain["metered"]) and (len(objects) == 1 or went_late):
            return True
        is_resized = gain["vcpu"] and not gain["known"] and any(held.uid == IMPORTED_UID for held in objects)
        return is_marked and bool(gain["observed"] > 0 or gain["known"] > 0 or is_resized)

    def without_late_record(self, account: str, suspects: dict[str, int]) -> tuple[set[str], list[Charge]]:
        """The account's clusters that have late days, and its charges with those days as they were closed."""
        prices, scope, corrected = self.stored.prices, Accounts.named([account]), self.corrected(account)
        assert prices
        if self.stored.rules == 1:  # It stored no days.
            return suspects.keys() & self.records.clusters_of(scope), self.charged[account]
        was = _days(self.closed.details(self.stored, [account]).get(account, Detail()))
        today = _days(details_of(self.as_closed, self.window, prices, scope).get(account, Detail()))
        late = set(self._late_days(was, today))
        pending = {(key, day) for key, day in late if day + DAY > suspects.get(key, FOREVER)}
        charged = _days(details_of(self.as_charged, self.window, prices, scope).get(account, Detail()))
        amended = {
            key for key in charged.keys() | today if _seconds_of(charged, [key]) != _seconds_of(today, [key])
        }
        settled = (late | amended) - pending
        gained = _seconds_of(charged, settled) - _seconds_of(was, settled)
        if gained == _seconds(corrected)[VCPU.key] and amended.isdisjoint(pending):
            kept, today, corrected = pending, charged, []
        else:  # Some corrections may be of the pending days. They are known only as lines, which stand for all days.
            kept = late if corrected else pending
        days = [pair for key, pair in was.items() if key in kept]
        days += [pair for key, pair in today.items() if key not in kept]
        metered = _quantities(Tariff(prices, account), self.period, days)
        charges = rate_month(self.period, {account: metered}, prices.of([account]))
        return {key for key, _ in pending}, [*charges, *corrected]

    def _late_days(self, was: _Days, today: _Days) -> Iterator[tuple[str, int]]:
        """Yield the days with a late record. Unlike new rules, a record changes how well the time is known."""
        pairs = {key: (was.get(key, _NO_DAY)[0], today.get(key, _NO_DAY)[0]) for key in was.keys() | today}
        changed = {key for key, (old, new) in pairs.items() if _coverage(old) != _coverage(new)}
        for (key, start), (old, new) in pairs.items():
            if (key, start) in changed:
                if old.seconds > new.seconds or not self._is_in_use_again(key, start):
                    yield key, start
            elif old.vcpu_seconds != new.vcpu_seconds and (
                changed & {(key, start - DAY), (key, start + DAY)} or self._has_samples_near(key, start)
            ):
                yield key, start

    def _is_in_use_again(self, cluster_id: str, day: int) -> bool:
        """Whether imports give the cluster a later lifetime on that day. Format 2 never billed such samples."""
        later = self.records.lifetime(cluster_id).holdings[1:]
        return any(held.uid is None and held.start < day + DAY and held.end > day for held in later)

    def _has_samples_near(self, cluster_id: str, day: int) -> bool:
        start, end = day - self.window.max_gap, day + DAY + self.window.max_gap
        imported = (track for track in self.records.tracks_of(cluster_id) if track.uid == IMPORTED_UID)
        rows = (row for track in imported for row in self.records.reader.rows(track, start, end))
        return any(row[0] < end and row[1] > start for row in rows)


def _last_charged_at(closed: ClosedMonths, period: Period) -> int:
    """When the month's corrections were last charged, which each closing of the next month in line did."""
    nobody = Accounts.named(())
    closed_at = {month: parse_time(closed.report(month, nobody).closed_at or "") for month in closed}
    last, latest = closed_at[period], None
    for month in sorted(closed_at, key=closed_at.__getitem__):
        if latest and month == latest.next:
            last = max(last, closed_at[month])
        latest = max(latest or month, month)
    return last


def _marks(records: Records) -> dict[str, int]:
    """By cluster, the earliest instant that was written since corrections were last charged."""
    scalar, execute = records.connection.scalar, records.connection.execute
    of_clusters = (
        "SELECT cluster_id, min(since) FROM changes JOIN objects ON id = object_id GROUP BY cluster_id"
    )
    marks: dict[str, int] = dict(execute(text(of_clusters)).all())
    # Format 1 had one mark for all. What exporters record during the migration has none, and may have waited a while.
    of_all: int = scalar(text("SELECT created_at FROM hypershift_ledger")) - DAY
    of_all = min(of_all, scalar(text("SELECT changed_since FROM hypershift_ledger")) or FOREVER)
    return {key: min(of_all, marks.get(key, FOREVER)) for key in records.objects}


def _days(detail: Detail) -> _Days:
    return {
        (cluster.id, day.start): (day, detail.classes) for cluster in detail.clusters for day in cluster.days
    }


def _coverage(day: Day) -> object:
    others = Counter[str]()
    for share in day.shares:
        others[share.meter] += 0 if METERS[share.meter] in OF_MACHINES else share.amount
    return day.seconds, day.estimated_seconds, day.incomplete_seconds, day.amended_seconds, +others


def _seconds_of(days: _Days, keys: Iterable[tuple[str, int]]) -> int:
    return sum(days.get(key, _NO_DAY)[0].vcpu_seconds for key in keys)


def _seconds(charges: Iterable[Charge]) -> Counter[str | None]:
    found = Counter[str | None]()
    for charge in charges:
        found[charge.line.meter] += charge.line.seconds
    return found


def _quantities(
    tariff: Tariff, period: Period, days: Iterable[tuple[Day, Sequence[MachineClass]]]
) -> dict[str, dict[Span, defaultdict[MachineClass, Fraction]]]:
    rate_spans = tariff.rate_spans(period.start, period.end)
    found = {
        meter: {time: defaultdict[MachineClass, Fraction](Fraction) for time in rate_spans}
        for meter in METERS
    }
    for day, classes in days:
        times = [time for time in rate_spans if time.overlaps(day.start, day.start + DAY)]
        for share in day.shares:
            meter, machine_class = METERS[share.meter], classes[share.class_index]
            # A rate that was issued again unchanged now has the ID of its first issue, and then either time will do.
            rate_ids = ((span, tariff.rate_id_for(meter, machine_class, span.start)) for span in times)
            time = next((span for span, rate_id in rate_ids if rate_id == share.rate_id), times[-1])
            found[share.meter][time][machine_class] += Fraction(share.amount, meter.scale)
    return found


def _by_account(charges: Iterable[Charge]) -> defaultdict[str, list[Charge]]:
    found = defaultdict[str, list[Charge]](list)
    for charge in charges:
        found[charge.account].append(charge)
    return found
