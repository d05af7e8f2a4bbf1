from tests.unit.ledger.helpers import ledger, location, postgres

__all__ = ["ledger", "location", "postgres"]
