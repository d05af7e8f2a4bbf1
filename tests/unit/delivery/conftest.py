import pytest

from tests.unit.delivery.helpers import Market
from tests.unit.ledger.helpers import ledger, location, postgres

__all__ = ["ledger", "location", "postgres"]


@pytest.fixture
def market():
    return Market()
