"""Closes a month past the guards of `close`, and compares one account's report with the whole."""

from exporter.invoicing.months import Months
from exporter.invoicing.statement import statements
from exporter.ledger.changes import begin_batch
from exporter.ledger.closings import save_closing
from exporter.render.report import render_all


def close_regardless(database, period, prices, max_gap, now):
    with database.writing() as connection:
        begin_batch(connection)
        months = Months(connection, now)
        report = checked_report(months, period, prices, max_gap)
        accepted = "accepted" if report.exceptions else None
        closing = months.closed.closing(report, months.details(report), accepted, render_all)
        save_closing(database, connection, closing)
        months = Months(connection, now)
        _compare(
            months.closed.report(period), lambda name: months.report(period, None, max_gap, account=name)
        )
    return report


def checked_report(months, period, prices, max_gap):
    """The open report. Each account must get the same statement when it is worked out alone."""
    report = months.open_report(period, prices, max_gap)
    _compare(report, lambda name: months.open_report(period, prices, max_gap, account=name))
    return report


def _compare(whole, report_of):
    for account, statement in statements(whole).items():
        assert statements(report_of(account))[account] == statement
