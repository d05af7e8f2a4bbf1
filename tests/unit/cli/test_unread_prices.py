"""A closed month keeps its prices, and a command says so unless it still needs the file."""

import pytest
from click.testing import CliRunner

from exporter.cli.main import cli
from tests.support.cloud_bills import hours, write_export
from tests.unit.contracts.helpers import prices
from tests.unit.ledger.helpers import APRIL, HOUR, T0, Ledger
from tests.unit.ledger.machines import machine, run

PRICES = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 0.05}}]\ncosts: {cpu: 0}\n"


@pytest.mark.parametrize(
    ("command", "is_unread"),
    [
        ("report", True),
        ("report --split statements", True),
        ("reconcile --cloud-bill export.csv", True),
        ("margin", False),  # Costs are never frozen with a month.
        ("margin --cloud-bill export.csv", False),
    ],
)
def test_a_command_notes_that_it_did_not_read_the_prices(tmp_path, monkeypatch, command, is_unread):
    monkeypatch.chdir(tmp_path)
    ledger = Ledger(str(tmp_path / "ledger.db"))
    run(ledger, 0, 10 * HOUR, machine("a"), departed=True)
    ledger.close(APRIL, prices(PRICES))
    (tmp_path / "prices.yaml").write_text(PRICES)
    write_export(tmp_path / "export.csv", [hours("i-a", "m5.xlarge", T0, 10)])

    options = ["--period", str(APRIL), "--prices", "prices.yaml", "--ledger", ledger.location]
    result = CliRunner().invoke(cli, [*command.split(), *options], catch_exceptions=False)
    assert (result.exit_code, "--prices is not read" in result.stderr) == (0, is_unread)
