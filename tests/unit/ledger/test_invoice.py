from decimal import Decimal

import pytest
from msgspec.structs import replace

from exporter.rating.prices import Contract, Rate
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, PRICES, T0, reading


def vcpu_rate(price, since=0, per=1):
    return Rate("vcpu", since, Decimal(price), Decimal(per))


def charges(report):
    return [(invoice.account, line.meter, line.units, str(line.amount)) for invoice, line in report.lines()]


def test_twelve_vcpus_for_720_hours(ledger):
    ledger.write(reading(12), T0, APRIL.end)
    report = ledger.report()
    assert charges(report) == [("acme", "vcpu", 2160, "369.36"), ("acme", "cluster", 720, "180.00")]
    assert str(report.accounts[0].total) == "549.36"


def test_units_are_rounded_up_once_for_an_account(ledger):
    for id in "abc":
        ledger.write(reading(1, id=id), T0, T0 + HOUR, departed=True)
    assert charges(ledger.report())[0] == ("acme", "vcpu", 1, "0.17")


def test_an_interval_across_midnight_is_shared_between_the_months(ledger):
    start = APRIL.end - HOUR // 2
    ledger.write(reading(8, created_at=start), start, start + HOUR, departed=True)
    assert [ledger.report(month).clusters[0].vcpu_seconds for month in (APRIL, MAY)] == [4 * HOUR] * 2


def test_prepaid_cover_is_spent_on_the_earliest_usage(ledger):
    ledger.write(reading(1), T0, APRIL.end)
    prices = replace(
        PRICES,
        rates=[vcpu_rate(1), vcpu_rate(2, T0 + 10 * DAY)],
        accounts={"acme": Contract(Decimal("250.5"))},
    )
    assert charges(ledger.report(prices=prices)) == [
        ("acme", "vcpu", 0, "0.00"),
        ("acme", "vcpu", 470, "940.00"),
    ]


def test_an_accounts_own_rate_applies_from_its_date_and_splits_no_other_account(ledger):
    for account in ("acme", "globex"):
        ledger.write(reading(1, id=account, account=account), T0, T0 + 2 * HOUR, departed=True)
    prices = replace(PRICES, accounts={"acme": Contract(rates=[vcpu_rate(1, T0 + HOUR)])})
    assert charges(ledger.report(prices=prices)) == [
        ("acme", "vcpu", 1, "0.17"),
        ("acme", "vcpu", 1, "1.00"),
        ("acme", "cluster", 2, "0.50"),
        ("globex", "vcpu", 1, "0.17"),
        ("globex", "cluster", 2, "0.50"),
    ]


@pytest.mark.parametrize(
    ("price", "decimals", "amount"), [("1.005", 2, "1.01"), ("2.5", 0, "3"), ("0.0004", 3, "0.000")]
)
def test_amounts_round_half_up_to_the_minor_unit(ledger, price, decimals, amount):
    ledger.write(reading(1), T0, T0 + HOUR, departed=True)
    prices = replace(PRICES, decimals=decimals, rates=[vcpu_rate(price)])
    assert charges(ledger.report(prices=prices)) == [("acme", "vcpu", 1, amount)]


def test_usage_before_the_first_rate_has_no_amount_and_no_total(ledger):
    ledger.write(reading(1), T0, APRIL.end)
    report = ledger.report(prices=replace(PRICES, rates=[vcpu_rate(1, T0 + DAY)]))
    assert charges(report) == [("acme", "vcpu", None, "None"), ("acme", "vcpu", 696, "696.00")]
    assert report.accounts[0].total is None
    assert [each.kind for each in report.exceptions] == ["no_price"]
