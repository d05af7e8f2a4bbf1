"""The sections that `serve` and `console` both have."""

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
    from exporter.web.recorded.sections import page_sections

    return [
        *page_sections(ledger, prices),
        ApiSection([*ledger_endpoints(ledger, prices), *endpoints]).section(),
    ]
