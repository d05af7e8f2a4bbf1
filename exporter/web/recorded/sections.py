"""The routes of the pages that need only the ledger and prices."""

from functools import partial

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
            web.get("/accounts", partial(accounts_page, fleet)),
            web.get("/accounts/{account:[^/]+}", partial(statement_page, account)),
        ],
        "unbilled": [web.get("/unbilled", partial(unbilled_page, fleet))],
        "history": [
            web.get("/history", partial(history_page, fleet)),
            web.get("/history/{id:[^/]+}", partial(cluster_page, fleet)),
        ],
    }
    return [Section(its, path.capitalize(), path, keeps=["period"]) for path, its in routes.items()]
