"""The sections that `serve` and `console` both have."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from exporter.fleet.fleet import Fleet
from exporter.service.prices_in_force import PricesInForce
from exporter.web.access.identity import viewer_of
from exporter.web.api.clusters import clusters_endpoint
from exporter.web.api.section import ApiSection
from exporter.web.api.workloads import workloads_endpoint
from exporter.web.ledger_reader import LedgerReader
from exporter.web.pages import Section
from exporter.web.slow_reads import SlowReads


def ledger_sections(
    ledger: LedgerReader | None, prices: PricesInForce | None, fleet: Fleet | None = None
) -> list[Section]:
    """The sections in the order of the navigation. `console` has no fleet, and `serve --no-ledger` no ledger."""
    endpoints = [clusters_endpoint(fleet, ledger), workloads_endpoint(fleet, ledger)] if fleet else []
    if not ledger:
        return ApiSection(endpoints).sections()
    # These import SQLAlchemy.
    from exporter.web.api.ledger import ledger_endpoints
    from exporter.web.recorded import accounts, history, statement, unbilled
    from exporter.web.recorded.asking import Asker

    # One account's statement should not wait for a report of the whole fleet, nor staff for customers.
    of_all, of_one, of_customers = (SlowReads(ledger) for _ in range(3))

    def page(
        path: str, make: Callable[[Asker, web.Request], Awaitable[web.Response]], reads: SlowReads
    ) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            viewer = viewer_of(request)
            return await make(Asker(reads if viewer.is_staff else of_customers, prices, viewer), request)

        return web.get(path, handle)

    of_accounts = [
        page("/accounts", accounts.accounts_page, of_all),
        page("/accounts/{account:[^/]+}", statement.statement_page, of_one),
    ]
    of_history = [
        page("/history", history.history_page, of_all),
        page("/history/{id:[^/]+}", history.cluster_page, of_all),
    ]
    return [
        Section(of_accounts, "Accounts", "accounts", keeps=["period"], customer_title="Billing"),
        Section(
            [page("/unbilled", unbilled.unbilled_page, of_all)], "Unbilled", "unbilled", keeps=["period"]
        ),
        Section(of_history, "History", "history", keeps=["period"], customer_title="Clusters"),
        *ApiSection([*ledger_endpoints(ledger, prices), *endpoints]).sections(),
    ]
