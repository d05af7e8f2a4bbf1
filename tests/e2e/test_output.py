"""What every command owes to its standard streams."""

import os
import subprocess

import pytest
import structlog

from exporter.cli.logs import configure_logging
from exporter.reports.text import csv_text
from tests.support.processes import COMMAND, run_command
from tests.unit.ledger.helpers import APRIL, MAY, T0, Ledger, reading


def into_a_broken_pipe(*arguments, stream="stdout"):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: pipe}
        return subprocess.run([*COMMAND, *map(str, arguments)], text=True, **streams)


@pytest.mark.parametrize("arguments", [["--version"], ["workloads", "--demo", "--format", "json"]])
def test_a_reader_that_has_gone_gives_one_line_and_status_2(arguments):
    result = into_a_broken_pipe(*arguments)
    assert (result.returncode, result.stderr) == (2, "error: cannot write to standard output: Broken pipe\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [("audit --help >&-", "it is closed"), ("audit --demo >/dev/full", "No space left on device")],
)
def test_a_closed_or_full_output_gives_one_line_and_status_2(command, cause):
    if "/dev/full" in command and not os.access("/dev/full", os.W_OK):
        pytest.skip("this system has no /dev/full")
    result = subprocess.run(["sh", "-c", f'"$@" {command}', "sh", *COMMAND], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (2, f"error: cannot write to standard output: {cause}\n")


def test_a_broken_standard_error_does_not_change_the_status():
    assert into_a_broken_pipe("no-such-command", stream="stderr").returncode == 2


def test_a_command_that_cannot_print_says_what_it_had_done(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.write(reading(8), T0, MAY.start + 60)
    prices = tmp_path / "prices.yaml"
    prices.write_text("{currency: USD, rates: [{from: 2025-01-01, vcpu: {price: 1, per: 1}}]}")
    close = ("close", "--period", APRIL, "--prices", prices, "--ledger", ledger.location)
    amend = ("ledger", "amend", "c1", "--start", "2025-04-10", "--account", "a", "--reason", "sold")

    assert into_a_broken_pipe(*close, "--dry-run").stderr.endswith("; 2025-04 was not closed\n")
    assert into_a_broken_pipe(*amend, *close[-2:]).stderr.endswith("; amendment 1 was stored\n")
    assert into_a_broken_pipe(*close).stderr.endswith("; 2025-04 is closed\n")
    assert "closed already" in run_command(*close).stdout


def test_control_characters_reach_no_csv():
    text = csv_text(["a\x1b[2J"], [["\t=1\r\n\x00\x9b\u202e"], ["\xa0=1"], ["Société\xa0Générale"], [-1]])
    assert text.split("\r\n") == [
        r"a\x1b[2J",
        r"\t=1\r\n\x00\x9b\u202e",
        "'\xa0=1",
        "Société\xa0Générale",
        "-1",
        "",
    ]


def test_control_characters_reach_no_log(capsys, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])
    configure_logging()
    try:
        structlog.get_logger().error("a\x1b", name="b\x1b", exc_info=ValueError("c\x1b"))
    finally:
        structlog.reset_defaults()
    assert capsys.readouterr().err.count(r"\x1b") == 3
