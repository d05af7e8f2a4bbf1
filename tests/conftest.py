import gc
import os

import pytest
from hypothesis import settings

from tests.support.clock import mid_month, within_one_month

__all__ = ["mid_month", "within_one_month"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("GOGC", "200")  # The servers in Go then take less CPU, for more memory.

_SLOWEST_FIRST = ("tests/unit/test_alerts.py", "tests/chaos", "tests/e2e", "tests/simulation", "")


def pytest_collection_modifyitems(items):
    """A parallel run then does not end with one worker on a long file."""
    items.sort(key=lambda item: [item.nodeid.startswith(each) for each in _SLOWEST_FIRST].index(True))


def pytest_collection_finish():
    """Spare the tests from collections that walk all that was imported, as the command spares itself."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch):
    """No test reads the developer's kubeconfig, writes their ledger or asks for instance credentials."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
