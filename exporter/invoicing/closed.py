"""The closed months: what is stored of each, and for which clusters the record has changed since."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from exporter.invoicing import lives_digest, slices
from exporter.invoicing.detail import Detail, details_of
from exporter.invoicing.forecast import month_timelines
from exporter.invoicing.format_1 import with_rates
from exporter.invoicing.report import Report
from exporter.invoicing.statement import numbered
from exporter.ledger import changes, closings
from exporter.ledger.closings import ClosedUnder, Closing, PackedText
from exporter.ledger.errors import CorruptError
from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.period import Period
from exporter.model.times import format_time, parse_time
from exporter.rating.prices import Prices
from exporter.usage.records import Records

Render = Callable[[Report, Mapping[str, Detail]], Iterable[tuple[str, str]]]  # the names and texts to store
_SHARED = "shared"
# The name of an account follows each of these.
_SLICE = "slice:"
_DETAIL = "detail:"
STATEMENT = "statement:"


class ClosedMonths:
    """It holds their periods, in order."""

    def __init__(self, connection: Connection, records: Records) -> None:
        self._connection = connection
        self._records = records
        self._periods = records.closed
        self._reports: dict[tuple[Period, Accounts], Report] = {}

    def __iter__(self) -> Iterator[Period]:
        return iter(self._periods)

    def __len__(self) -> int:
        return len(self._periods)

    def __contains__(self, period: object) -> bool:
        return period in self._periods

    @property
    def corrected_in(self) -> Period | None:
        """Corrections go into the month after the latest closed one."""
        return self._periods[-1].next if self._periods else None

    def body(self, period: Period, name: str) -> str:
        return closings.closed_body(self._connection, period, name)

    def statement_json(self, period: Period, account: str) -> str:
        """Format 1 stored none."""
        return self.body(period, STATEMENT + account)

    def report(self, period: Period, accounts: Accounts = ALL_ACCOUNTS) -> Report:
        """It has at least these accounts' rows, invoices and contracts, and all exceptions and notes."""
        if self._records.closed_under(period).rules == 1:
            accounts = ALL_ACCOUNTS
        key = period, accounts
        if key not in self._reports:
            report = self._reports[key] = self._read(period, accounts)
            if report.rules == 1:
                self._reports[key] = with_rates(report, lambda about: self.prices(Period.parse(about)))
        return self._reports[key]

    def prices(self, period: Period, accounts: Accounts = ALL_ACCOUNTS) -> Prices:
        prices = self.report(period, accounts).prices
        assert prices, "a month cannot close without prices"
        return prices

    def details(self, report: Report, accounts: Collection[str] | None) -> dict[str, Detail]:
        period = Period.parse(report.period)
        wanted = {row.account for row in report.clusters if accounts is None or row.account in accounts}
        if report.rules > 1:
            bodies = closings.closed_bodies(self._connection, period, [_DETAIL + each for each in wanted])
            found = {name[len(_DETAIL) :]: msgspec.json.decode(body, type=Detail) for name, body in bodies}
            if lacking := wanted - found.keys():
                raise CorruptError(f"the closed report of {period} lacks the detail of {min(lacking)!r}")
            return found
        # Format 1 stored no detail. The record without later amendments is as near to it as can be had.
        records, closed_at = Records(self._connection, self._records.now), parse_time(report.closed_at or "")
        for amendments in records.amendments.values():
            amendments[:] = [each for each in amendments if each.made_at <= closed_at]
        billed = {(row.account, row.id) for row in report.clusters}
        timelines = month_timelines(records, records.window(period), report.prices, Accounts.named(wanted))
        return {
            account: replace(
                detail, clusters=[each for each in detail.clusters if (account, each.id) in billed]
            )
            for account, detail in details_of(timelines, report.prices, wanted).items()
        }

    def closing(
        self, report: Report, details: Mapping[str, Detail], accepted_gaps: str | None, render: Render
    ) -> Closing:
        """All that must be stored to close the month of this open report."""
        period, records = Period.parse(report.period), self._records
        closed_at = format_time(records.now)
        closed = replace(
            report,
            status="closed",
            closed_at=closed_at,
            accepted_gaps=accepted_gaps,
            accounts=numbered(report),
        )
        shared, by_account = slices.cut(closed)

        def pack(name: str, value: object) -> PackedText:
            return PackedText.of(name, msgspec.json.encode(value))

        texts = [
            pack(closings.TERMS, ClosedUnder(report.max_gap_seconds, closed_at, report.rules)),
            pack(_SHARED, shared),
            *(pack(_SLICE + name, each) for name, each in by_account.items()),
            *(pack(_DETAIL + name, each) for name, each in details.items()),
            *(PackedText.of(name, text.encode()) for name, text in render(closed, details)),
        ]
        takes_corrections = self.corrected_in in (None, period)
        outdated = [each for each in self if takes_corrections and self._with_other_lives(each, ALL_ACCOUNTS)]
        windows = {each: records.window(each, report.max_gap_seconds) for each in (*outdated, period)}
        return Closing(
            period,
            texts,
            {each: lives_digest.of(records.lives(window), window) for each, window in windows.items()},
            changes.last_batch(self._connection) if takes_corrections else None,
            closings.decisions(self._connection),
        )

    def changed_clusters(
        self, period: Period, accounts: Accounts = ALL_ACCOUNTS, *, leans_on_later_time: bool = True
    ) -> set[str]:
        """Of the accounts' clusters, at least those for which something is new since corrections were charged."""
        window = self._records.window(period)
        marked = changes.changed_before(
            self._connection, window.reach[1] if leans_on_later_time else window.end
        )
        return marked.intersection(self._records.clusters_of(accounts)) | self._with_other_lives(
            period, accounts
        )

    def _with_other_lives(self, period: Period, accounts: Accounts) -> set[str]:
        window, stored = self._records.window(period), closings.lives_digest(self._connection, period)
        return lives_digest.differing(stored, self._records.lives(window, accounts), window)

    def _read(self, period: Period, accounts: Accounts) -> Report:
        if accounts.folded is None:
            return msgspec.json.decode(self.body(period, "json"), type=Report)
        bodies = closings.closed_bodies(self._connection, period, [_SLICE + each for each in accounts.folded])
        return slices.joined(
            msgspec.json.decode(self.body(period, _SHARED), type=Report),
            (msgspec.json.decode(body, type=slices.Slice) for _, body in bodies),
        )
