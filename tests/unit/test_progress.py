import contextvars
import io

import pytest

from exporter import progress
from exporter.invoicing.verify import find_faults
from tests.unit.ledger.helpers import APRIL, LATER, T0, Ledger, reading


def shown(work, after):
    terminal = io.StringIO()

    def run():
        progress.LINE.set(progress.ProgressLine(terminal, after=after, every=0))
        work()

    contextvars.copy_context().run(run)
    return terminal.getvalue().split("\r\x1b[K")


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    for id in ("c1", "c2"):
        ledger.write(reading(id=id), T0, APRIL.end)
    return ledger


def test_a_long_command_counts_its_steps_and_leaves_an_empty_line(ledger):
    lines = shown(lambda: ledger.close(APRIL), after=0)
    assert {"Rolling up usage: 1 of 2", "Storing statements: 0 of 1"} <= set(lines)
    assert lines[-1] == ""
    assert "Checking intervals: 1 of 2" in shown(lambda: list(find_faults(ledger.database, LATER)), after=0)


def test_a_quick_command_shows_nothing(ledger):
    assert shown(ledger.report, after=3600) == [""]
