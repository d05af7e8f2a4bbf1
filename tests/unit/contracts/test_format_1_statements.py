"""Statements of months that the release of format 1 closed, which stored none."""

from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.support.stored_ledgers import load_format_1
from tests.unit.contracts.helpers import command, document, sheet


@pytest.mark.parametrize("period", ["2025-04", "2025-07"])
def test_each_account_has_a_statement_that_adds_up_to_what_was_closed(tmp_path, period):
    ledger = SimpleNamespace(location=load_format_1(str(tmp_path / "ledger.db")))
    report = ("report", "--period", period)
    invoices = document(ledger, *report)["accounts"]
    daily = sheet(command(ledger, *report, "--format", "focus", "--detail", "daily"))
    comparisons = document(ledger, *report, "--compare")["comparisons"]
    command(ledger, *report, "--format", "html", "--split", tmp_path / "out")

    assert len(invoices) > 1
    for invoice in invoices:
        key, total = (invoice["account"], invoice["currency"]), Decimal(invoice["total"])
        rows = [row for row in daily if (row["BillingAccountId"], row["BillingCurrency"]) == key]
        assert sum(Decimal(row["BilledCost"]) for row in rows) == total
        [change] = (each for each in comparisons if (each["account"], each["currency"]) == key)
        assert sum(Decimal(cause["amount"]) for cause in change["causes"]) == total - Decimal(
            change["previous_total"]
        )
        assert f"{total:,}" in (tmp_path / f"out/{period}-{invoice['account']}.html").read_text()
