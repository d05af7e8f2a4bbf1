"""Closes a month past the guards of `close`, and checks a report against other ways to work it out."""

from exporter.invoicing.closing import CloseRequest, closing_of
from exporter.invoicing.months import Months
from exporter.invoicing.statement import statements
from exporter.ledger.closings import save_closing
from exporter.reports.report_formats import render_all
from exporter.usage.rolling_up import settle


def close_regardless(database, period, prices, max_gap, now):
    report = checked_report(database, period, prices, max_gap, now)
    request = CloseRequest(prices, max_gap, "accepted" if report.exceptions else None)
    with database.writing() as connection:
        save_closing(database, connection, closing_of(Months(connection, now), report, request, render_all))
        months = Months(connection, now)
        _compare(
            months.closed.report(period), lambda name: months.report(period, None, max_gap, account=name)
        )
    return report


def checked_report(database, period, prices, max_gap, now):
    """The open report. It must be the same without the stored usage, and for each account alone."""
    settle(database, now, until=period.end)
    with database.reading() as connection:
        months = Months(connection, now)
        report = months.open_report(period, prices, max_gap)
        _compare(report, lambda name: months.open_report(period, prices, max_gap, account=name))
        afresh = months.records.assuming(
            {key: months.records.amendments[key] for key in months.records.objects}
        )
        assert Months(connection, now, afresh).open_report(period, prices, max_gap) == report
    return report


def _compare(whole, report_of):
    for account, statement in statements(whole).items():
        assert statements(report_of(account))[account] == statement
