import contextvars

import pytest

from exporter import progress
from exporter.invoicing.verify import find_faults
from tests.unit.ledger.helpers import APRIL, LATER, T0, Ledger, reading

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")

    def run(work, after):
        progress._console.cache_clear()
        context = contextvars.copy_context()
        context.run(progress.SHOWN_AFTER.set, after)
        context.run(work)
        return capsys.readouterr()

    return run


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    for id in ("c1", "c2"):
        ledger.write(reading(id=id), T0, APRIL.end)
    return ledger


def test_a_long_command_names_its_steps_on_standard_error(shown, ledger):
    output = shown(lambda: list(find_faults(ledger.database, LATER)), after=0)
    assert ("Checking intervals" in output.err, output.out) == (True, "")


def test_nested_steps_lose_no_item_and_leave_standard_output_alone(shown):
    def work():
        for letter in progress.tracked("abc", "Outer"):
            for digit in progress.tracked("123", "Inner"):
                print(letter + digit, end=" ")

    output = shown(work, after=0)
    assert output.out == "a1 a2 a3 b1 b2 b3 c1 c2 c3 "
    assert output.err.rfind(SHOW_CURSOR) > output.err.rfind(HIDE_CURSOR) >= 0


def test_a_quick_command_shows_nothing(shown, ledger):
    assert shown(ledger.report, after=3600) == ("", "")
