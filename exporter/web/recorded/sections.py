"""The routes of the pages that need only the ledger and prices."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from exporter.service.prices_in_force import PricesInForce
from exporter.web.ledger_reader import LedgerReader
from exporter.web.pages import Section
from exporter.web.recorded.accounts import accounts_page
from exporter.web.recorded.asking import Asker
from exporter.web.recorded.history import cluster_page, history_page
from exporter.web.recorded.statement import statement_page
from exporter.web.recorded.unbilled import unbilled_page


def page_sections(reader: LedgerReader, prices: PricesInForce | None) -> list[Section]:
    # One account's statement should not wait for a report of the whole fleet.
    fleet, account = Asker(reader, prices), Asker(reader, prices)
    routes = {
        "accounts": [
            _route("/accounts", accounts_page, fleet),
            _route("/accounts/{account:[^/]+}", statement_page, account),
        ],
        "unbilled": [_route("/unbilled", unbilled_page, fleet)],
        "history": [
            _route("/history", history_page, fleet),
            _route("/history/{id:[^/]+}", cluster_page, fleet),
        ],
    }
    return [Section(its, path.capitalize(), path, keeps=["period"]) for path, its in routes.items()]


def _route(
    path: str, page: Callable[[Asker, web.Request], Awaitable[web.Response]], asker: Asker
) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        return await page(asker, request)

    return web.get(path, handle)
