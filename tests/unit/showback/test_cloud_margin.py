"""`margin --cloud-bill`. A vCPU earns 0.05 an hour, and control planes cost nothing here."""

import pytest

from tests.support.cloud_bills import TAG, hours, write_export
from tests.unit.contracts.helpers import document
from tests.unit.ledger.helpers import APRIL, HOUR, T0, Ledger
from tests.unit.ledger.machines import machine, run

PRICES = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 0.05}}]\ncosts: {cpu: 0}\n"
OF_A = hours("i-a", "m5.xlarge", T0, 100, cost="0.12")


@pytest.fixture
def ledger(tmp_path):
    return Ledger(str(tmp_path / "ledger.db"))


@pytest.fixture
def margins(ledger, tmp_path):
    def ask(*usages, options=()):
        (file := tmp_path / "prices.yaml").write_text(PRICES)
        export = ["--cloud-bill", write_export(tmp_path / "export.csv", usages)] if usages else []
        found = document(ledger, "margin", "--period", APRIL, "--prices", file, *export, *options)
        rows = {(row["id"], row["account"]): (row["cost"], row["margin"]) for row in found["clusters"]}
        return rows, " ".join(found["notes"])

    return ask


def test_instances_cost_the_account_that_had_the_cluster_then(ledger, margins):
    run(ledger, 0, 25 * HOUR, machine("a"))
    run(ledger, 25 * HOUR, 100 * HOUR, machine("a"), account="globex", departed=True)
    hidden = hours("i-x", "m5.large", T0 + 90 * HOUR, 20, tag="c1", cost="1")
    rows, notes = margins(OF_A, hidden, hours("i-other", "m5.large", T0, 9), options=["--tag", TAG])
    assert rows == {("c1", "acme"): ("3.00", "2.00"), ("c1", "globex"): ("29.00", "-14.00")}
    assert "machines" not in notes
    assert "leaves out machines" in margins()[1]


@pytest.mark.parametrize(
    ("usages", "cause"),
    [
        ([hours("i-other", "m5.large", T0, 100)], "lacks machines"),
        ([OF_A[:50]], "lacks machines"),
        ([hours("i-a", "m5.xlarge", T0, 100, cost=None)], "lacks machines"),
        ([hours("i-a", "m5.xlarge", T0, 100, currency="EUR")], "in EUR and nothing is converted"),
    ],
)
def test_a_cost_that_the_export_does_not_give_in_full_is_unknown(ledger, margins, usages, cause):
    run(ledger, 0, 100 * HOUR, machine("a"), departed=True)
    rows, notes = margins(*usages)
    assert rows == {("c1", "acme"): (None, None)}
    assert cause in notes


def test_machines_without_a_name_must_be_in_the_export_too(ledger, margins):
    run(ledger, 0, 100 * HOUR, machine("a"), unnamed=8, departed=True)
    run(ledger, 0, 100 * HOUR, unnamed=8, id="virt", platform="KubeVirt", departed=True)
    rows, notes = margins(OF_A)
    assert rows == {("c1", "acme"): (None, None), ("virt", "acme"): ("0.00", "40.00")}
    assert "1 cluster outside AWS" in notes
