"""Tiers go on across a change of rate. Three vCPUs make 2,160 units, half of them before the 16th."""

from decimal import Decimal
from fractions import Fraction

import pytest

from exporter.model.spans import HOUR, Span
from exporter.rating.corrections import corrections
from exporter.rating.rate import exact_worth, rate_month, tier_counts
from exporter.rating.tariff import Tariff
from tests.unit.contracts.steady import DAY, PLAIN, SPOT, charges, file, halves, invoice, on_spot, rate
from tests.unit.ledger.helpers import APRIL


def tiers(first="0.20", then="0.10", mode="graduated", up_to=1500, per=1):
    return (
        f"vcpu: {{per: {per}, mode: {mode}, tiers: [{{up_to: {up_to}, price: {first}}}, {{price: {then}}}]}}"
    )


def due(*general, **contract):
    return invoice(file(*general, **contract), {PLAIN: 3}).total


CONTRACT = [
    ("graduated", ("0.20", "0.10"), "366.00"),
    ("volume", ("0.20", "0.10"), "216.00"),
    ("graduated", ("0.10", "0.05"), "291.00"),
    ("volume", ("0.10", "0.05"), "162.00"),
]


@pytest.mark.parametrize(("mode", "later", "expected"), CONTRACT)
def test_a_new_list_on_the_16th_goes_on_with_the_months_count(mode, later, expected):
    assert str(due(rate(tiers(mode=mode)), rate(tiers(*later, mode), "04-16"))) == expected


def test_each_unit_has_its_tier_and_the_price_then_in_force():
    found = invoice(file(rate(tiers()), rate(tiers("0.10", "0.05"), "04-16")), {PLAIN: 3})
    assert [(line.start[8:10], line.rate.tier, line.units, str(line.price)) for line in found.lines] == [
        ("01", 1, 1080, "0.20"),
        ("16", 1, 420, "0.10"),
        ("16", 2, 660, "0.05"),
    ]
    assert [line.seconds for line in found.lines] == [1080 * HOUR, 420 * HOUR, 660 * HOUR]


@pytest.mark.parametrize("fields", [tiers(per=7), tiers(mode="volume", per=7), "vcpu: {price: 1, per: 7}"])
def test_a_list_that_is_issued_again_every_day_gives_the_same_lines(fields):
    daily = [rate(fields, f"04-{day:02}") for day in range(2, 31)]
    assert charges(file(rate(fields), *daily), {PLAIN: 3}) == charges(file(rate(fields)), {PLAIN: 3})


@pytest.mark.parametrize("mode", ["graduated", "volume"])
def test_a_trial_does_not_count(mode):
    assert due(rate(tiers(mode=mode)), rate("vcpu: {price: 0}", "04-11", "04-21")) == 1440 // 5


def test_the_count_goes_on_after_a_flat_rate():
    lists = rate(tiers(up_to=1000)), rate("vcpu: {price: 1}", "04-11"), rate(tiers(2, 3, up_to=1000), "04-21")
    assert due(*lists) == 720 // 5 + 720 + 280 * 2 + 440 * 3


def test_a_promotion_with_tiers_hands_the_count_back():
    promotion = rate(tiers("0.02", "0.01"), "04-11", "04-21")
    assert due(rate(tiers()), promotion) == Decimal("144") + Decimal("14.40") + 12 + 66


def test_the_count_is_of_hours_when_the_unit_changes():
    assert due(rate(tiers()), rate(tiers("0.80", "0.40", up_to=375, per=4), "04-16")) == 366


def test_a_change_of_mode_keeps_the_count():
    assert due(rate(tiers()), rate(tiers(mode="volume"), "04-16")) == 216 + 108


def test_a_unit_that_a_change_cuts_in_two_is_charged_once_at_the_price_at_which_it_began():
    # 1,080 hours begin 155 units of 7, and 2,160 hours begin 309.
    assert due(rate(tiers(2, 2, per=7)), rate(tiers(1, 1, per=7), "04-16")) == 155 * 2 + 154


def test_the_seconds_of_a_unit_that_a_change_cuts_in_two_stand_on_the_line_that_charges_it():
    found = invoice(file(rate(tiers(per=7)), rate(tiers("0.10", "0.05", per=7), "04-16")), {PLAIN: 3})
    assert [(line.units, line.seconds / HOUR) for line in found.lines] == [(155, 1085), (154, 1075)]


def test_another_scope_or_match_has_its_own_count():
    assert due(rate(tiers()), own=[rate(tiers(), "04-16")]) == 432
    assert invoice(file(rate(tiers()), on_spot(tiers())), {PLAIN: 2, SPOT: 2}).total == 2 * 288


