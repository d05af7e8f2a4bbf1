"""Why an account's total differs from the month before, in causes that add up to the difference.

Changes in usage are valued at the earlier month's prices, and changes of price on the later month's usage.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from msgspec import Struct, to_builtins

from exporter.invoicing.detail import ClusterDetail, Detail
from exporter.invoicing.report import Report
from exporter.metering.meters import METERS
from exporter.model.spans import DAY
from exporter.rating.lines import Invoice, LineKind
from exporter.rating.money import exact_sum, places, rounded
from exporter.rating.price_file import decimals_of
from exporter.reports import changes
from exporter.reports.text import csv_text, json_text, lines, money, table
from exporter.reports.valuation import Usage, Valuation

CauseKind = Literal[
    "came",
    "went",
    "usage",
    "days",
    "prices",
    "currency",
    "terms",
    "charges",
    "credits",
    "corrections",
    "rounding",
]

_OF_LINES: Sequence[tuple[LineKind, CauseKind, str]] = (
    ("discount", "terms", "the discount"),
    ("minimum", "terms", "the charge to reach the minimum"),
    ("charge", "charges", "one-off charges"),
    ("credit", "credits", "credits"),
    ("correction", "corrections", "corrections of earlier months"),
)
_CAUSES_SHOWN = 10
_CSV_COLUMNS = (
    *("period", "status", "account", "currency", "previous_total", "total", "difference"),
    *("kind", "id", "pool", "text", "amount"),
)


class Cause(Struct, frozen=True):
    kind: CauseKind
    text: str
    amount: Decimal
    id: str | None = None  # of the cluster
    pool: str | None = None


class Comparison(Struct, frozen=True):
    """The difference is None, and has no causes, if either total is unknown."""

    account: str
    currency: str
    previous_period: str
    previous_status: str
    previous_total: Decimal | None
    total: Decimal | None
    difference: Decimal | None
    causes: Sequence[Cause]


class Month(NamedTuple):
    report: Report
    details: Mapping[str, Detail]


class _Exact(NamedTuple):
    kind: CauseKind
    text: str
    amount: Fraction
    id: str | None = None
    pool: str | None = None


def compare(
    before: Month, after: Month, now: int, accounts: Collection[str] | None = None
) -> list[Comparison]:
    """One for each account and currency of either month. Both must have prices."""
    invoices = [
        {(each.account, each.currency or ""): each for each in month.report.accounts}
        for month in (before, after)
    ]
    found = []
    for account, currency in sorted(invoices[0].keys() | invoices[1].keys()):
        if accounts is None or account in accounts:
            nothing = Invoice(account, currency, rounded(0, decimals_of(currency)), ())
            old, new = (each.get((account, currency), nothing) for each in invoices)
            found.append(_compare(old, new, before, after, now))
    return found


def _compare(old: Invoice, new: Invoice, before: Month, after: Month, now: int) -> Comparison:
    currency = new.currency or ""
    decimals, difference, causes = decimals_of(currency), None, []
    if old.total is not None and new.total is not None:
        difference = rounded(Fraction(new.total) - Fraction(old.total), decimals)
        exact = _causes(_valuation(old, before), _valuation(new, after), now, decimals)
        causes = [
            Cause(each.kind, each.text, rounded(each.amount, decimals), each.id, each.pool) for each in exact
        ]
        causes = sorted((each for each in causes if each.amount), key=lambda each: -abs(each.amount))
        if rest := Fraction(difference) - exact_sum(each.amount for each in causes):
            is_rebuilt = any(month.details.get(new.account, Detail()).is_rebuilt for month in (before, after))
            text = "rounding" + (
                ", and any facts that came after the month was closed" if is_rebuilt else " to whole units"
            )
            causes.append(Cause("rounding", text, rounded(rest, decimals)))
    return Comparison(
        new.account,
        currency,
        before.report.period,
        before.report.status,
        old.total,
        new.total,
        difference,
        causes,
    )


def _valuation(invoice: Invoice, month: Month) -> Valuation:
    return Valuation(month.report, invoice, month.details.get(invoice.account, Detail()))


def _causes(old: Valuation, new: Valuation, now: int, decimals: int) -> Iterator[_Exact]:
    days, moved, prices = Fraction(), Fraction(), defaultdict[str, Fraction](Fraction)
    for key in sorted(old.clusters.keys() | new.clusters.keys()):
        earlier, later = old.clusters.get(key), new.clusters.get(key)
        difference = new.value_of(key) - old.value_of(key)
        if not (earlier and later):
            event = changes.of_start(later) if later else changes.of_end(old.clusters[key])
            yield _Exact(*event, difference, key)
        elif not (old.is_charged_here and new.is_charged_here):
            moved += difference
        else:
            pair = _Pair(earlier, later, old, new, now)
            yield from pair.causes
            days += pair.days
            for meter, amount in pair.prices.items():
                prices[meter] += amount

    currencies = f"{old.tariff.currency} to {new.tariff.currency}"
    yield _Exact("currency", f"the account's currency changed from {currencies}", moved)
    yield _Exact("days", _days(old, new, now), days)
    for meter, amount in prices.items():
        tiers = ", or the tiers reached," if old.has_tiers(meter) or new.has_tiers(meter) else ""
        yield _Exact("prices", f"the price of {METERS[meter].title}{tiers} changed", amount)
    yield _Exact("terms", "prepaid cover was worth another amount", old.prepaid_value() - new.prepaid_value())
    for line_kind, kind, what in _OF_LINES:
        before, after = (rounded(each.sum_of(line_kind), decimals) for each in (old, new))
        if line_kind in ("discount", "credit"):
            before, after = before.copy_abs(), after.copy_abs()
        text = f"{what} went from {before:,f} to {after:,f}"
        yield _Exact(kind, text, new.sum_of(line_kind) - old.sum_of(line_kind))


class _Pair:
    """A cluster that is in both months. Time that either lacks is valued at the earlier month's average."""

    def __init__(
        self, earlier: ClusterDetail, later: ClusterDetail, old: Valuation, new: Valuation, now: int
    ) -> None:
        self._earlier, self._later, self._old, self._new = earlier, later, old, new
        self._part_of = changes.parts_for(old.usage[earlier.id], new.usage[later.id])
        self.causes: list[_Exact] = []
        # These two are told once for the whole account.
        self.days = Fraction()
        self.prices = defaultdict[str, Fraction](Fraction)
        self._add_time(self._add_parts(self._reprice()), now)

    def _add(self, kind: CauseKind, text: str, amount: Fraction, pool: str = "") -> None:
        self.causes.append(_Exact(kind, text, amount, self._later.id, pool or None))

    def _reprice(self) -> dict[changes.SentenceSubject, Fraction]:
        """Account for prices and exemptions, and return each part's later usage at the earlier prices."""
        values = defaultdict[changes.SentenceSubject, Fraction](Fraction)
        exemptions = defaultdict[tuple[changes.SentenceSubject, bool], Fraction](Fraction)
        for usage, each in self._new.usage[self._later.id].items():
            price = self._old.price_of(self._later.id, usage)
            value = each.value if price is None else each.amount * price
            values[self._part_of(usage)] += value
            if (is_exempt := self._new.is_exempt(usage)) == self._old.is_exempt(usage):
                by_length = value * self._change_by_length(usage) if price else Fraction()
                self.days += by_length
                self.prices[usage[0]] += each.value - value - by_length
            else:
                exemptions[self._part_of(usage), is_exempt] += each.value - value
        for (part, is_exempt), amount in exemptions.items():
            self._add("prices", changes.of_exemption(part, self._later.name, is_exempt), amount, part.pool)
        return values

    def _change_by_length(self, usage: Usage) -> Fraction:
        """At a price for a month, a second costs less in a longer month, though the price is the same."""
        old, new = self._old.period, self._new.period
        chosen = self._old.tariff.rate_for(METERS[usage[0]], usage[1], old.end - 1)
        if not (chosen and chosen.rate.per_month):
            return Fraction()
        return Fraction(old.end - old.start, new.end - new.start) - 1

    def _add_parts(self, values: Mapping[changes.SentenceSubject, Fraction]) -> Fraction:
        """Compare each part in the time in which it is known, and return what a second of all of them cost."""
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        was = defaultdict[changes.SentenceSubject, Fraction](Fraction)
        for usage, each in old.usage[earlier.id].items():
            was[self._part_of(usage)] += each.value
        a_second = lacked_before = lacks_now = Fraction()
        for part in dict.fromkeys([*was, *values]):
            value = values.get(part, Fraction())
            before = list(changes.daily_sizes(part, self._part_of, earlier, old))
            after = list(changes.daily_sizes(part, self._part_of, later, new))
            if not before:
                lacked_before += value - was[part]
                continue
            known_before, known_now = changes.known_seconds(before), changes.known_seconds(after)
            rate = was[part] / known_before
            a_second += rate
            lacked_before += rate * (_seconds(earlier) - known_before)
            lacks_now += rate * (_seconds(later) - known_now)
            resized = value
            if changes.has_kinds(part) and (had := changes.vcpu_seconds(before)):
                resized = was[part] * changes.vcpu_seconds(after) / had
                self._add("usage", changes.of_kind(part, later.name), value - resized, part.pool)
            if amount := resized - rate * known_now:
                self._add("usage", changes.of_size(part, later.name, before, after, old), amount, part.pool)
        self._add(*changes.of_incomplete(earlier, old), lacked_before)
        self._add(*changes.of_incomplete(later, new), -lacks_now)
        return a_second

    def _add_time(self, a_second: Fraction, now: int) -> None:
        earlier, later, old, new = self._earlier, self._later, self._old, self._new
        end = new.period.end
        if new.report.status == "open" and now < end:
            # The record of a living cluster always lags a little.
            is_current = not later.ended and later.end >= now - new.report.max_gap_seconds
            end = later.end if is_current else now
        late, early = earlier.start - old.period.start, end - later.end
        days = (end - new.period.start) - (old.period.end - old.period.start)
        if late and early:
            # Apart, these would be large amounts that cancel, for time that neither month had.
            longer = late - early + days
            self._add(*changes.of_stay(earlier, later, longer > 0), a_second * longer)
        else:
            self._add(*changes.of_start(earlier), a_second * late)
            self._add(*changes.of_end(later), -a_second * early)
            self.days += a_second * days
        absent = old.period.end - earlier.start - _seconds(earlier)
        self._add(*changes.of_absence(earlier, absent, old), a_second * absent)
        absent = later.end - new.period.start - _seconds(later)
        self._add(*changes.of_absence(later, absent, new), -a_second * absent)


