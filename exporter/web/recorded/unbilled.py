"""`/unbilled`: each span in which Nodes ran without being billed, and its worth."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from aiohttp import web

from exporter.invoicing.months import Months
from exporter.invoicing.recoveries import Subtotal, subtotals
from exporter.model.period import Period
from exporter.rating.money import exact_sum
from exporter.reports.question import Pricing
from exporter.reports.report_formats import by_currency
from exporter.reports.unbilled import PricedEpisode, Unbilled, UnbilledQuestion, recover_command
from exporter.usage.episodes import DEFAULT_MIN_DURATION
from exporter.web.calendar import chosen_period
from exporter.web.links import Links
from exporter.web.pages import render
from exporter.web.recorded.asking import Asker
from exporter.web.table import Column, Filter, Table

_EPISODES = Table[PricedEpisode](
    id="episodes",
    columns=[
        Column("name", "Cluster", lambda row: (row.namespace, row.name)),
        Column("start", "When (UTC)", lambda row: row.start, newest_first=True),
        Column("hours", "vCPU-hours", lambda row: row.vcpu_seconds, numeric=True),
        Column("worth", "Worth", lambda row: row.amount, numeric=True, unit=lambda row: row.currency or ""),
        Column("state", "State", lambda row: row.state),
    ],
    default_sort="state",
    tie=lambda row: (-row.vcpu_seconds, row.start, row.id),
    text=lambda row: " ".join(
        [
            f"{row.namespace}/{row.name} {row.id} {row.account}",
            *(f"{node.name} {node.instance_type} {node.provider_id}" for node in row.nodes),
        ]
    ),
    filters=[
        Filter("open", "Open", lambda row: row.state == "open", "bad"),
        Filter("recovered", "Recovered", lambda row: row.state == "recovered"),
        Filter("waived", "Waived", lambda row: row.state == "waived"),
    ],
    page_size=50,
)


class _UnbilledMonth(NamedTuple):
    unbilled: Unbilled
    subtotals: Mapping[str, Subtotal]  # of the accounts that have a recovered episode


async def unbilled_page(asker: Asker, request: web.Request) -> web.Response:
    links = Links(request)
    found = await asker.ask(_read, chosen_period(links.query, time.time()))
    return await render(
        request,
        "recorded/unbilled.html",
        found=found,
        price_failure=asker.price_failure,
        view=await _EPISODES.view(links, found.value.unbilled.episodes),
        recovered=partial(_recovered, found.value.subtotals),
        by_currency=by_currency,
        recover_command=recover_command,
        min_duration=DEFAULT_MIN_DURATION,
    )


def _read(months: Months, pricing: Pricing | None, period: Period) -> _UnbilledMonth:
    question = UnbilledQuestion(period=period)
    unbilled = question.result(months, pricing)
    accounts = {episode.account for episode in unbilled.episodes if episode.state == "recovered"}
    return _UnbilledMonth(unbilled, subtotals(months, period, question.prices(months, pricing), accounts))


def _recovered(known: Mapping[str, Subtotal], episodes: Iterable[PricedEpisode]) -> dict[str, Decimal | None]:
    """How much the recovered episodes raised the invoices, in each currency."""
    worths = defaultdict[tuple[str, str | None], list[Decimal | None]](list)
    for episode in episodes:
        worths[episode.account, episode.currency].append(episode.amount)
    return by_currency(
        (
            known[account].raised_by(exact_sum(amounts))
            if account in known and None not in amounts
            else None,
            currency,
        )
        for (account, currency), amounts in worths.items()
    )
