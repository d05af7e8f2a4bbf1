"""What each cluster accounts for in its account's invoice."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from exporter.invoicing.detail import Detail, rate_id_of, shares_by_cluster
from exporter.invoicing.report import Report
from exporter.rating.lines import Invoice, Line
from exporter.rating.money import from_minor_units, in_minor_units, split_units
from exporter.rating.tariff import Tariff


class Revenue(NamedTuple):
    """Amounts are in the currency's minor unit."""

    currency: str | None
    decimals: int
    # For each cluster of the detail, by meter and rate, less its part of the discount. None if a price is lacking.
    of_clusters: Sequence[Mapping[tuple[str, str], int]] | None
    other_lines: Sequence[tuple[Invoice, Line]]  # which no cluster accounts for

    def money(self, units: int) -> Decimal | None:
        """The minor units as an amount, or None if a price is lacking."""
        return None if self.of_clusters is None else from_minor_units(units, self.decimals)


def revenue_of(report: Report, account: str, invoices: Sequence[Invoice], detail: Detail) -> Revenue:
    """The account's invoice lines, divided into each cluster's part and the lines of no cluster.

    An account has several invoices if corrections are in another currency than this month's usage.
    """
    tariff = Tariff(report.prices, account) if report.prices else None
    currency, decimals = (tariff.currency, tariff.decimals) if tariff else (None, 0)
    other = [
        (invoice, line) for invoice in invoices if invoice.currency != currency for line in invoice.lines
    ]
    own = next(
        (invoice for invoice in invoices if invoice.currency == currency),
        Invoice(account, currency, Decimal(0), ()),
    )
    if tariff is None or own.total is None:
        other += [(own, line) for line in own.lines if line.kind not in ("usage", "exempt", "discount")]
        return Revenue(currency, decimals, None, other)

    amounts, discount = Counter[tuple[int, str, str]](), 0
    for line, shares in shares_by_cluster(own.lines, detail):
        if line.kind == "discount":
            discount -= in_minor_units(line.amount or Decimal(0), decimals)
        elif not shares:
            other.append((own, line))
        for number, amount in shares.items():
            amounts[number, line.meter or "", rate_id_of(line)] += in_minor_units(amount, decimals)
    if discount:
        amounts.subtract(dict(zip(amounts, split_units(discount, list(amounts.values())), strict=True)))
    of_clusters: list[dict[tuple[str, str], int]] = [{} for _ in detail.clusters]
    for (number, meter, rate_id), units in amounts.items():
        of_clusters[number][meter, rate_id] = units
    return Revenue(currency, decimals, of_clusters, other)
