"""Adds to a month that was closed in format 1 what its stored prices imply, and its report did not yet say."""

from collections.abc import Callable

from msgspec.structs import replace

from exporter.invoicing.report import Report
from exporter.metering.meters import METERS
from exporter.model.machines import MachineClass
from exporter.model.spans import Span
from exporter.model.times import parse_time
from exporter.rating.lines import Line
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import average_list_price, line_rate


def with_rates(report: Report, prices_of: Callable[[str], Prices]) -> Report:
    """`prices_of` gives the prices of the month that a line is about."""

    def completed(account: str, line: Line) -> Line:
        tariff, span = (
            Tariff(prices_of(line.period), account),
            Span(parse_time(line.start), parse_time(line.end)),
        )
        chosen = tariff.rate_for(METERS[line.meter or ""], MachineClass(), span.start)
        assert chosen, "every line of a closed month has a price"
        evenly = {
            (each.start, MachineClass()): each.seconds for each in tariff.rate_spans(span.start, span.end)
        }
        list_price = average_list_price(tariff, chosen, evenly) if chosen.scope == "account" else None
        return replace(
            line, rate=line_rate(chosen), list_price=line.price if list_price is None else list_price
        )

    invoices = [
        replace(each, lines=[completed(each.account, line) for line in each.lines])
        for each in report.accounts
    ]
    return replace(report, accounts=invoices)
