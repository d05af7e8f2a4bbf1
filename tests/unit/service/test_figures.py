"""The figures behind the money metrics, against sums worked out by hand. April has 720 hours."""

from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from exporter.invoicing.months import Months
from exporter.model.clusters import Node, NodePool
from exporter.rating.price_file import parse_price_file
from exporter.rating.tariff import Tariff
from exporter.service.money_series import hourly_charge, unbilled_hourly_charge
from exporter.service.running_month import month_figures
from tests.unit.ledger.helpers import DAY, HOUR, T0, reading

PRICES, _ = parse_price_file(
    b"""
currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}}
exempt: [{pool: "*-infra"}]
accounts:
  acme:
    terms: [{from: 2025-01-01, discount_percent: 10}]
  globex:
    currency: EUR
    rates:
      - from: 2025-01-01
        vcpu: {per: 4, tiers: [{up_to: 500, price: 0.2}, {price: 0.1}]}
        cluster: {price: 0.23}
  hooli:
    currency: JPY
    rates: [{from: 2025-01-01, cluster: {price: 40}}]
  initech:
    rates: [{from: 2025-04-01, until: 2025-04-15, vcpu: {price: 0}}]
  umbrella:
    rates: [{from: 2025-04-15, storage: {price: 0.001}}]
""",
    Path("prices.yaml"),
)
ORPHAN = [Node("orphan", 16, memory_mib=1024)]
INFRA = NodePool("acme", "a-infra", "c1", "KubeVirt", cores=64, replicas=1, memory_mib=1024)
TENTH, TWENTIETH = T0 + 10 * DAY, T0 + 20 * DAY


def hourly(found, moment=TENTH, reached=None):
    tariff = Tariff(PRICES, found.state.setting.account)
    return tuple(each(found, tariff, reached, moment) for each in (hourly_charge, unbilled_hourly_charge))


@pytest.mark.parametrize(
    ("cluster", "moment", "charge", "unbilled"),
    [
        ({"vcpus": 12}, TENTH, "0.763", "0"),  # not rounded to cents, and before the discount
        ({"nodes": ORPHAN}, TENTH, "0.592", "0.684"),
        ({"pools": [INFRA]}, TENTH, "0.592", "0"),
        ({"deleting_at": T0}, TENTH, "0.342", "0"),
        ({"guest": False}, TENTH, "0.592", None),
        ({"guest": "nodes only"}, TENTH, "0.592", None),
        ({"vcpus": None}, TENTH, None, None),
        ({"seed": 8, "status": None, "guest": False}, TENTH, None, None),
        ({"account": "hooli", "nodes": ORPHAN}, TENTH, None, None),  # it has no vCPU rate in yen
        ({"account": "initech"}, TENTH, "0.25", "0"),
        ({"account": "initech"}, TWENTIETH, "0.592", "0"),
        ({"account": "umbrella"}, TENTH, "0.592", "0"),
        ({"account": "umbrella"}, TWENTIETH, None, "0"),  # its volumes now cost money, and are not read
    ],
)
def test_an_hour_is_priced_exactly_or_not_at_all(cluster, moment, charge, unbilled):
    assert hourly(reading(**cluster), moment) == tuple(each and Fraction(each) for each in (charge, unbilled))


def figures(ledger, now=TENTH):
    with ledger.database.reading() as connection:
        return month_figures(Months(connection, now), PRICES)


def amounts(found):
    return {
        (each.account, each.currency): tuple(
            None if amount is None else str(amount) for amount in (each.charge, each.forecast, each.unbilled)
        )
        for each in found.accounts
    }


def test_the_month_so_far_its_forecast_and_its_open_episodes(ledger):
    ledger.write(reading(8, nodes=ORPHAN), T0, T0 + 100 * HOUR)
    ledger.write(reading(8), T0 + 100 * HOUR, TENTH)
    ledger.amend(T0, T0 + 40 * HOUR, kind="waive")
    globex = reading(12, id="g1", account="globex")
    ledger.write(globex, T0, TENTH)
    ledger.write(reading(id="h1", account="hooli", nodes=ORPHAN), T0, TENTH)

    found = figures(ledger)

    assert amounts(found) == {
        # 82.08 + 60.00 - 14.21; 246.24 + 180.00 - 42.62; 4 units for 60 hours
        ("acme", "USD"): ("127.87", "383.62", "41.04"),
        # 100.00 + 22.00 + 55.20; 100.00 + 166.00 + 165.60
        ("globex", "EUR"): ("177.20", "431.60", "0"),
        ("hooli", "JPY"): (None, None, None),
    }
    assert found.exceptions == {"acme": 0, "globex": 0, "hooli": 1}
    assert hourly(globex, reached=found.tiers_reached)[0] == Fraction("0.53")
    assert hourly(globex, reached={})[0] == Fraction("0.83")
    assert hourly(globex, reached=None)[0] is None


def test_time_that_nobody_saw_is_an_exception_and_its_unbilled_worth_is_not_zero(ledger):
    ledger.write(reading(), T0, T0 + DAY)
    ledger.write(reading(), T0 + 2 * DAY, TENTH)
    ledger.write(reading(id="c2", account="dark", guest=False), T0, TENTH)

    found = figures(ledger)

    assert [each.unbilled for each in found.accounts] == [None, None]
    assert found.accounts[1].charge == Decimal("142.08")
    assert found.exceptions == {"acme": 1, "dark": 0}


def test_the_unbilled_worth_of_a_cluster_whose_record_has_stopped_is_not_zero(ledger):
    ledger.write(reading(), T0, TENTH)
    ledger.write(reading(id="c2", account="silent"), T0, T0 + DAY)
    ledger.write(reading(id="c3", account="left"), T0, T0 + DAY, departed=True)

    found = {each.account: each.unbilled for each in figures(ledger).accounts}

    assert found == {"acme": 0, "left": 0, "silent": None}


def test_a_ledger_keeps_its_name_as_it_grows(ledger):
    assert figures(ledger).ledger == "empty"
    ledger.write(reading(id="z"), T0, TENTH)
    name = figures(ledger).ledger
    ledger.write(reading(id="a"), T0, TENTH)

    assert figures(ledger).ledger == name != "empty"
