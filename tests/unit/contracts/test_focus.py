"""What FOCUS 1.2 asks for and its validator cannot see. Each m5.xlarge makes 720 units of 4 vCPU-hours in April."""

from decimal import Decimal

import pytest

from tests.unit.contracts.helpers import cluster, command, document, sheet
from tests.unit.ledger.helpers import APRIL, DAY, MAY

GENERAL = """
currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 0.20, per: 4}}
  - {from: 2025-01-01, match: {capacity_type: spot}, vcpu: {price: 0.10, per: 4}}
"""
OWN = "rates: [{from: 2025-01-01, vcpu: {price: 0.02}}]"
DISCOUNT = "terms: [{from: 2025-01-01, discount_percent: 10}]"
SPOT = [("m5.xlarge", "spot")]


@pytest.fixture
def export(ledger, tmp_path):
    """Every export's rows add up to its invoices, and each unit price to its cost."""

    def rows(text, *options, period=APRIL):
        (path := tmp_path / "prices.yaml").write_text(text)
        report = "report", "--period", period, "--prices", path
        found = sheet(command(ledger, *report, "--format", "focus", *options))
        for invoice in document(ledger, *report)["accounts"]:
            its = [
                Decimal(row["BilledCost"]) for row in found if row["BillingAccountId"] == invoice["account"]
            ]
            assert sum(its) == Decimal(invoice["total"])
        for row in found:
            for kind in ("List", "Contracted"):
                if price := row[f"{kind}UnitPrice"]:
                    assert Decimal(price) * Decimal(row["PricingQuantity"]) == Decimal(row[f"{kind}Cost"])
        return found

    return rows


def contract(*fields):
    return f"{GENERAL}accounts: {{acme: {{{', '.join(fields)}}}}}"


def figures(rows, *columns):
    return [
        tuple(f"{Decimal(row[name]).normalize():f}" if row[name] else None for name in columns)
        for row in rows
    ]


def all_april(ledger, *arguments, **options):
    ledger.write(cluster(*arguments, **options), APRIL.start, APRIL.end, departed=True)


def test_a_sku_price_is_the_same_under_any_contract_and_after_a_change_of_price(ledger, export):
    all_april(ledger, {"workers": 1}, SPOT)
    all_april(ledger, {"workers": 1}, SPOT, id="c2", account="globex")
    rows = export(
        f"{GENERAL}  - {{from: 2025-04-16, vcpu: {{price: 0.40, per: 4}}}}\naccounts: {{acme: {{{OWN}}}}}"
    )
    assert {(row["BillingAccountId"], row["SkuPriceId"], Decimal(row["ListCost"])) for row in rows} == {
        (account, *listed)
        for account in ("acme", "globex")
        for listed in (("vcpu", 72), ("vcpu", 144), ("vcpu/capacity_type=spot", 72))
    }


def test_each_general_tier_is_a_sku_price(ledger, export):
    all_april(ledger, {"workers": 1})
    tiers = "{per: 4, tiers: [{up_to: 500, price: 2}, {price: 1}]}"
    rows = export(f"currency: USD\nrates: [{{from: 2025-01-01, vcpu: {tiers}}}]")
    assert [(row["SkuPriceId"], row["BilledCost"]) for row in rows] == [
        ("vcpu", "1000.00"),
        ("vcpu/tier=2", "220.00"),
    ]


@pytest.mark.parametrize("detail", ["monthly", "daily"])
def test_usage_has_its_cluster_and_region(ledger, export, detail):
    all_april(ledger, {"workers": 1}, region="us-east-1")
    all_april(ledger, {"workers": 2}, id="c2", region="eu-west-1")
    ledger.amend(APRIL.start, APRIL.start + DAY, vcpus=4)
    costs = {}
    for row in export(GENERAL, "--detail", detail):
        key = row["ResourceId"], row["RegionId"], row["RegionName"]
        costs[key] = costs.get(key, 0) + Decimal(row["BilledCost"])
    assert costs == {("c1", "us-east-1", "us-east-1"): 144, ("c2", "eu-west-1", "eu-west-1"): 288}


def test_a_discount_is_in_the_contracted_price_and_has_no_row(ledger, export):
    all_april(ledger, {"workers": 1}, SPOT)
    columns = "ListUnitPrice", "ContractedUnitPrice", "x_DiscountPercent", "BilledCost", "EffectiveCost"
    assert figures(export(contract(DISCOUNT)), *columns) == [
        ("0.2", "0.18", "10", "129.6", "129.6"),
        ("0.1", "0.09", "10", "64.8", "64.8"),
    ]


@pytest.mark.parametrize(("vcpus", "due"), [(8, "4.32"), (0, "-4.32")])
def test_a_correction_has_the_discount_of_its_own_month(ledger, export, tmp_path, vcpus, due):
    all_april(ledger, {"workers": 1})
    export(contract(DISCOUNT))
    command(ledger, "close", "--period", APRIL, "--prices", tmp_path / "prices.yaml")
    ledger.amend(APRIL.start, APRIL.start + DAY, vcpus=vcpus)
    rows = export(contract(DISCOUNT.replace("10}", "50}")), period=MAY)
    assert figures(rows, "ContractedUnitPrice", "ContractedCost", "BilledCost") == [(None, due, due)]


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        (880, [("880", "880", "220", "0", "44", "0"), ("2000", "0", "500", "0.2", "100", "100")]),
        (9000, [("2880", "2880", "720", "0", "144", "0")]),
    ],
)
def test_prepaid_usage_has_a_row_of_its_own(ledger, export, hours, expected):
    all_april(ledger, {"workers": 1})
    quantities = "ConsumedQuantity", "x_PrepaidQuantity", "PricingQuantity"
    rows = export(contract(f"prepaid_vcpu_hours: {hours}"))
    assert figures(rows, *quantities, "ContractedUnitPrice", "ListCost", "BilledCost") == expected


@pytest.mark.parametrize(
    ("per", "unit", "quantity"),
    [
        ("1", "Core-Hours", 2880),
        ("4.0", "4 Core Hours", 720),
        ("0.5", "30 Core Minutes", 5760),
        ("month", "Core-Months", 4),
    ],
)
def test_a_pricing_unit_is_a_whole_number_of_a_unit_of_time(ledger, export, per, unit, quantity):
    all_april(ledger, {"workers": 1})
    [row] = export(f"currency: USD\nrates: [{{from: 2025-01-01, vcpu: {{price: 1, per: {per}}}}}]")
    assert (row["PricingUnit"], Decimal(row["PricingQuantity"])) == (unit, quantity)


def test_exempt_usage_has_its_quantity_and_custom_columns_come_last(ledger, export):
    all_april(ledger, {"infra": 1})
    [row] = export(f"{GENERAL}exempt: [{{pool: infra}}]")
    assert figures([row], "PricingQuantity", "BilledCost") == [("2880", "0")]
    assert list(row) == sorted(row, key=lambda name: name.startswith("x_"))
