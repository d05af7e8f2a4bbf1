"""`report`: usage and charges for a month, whole or for one account, and in any format."""

import functools
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import structlog
from attrs import evolve, frozen

from exporter.errors import CorruptError, OptionError
from exporter.invoicing.closed import STATEMENT
from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.ledger.closings import checksum
from exporter.model.accounts import STAFF, Viewer
from exporter.model.display import counted
from exporter.model.machines import LABEL_PREFIX
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.reports import compare, focus, statement
from exporter.reports.compare import Comparison, ReportWithDetails
from exporter.reports.options import FLAG, FORMAT, MAX_GAP, PERIOD, TEXT, Option, choice
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.report_formats import FORMATS, STORED_FORMATS, as_table
from exporter.reports.text import first_few
from exporter.showback.query import DEFAULT_KEYS, Showback, ShowbackQuery
from exporter.showback.split import showback_of

log = structlog.get_logger()

_WORK_OF_A_DAILY_ROW = 20
_ACCOUNTS_NAMED = 20


@frozen(kw_only=True, slots=False)
class ReportQuestion(Question):
    """A month's usage and charges."""

    name = "report"
    is_for_customers = True

    period: Period | None = PERIOD.field()
    account: str | None = Option(TEXT, "This account's statement, with nothing of any other.").field()
    compare: bool = Option(FLAG, "Explain the change from the month before.", "false").field()
    forecast: bool = Option(
        FLAG, "The whole running month, if every cluster stays as it is.", "false"
    ).field()
    detail: str = Option(
        choice(["monthly", "daily"]),
        "With --format focus, `daily` gives a row for each cluster, day and line.",
        "monthly",
    ).field()
    format: str = evolve(FORMAT, syntax=choice([*STORED_FORMATS, "html"])).field()
    max_gap: int = MAX_GAP.field()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.is_daily and self.format != "focus":
            raise OptionError("--detail daily goes with --format focus", "detail")
        if self.compare and self.format == "focus":
            raise OptionError("FOCUS has no place for --compare; choose another format", "compare")

    @property
    def is_daily(self) -> bool:
        return self.detail == "daily"

    @property
    def month(self) -> Period:
        return Period.containing(time.time()) if self.forecast and not self.period else super().month

    def result(self, months: Months, pricing: Pricing | None) -> Report:
        """The month's report, which may hold other accounts too. `documents` gives one account's statement."""
        month, running = self.month, Period.containing(months.records.now)
        if self.forecast and month != running:
            raise OptionError(f"only the running month, {running}, has a forecast", "forecast")
        prices = self.prices(months, pricing)
        return months.report(month, prices, self.max_gap, account=self.account, forecast=self.forecast)

    def documents(self, months: Months, pricing: Pricing | None) -> "Documents":
        report = self.result(months, pricing)
        report.chosen_accounts(self.account)
        if self.is_daily:  # The answer has at least a row for each cluster and day, and each row is long.
            seconds = sum(
                row.observed_seconds + row.estimated_seconds + row.incomplete_seconds
                for row in report.clusters
            )
            months.records.spend(_WORK_OF_A_DAILY_ROW * seconds // DAY)
        return Documents(self, months, report)

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        viewer = months.records.viewer
        if viewer.accounts is not None and self.account is None:
            if viewer.sole_account:
                return evolve(self, account=viewer.sole_account).answer(months, pricing, width)
            choices = first_few(sorted(viewer.accounts), _ACCOUNTS_NAMED)
            raise OptionError(f"a statement is of one account, so give --account: {choices}", "account")
        documents = self.documents(months, pricing)
        shows_problems = self.format == "json" or (self.format == "table" and not self.compare)
        return Answer(
            documents.text(self.account, width),
            self.file_name(safe_name(self.account), self.is_daily and "daily", self.compare and "compared"),
            () if shows_problems else tuple(problem_notes(documents.report_of(self.account), viewer)),
            is_file=documents.is_stored(self.account) or self.format == "html",
        )

    def file_name(self, account: str = "", *variants: object) -> str:
        return self._file_name(self.month, self.forecast and "forecast", account or self.name, *variants)


class Documents:
    """A report and its statements as text. What they need is worked out lazily, and only once."""

    def __init__(self, question: ReportQuestion, months: Months, report: Report) -> None:
        self._question = question
        self._months = months
        self._report = report
        self._period = Period.parse(report.period)
        self._only = None if question.account is None else report.chosen_accounts(question.account)
        if report.prices is None and (question.compare or question.format == "html"):
            culprit = "compare" if question.compare else "format"
            raise OptionError("an open month needs --prices for that", culprit)

    @property
    def accounts(self) -> Collection[str]:
        return self._only or self._statements.keys()

    def report_of(self, account: str | None) -> Report:
        return self._report if account is None else self._statements[account]

    def is_stored(self, account: str | None) -> bool:
        """Whether the text is one that was frozen when the month was closed."""
        question = self._question
        is_plain = question.format in STORED_FORMATS and not (question.compare or question.is_daily)
        return self._report.status == "closed" and is_plain and account is None

    def text(self, account: str | None, width: int | None = None) -> str:
        """One account's statement, or for None the whole report."""
        form, report = self._question.format, self.report_of(account)
        if self.is_stored(account):
            return self._months.closed.body(self._period, form)
        if form == "html":
            accounts = self.accounts if account is None else [account]
            return statement.render([self._statement(name) for name in accounts])
        if self._question.compare:
            comparisons = self._comparisons.values() if account is None else [self._comparisons[account]]
            return compare.render(report, list(chain.from_iterable(comparisons)), form)
        if form == "focus":
            return focus.render(report, self._details, self._report.prices, daily=self._question.is_daily)
        if form == "json" and account is not None:
            return self._statement_json(account)
        return as_table(report, width) if form == "table" else FORMATS[form](report)

    def detail_of(self, account: str) -> Detail:
        return self._details.get(account, Detail())

    def changes_of(self, account: str) -> Sequence[Comparison]:
        """The comparisons with the month before. There are none if that is open and had no clusters."""
        is_comparable = self._previous.status == "closed" or self._had_clusters_before
        return self._comparisons[account] if is_comparable else ()

    def showback(self, query: ShowbackQuery) -> Showback:
        return showback_of(self._months, self._report, query, self._details)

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
        """The showback by each label, and then by namespace. A forecast has none, since its holders are unknown."""

        def by(*keys: str) -> Showback:
            return self.showback(ShowbackQuery(keys, account))

        if self._report.status == "forecast":
            return []
        try:
            first = by(*DEFAULT_KEYS)
        except CorruptError as error:  # Damaged showback data must not block a statement.
            log.warning("a statement goes without showback", account=account, error=str(error))
            return []
        if not any(row.key.kind in ("workload", "idle") and row.amount is not None for row in first.rows):
            return []
        return [*(by(LABEL_PREFIX + key) for key in first.label_keys), first]

    def _statement_json(self, account: str) -> str:
        if self._report.status == "closed" and self._months.records.viewer.is_staff:
            return self._months.closed.body(self._period, STATEMENT + account)
        return FORMATS["json"](self._statements[account])

    @functools.cached_property
    def _statements(self) -> dict[str, Report]:
        return self._months.statements(self._report)

    @functools.cached_property
    def _details(self) -> dict[str, Detail]:
        return self._months.details(self._report, self._only)

    @functools.cached_property
    def _previous(self) -> Report:
        return self._months.previous(self._report, self._question.account)

    @functools.cached_property
    def _had_clusters_before(self) -> bool:
        records, period = self._months.records, self._period.previous
        return any(
            records.lifetime(cluster_id).overlaps(period.start, period.end) for cluster_id in records.objects
        )

    @functools.cached_property
    def _comparisons(self) -> defaultdict[str, list[Comparison]]:
        before = ReportWithDetails(self._previous, self._months.details(self._previous, self._only))
        after = ReportWithDetails(self._report, self._details)
        by_account = defaultdict[str, list[Comparison]](list)
        for comparison in compare.compare(before, after, self._months.records.now, self._only):
            by_account[comparison.account].append(comparison)
        return by_account


def problem_notes(report: Report, viewer: Viewer = STAFF) -> Iterator[str]:
    for noun, found in (("exception", report.exceptions), ("warning", report.warnings)):
        if found and report.status != "closed":
            yield (
                f"{report.period} has {counted(len(found), noun)}"
                + "; see `close --dry-run`" * viewer.is_staff
            )
