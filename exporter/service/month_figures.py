"""The running month's figures, worked out with the functions of `report` and `unbilled`."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal

import msgspec
from msgspec import Struct

from exporter.invoicing.months import Months
from exporter.invoicing.report import Report
from exporter.invoicing.statement import statements
from exporter.ledger.database import Database
from exporter.model.period import Period
from exporter.rating.money import total
from exporter.rating.prices import Prices
from exporter.rating.rate import tier_counts
from exporter.rating.tariff import Tariff
from exporter.reports.unbilled import unbilled_episodes
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.usage.episodes import DEFAULT_MIN_DURATION
from exporter.usage.records import Records


class AccountMonth(Struct, frozen=True):
    """An amount is None where it is unknown."""

    account: str
    currency: str
    charge: Decimal | None
    forecast: Decimal | None
    unbilled: Decimal | None


class MonthFigures(Struct, frozen=True):
    period: str
    ledger: str  # tells one ledger from another
    accounts: Sequence[AccountMonth]
    exceptions: dict[str, int]  # by account
    tiers_reached: Sequence[tuple[tuple[str, str | None, str], int]]  # the items of TierCounts


def short_digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def read_figures(location: str | None, prices: Prices) -> MonthFigures:
    with Database(location, "read_unchecked") as database, database.reading() as connection:
        return month_figures(Months(connection, int(time.time())), prices)


def month_figures(months: Months, prices: Prices) -> MonthFigures:
    period = Period.containing(months.records.now)
    so_far = months.report(period, prices, DEFAULT_MAX_GAP)
    forecast = months.report(period, prices, DEFAULT_MAX_GAP, forecast=True)
    reached = tier_counts(so_far.charges())

    open_amounts = defaultdict[str, list[Decimal | None]](list)
    for episode in unbilled_episodes(months, period, prices, DEFAULT_MAX_GAP, DEFAULT_MIN_DURATION, reached):
        if episode.state == "open":
            open_amounts[episode.account].append(episode.amount)
    own_parts = statements(so_far)
    silent = months.records.accounts_of(lifetime.id for lifetime in months.records.silent(DEFAULT_MAX_GAP))
    unbilled = {
        (account, Tariff(prices, account).currency): _unbilled(
            open_amounts[account], own_parts.get(account), is_recorded=account not in silent
        )
        for account in own_parts.keys() | open_amounts.keys()
    }
    charges, forecasts = _totals(so_far), _totals(forecast)
    return MonthFigures(
        str(period),
        _ledger_name(months.records),
        [
            AccountMonth(*key, charges.get(key), forecasts.get(key), unbilled.get(key))
            for key in sorted(charges.keys() | forecasts.keys() | unbilled.keys())
        ],
        {account: len(own.exceptions) for account, own in statements(forecast).items()},
        list(reached.items()),
    )


def _totals(report: Report) -> dict[tuple[str, str], Decimal | None]:
    return {(each.account, each.currency): each.total for each in report.accounts if each.currency}


def _unbilled(
    open_amounts: Sequence[Decimal | None], statement: Report | None, *, is_recorded: bool
) -> Decimal | None:
    """That no episode was found means 0 only if the account's Nodes were looked at."""
    was_checked = is_recorded and all(
        row.unbilled_vcpu_seconds is not None
        and row.unverified_seconds + row.incomplete_seconds <= DEFAULT_MAX_GAP
        for row in (statement.clusters if statement else ())
    )
    return total(open_amounts) if open_amounts or was_checked else None


def _ledger_name(records: Records) -> str:
    """The first HostedCluster that it recorded, which is the same by whatever URL or path it is reached."""
    first = min((each for its in records.objects.values() for each in its), key=lambda o: o.id, default=None)
    return short_digest([first.management_id, first.cluster_id, first.uid]) if first else "empty"
