"""The sections that `serve` and `console` both have."""

from functools import partial

from aiohttp import web

from exporter.fleet.fleet import Fleet
from exporter.service.prices_in_force import PricesInForce
from exporter.web.api.clusters import clusters_endpoint
from exporter.web.api.section import ApiSection
from exporter.web.ledger_reader import LedgerReader
from exporter.web.pages import Section


def ledger_sections(
    ledger: LedgerReader | None, prices: PricesInForce | None, fleet: Fleet | None = None
) -> list[Section]:
    """In the order of the navigation. Only `serve` has a fleet, and only with --no-ledger has it no ledger."""
    endpoints = [clusters_endpoint(fleet)] if fleet else []
    if not ledger:
        return [ApiSection(endpoints).section()]
    # These import SQLAlchemy.
    from exporter.web.api.ledger import ledger_endpoints
    from exporter.web.recorded import accounts, history, statement, unbilled
    from exporter.web.recorded.asking import Asker

    # One account's statement should not wait for a report of the whole fleet.
    of_all, of_one = Asker(ledger, prices), Asker(ledger, prices)
    routes = {
        "accounts": [
            web.get("/accounts", partial(accounts.accounts_page, of_all)),
            web.get("/accounts/{account:[^/]+}", partial(statement.statement_page, of_one)),
        ],
        "unbilled": [web.get("/unbilled", partial(unbilled.unbilled_page, of_all))],
        "history": [
            web.get("/history", partial(history.history_page, of_all)),
            web.get("/history/{id:[^/]+}", partial(history.cluster_page, of_all)),
        ],
    }
    pages = [Section(its, path.capitalize(), path, keeps=["period"]) for path, its in routes.items()]
    return [*pages, ApiSection([*ledger_endpoints(ledger, prices), *endpoints]).section()]
