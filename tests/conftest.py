import gc
import os

import pytest
from hypothesis import settings

from tests.support.clock import mid_month, within_one_month

__all__ = ["mid_month", "within_one_month"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("GOGC", "200")  # The servers in Go then take less CPU, for more memory.
gc.set_threshold(50_000)  # As the command does. At the default, much of the time goes to collections.

_SLOWEST_FIRST = (
    "tests/unit/test_alerts.py",
    "tests/chaos",
    "tests/e2e",
    "tests/simulation",
    "tests/unit/web",
    "",
)
# These test what is worked out from the rows, which is the same code on both databases.
_OF_RULES = {"trust", "rules", "properties", "timeline", "unbilled", "edges", "classes", "reused_ids"}


def _repeats_a_rule_on_postgres(item):
    is_of_rules = item.path.parent.name == "ledger" and item.path.stem.removeprefix("test_") in _OF_RULES
    return is_of_rules and hasattr(item, "callspec") and item.callspec.params.get("location") == "postgres"


def pytest_collection_modifyitems(items):
    """The slowest come first, so that a parallel run does not end with one worker on a long file."""
    if not os.environ.get("ALL_ON_POSTGRES"):
        items[:] = [item for item in items if not _repeats_a_rule_on_postgres(item)]
    items.sort(key=lambda item: [item.nodeid.startswith(each) for each in _SLOWEST_FIRST].index(True))


@pytest.fixture(autouse=True)
def _isolated_environment(tmp_path, monkeypatch):
    """No test reads the developer's kubeconfig, writes their ledger or asks for instance credentials."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
