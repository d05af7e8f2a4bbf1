"""The causes of a change. April has 720 hours and May 744, and a machine has 4 vCPUs."""

from decimal import Decimal
from itertools import pairwise

import msgspec
import pytest

from exporter.invoicing.detail import Detail
from exporter.invoicing.months import Months
from exporter.model.clusters import Node, NodePool
from exporter.reports.compare import ReportWithDetails, compare
from tests.unit.contracts.helpers import A_DOLLAR, cluster, command, document, prices, sheet
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JUNE, MAY, T0, reading

ONE, TWO = cluster({"w": 1}), cluster({"w": 2})
DAYS = "May has 31 days, and April had 30"
DOUBLED = "pool w of c1 grew from 4 to 8 vCPUs on 1 May"
IN_EUROS = A_DOLLAR + "accounts: {acme: {currency: EUR, rates: [{from: 2025-01-01, vcpu: {price: 2}}]}}"


@pytest.fixture
def may(ledger, tmp_path):
    def options(text=A_DOLLAR, account="acme"):
        (tmp_path / "prices.yaml").write_text(text)
        return ledger, "report", "--period", MAY, "--prices", tmp_path / "prices.yaml", "--account", account

    return options


def causes(options, currency="USD"):
    [found] = (c for c in document(*options, "--compare")["comparisons"] if c["currency"] == currency)
    return {each["text"]: Decimal(each["amount"]) for each in found["causes"]}


def page(options):
    return command(*options, "--format", "html")


@pytest.mark.parametrize("closed", [False, True])
def test_incomplete_time_explains_only_itself(ledger, may, closed):
    ledger.write(ONE, T0, T0 + DAY)
    ledger.write(ONE, T0 + DAY + 10 * HOUR, MAY.start)
    ledger.write(TWO, MAY.start, MAY.start + DAY)
    ledger.write(TWO, MAY.start + 3 * DAY, JUNE.end)
    for month in (APRIL, MAY) if closed else ():
        ledger.close(month, prices(A_DOLLAR))
    assert causes(may()) == {
        DOUBLED: 4 * (744 - 48),
        "the record of c1 is incomplete for 48.00 hours of May": -4 * 48,
        "the record of c1 is incomplete for 10.00 hours of April": 4 * 10,
        DAYS: 96,
    }


def test_a_pool_of_unknown_size_leaves_the_others_to_be_compared(ledger, may):
    def with_workers(count, vcpus):
        pool = NodePool("acme", "w", "c1", "AWS", "m5.xlarge", replicas=count)
        return reading(vcpus, pools=[pool], nodes=[Node(f"w{n}", 4, "w") for n in range(count)])

    ledger.write(with_workers(1, 2), T0, MAY.start)
    ledger.write(with_workers(2, 2), MAY.start, MAY.start + 12 * HOUR)
    ledger.write(with_workers(2, None), MAY.start + 12 * HOUR, JUNE.end)
    assert causes(may()) == {
        DOUBLED: 4 * 744,
        "the record of c1 is incomplete for 732.00 hours of May": -2 * 732,
        DAYS: 6 * 24,
    }


def test_a_month_with_no_record_explains_the_whole_difference(ledger, may):
    ledger.write(TWO, MAY.start, JUNE.end)
    assert causes(may()) == {"the record of c1 is incomplete for 720.00 hours of April": 8 * 744}


def test_a_cluster_that_came_and_then_grew(ledger, may):
    came = T0 + 20 * DAY
    ledger.write(cluster({"w": 1}, created_at=came), came, MAY.start)
    ledger.write(cluster({"w": 2}, created_at=came), MAY.start, JUNE.end)
    assert causes(may()) == {"cluster c1 came on 21 April": 4 * 480, DOUBLED: 4 * 744, DAYS: 96}


def test_a_cluster_that_grew_and_then_went(ledger, may):
    ledger.write(ONE, T0, MAY.start)
    ledger.write(TWO, MAY.start, MAY.start + 10 * DAY, departed=True)
    assert causes(may()) == {"cluster c1 went on 11 May": -2016, DOUBLED: 960, DAYS: 96}


def test_a_short_life_across_two_months_is_one_cause(ledger, may):
    came = MAY.start - DAY
    ledger.write(cluster({"w": 1}, created_at=came), came, MAY.start + 3 * DAY, departed=True)
    assert causes(may()) == {"cluster c1 came on 30 April and went on 4 May": 4 * 48}