def _seconds(cluster: ClusterDetail) -> int:
    return sum(day.seconds for day in cluster.days)


def _days(old: Valuation, new: Valuation, now: int) -> str:
    had, has = ((each.period.end - each.period.start) // DAY for each in (old, new))
    if new.report.status == "open" and now < new.period.end:
        passed = max(now - new.period.start, 0) / DAY
        return f"{passed:.1f} days of {new.period.name} have passed, and {old.period.name} had {had}"
    return f"{new.period.name} has {has} days, and {old.period.name} had {had}"


def signed(amount: Decimal) -> str:
    return f"{amount:+,f}" if amount else f"{amount:f}"


def percent(before: Decimal | None, difference: Decimal | None) -> str:
    if not before or before < 0 or difference is None:
        return ""
    return f"{rounded(100 * Fraction(difference) / Fraction(before), 1):+f}%"


def main_causes(comparison: Comparison) -> list[tuple[str, Decimal]]:
    """The largest, and the rest as one, so that they still add up."""
    causes = comparison.causes
    shown = causes if len(causes) <= _CAUSES_SHOWN + 1 else causes[:_CAUSES_SHOWN]
    found = [(each.text, each.amount) for each in shown]
    if rest := causes[len(shown) :]:
        amount = rounded(exact_sum(each.amount for each in rest), places(rest[0].amount))
        found.append((f"{len(rest)} smaller changes", amount))
    return found


def render(report: Report, comparisons: Sequence[Comparison], output_format: str) -> str:
    if output_format == "json":
        return json_text(to_builtins(report) | {"comparisons": to_builtins(comparisons)})
    return (_as_csv if output_format == "csv" else _as_text)(report, comparisons)


def _as_text(report: Report, comparisons: Sequence[Comparison]) -> str:
    def paragraph(each: Comparison) -> str:
        before = f"{money(each.previous_total) or '?'} in {each.previous_period}"
        status = {"open": " (open)", "forecast": " (forecast)", "closed": ""}[report.status]
        after = f"{money(each.total) or '?'} {each.currency} in {report.period}{status}"
        if each.difference is None:
            return lines(
                f"{each.account}: {before}, {after}. Some usage has no price, so they cannot be compared."
            )
        change = ", ".join(
            filter(None, (signed(each.difference), percent(each.previous_total, each.difference)))
        )
        causes = (f"  {text}: {signed(amount)}" for text, amount in main_causes(each))
        return lines(f"{each.account}: {before}, {after} ({change})", *causes)

    return "\n".join(map(paragraph, comparisons)) or lines("Neither month has an invoice.")


def _as_csv(report: Report, comparisons: Sequence[Comparison]) -> str:
    """A row for each cause, and one with no cause for an account that did not change."""
    rows = []
    for each in comparisons:
        month = report.period, report.status, each.account, each.currency
        causes: list[tuple[object, ...]] = [(c.kind, c.id, c.pool, c.text, c.amount) for c in each.causes]
        rows += [
            (*month, each.previous_total, each.total, each.difference, *c) for c in causes or [(None,) * 5]
        ]
    return csv_text(_CSV_COLUMNS, rows)


def beside_last_month(report: Report, previous: Report, width: int | None) -> str:
    """Each account's total. The largest changes come first, since a mistake is most likely among them."""
    before, after = (
        {(i.account, i.currency or ""): i.total for i in each.accounts} for each in (previous, report)
    )
    rows = []
    for key in before.keys() | after.keys():
        old, new = before.get(key, Decimal(0)), after.get(key, Decimal(0))
        change, share = None, Fraction(2)
        if old is not None and new is not None:
            change = rounded(Fraction(new) - Fraction(old), max(places(old), places(new)))
            share = abs(Fraction(change)) / (max(abs(Fraction(old)), abs(Fraction(new))) or 1)
        cells = [money(totals[key]) if key in totals else "-" for totals in (before, after)]
        note = "new" if key not in before else "gone" if key not in after else percent(old, change)
        rows.append(((-share, key), [*key, *cells, None if change is None else signed(change), note]))
    last = previous.period + ("" if previous.status == "closed" else " (open)")
    figures = (last, report.period, "Change", "")
    ordered = (cells for _, cells in sorted(rows, key=lambda row: row[0]))
    return table(("Account", "Currency", *figures), ordered, figures, width) if rows else ""
