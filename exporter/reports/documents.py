"""A month as the document that was asked for: whole or for one account, and in any format."""

import functools
from collections.abc import Collection, Sequence

import msgspec
import structlog
from attrs import frozen

from exporter.errors import CorruptError, InputError
from exporter.invoicing.closed import STATEMENT
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.ledger.closings import checksum
from exporter.model.machines import LABEL_PREFIX
from exporter.model.period import Period
from exporter.reports import comparison_formats, focus, statement
from exporter.reports.compare import Comparison, Month, compare
from exporter.reports.report_formats import FORMATS, STORED_FORMATS, as_table
from exporter.reports.text import json_text
from exporter.showback.query import DEFAULT_KEYS, Showback, ShowbackQuery
from exporter.showback.split import showback_of

log = structlog.get_logger()

ALL_FORMATS = (*STORED_FORMATS, "html")


@frozen
class Layout:
    output_format: str
    compare: bool = False
    daily: bool = False
    width: int | None = None  # of the terminal, if there is one

    def __attrs_post_init__(self) -> None:
        if self.daily and self.output_format != "focus":
            raise InputError("--detail daily goes with --format focus")
        if self.compare and self.output_format == "focus":
            raise InputError("FOCUS has no place for --compare; choose another format")


class Documents:
    """Works out only what its documents need, and that once for all of them."""

    def __init__(self, months: Months, report: Report, layout: Layout, account: str | None = None) -> None:
        self._months = months
        self._report = report
        self._layout = layout
        self._account = account
        self._period = Period.parse(report.period)
        self._only = None if account is None else report.chosen_accounts(account)
        if report.prices is None and (layout.compare or layout.output_format == "html"):
            raise InputError("an open month needs --prices for that")

    @property
    def accounts(self) -> Collection[str]:
        return self._only or self._statements.keys()

    def report_of(self, account: str | None) -> Report:
        return self._report if account is None else self._statements[account]

    def is_stored(self, account: str | None) -> bool:
        """Whether the text is one that was frozen when the month was closed."""
        layout = self._layout
        is_plain = layout.output_format in STORED_FORMATS and not (layout.compare or layout.daily)
        return self._report.status == "closed" and is_plain and account is None

    def text(self, account: str | None = None) -> str:
        """Of one account, or of all."""
        layout, report = self._layout, self.report_of(account)
        if self.is_stored(account):
            return self._months.closed.body(self._period, layout.output_format)
        if layout.output_format == "html":
            return statement.render(
                [self._statement(each) for each in (self.accounts if account is None else [account])]
            )
        if layout.compare:
            return self._compared(report, self._comparisons_of(account))
        if layout.output_format == "focus":
            return focus.render(report, self._details, self._report.prices, daily=layout.daily)
        if layout.output_format == "json" and account is not None:
            return self._statement_json(account)
        return (
            as_table(report, layout.width)
            if layout.output_format == "table"
            else FORMATS[layout.output_format](report)
        )

    def detail_of(self, account: str) -> Detail:
        return self._details.get(account, Detail())

    def changes_of(self, account: str) -> Sequence[Comparison]:
        """An open month with no clusters is one from before the record began, so its total of 0 is not a fact."""
        is_comparable = self._previous.status == "closed" or self._had_clusters_before
        return self._comparisons_of(account) if is_comparable else ()

    def showback(self, query: ShowbackQuery) -> Showback:
        return showback_of(self._months, self._report, query, self._details)

    def _compared(self, report: Report, comparisons: Sequence[Comparison]) -> str:
        if self._layout.output_format == "json":
            return json_text(msgspec.to_builtins(report) | {"comparisons": msgspec.to_builtins(comparisons)})
        return (
            comparison_formats.as_csv if self._layout.output_format == "csv" else comparison_formats.as_text
        )(report, comparisons)

    def _statement(self, account: str) -> statement.Statement:
        digest = checksum(self._statement_json(account))
        return statement.Statement(
            self._statements[account],
            self.detail_of(account),
            self.changes_of(account),
            digest,
            self._showbacks(account),
        )

    def _showbacks(self, account: str) -> list[Showback]:
        """A forecast has none, since nobody knows who will hold its capacity."""

        def by(*keys: str) -> Showback:
            return self.showback(ShowbackQuery(keys, account))

        if self._report.status == "forecast":
            return []
        try:
            first = by(*DEFAULT_KEYS)
        except CorruptError as error:  # Showback is never in the bill's way.
            log.warning("a statement goes without showback", account=account, error=str(error))
            return []
        if not any(row.key.kind in ("workload", "idle") and row.amount is not None for row in first.rows):
            return []
        return [*(by(LABEL_PREFIX + key) for key in first.label_keys), first]

    def _statement_json(self, account: str) -> str:
        if self._report.status == "closed":
            return self._months.closed.body(self._period, STATEMENT + account)
        return FORMATS["json"](self._statements[account])

    def _comparisons_of(self, account: str | None) -> Sequence[Comparison]:
        if account is None:
            return [each for its in self._comparisons.values() for each in its]
        return self._comparisons.get(account, ())

    @functools.cached_property
    def _statements(self) -> dict[str, Report]:
        return self._months.statements(self._report)

    @functools.cached_property
    def _details(self) -> dict[str, Detail]:
        return self._months.details(self._report, self._only)

    @functools.cached_property
    def _previous(self) -> Report:
        return self._months.previous(self._report, self._account)

    @functools.cached_property
    def _had_clusters_before(self) -> bool:
        records, period = self._months.records, self._period.previous
        return any(records.lifetime(each).overlaps(period.start, period.end) for each in records.objects)

    @functools.cached_property
    def _comparisons(self) -> dict[str, list[Comparison]]:
        months, previous = self._months, self._previous
        before, after = (
            Month(previous, months.details(previous, self._only)),
            Month(self._report, self._details),
        )
        found: dict[str, list[Comparison]] = {}
        for each in compare(before, after, months.records.now, self._only):
            found.setdefault(each.account, []).append(each)
        return found
