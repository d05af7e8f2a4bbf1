import pytest

from tests.unit.contracts.conftest import ledger
from tests.unit.ledger.helpers import T0, location, postgres
from tests.unit.showback.helpers import Clock

__all__ = ["ledger", "location", "postgres"]


@pytest.fixture
def clock(monkeypatch):
    clock = Clock(now=T0, stepped_by=0)
    for module in ("showback.tracker", "fleet.journals"):
        monkeypatch.setattr(f"exporter.{module}.time", clock)
    return clock