def test_a_match_is_the_same_in_another_order_and_case():
    first = rate(f"match: {{pool: [workers, gpus]}}, {tiers()}")
    assert due(first, rate(f"match: {{pool: [GPUs, workers]}}, {tiers('0.10', '0.05')}", "04-16")) == 291


def test_prepaid_usage_does_not_count():
    lists = rate(tiers(up_to=500)), rate(tiers(2, 1, up_to=500), "04-16")
    assert due(*lists, account="prepaid_vcpu_hours: 1200") == 500 * 2 + 460


def test_the_list_price_goes_on_with_the_count_too():
    contracts = file(rate(tiers()), rate(tiers("0.10", "0.05"), "04-16"), own=[rate("vcpu: {price: 0.01}")])
    [line] = invoice(contracts, {PLAIN: 3}).lines
    assert round(line.list_price * line.units, 2) == 291


def test_late_usage_under_the_first_list_moves_the_later_units_up():
    contracts = file(rate(tiers()), rate(tiers("0.10", "0.05"), "04-16"))
    found = corrections(charges(contracts, {PLAIN: 3}), charges(contracts, {PLAIN: 2}))
    assert sum(line.amount for *_, line in found) == 291 - (144 + 72)


def test_one_more_unit_under_a_later_list_costs_the_tier_that_the_month_has_reached():
    reached = tier_counts(charges(file(rate(tiers())), {PLAIN: 3}))
    tariff = Tariff(file(rate(tiers()), rate(tiers(4, 3), "04-30")), "acme")
    hour = Span(APRIL.end - DAY, APRIL.end - DAY + HOUR)
    assert exact_worth(tariff, {"vcpu": {hour: {PLAIN: Fraction(HOUR)}}}, reached) == 3


@pytest.mark.parametrize(("mode", "tier", "price"), [("graduated", 1, 4), ("volume", 2, 2)])
def test_a_list_that_is_all_prepaid_shows_the_tier_that_would_have_applied(mode, tier, price):
    general = rate(tiers(4, 2, mode, 500)), rate(tiers(3, 1, mode, 500), "04-16")
    line = invoice(file(*general, account="prepaid_vcpu_hours: 1080"), {PLAIN: 3}).lines[0]
    assert (line.units, line.rate.tier, line.price) == (0, tier, price)


UP_TO_720 = tiers(4, 2, up_to=720)


@pytest.mark.parametrize(
    ("general", "contract", "levels", "price"),
    [
        ([rate(UP_TO_720)], {"account": "prepaid_vcpu_hours: 720"}, {PLAIN: 2}, 4),
        ([rate("vcpu: {price: 9}")], {"own": [rate(UP_TO_720)]}, {PLAIN: 2}, 2),
        ([rate(UP_TO_720), on_spot(UP_TO_720)], {}, {PLAIN: 1, SPOT: 1}, 4),
        ([rate(UP_TO_720), rate(tiers(), "06-01")], {}, {PLAIN: 1}, 4),
        ([rate(f"{UP_TO_720}, {UP_TO_720.replace('vcpu', 'gpu')}")], {}, {PLAIN: 1}, 4),
    ],
    ids=["cover", "own rate", "another match", "another month", "another meter"],
)
def test_an_hours_worth_goes_by_the_paid_hours_of_its_own_count(general, contract, levels, price):
    contracts = file(*general, **contract)
    reached = tier_counts(charges(contracts, levels))
    assert exact_worth(Tariff(contracts, "acme"), {"vcpu": halves({PLAIN: HOUR}, {})}, reached) == price


def list_prices(first, second):
    general = rate(tiers(4, 2, up_to=360)), rate(tiers(3, 1, up_to=360), "04-16")
    contracts = file(*general, own=[rate("vcpu: {price: 1}"), on_spot("vcpu: {price: 1}")])
    found = rate_month(APRIL, {"acme": {"vcpu": halves(first, second)}}, contracts)
    return [line.list_price for *_, line in found]


@pytest.mark.parametrize(("early", "late"), [(PLAIN, SPOT), (SPOT, PLAIN)])
def test_list_prices_fill_the_general_tiers_in_the_order_of_time(early, late):
    assert list_prices({early: 15 * DAY}, {late: 15 * DAY}) == [4, 1]


def test_usage_that_only_fills_an_earlier_unit_still_has_a_list_price():
    assert list_prices({PLAIN: 60}, {PLAIN: 60}) == [Decimal("3.5")]
