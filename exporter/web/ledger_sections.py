"""The sections that `serve` and `console` both have."""

from exporter.fleet.fleet import Fleet
from exporter.money.prices_in_force import PricesInForce
from exporter.web.ledger_reader import LedgerReader
from exporter.web.pages import Section


def ledger_sections(
    ledger: LedgerReader | None, prices: PricesInForce | None, fleet: Fleet | None = None
) -> list[Section]:
    """In the order of the navigation. Only `serve` has a fleet, and only with --no-ledger has it no ledger."""
    if not ledger:
        return []
    from exporter.web.recorded.sections import page_sections  # It imports SQLAlchemy.

    return page_sections(ledger, prices)
