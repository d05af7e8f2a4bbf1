import pytest

from tests.unit.ledger.helpers import Ledger


@pytest.fixture
def ledger(tmp_path):
    """Contracts are worked out in Python, so one kind of database is enough."""
    ledger = Ledger(str(tmp_path / "ledger.db"))
    yield ledger
    ledger.database.close()
