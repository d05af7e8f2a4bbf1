"""`report`: usage and charges for a month."""

import time
from collections.abc import Iterator

from attrs import evolve, frozen

from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.reports.documents import ALL_FORMATS, Documents, Layout
from exporter.reports.options import FLAG, TEXT, Option, OptionError, choice
from exporter.reports.question import (
    FORMAT,
    MAX_GAP,
    PERIOD,
    Answer,
    Pricing,
    Question,
    blaming,
    file_name,
    safe_name,
)

_WORK_OF_A_DAILY_ROW = 20


@frozen(kw_only=True, slots=False)
class ReportQuestion(Question):
    """A month's usage and charges."""

    name = "report"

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
    format: str = evolve(FORMAT, syntax=choice(ALL_FORMATS)).field()
    max_gap: int = MAX_GAP.field()

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        with blaming("compare" if self.format == "focus" else "detail"):
            self._layout(None)

    @property
    def month(self) -> Period:
        return Period.containing(time.time()) if self.forecast and not self.period else super().month

    def result(self, months: Months, pricing: Pricing | None) -> Report:
        """It may hold other accounts than the one asked for. `documents` gives that one's statement."""
        month, running = self.month, Period.containing(months.records.now)
        if self.forecast and month != running:
            raise OptionError(f"only the running month, {running}, has a forecast", "forecast")
        prices = self.prices(months, pricing)
        return months.report(month, prices, self.max_gap, account=self.account, forecast=self.forecast)

    def documents(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Documents:
        report = self.result(months, pricing)
        report.chosen_accounts(self.account)
        if self.detail == "daily":  # It has at least a row for each cluster and day, and each row is long.
            seconds = sum(
                row.observed_seconds + row.estimated_seconds + row.incomplete_seconds
                for row in report.clusters
            )
            months.records.spend(_WORK_OF_A_DAILY_ROW * seconds // DAY)
        with blaming("compare" if self.compare else "format"):
            return Documents(months, report, self._layout(width), self.account)

    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        documents = self.documents(months, pricing, width)
        shows_problems = self.format == "json" or (self.format == "table" and not self.compare)
        return Answer(
            documents.text(self.account),
            self.file_name(safe_name(self.account)),
            () if shows_problems else tuple(problem_notes(documents.report_of(self.account))),
            is_file=documents.is_stored(self.account) or self.format == "html",
        )

    def file_name(self, account: str) -> str:
        return file_name(self.format, self.month, self.forecast and "forecast", account or self.name)

    def _layout(self, width: int | None) -> Layout:
        return Layout(self.format, self.compare, self.detail == "daily", width)


def problem_notes(report: Report) -> Iterator[str]:
    for noun, found in (("exception", report.exceptions), ("warning", report.warnings)):
        if found and report.status != "closed":
            yield f"{report.period} has {counted(len(found), noun)}; see `close --dry-run`"
