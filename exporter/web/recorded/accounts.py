"""`/accounts`: each account's total, beside its forecast, its budget and the month before."""

import asyncio
import time
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import NamedTuple

from aiohttp import web
from attrs import evolve, frozen

from exporter.model.period import Period
from exporter.reports.compare import percent
from exporter.reports.report_formats import by_currency
from exporter.web.calendar import Calendar, chosen_period
from exporter.web.errors import PendingError, RequestError, as_told
from exporter.web.links import Links, redirect
from exporter.web.pages import render
from exporter.web.recorded.asking import Asker
from exporter.web.recorded.summary import Budget, MonthSummary, summarise, summarise_month_before, vcpu_hours
from exporter.web.table import Column, Filter, Table
from exporter.web.wording import UNKNOWN, ShownFigure

_PATIENCE_FOR_EXTRAS = 1.5


class _Extra(NamedTuple):
    """The month before or the forecast, or the error that kept it from the page."""

    summary: MonthSummary | None = None
    error: RequestError | None = None

    def total(self, key: tuple[str, str | None]) -> Decimal | None:
        return self.summary.totals.get(key, Decimal(0)) if self.summary else None


@frozen
class AccountRow:
    """An account's figures in one currency. A correction in another currency gives it a second row."""

    account: str
    name: str | None
    currency: str | None
    clusters: int
    vcpu_hours: ShownFigure
    total: Decimal | None
    forecast: Decimal | None
    expected: Decimal | None  # for the whole month
    previous: Decimal | None
    budget: Budget | None
    has_exceptions: bool
    is_behind: bool  # The record of one of its clusters has stopped.
    is_gone: bool  # It has an invoice only in the month before.

    @property
    def change(self) -> Decimal | None:
        return None if self.expected is None or self.previous is None else self.expected - self.previous

    @property
    def change_percent(self) -> str:
        return percent(self.previous, self.change).replace("-", "\N{MINUS SIGN}")


def _money(key: str, title: str, value: Callable[[AccountRow], Decimal | None]) -> Column[AccountRow]:
    return Column(key, title, value, numeric=True, unit=lambda row: row.currency or "")


_ACCOUNTS = Table[AccountRow](
    id="accounts",
    columns=[
        Column("name", "Account", lambda row: (row.name or row.account).lower()),
        Column("clusters", "Clusters", lambda row: row.clusters, numeric=True),
        Column("hours", "vCPU-hours", lambda row: row.vcpu_hours.value, numeric=True),
        _money("total", "Total", lambda row: row.total),
        _money("forecast", "Forecast", lambda row: row.forecast),
        _money("previous", "Month before", lambda row: row.previous),
        _money("change", "Change", lambda row: row.change),
        Column("budget", "Budget", lambda row: row.budget and row.budget.percent, numeric=True),
    ],
    default_sort="-total",
    tie=lambda row: (-(row.vcpu_hours.value or 0), row.account, row.currency or ""),
    text=lambda row: f"{row.account} {row.name or ''} {row.currency or ''}",
    filters=[
        Filter("over_budget", "Over budget", lambda row: row.budget and row.budget.is_passed, "bad"),
        Filter("exceptions", "With exceptions", lambda row: row.has_exceptions, "warn"),
        Filter("new", "New", lambda row: row.previous == 0 and row.total),
        Filter("gone", "Gone", lambda row: row.is_gone),
    ],
    page_size=50,
)
_PROBLEMS = Table.in_order("problems")


async def accounts_page(asker: Asker, request: web.Request) -> web.Response:
    links = Links(request)
    if account := asker.viewer.sole_account:
        return redirect(links.to("accounts", account, period=links.query.get("period")))
    found = await asker.ask(summarise, chosen_period(links.query, time.time()))
    summary, calendar = found.value, found.calendar
    forecast = previous = _Extra()
    # A running month has a forecast before its first record, if some cluster lives on from the month before.
    if summary.report.prices and (summary.is_on_record or (calendar.is_running and found.recorded_until)):
        forecast, previous = await asyncio.gather(_forecast(asker, calendar), _month_before(asker, calendar))
    has_forecast = any(forecast)
    behind = {account for cluster in found.unrecorded for account in cluster.accounts}
    rows = await asyncio.to_thread(_rows, summary, forecast, previous, behind)
    hidden = {
        "total": not summary.report.prices,
        "forecast": not has_forecast,
        "previous": not any(previous),
        "change": not any(previous),
        "budget": not any(row.budget for row in rows),
    }
    # A column without a title can still be sorted by, so an address holds in every month.
    columns = [evolve(column, title="") if hidden.get(column.key) else column for column in _ACCOUNTS.columns]
    view = await evolve(_ACCOUNTS, columns=columns).view(links, rows)
    errors = [extra.error for extra in (forecast, previous) if extra.error]
    return await render(
        request,
        "recorded/accounts.html",
        found=found,
        price_failure=asker.price_failure,
        view=view,
        hidden=hidden,
        by_currency=by_currency,
        problems=await _PROBLEMS.view(links, enumerate(summary.problems if asker.viewer.is_staff else ())),
        errors=[error for error in errors if not isinstance(error, PendingError)],
        pending=any(isinstance(error, PendingError) for error in errors),
    )


async def _forecast(asker: Asker, calendar: Calendar) -> _Extra:
    has_forecast = calendar.is_running and not calendar.is_closed
    return await _extra(asker, summarise, calendar.period, True) if has_forecast else _Extra()


async def _month_before(asker: Asker, calendar: Calendar) -> _Extra:
    if calendar.is_closed and calendar.period.previous not in calendar.closed:
        return await _extra(asker, summarise_month_before, calendar.period)
    return await _extra(asker, summarise, calendar.period.previous)


async def _extra(asker: Asker, job: Callable[..., MonthSummary], period: Period, *forecast: bool) -> _Extra:
    try:
        summary = (await asker.ask(job, period, *forecast, patience=_PATIENCE_FOR_EXTRAS)).value
    except RequestError as error:
        return _Extra(error=as_told(asker.viewer, error))
    return _Extra(summary if summary.is_on_record else None)


def _rows(
    summary: MonthSummary, forecast: _Extra, previous: _Extra, behind: Collection[str]
) -> list[AccountRow]:
    prices = summary.report.prices
    reports = [month.report for month in (previous.summary, forecast.summary, summary) if month]
    names = {
        (invoice.account, invoice.currency): invoice.name for report in reports for invoice in report.accounts
    }
    invoiced = {account for account, _ in summary.totals}
    named = {account for account, _ in names}
    names |= {(account, None): None for account in summary.clusters.keys() - named}
    rows = []
    for key, name in names.items():
        account, currency = key
        clusters = summary.clusters.get(account, ())
        living = forecast.summary.clusters.get(account, ()) if forecast.summary else ()
        # An account whose clusters have no record in this month yet has neither gone nor used nothing.
        is_awaited = not clusters and bool(living or account in behind)
        total = summary.totals.get(key, Decimal(0) if prices and not is_awaited else None)
        expected = forecast.total(key) if any(forecast) else total
        rows.append(
            AccountRow(
                account=account,
                name=name,
                currency=currency,
                clusters=len(clusters or living),
                vcpu_hours=UNKNOWN if is_awaited else vcpu_hours(clusters),
                total=total,
                forecast=forecast.total(key),
                expected=expected,
                previous=previous.total(key),
                budget=Budget.of(prices, account, currency, expected),
                has_exceptions=account in summary.with_exceptions,
                is_behind=account in behind,
                is_gone=not (clusters or is_awaited or account in invoiced),
            )
        )
    return rows
