"""Which rate applies, and what comes after it. April has 720 hours."""

import pytest

from exporter.errors import InputError
from tests.unit.contracts.helpers import A_DOLLAR, GENERAL, amounts, cluster, prices, total
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JUNE, MAY, T0

MIXED = cluster({"workers": 3, "prod-infra": 2}, [("c6g.2xlarge", "spot"), ("p4d.24xlarge", "on-demand")])
TWELVE = cluster({"workers": 3})
TIERS = "[{up_to: 1000, price: 0.171}, {price: 0.12}]"


def own(*rates, more=""):
    return f"accounts: {{acme: {{rates: [{', '.join(rates)}], {more}}}}}"


def test_classes_exemptions_and_gpus(ledger):
    ledger.write(MIXED, T0, APRIL.end)
    report = ledger.report(prices=prices(GENERAL))
    assert [amount for _, amount in amounts(report)] == ["3324.24", "144.00", "180.00", "2880.00", "0.00"]
    assert str(total(report)) == "6528.24"
    usage, spot, *_, exempt = report.accounts[0].lines
    assert (usage.rate.scope, usage.rate.match, spot.rate.match) == (
        "general",
        None,
        {"capacity_type": ["spot"]},
    )
    assert (exempt.kind, exempt.seconds) == ("exempt", 8 * 720 * HOUR)


def test_the_discount_comes_before_the_minimum(ledger):
    ledger.write(MIXED, T0, APRIL.end)
    terms = "accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 10, minimum: 6000}]}}"
    report = ledger.report(prices=prices(GENERAL + terms))
    assert amounts(report)[-2:] == [("discount", "-652.82"), ("minimum", "124.58")]
    assert str(total(report)) == "6000.00"


def test_the_latest_terms_apply_until_they_end_and_a_minimum_needs_no_usage(ledger):
    terms = "[{from: 2025-04-01, minimum: 10}, {from: 2025-05-01, until: 2025-06-01, minimum: 20}]"
    contract = prices(A_DOLLAR + f"accounts: {{acme: {{terms: {terms}}}}}")
    totals = [total(ledger.report(month, contract)) for month in (APRIL.previous, APRIL, MAY, JUNE)]
    assert totals == [0, 10, 20, 10]


@pytest.mark.parametrize(
    ("mode", "hours", "due"),
    [
        ("graduated", 720, ["171.00", "139.20"]),
        ("volume", 720, ["259.20"]),
        ("graduated", 333, ["170.83"]),
        ("volume", 334, ["120.24"]),
    ],
)
def test_tiers(ledger, mode, hours, due):
    ledger.write(TWELVE, T0, T0 + hours * HOUR, departed=True)
    contract = f"currency: EUR\nrates: [{{from: 2025-01-01, vcpu: {{per: 4, mode: {mode}, tiers: {TIERS}}}}}]"
    report = ledger.report(prices=prices(contract))
    assert [amount for _, amount in amounts(report)] == due
    assert sum(line.seconds for _, line in report.lines()) == 12 * hours * HOUR


def test_the_last_unit_of_a_tier_is_in_it(ledger):
    ledger.write(cluster({"workers": 2}), T0, T0 + 500 * HOUR, departed=True)
    contract = f"currency: EUR\nrates: [{{from: 2025-01-01, vcpu: {{per: 4, mode: volume, tiers: {TIERS}}}}}]"
    assert amounts(ledger.report(prices=prices(contract))) == [("usage", "171.00")]


def test_prepaid_cover_is_not_spent_on_a_trial(ledger):
    ledger.write(TWELVE, T0, APRIL.end)
    trial = own("{from: 2025-04-01, until: 2025-04-15, vcpu: {price: 0}}", more="prepaid_vcpu_hours: 2000")
    general = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 0.171, per: 4}}]\n"
    assert amounts(ledger.report(prices=prices(general + trial))) == [("usage", "0.00"), ("usage", "111.49")]


