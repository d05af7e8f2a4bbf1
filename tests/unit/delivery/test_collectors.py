"""What statements and warnings say of who collects an invoice."""

import pytest

from exporter.delivery.passes import preview
from exporter.reports.deliveries import describe_line
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.unit.contracts.helpers import command, credit, document, prices
from tests.unit.delivery.helpers import ACME, PRICES, plan_of
from tests.unit.delivery.test_passes import UNITS, run
from tests.unit.ledger.helpers import APRIL, HOUR, JUNE, MAY, T0

pytestmark = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def uncollected(report):
    return [each.detail for each in report.warnings if each.kind == "uncollected"]


def test_a_statement_says_where_it_is_collected_and_what_is_outstanding(ledger, market, tmp_path):
    (tmp_path / "prices.yaml").write_text(PRICES)
    options = "report", "--period", APRIL, "--account", "acme", "--prices", tmp_path / "prices.yaml"
    run(ledger, 0, 3)
    market.fault = lambda: "lost answer"
    market.deliver(ledger, 3)
    assert document(ledger, *options)["accounts"][0]["collected"] == {
        "by": "AWS Marketplace",
        "usage_until": "2025-04-01T03:00:00Z",
        "outstanding": {UNITS: 9, "control_plane": 3},
        "not_covered": [],
    }
    market.fault = lambda: None
    market.deliver(ledger, 3)
    assert "it had taken the usage until 2025-04-01T03:00:00Z." in command(ledger, *options, "--format=html")


def test_a_credit_is_not_said_to_be_collected_by_a_marketplace(ledger, market):
    run(ledger, 0, 721)
    market.deliver(ledger, 3)
    credit(ledger, "10", APRIL, with_prices=prices(PRICES))
    report = ledger.report(prices=prices(PRICES))
    assert report.accounts[0].collected.not_covered == ["credits"]
    assert uncollected(report) == ["aws takes only usage; collect or refund in another way: credits"]


def test_an_account_that_leaves_delivery_leaves_a_warning_and_no_claim(ledger, market):
    run(ledger, 0, 730)
    market.deliver(ledger, 3)
    market.deliver(ledger, 4, PRICES[: PRICES.index("  acme:")])
    [warning] = uncollected(ledger.report(prices=prices(PRICES)))
    assert "only until 2025-04-01T03:00:00Z" in warning
    assert not ledger.report(MAY, prices(PRICES)).accounts[0].collected


def test_a_correction_that_a_marketplace_took_does_not_go_to_stripe_unseen(ledger, market):
    run(ledger, 0, 1470)
    market.deliver(ledger, 719)
    ledger.close(APRIL, prices(PRICES))
    ledger.amend(T0, T0 + HOUR, vcpus=16)
    market.deliver(ledger, 720)
    ledger.close(MAY, prices(PRICES))
    by_card = PRICES.replace("accounts:", "  card: {kind: stripe}\naccounts:").replace(
        f'to: aws, customer: "{ACME}", product: p', "to: card, customer: cus_1, from: 2025-05"
    )
    passed = preview(ledger.database, plan_of(by_card), describe_line, JUNE.start + HOUR, DEFAULT_MAX_GAP)
    [invoice] = (each for each in passed.deliveries if each.invoice)
    assert (invoice.needs_person, "it corrects 2025-04, which aws collected" in invoice.cause) == (True, True)


def test_a_marketplace_does_not_get_a_correction_of_a_month_before_its_first(ledger, market):
    run(ledger, 0, 730)
    ledger.close(APRIL, prices(PRICES))
    ledger.amend(T0, T0 + HOUR, vcpus=16)
    market.deliver(ledger, 730)
    [warning] = uncollected(ledger.report(MAY, prices(PRICES)))
    assert warning.endswith("corrections of 2025-04")


def test_a_stopped_delivery_is_a_warning_and_a_whole_one_of_an_account_that_left_is_none(ledger, market):
    run(ledger, 0, 10)
    market.deliver(ledger, 3)
    market.deliver(ledger, 4, PRICES.replace(UNITS, "renamed"))
    assert len(uncollected(ledger.report(prices=prices(PRICES)))) == 1
    ledger.amend(T0 + 3 * HOUR, MAY.end, account="acme-corp")
    market.deliver(ledger, 5, PRICES.replace("  acme:", "  acme-corp:"))
    assert uncollected(ledger.report(prices=prices(PRICES))) == []
