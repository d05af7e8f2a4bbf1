"""`margin`: what each cluster earned, and what it cost the provider."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import groupby

import msgspec
from attrs import frozen

from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.rating.money import total
from exporter.reports.options import ACCOUNT, FORMAT, MAX_GAP, PERIOD
from exporter.reports.question import Answer, Pricing, Question, safe_name
from exporter.reports.text import csv_text, json_text, lines, money, table
from exporter.showback.margin import Margin, Margins, margins
from exporter.usage.cloud.comparison import Export


@frozen(kw_only=True, slots=False)
class MarginQuestion(Question):
    """Each cluster's revenue beside what its control plane, and its VMs, requested in the management cluster."""

    name = "margin"

    period: Period | None = PERIOD.field()
    account: str | None = ACCOUNT.field()
    format: str = FORMAT.field()
    max_gap: int = MAX_GAP.field()

    def reads_prices(self, months: Months) -> bool:
        """Costs are never frozen with a month."""
        return True

    def result(self, months: Months, pricing: Pricing | None, export: Export | None = None) -> Margins:
        if pricing is None:
            raise InputError("margin needs --prices, with a price file that has `costs`")
        return margins(months, self.month, pricing.prices, pricing.costs, self.max_gap, self.account, export)

    def answer(
        self, months: Months, pricing: Pricing | None, width: int | None = None, export: Export | None = None
    ) -> Answer:
        result = self.result(months, pricing, export)
        name = self.file_name(safe_name(self.account))
        return Answer(render(result, self.format, width), name, tuple(notes(result)))


_FIGURES = ("Revenue", "Cost", "Margin", "Percent")


def render(result: Margins, output_format: str, width: int | None) -> str:
    if output_format == "json":
        return json_text(msgspec.to_builtins({"clusters": result.clusters, "notes": list(notes(result))}))
    if output_format == "csv":
        return csv_text(Margin.__struct_fields__, map(msgspec.structs.astuple, result.clusters))
    if not result.clusters:
        return lines("No usage in that month.")
    rows: list[Sequence[object]] = []
    for currency, group in groupby(result.clusters, key=lambda cluster: cluster.currency):
        clusters = list(group)
        rows += [
            (cluster.account, cluster.name or "(no cluster)", *_figures([cluster]), currency)
            for cluster in clusters
        ]
        rows.append(("All", "", *_figures(clusters), currency))
    return table(("Account", "Cluster", *_FIGURES, "Currency"), rows, _FIGURES, width)


def notes(result: Margins) -> Iterator[str]:
    if result.exceptions:
        yield f"the month has {counted(result.exceptions, 'exception')}; see `close --dry-run`"
    unknown = [cluster for cluster in result.clusters if cluster.id and cluster.cost is None]
    if accounts := sorted(
        {cluster.account for cluster in unknown if cluster.cost_currency != cluster.currency}
    ):
        yield (
            f"{counted(len(accounts), 'account')}, such as {accounts[0]!r}, had no `costs` in the currency that it "
            "is billed in, and nothing is converted; give the account `costs` of its own"
        )
    if unseen := result.unseen:
        yield (
            f"for longer than --max-gap, the control plane of {counted(len(unseen), 'cluster')}, such as "
            f"{unseen[0].name}, is not on record: `serve` on shard 0 did not read the management workloads, "
            "or their detail was pruned"
        )
    yield from _machine_notes(result)


def _machine_notes(result: Margins) -> Iterator[str]:
    if result.clusters and not result.has_cloud_bill:
        yield "the cost leaves out machines in a cloud; the command `margin` adds those on AWS with --cloud-bill"
    if lacking := result.lacking:
        yield (
            f"the export lacks machines, hours or costs of {counted(len(lacking), 'cluster')}, such as "
            f"{lacking[0].name}, so the cost is unknown; `reconcile` shows which"
        )
    if foreign := [
        cluster
        for cluster in result.clusters
        if cluster.machine_cost and cluster.machine_cost_currency != cluster.currency
    ]:
        yield (
            f"the export is in {foreign[0].machine_cost_currency or 'no stated currency'} and nothing is converted, "
            f"so the cost of {counted(len(foreign), 'cluster')}, such as {foreign[0].name}, is unknown"
        )
    if elsewhere := result.elsewhere:
        yield (
            f"the cost of {counted(len(elsewhere), 'cluster')} outside AWS, such as {elsewhere[0].name}, "
            "has no machines but VMs in the management cluster"
        )


def _figures(clusters: Sequence[Margin]) -> tuple[str | None, ...]:
    revenue, margin = (
        total([cluster.revenue for cluster in clusters]),
        total([cluster.margin for cluster in clusters]),
    )
    cost = money(total([cluster.cost for cluster in clusters]))
    if cost is None and any(floors := [_least_cost(cluster) for cluster in clusters]):
        cost = f">={money(total(floors))}"
    percent = None if margin is None else ""
    if margin is not None and revenue and revenue > 0:
        percent = f"{round(100 * Fraction(margin) / Fraction(revenue))}%"
    return money(revenue), cost, money(margin), percent


def _least_cost(margin: Margin) -> Decimal:
    return margin.cost or (margin.cost_currency == margin.currency and margin.recorded_cost) or Decimal(0)