def test_cover_goes_to_the_dearest_usage_whatever_another_accounts_rates_do(ledger):
    ledger.write(cluster({"workers": 1}, [("c6g.2xlarge", "spot")]), T0, APRIL.end)
    accounts = (
        "accounts: {acme: {prepaid_vcpu_hours: 2880}, other: {rates: [{from: 2025-04-10, vcpu: {price: 1}}]}}"
    )
    assert amounts(ledger.report(prices=prices(GENERAL + accounts)))[:2] == [
        ("usage", "0.00"),
        ("usage", "144.00"),
    ]


def test_a_rate_that_resumes_after_a_trial_is_rounded_once(ledger):
    ledger.write(cluster({"workers": 1}), T0, T0 + 3 * HOUR, departed=True)
    trial = own("{from: 2025-04-01T01:00:00Z, until: 2025-04-01T02:00:00Z, vcpu: {price: 0}}")
    general = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 1, per: 10}}]\n"
    assert amounts(ledger.report(prices=prices(general + trial))) == [("usage", "1.00"), ("usage", "0.00")]


@pytest.mark.parametrize(
    ("rates", "price"),
    [
        (["{from: 2025-01-01, vcpu: {price: 2}}"], 2),
        (["{from: 2025-01-01, match: {arch: arm64}, vcpu: {price: 2}}"], 7),
        (["{from: 2025-01-01, match: {pool: '*'}, vcpu: {price: 2}}"], 7),
        (["{from: 2025-01-01, match: {pool: ''}, vcpu: {price: 2}}"], 2),
        (["{from: 2025-01-01, match: {instance_type: ['m5.*', 'c6*']}, vcpu: {price: 2}}"], 2),
        (["{from: 2025-01-01, match: {region: us-*, capacity_type: reserved}, vcpu: {price: 2}}"], 7),
        (["{from: 2025-01-01, match: {region: us-*}, gpu: {price: 2}}"], 7),
        (["{from: 2025-05-01, match: {region: us-*}, vcpu: {price: 2}}"], 7),
        (
            [
                "{from: 2025-01-01, vcpu: {price: 2}}",
                "{from: 2025-01-01, until: 2025-05-01, vcpu: {price: 3}}",
            ],
            3,
        ),
        (
            [
                "{from: 2025-03-01, vcpu: {price: 5}}",
                "{from: 2025-01-01, match: {platform: AWS}, vcpu: {price: 2}}",
                "{from: 2025-03-01, match: {region: us-*}, vcpu: {price: 3}}",
                "{from: 2025-02-01, match: {platform: [AWS]}, vcpu: {price: 4}}",
            ],
            4,
        ),
    ],
)
def test_the_accounts_first_fitting_match_comes_before_the_general_rates(ledger, rates, price):
    ledger.write(cluster(karpenter=[("c6g.2xlarge", "spot")]), T0, T0 + HOUR, departed=True)
    general = "currency: USD\nrates: [{from: 2025-01-01, match: {capacity_type: spot}, vcpu: {price: 7}}]\n"
    assert total(ledger.report(prices=prices(general + own(*rates)))) == 8 * price


def test_nodes_and_memory_can_be_priced(ledger):
    ledger.write(MIXED, T0, T0 + 10 * HOUR, departed=True)
    rates = "[{from: 2025-01-01, node: {price: 1}, memory: {price: 0.01}}]"
    report = ledger.report(prices=prices(f"currency: USD\nrates: {rates}\nexempt: [{{pool: '*-infra'}}]"))
    assert amounts(report)[:2] == [("usage", "50.00"), ("usage", f"{(3 * 16 + 16 + 1152) / 10:.2f}")]


def test_a_meter_that_one_account_has_a_rate_for_is_charged_only_to_it(ledger):
    for account in ("acme", "globex"):
        ledger.write(cluster({"workers": 1}, id=account, account=account), T0, T0 + HOUR, departed=True)
    report = ledger.report(prices=prices(A_DOLLAR + own("{from: 2025-01-01, cluster: {price: 10}}")))
    assert (total(report), total(report, "globex"), report.exceptions) == (14, 4, [])


