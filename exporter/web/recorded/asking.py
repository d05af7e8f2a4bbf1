"""How these pages put a question to the ledger, and what comes with each answer."""

import shlex
import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from attrs import frozen
from sqlalchemy import Connection

from exporter.invoicing.months import Months
from exporter.ledger.database import public_location
from exporter.model.accounts import ALL_ACCOUNTS, Viewer
from exporter.model.period import Period
from exporter.reports.question import Pricing
from exporter.service.prices_in_force import PricesInForce
from exporter.service.watched_files import LoadFailure
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.web.calendar import Calendar
from exporter.web.month import LONGEST_USUAL_LAG
from exporter.web.slow_reads import SlowReads

Value = TypeVar("Value")
_COMMITS_WITHIN = 15


class Unrecorded(NamedTuple):
    since: int
    subject: str
    accounts: set[str]


@frozen
class LedgerAnswer(Generic[Value]):
    value: Value
    calendar: Calendar
    recorded_until: int | None  # when any cluster was last seen
    unrecorded: Sequence[Unrecorded]  # Their record has stopped, so an open month's figures are short.
    ledger_option: str  # `--ledger` for a command to paste, without user or password

    def unrecorded_of(self, account: str | None) -> list[Unrecorded]:
        return [cluster for cluster in self.unrecorded if account is None or account in cluster.accounts]

    def is_latest(self, moment: int) -> bool:
        """Whether `moment` is at the end of a record that is still growing, give or take the shards' commits."""
        return (
            self.calendar.is_running
            and not self.lags
            and moment >= (self.recorded_until or 0) - _COMMITS_WITHIN
        )

    @property
    def lags(self) -> bool:
        """Whether the record stops well short of now, and before the end of this open month."""
        calendar, until = self.calendar, self.recorded_until
        if until is None or calendar.is_closed:
            return False
        return until < calendar.period.end and calendar.now - until > LONGEST_USUAL_LAG


class Asker:
    """Asks for one viewer. The questions to one SlowReads are answered one after another."""

    def __init__(self, reads: SlowReads, prices: PricesInForce | None, viewer: Viewer) -> None:
        self.reader = reads.reader
        self.viewer = viewer
        self._reads = reads
        self._prices = prices

    @property
    def price_failure(self) -> LoadFailure | None:
        return self._prices.failure if self._prices and self.viewer.is_staff else None

    async def ask(
        self, job: Callable[..., Value], period: Period, *arguments: Hashable, patience: float = 5
    ) -> LedgerAnswer[Value]:
        """Call `job(months, pricing, period, *arguments)`. This may raise PendingError."""
        loaded = self._prices.current if self._prices else None
        pricing = Pricing(loaded.prices, loaded.costs) if loaded else None
        read = partial(_read, self.viewer, self.reader.location, job, pricing, period, arguments)
        return await self._reads.get(
            (self.viewer, job, period, *arguments, loaded and loaded.at), read, patience
        )


def _read(
    viewer: Viewer,
    location: str | None,
    job: Callable[..., Value],
    pricing: Pricing | None,
    period: Period,
    arguments: Sequence[object],
    connection: Connection,
) -> LedgerAnswer[Value]:
    months = Months.seen_by(viewer, connection, int(time.time()))
    records = months.records
    starts = [month.start for month in months.closed] + [records.first_start] * bool(records.objects)
    objects = (record for key in records.clusters_of(ALL_ACCOUNTS) for record in records.objects[key])
    return LedgerAnswer(
        job(months, pricing, period, *arguments),
        Calendar(
            period, records.now, Period.containing(min(starts)) if starts else None, frozenset(months.closed)
        ),
        max((record.last_seen_at for record in objects if record.gone_at is None), default=None),
        [] if period in months.closed else _unrecorded(records, period),
        shlex.join(["--ledger", public_location(location)]) if viewer.is_staff else "",
    )


def _unrecorded(records: Records, period: Period) -> list[Unrecorded]:
    """The clusters whose record has stopped, each with the accounts that its unrecorded time would go to."""
    silent = [lifetime.id for lifetime in records.silent(LONGEST_USUAL_LAG, before=period.end)]
    found: dict[str, Unrecorded] = {}
    for timeline in timelines(records, records.window(period), cluster_ids=silent, extent="now"):
        lifetime = timeline.lifetime
        if timeline.spans[-1].end > lifetime.last_seen_at:
            cluster = Unrecorded(lifetime.last_seen_at, lifetime.subject, set())
            found.setdefault(lifetime.id, cluster).accounts.add(timeline.account)
    return list(found.values())