def test_a_cluster_that_changed_accounts_neither_came_nor_went(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    ledger.amend(MAY.start + 10 * DAY, JUNE.end, account="globex")
    assert causes(may()) == {"this account's record of cluster c1 stops on 11 May": -2016, DAYS: 96}
    assert causes(may(account="globex")) == {"this account's record of cluster c1 starts on 11 May": 2016}


def test_time_on_another_account_explains_only_itself(ledger, may):
    ledger.write(ONE, T0, MAY.start)
    ledger.write(TWO, MAY.start, JUNE.end)
    ledger.amend(MAY.start + DAY, MAY.start + DAY + HOUR, account="globex")
    assert causes(may()) == {
        DOUBLED: 4 * 743,
        "cluster c1 was not billed to this account for 1.00 hours of May": -4,
        DAYS: 96,
    }


@pytest.mark.parametrize(
    ("lag", "expected"),
    [
        (HOUR, {"10.0 days of May have passed, and April had 30": -4 * 481}),
        (
            2 * DAY,
            {
                "10.0 days of May have passed, and April had 30": -4 * 480,
                "this account's record of cluster c1 stops on 9 May": -4 * 48,
            },
        ),
    ],
)
def test_a_cluster_whose_record_stops_in_the_running_month_did_not_go(ledger, lag, expected):
    now = MAY.start + 10 * DAY
    ledger.write(ONE, T0, now - lag)
    with ledger.database.reading() as connection:
        months = Months(connection, now)
        reports = (months.report(each, prices(A_DOLLAR), 6 * HOUR) for each in (APRIL, MAY))
        [found] = compare(*(ReportWithDetails(each, months.details(each)) for each in reports), now)
    assert {each.text: each.amount for each in found.causes} == expected


def test_size_and_kind_of_machines_are_told_apart(ledger, may):
    spot = NodePool("acme", "w", "c1", "AWS", "m5.xlarge", replicas=1, capacity_type="spot")
    nodes = [Node("a", 4, "w"), Node("b", 4, "w")]
    ledger.write(reading(0, pools=[spot], nodes=nodes[:1]), T0, MAY.start)
    on_demand = NodePool("acme", "w", "c1", "AWS", "m5.xlarge", replicas=2, capacity_type="on-demand")
    ledger.write(reading(0, pools=[on_demand], nodes=nodes), MAY.start, JUNE.end)
    text = A_DOLLAR.replace("}]", "}, {from: 2025-01-01, match: {capacity_type: spot}, vcpu: {price: 0.25}}]")
    assert causes(may(text)) == {
        DOUBLED: 744,
        "pool w of c1 changed from spot to on-demand on 1 May": 6 * 744,
        DAYS: 24,
    }


def test_sizes_are_known_where_vcpus_are_not_charged(ledger, may):
    ledger.write(ONE, T0, MAY.start)
    ledger.write(TWO, MAY.start, JUNE.end)
    by_node = may(A_DOLLAR.replace("vcpu", "node"))
    assert causes(by_node) == {DOUBLED: 744, DAYS: 24}
    rows = sheet(command(*by_node, "--format", "focus", "--detail", "daily"))
    assert [(row["SkuId"], row["BilledCost"]) for row in rows] == [("node", "48.00")] * 31
    assert "5,952.00 vCPU-hours · 1,488.00 USD" in page(by_node)


def test_a_change_of_currency_is_one_cause_in_each(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    ledger.write(cluster({"w": 1}, id="c2", created_at=MAY.end - DAY), MAY.end - DAY, JUNE.end)
    ledger.close(APRIL, prices(A_DOLLAR))
    changed = "the account's currency changed from USD to EUR"
    assert causes(may(IN_EUROS)) == {changed: -4 * 720}
    assert causes(may(IN_EUROS), "EUR") == {changed: 8 * 744, "cluster c2 came on 31 May": 8 * 24}
    html = page(may(IN_EUROS))
    assert "USD from April" not in html
    assert "What changed since April, in USD" in html


def test_an_exemption_is_not_a_change_of_price(ledger, may):
    ledger.write(cluster({"a": 1, "b": 2}), T0, JUNE.end)
    ledger.close(APRIL, prices(A_DOLLAR + "exempt: [{pool: a}]"))
    assert causes(may(A_DOLLAR + "exempt: [{pool: b}]")) == {
        "an exemption no longer covers machines of pool a of c1": 4 * 744,
        "an exemption now covers machines of pool b of c1": -8 * 744,
        DAYS: 8 * 24,
    }


def test_stored_detail_without_the_optional_fields_claims_no_beginning_or_end():
    stored = '{"clusters":[{"id":"c","namespace":"n","name":"c","start":0,"end":1,"days":[%s]}]}'
    [found] = msgspec.json.decode(stored % '[0,4,1,0,0,0,[[0,"vcpu","r",4]]]', type=Detail).clusters
    assert (found.began, found.ended, found.days[0].shares[0].while_incomplete) == (False, False, 0)


def test_the_statement_is_not_compared_with_an_open_month_that_has_no_clusters(ledger, may):
    ledger.write(cluster({"w": 1}, created_at=MAY.start), MAY.start, JUNE.end)
    assert "What changed" not in page(may())
    ledger.write(cluster({"w": 1}, id="c2"), T0, JUNE.end)
    html = page(may())
    assert "What changed since April<" in html
    assert "+3,072.00 USD from April" in html


def test_the_statement_does_not_call_a_missing_price_a_gap(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    html = page(may(A_DOLLAR.replace("2025-01-01", "2025-05-10")))
    assert "some usage has no price yet" in html
    assert "the record is not complete" not in html


def with_sizes(ledger, *changes):
    """Each is a number of days after 1 April, and the machines from then on."""
    for (start, count), (end, _) in pairwise([*changes, (70, 0)]):
        ledger.write(cluster({"w": count}), T0 + int(start * DAY), T0 + int(end * DAY))


def test_a_spike_that_was_over_is_not_the_date_of_a_rise(ledger, may):
    with_sizes(ledger, (0, 1), (27, 10), (30, 1), (39.5, 3))
    assert causes(may()) == {
        "pool w of c1 grew from 4 to 12 vCPUs on 10 May": 8 * 21.5 * 24,
        "pool w of c1 averaged 40 vCPUs in place of 4 from 28 April through 30 April": Decimal("-2678.40"),
        DAYS: Decimal("182.40"),  # a day at April's mean of 7.6; the spike is 3.6 of that, for 744 hours
    }


def test_the_end_of_a_trial_has_its_date_and_prices(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    trial = "accounts: {acme: {rates: [{from: 2025-01-01, until: 2025-05-11, vcpu: {price: 0}}]}}"
    assert causes(may(A_DOLLAR + trial)) == {
        "the price of vCPU went from free to 1 USD for each vCPU-hour on 11 May": 4 * 21 * 24
    }


def test_more_usage_in_the_same_tiers_is_no_change_of_price(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    found = causes(may(A_DOLLAR.replace("price: 1", "tiers: [{up_to: 1440, price: 2}, {price: 1}]")))
    spread = "vCPU was spread otherwise over the same tiers, so it averaged 1.4839 USD per vCPU-hour, against 1.5000"
    assert found == {DAYS: 96 * 1.5, spread: -96 * 0.5}


def test_an_amendment_is_told_with_its_own_month(ledger, may):
    ledger.write(TWO, T0, JUNE.end)
    ledger.amend(T0 + 9 * DAY, T0 + 12 * DAY, vcpus=3)
    assert causes(may()) == {
        "the amended usage of c1 from 10 April through 12 April differed from its usual size": 0.5 * 744,
        DAYS: 7.5 * 24,
    }


def test_a_discount_that_follows_the_usage_is_no_change_of_terms(ledger, may):
    ledger.write(ONE, T0, JUNE.end)
    terms = A_DOLLAR + "accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 25}%s]}}"
    assert causes(may(terms % ""))["the discount of 25% came to 744.00, against 720.00 in April"] == -24
    raised = may(terms % ", {from: 2025-05-01, discount_percent: 50}")
    assert causes(raised)["the discount went from 25% to 50% on 1 May"] == -768


def test_an_hour_is_too_little_to_measure_a_month_by(ledger, may):
    ledger.write(cluster({"w": 1}, created_at=MAY.start - HOUR), MAY.start - HOUR, JUNE.end)
    assert "(open) (+2,972.00)\n" in command(*may(), "--compare")