def test_an_account_in_another_currency_gets_no_general_rate(ledger):
    ledger.write(TWELVE, T0, T0 + HOUR, departed=True)
    report = ledger.report(
        prices=prices(GENERAL + own("{from: 2025-01-01, vcpu: {price: 20}}", more="currency: JPY"))
    )
    assert (report.accounts[0].currency, report.accounts[0].total) == ("JPY", None)
    assert (amounts(report), [each.kind for each in report.exceptions]) == (
        [("usage", "240"), ("usage", "None")],
        ["no_price"],
    )


def test_an_account_that_differs_only_by_case_is_refused(ledger):
    ledger.write(TWELVE, T0, APRIL.end)
    with pytest.raises(InputError, match=r"'Acme' on line 3, but the ledger has 'acme'"):
        ledger.report(prices=prices(A_DOLLAR + "accounts: {Acme: {prepaid_vcpu_hours: 5}}"))


@pytest.mark.parametrize(
    ("price", "warned"), [("{price: 0.15}", True), ("{price: 0.15, per: 1}", False), ("{price: 0}", False)]
)
def test_a_price_that_leaves_out_the_per_of_the_rate_that_it_replaces_is_a_warning(ledger, price, warned):
    ledger.write(TWELVE, T0, APRIL.end)
    report = ledger.report(prices=prices(GENERAL + own(f"{{from: 2025-02-01, vcpu: {price}}}")))
    assert [each.kind for each in report.warnings] == ["missing_per"] * warned


@pytest.mark.parametrize(
    ("karpenter", "away", "kinds"),
    [("c6g.2xlarge", HOUR, []), ("c6g.2xlarge", DAY, ["unmetered"]), ("p4d.24xlarge", HOUR, ["unmetered"])],
)
def test_a_guest_that_is_away_is_an_exception_if_gpus_may_go_uncharged(ledger, karpenter, away, kinds):
    ledger.write(cluster(karpenter=[(karpenter, "spot")]), T0, T0 + DAY)
    ledger.write(cluster(karpenter=[(karpenter, "spot")], guest=False), T0 + DAY, T0 + DAY + away)
    ledger.write(cluster(karpenter=[(karpenter, "spot")]), T0 + DAY + away, APRIL.end)
    assert [each.kind for each in ledger.report(prices=prices(GENERAL)).exceptions] == kinds


def test_usage_on_each_side_of_a_change_of_price_is_charged_as_it_ran_and_not_as_an_average(ledger):
    ledger.write(cluster({"workers": 2}), T0, T0 + 10 * DAY)
    ledger.write(cluster({"workers": 4}), T0 + 10 * DAY, APRIL.end)
    rates = "[{from: 2025-01-01, vcpu: {price: 1}}, {from: 2025-04-16, vcpu: {price: 2}}]"
    report = ledger.report(prices=prices(f"currency: USD\nrates: {rates}"))
    assert [line.amount for _, line in report.lines()] == [8 * 240 + 16 * 120, 2 * 16 * 360]


def test_gpus_that_are_known_without_the_guest_do_not_lengthen_a_short_time_in_which_they_are_not(ledger):
    pools, claims = {"workers": 1}, [("c6g.2xlarge", "spot")]
    ledger.write(cluster(pools), T0, T0 + DAY)
    ledger.write(cluster(pools, guest=False), T0 + DAY, T0 + 2 * DAY)
    ledger.write(cluster(pools, claims, guest=False), T0 + 2 * DAY, T0 + 2 * DAY + HOUR)
    ledger.write(cluster(pools, claims), T0 + 2 * DAY + HOUR, APRIL.end)
    assert ledger.report(prices=prices(GENERAL)).exceptions == []
