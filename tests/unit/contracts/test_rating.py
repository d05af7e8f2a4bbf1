"""The rules of rating, on steady usage over a month of 720 hours and with no ledger."""

from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from exporter.metering.meters import CLUSTER, GPU, VCPU
from exporter.model.machines import MachineClass
from exporter.model.spans import HOUR, Span
from exporter.rating.adjustments import credit_used
from exporter.rating.corrections import corrections
from exporter.rating.lines import Invoice, LineTotals, invoices
from exporter.rating.matching import fits
from exporter.rating.rate import exact_worth, rate_month, tier_counts, worth
from exporter.rating.review import differing_by_case, missing_pers, near_misses
from exporter.rating.tariff import EXEMPT, NO_PRICE, Tariff
from exporter.rating.usage_lines import average_list_price, charged_seconds
from tests.unit.contracts.steady import (
    DAY,
    INFRA,
    ONE,
    PLAIN,
    SPOT,
    TIERS,
    charges,
    file,
    halves,
    invoice,
    on_spot,
    rate,
    steady,
    terms,
)
from tests.unit.ledger.helpers import APRIL


def test_cover_goes_to_the_dearest_hour_and_not_the_dearest_unit():
    contracts = file(rate("vcpu: {price: 2, per: 4}"), on_spot(ONE), account="prepaid_vcpu_hours: 720")
    assert invoice(contracts, {PLAIN: 1, SPOT: 1}).total == 180 * 2


def test_cover_goes_to_the_earliest_usage_before_the_dearest():
    contracts = file(rate(ONE), rate("vcpu: {price: 5}", "04-11"), account="prepaid_vcpu_hours: 300")
    assert invoice(contracts, {PLAIN: 1}).total == (480 - 60) * 5


def test_cover_is_for_vcpus_alone():
    contracts = file(rate(f"{ONE}, gpu: {{price: 2}}"), account="prepaid_vcpu_hours: 9000")
    found = invoice(contracts, {PLAIN: 1}, gpu={PLAIN: 1})
    assert (found.total, [line.prepaid_seconds for line in found.lines]) == (720 * 2, [720 * HOUR, 0])


def test_a_meter_that_no_rate_names_is_free():
    assert invoice(file(rate(ONE)), {PLAIN: 1}, gpu={PLAIN: 1}).total == 720


def test_no_cover_is_spent_on_a_trial():
    trial = rate("vcpu: {price: 0}", "04-01", "04-11")
    contracts = file(rate(ONE), own=[trial], account="prepaid_vcpu_hours: 240")
    assert invoice(contracts, {PLAIN: 1}).total == 240


def test_cover_is_not_spent_on_a_trial():
    contracts = file(rate(ONE), rate("vcpu: {price: 0}", "04-01", "04-11"), account="prepaid_vcpu_hours: 240")
    found = rate_month(APRIL, {"acme": {"vcpu": steady(contracts, {PLAIN: 1})}}, contracts)
    assert invoices(found)[0].total == 240


def test_each_tier_has_a_line_with_its_own_hours_and_the_first_has_the_cover():
    contracts = file(rate(TIERS), account="prepaid_vcpu_hours: 40.5")
    assert [
        (
            line.rate.tier,
            line.rate.up_to,
            line.units,
            line.amount,
            line.seconds / HOUR,
            line.prepaid_seconds / HOUR,
        )
        for line in invoice(contracts, {PLAIN: 2}).lines
    ] == [(1, 100, 100, 300, 140.5, 40.5), (2, 1000, 900, 1800, 900, 0), (3, None, 400, 400, 399.5, 0)]


def test_a_part_of_a_second_is_charged_as_a_whole_one_and_never_covered():
    usage = {"vcpu": {Span(APRIL.start, APRIL.end): {PLAIN: HOUR + Fraction(3, 4)}}}
    for prepaid, covered, units in (("0", 0, 2), ("0.0002", 0, 2), ("2", HOUR, 1)):
        contracts = file(rate(ONE), account=f"prepaid_vcpu_hours: {prepaid}")
        [(_, _, line)] = rate_month(APRIL, {"acme": usage}, contracts)
        assert (line.seconds, line.prepaid_seconds, line.units) == (HOUR + 1, covered, units)


def test_the_tiers_seconds_add_up_when_a_unit_is_no_whole_number_of_them():
    usage = {"vcpu": {Span(APRIL.start, APRIL.end): {PLAIN: Fraction(7)}}}
    contracts = file(rate("vcpu: {per: 0.001, tiers: [{up_to: 1, price: 1}, {price: 1}]}"))  # 3.6 seconds
    assert sum(line.seconds for *_, line in rate_month(APRIL, {"acme": usage}, contracts)) == 7


def test_a_line_runs_from_when_its_rate_first_applies_until_it_last_does():
    contracts = file(rate(ONE), rate("vcpu: {price: 0}", "04-11", "04-21"))
    assert [
        (line.start[5:10], line.end[5:10], line.rate.until) for line in invoice(contracts, {PLAIN: 1}).lines
    ] == [
        ("04-01", "05-01", None),
        ("04-11", "04-21", "2025-04-21T00:00:00Z"),
    ]


def test_a_rate_with_no_usage_has_no_line():
    assert len(invoice(file(rate(ONE), on_spot(ONE)), {PLAIN: 1, SPOT: 0}).lines) == 1


def test_an_exemption_costs_0_and_never_covers_the_control_plane():
    free = MachineClass(region="free")
    found = invoice(file(rate(f"{ONE}, cluster: {{price: 0.25}}")), {free: 4}, cluster={free: 1})
    assert [(line.kind, str(line.amount)) for line in found.lines] == [
        ("usage", "180.00"),
        ("exempt", "0.00"),
    ]


def test_lines_come_by_meter_then_with_no_match_first_then_by_tier():
    contracts = file(on_spot(ONE), rate(f"{TIERS}, gpu: {{price: 5}}"))
    found = charges(contracts, {SPOT: 1, PLAIN: 1}, gpu={PLAIN: 1})
    for given in (found, found[::-1]):
        assert [line.amount for line in invoices(given)[0].lines] == [300, 1240, 720, 3600]


def test_an_account_has_one_invoice_for_each_currency():
    [dollars] = charges(file(rate(ONE)), {PLAIN: 1})
    euros, unpriced = dollars._replace(currency="EUR"), dollars._replace(currency=None)
    found = invoices([dollars, euros, unpriced, dollars])
    assert [(each.currency, each.total) for each in found] == [(None, 720), ("EUR", 720), ("USD", 1440)]


def test_usage_with_no_price_leaves_the_total_unknown_and_gets_no_minimum():
    contracts = file(on_spot(ONE), account=terms(rate("minimum: 9000")))
    found = invoice(contracts, {PLAIN: 1, SPOT: 1})
    assert (found.total, [line.amount for line in found.lines]) == (None, [None, 720])


def test_without_prices_each_meter_in_use_has_a_line_of_its_seconds():
    usage = {
        "vcpu": {Span(APRIL.start, APRIL.end): {PLAIN: Fraction(7, 2), SPOT: Fraction(1)}},
        "cluster": {},
    }
    [(_, currency, line)] = rate_month(APRIL, {"acme": usage}, None)
    assert (currency, line.meter, line.seconds, line.amount) == (None, "vcpu", 5, None)


@pytest.mark.parametrize(
    ("agreed", "due"),
    [
        ([rate("discount_percent: 100", "04-01")], 0),
        ([rate("discount_percent: 10", "05-01")], 720),
        ([rate("discount_percent: 10", "01-01", "04-01")], 720),
        ([rate("discount_percent: 10", "01-01", "05-01")], 648),
        ([rate("discount_percent: 10"), rate("discount_percent: 50", "01-01", "05-01")], 360),
        ([rate("discount_percent: 10, minimum: 700")], 700),
        ([rate("minimum: 700")], 720),
    ],
)
def test_terms_hold_from_their_first_month_until_before_their_end(agreed, due):
    assert invoice(file(rate(ONE), account=terms(*agreed)), {PLAIN: 1}).total == due


@pytest.mark.parametrize(("balance", "subtotal", "used"), [(30, 100, 30), (300, 100, 100), (30, -5, 0)])
def test_a_credit_never_takes_a_total_below_0(balance, subtotal, used):
    assert credit_used(Fraction(balance), Fraction(subtotal)) == used


@pytest.mark.parametrize(
    ("general", "due"),
    [
        ([rate(ONE, "04-11")], None),
        ([rate(ONE, "01-01", "04-11")], None),
        ([rate(ONE), rate("vcpu: {price: 2}", "01-01", "04-11")], 240 * 2 + 480),
        ([rate(ONE), on_spot("vcpu: {price: 2}", "04-11")], 240 + 480 * 2),
        ([on_spot(ONE, "03-01"), rate("match: {capacity_type: '*'}, vcpu: {price: 2}")], 720),
        ([on_spot(ONE), on_spot("vcpu: {price: 2}", "02-01")], 1440),
    ],
)
def test_the_first_match_in_force_applies_and_of_its_rates_the_latest(general, due):
    assert invoice(file(*general), {SPOT: 1}).total == due


def test_an_account_has_the_minor_unit_of_its_own_currency():
    contracts = file(rate(ONE), own=[rate("vcpu: {price: 0.171}")], account="currency: JPY")
    found = invoice(contracts, {PLAIN: 1})
    assert (found.currency, str(found.total), found.lines[0].list_price) == ("JPY", "123", Decimal("0.171"))


@pytest.mark.parametrize(
    ("general", "list_price"),
    [
        ([rate("vcpu: {price: 0.6, per: 7}")], "0.3428571429"),  # 0.6 / 7 * 4
        ([rate(ONE), on_spot("vcpu: {price: 3}")], "8"),  # (1 + 3) / 2 * 4
        ([rate(TIERS)], "7.0555555556"),  # (300 + 1800 + 440) / 1440 * 4
        ([on_spot(ONE)], "0.5"),  # The general rates do not cover it.
    ],
)
def test_the_list_price_is_the_average_of_the_general_rates_for_the_accounts_unit(general, list_price):
    contracts = file(*general, own=[rate("vcpu: {price: 0.5, per: 4}")])
    [line] = invoice(contracts, {PLAIN: 1, SPOT: 1}).lines
    assert str(line.list_price) == list_price


def test_the_list_price_of_a_general_tier_is_its_own_price():
    assert [line.list_price for line in invoice(file(rate(TIERS)), {PLAIN: 1}).lines] == [3, 2]


def corrected(contracts, before, after):
    found = corrections(charges(contracts, after), charges(contracts, before))
    return [(line.corrects, line.units, line.amount) for _, _, line in found]


@pytest.mark.parametrize(
    ("minimum", "expected"),
    [(2000, []), (1000, [("usage", 720, 720), ("minimum", None, -280)]), (0, [("usage", 720, 720)])],
)
def test_late_usage_costs_only_what_exceeds_the_minimum(minimum, expected):
    contracts = file(rate(ONE), account=terms(rate(f"minimum: {minimum}")))
    assert corrected(contracts, {PLAIN: 1}, {PLAIN: 2}) == expected


def test_late_free_usage_is_a_correction_of_its_units():
    assert corrected(file(rate("vcpu: {price: 0}")), {PLAIN: 1}, {PLAIN: 2}) == [("usage", 720, 0)]


def test_usage_that_moves_to_a_rate_of_the_same_price_is_corrected_on_both_lines():
    found = corrected(file(rate(ONE), on_spot(ONE)), {PLAIN: 1}, {SPOT: 1})
    assert found == [("usage", 720, 720), ("usage", -720, -720)]


def test_a_correction_takes_off_what_was_charged_by_tier_with_its_hours_and_cover():
    contracts = file(rate(TIERS), account="prepaid_vcpu_hours: 720")
    found = corrections(charges(contracts, {PLAIN: 2}), charges(contracts, {PLAIN: 0.5}))
    assert [
        (line.units, line.amount, line.seconds / HOUR, line.prepaid_seconds / HOUR) for *_, line in found
    ] == [
        (100, 300, 460, 360),
        (620, 1240, 620, 0),
    ]


def test_what_was_corrected_once_is_not_corrected_again():
    contracts = file(rate(ONE), account=terms(rate("discount_percent: 10")))
    charged, due = charges(contracts, {PLAIN: 1}), charges(contracts, {PLAIN: 2})
    assert not corrections(due, charged + corrections(due, charged))


def test_a_stored_correction_that_names_no_kind_is_one_of_usage():
    [due] = charges(file(rate(ONE)), {PLAIN: 1})
    assert not corrections([due], [due._replace(line=replace(due.line, kind="correction"))])


@pytest.mark.parametrize(
    ("general", "levels", "expected"),
    [
        (rate("vcpu: {price: 0.171, per: 4}"), {PLAIN: 16}, Decimal("492.48")),
        (rate(ONE), {PLAIN: 1, INFRA: 16}, 720),
        (on_spot(ONE), {PLAIN: 1, SPOT: 1}, None),
        (rate(TIERS), {PLAIN: 1}, 720 * 3),
    ],
)
def test_worth_is_exact_units_at_the_accounts_rates(general, levels, expected):
    contracts = file(general, account="prepaid_vcpu_hours: 100")
    assert worth(Tariff(contracts, "acme"), {"vcpu": steady(contracts, levels)}, {}) == expected


def test_one_more_unit_is_worth_the_last_tier_reached_and_is_unknown_if_that_is():
    contracts = file(rate(TIERS), on_spot(ONE), account=terms(rate("minimum: 9000")))
    tariff, reached = Tariff(contracts, "acme"), tier_counts(charges(contracts, {PLAIN: 1, SPOT: 1}))
    assert list(reached.values()) == [720 * HOUR]
    assert exact_worth(tariff, {"vcpu": steady(contracts, {PLAIN: 1})}, reached) == 720 * 2
    assert exact_worth(tariff, {"vcpu": steady(contracts, {PLAIN: 1})}, None) is None
    assert exact_worth(tariff, {"vcpu": steady(contracts, {SPOT: 1})}, None) == 720


def test_usage_with_no_price_reaches_no_tier():
    assert not tier_counts(charges(file(on_spot(TIERS)), {PLAIN: 1}))


def test_a_correction_does_not_say_which_tier_this_month_has_reached():
    assert not tier_counts(corrections(charges(file(rate(TIERS)), {PLAIN: 1}), []))


PAID, FREE = "gpu: {price: 1}", "gpu: {price: 0}"


@pytest.mark.parametrize(
    ("general", "own", "charged"),
    [
        ([rate(PAID)], [], True),
        ([rate(ONE)], [rate(ONE)], False),
        ([rate(PAID, "05-01")], [rate(PAID, "05-01")], False),
        ([rate(PAID)], [rate(FREE)], False),
        ([on_spot(PAID)], [rate(FREE)], False),
        ([rate(PAID)], [on_spot(FREE)], True),
        ([rate(PAID), on_spot(FREE, "02-01")], [], True),
        ([rate(FREE)], [on_spot(PAID), rate(FREE)], True),
        ([on_spot(PAID)], [on_spot(FREE), rate(FREE)], False),
        ([rate(PAID), rate(FREE, "02-01")], [], False),
        ([rate("gpu: {tiers: [{up_to: 5, price: 0}, {price: 1}]}")], [], True),
    ],
)
def test_a_meter_may_be_charged_if_a_rate_that_can_apply_has_a_price(general, own, charged):
    assert Tariff(file(*general, own=own), "acme").may_charge(GPU, APRIL.start) == charged


def test_a_month_is_cut_where_the_accounts_rates_change_and_nowhere_else():
    contracts = file(rate(ONE), rate(ONE, "04-11", "06-01"), own=[rate(ONE, "04-06", "04-21")])

    def days(moments):
        return sorted((each - APRIL.start) // DAY for each in moments)

    spans = Tariff(contracts, "acme").rate_spans(APRIL.start, APRIL.end)
    assert [(span.end - span.start) // DAY for span in spans] == [5, 5, 10, 10]
    assert days(contracts.rate_changes(["acme"])) == [-90, 5, 10, 20, 61]
    assert days(contracts.rate_changes(["other"])) == [-90, 10, 61]


def test_a_rate_for_each_day_is_charged_for_that_day():
    daily = [rate(f"vcpu: {{price: {day}}}", f"04-{day:02}") for day in range(1, 31)]
    assert invoice(file(*daily), {PLAIN: 1}).total == 24 * (30 * 31 // 2)


@pytest.mark.parametrize(("own", "tiered"), [(ONE, False), (TIERS, True)])
def test_a_file_has_tiers_if_one_account_has(own, tiered):
    assert file(rate(ONE), own=[rate(own)]).has_tiers() == tiered


def test_each_meter_finds_its_rate_by_itself():
    tariff = Tariff(file(rate(f"{ONE}, cluster: {{price: 2}}"), own=[rate(ONE)]), "acme")
    scopes = [tariff.rate_for(meter, PLAIN, APRIL.start).scope for meter in (VCPU, CLUSTER)]
    assert scopes == ["account", "general"]


@pytest.mark.parametrize(
    ("patterns", "value", "fit"),
    [
        (["a", "m5.*"], "m5.large", True),
        (["m5.*"], "m5a.large", False),
        (["*"], "", False),
        ([""], "", True),
        (["m?.*"], "m5.large", False),
        (["m[56].*"], "m5.large", False),
    ],
)
def test_only_a_star_is_special_and_it_never_fits_the_unknown(patterns, value, fit):
    assert fits({"instance_type": patterns}, MachineClass(instance_type=value)) == fit


def test_a_line_names_just_the_values_that_its_own_classes_fit():
    contracts = file(rate(f"match: {{pool: [work*, secret, gpus]}}, {ONE}"))
    [line] = invoice(contracts, {PLAIN: 1, MachineClass(pool="gpus"): 1}).lines
    assert line.rate.match == {"pool": ["work*", "gpus"]}


FOURS = "vcpu: {price: 1, per: 4}"


@pytest.mark.parametrize(
    ("general", "own", "warned"),
    [
        ([rate(FOURS), rate(ONE, "02-01")], [], [None]),
        ([rate(FOURS, "01-01", "02-01"), rate(ONE, "02-01")], [], [None]),
        ([rate(FOURS, "01-01", "02-01"), rate(ONE, "03-01")], [], []),
        ([rate(FOURS), on_spot(ONE)], [], [None]),
        ([rate(FOURS)], [rate(ONE)], ["acme"]),
        ([rate(FOURS)], [rate("vcpu: {price: 0}")], []),
        ([rate(FOURS)], [rate("vcpu: {price: 1, per: 1}")], []),
        ([rate(FOURS)], [rate("gpu: {price: 1}")], []),
        ([rate(ONE)], [rate(ONE)], []),
        ([rate(FOURS), rate("vcpu: {price: 1, per: 1}", "02-01")], [rate(ONE, "03-01")], []),
        ([rate(FOURS), rate(ONE, "02-01")], [rate(ONE, "03-01")], [None]),
        ([rate(FOURS), rate("vcpu: {price: 0}", "02-01")], [rate(ONE, "03-01")], ["acme"]),
        ([rate("vcpu: {price: 0, per: 4}")], [rate(ONE, "03-01")], ["acme"]),
    ],
)
def test_a_price_with_no_per_is_suspect_if_the_rate_that_it_replaces_has_another(general, own, warned):
    assert [each.account for each in missing_pers(file(*general, own=own))] == warned


def test_an_account_differs_by_case_only_if_the_file_lacks_its_exact_name():
    found = differing_by_case(file(rate(ONE)), ["acme", "other", "acmE", "Acme", "aCme", "ACME", "ACme"])
    assert list(found) == [("acme", each) for each in ("ACME", "ACme", "Acme", "aCme", "acmE")]


def test_a_new_discount_refunds_the_old_one_and_is_given_in_full():
    old, new = (file(rate(ONE), account=terms(rate(f"discount_percent: {percent}"))) for percent in (10, 20))
    found = corrections(charges(new, {PLAIN: 1}), charges(old, {PLAIN: 1}))
    assert [(line.amount, line.before, line.after) for *_, line in found] == [
        (-144, UNSET, UNSET),
        (72, UNSET, UNSET),
    ]


def test_a_note_on_usage_does_not_keep_it_from_its_correction():
    [charged], due = (charges(file(rate(ONE)), {PLAIN: level}) for level in (1, 3))
    found = corrections(due, [charged._replace(line=replace(charged.line, note="a note"))])
    assert [line.amount for *_, line in found] == [1440]


@pytest.mark.parametrize(("price", "level", "amounts"), [(1, 1, []), (0, 1, []), (1, 2, [1440, -720])])
def test_a_rate_that_only_moved_in_the_file_is_no_correction(price, level, amounts):
    rates = rate(f"vcpu: {{price: {price}}}"), on_spot(ONE)
    found = corrections(charges(file(*rates), {PLAIN: level}), charges(file(*rates[::-1]), {PLAIN: 1}))
    assert [line.amount for *_, line in found] == amounts


def test_a_correction_has_the_months_totals_before_and_after_without_the_cover():
    contracts = file(rate("vcpu: {price: 3, per: 4}"), account="prepaid_vcpu_hours: 120")
    [(*_, line)] = corrections(charges(contracts, {PLAIN: 2}), charges(contracts, {PLAIN: 1}))
    assert (line.before, line.after) == (LineTotals(600 * HOUR, 150, 450), LineTotals(1320 * HOUR, 330, 990))
    assert line.months is UNSET


def test_the_refund_of_a_flat_rate_comes_before_the_tiers_that_replace_it():
    found = corrections(charges(file(rate(TIERS)), {PLAIN: 1}), charges(file(rate(ONE)), {PLAIN: 1}))
    assert [line.amount for line in invoices(found)[0].lines] == [-720, 300, 1240]


@pytest.mark.parametrize(
    ("total", "expected"), [(Decimal("-0.01"), True), (Decimal(0), False), (None, False)]
)
def test_only_a_total_below_0_is_a_credit_note(total, expected):
    assert Invoice("acme", "USD", total, []).is_credit_note is expected


def test_the_corrected_months_are_those_with_a_correction_of_usage_in_order():
    [(*_, usage)] = charges(file(rate(ONE)), {PLAIN: 1})
    months = [f"2024-{month:02}" for month in range(1, 13)]
    of_usage = [replace(usage, kind="correction", period=month) for month in months]
    of_minimum = replace(usage, kind="correction", period="2025-03", meter=None)
    assert Invoice("acme", "USD", None, [usage, of_minimum, *of_usage[::-1]]).corrected_months == months


def test_the_prices_of_some_accounts_have_no_other_contract():
    contracts = file(rate(ONE))
    assert (list(contracts.of({"acme"}).accounts), contracts.of({"other"}).accounts) == (["acme"], {})


def test_the_first_price_of_tiers_is_that_of_the_first():
    assert file(rate(TIERS)).rates[0].first_price == 3


@pytest.mark.parametrize(("per", "units"), [("0.5", 1440), ("0.001", 720_000)])
def test_a_unit_may_be_a_part_of_an_hour(per, units):
    assert invoice(file(rate(f"vcpu: {{price: 1, per: {per}}}")), {PLAIN: 1}).total == units


def test_each_tier_ends_at_the_next_whole_second():
    tiers = "vcpu: {per: 0.001, tiers: [{up_to: 1, price: 1}, {up_to: 2, price: 1}, {price: 1}]}"
    found = rate_month(APRIL, {"acme": {"vcpu": halves({PLAIN: 10}, {})}}, file(rate(tiers)))
    assert [line.seconds for *_, line in found] == [4, 4, 2]  # They end after 3.6, 7.2 and 10 seconds.


SEVEN_HOURS = "vcpu: {price: 1, per: 7}"


@pytest.mark.parametrize(
    ("general", "units", "until"),
    [
        ([rate(SEVEN_HOURS), rate(SEVEN_HOURS, "04-11")], 103, None),  # 720 / 7, not 35 + 69
        ([rate(SEVEN_HOURS, "01-01", "05-01"), rate(SEVEN_HOURS, "05-01")], 103, "2025-05-01T00:00:00Z"),
        ([rate(SEVEN_HOURS, "01-01", "04-11"), rate(SEVEN_HOURS, "04-21")], 69, None),  # 480 / 7
        (
            [
                rate(SEVEN_HOURS),
                *(rate(SEVEN_HOURS, f"04-{day:02}", f"04-{day + 1:02}") for day in range(2, 29)),
            ],
            103,
            None,
        ),
    ],
)
def test_a_rate_and_its_reissues_in_the_month_are_rounded_once(general, units, until):
    [line] = (line for line in invoice(file(*general), {PLAIN: 1}).lines if line.rate)
    assert (line.units, line.rate.since, line.rate.until) == (units, "2025-01-01T00:00:00Z", until)


def test_a_class_with_no_usage_needs_no_price_and_no_list_price():
    assert invoice(file(on_spot(ONE)), {PLAIN: 0, SPOT: 1}).total == 720
    assert invoice(file(rate(ONE), own=[on_spot(ONE)]), {PLAIN: 1, SPOT: 0}).total == 720


def test_a_class_that_is_absent_from_a_rates_time_is_not_charged_there():
    contracts = file(rate(ONE), rate("vcpu: {price: 2}", "04-16"))
    [(*_, line)] = rate_month(APRIL, {"acme": {"vcpu": halves({PLAIN: HOUR}, {})}}, contracts)
    assert line.amount == 1


def test_a_new_rate_for_machines_that_the_account_lacks_does_not_move_its_cover():
    elsewhere = rate("match: {pool: other}, vcpu: {price: 9}", "04-16")
    contracts = file(rate("vcpu: {price: 5}"), on_spot(ONE), elsewhere, account="prepaid_vcpu_hours: 720")
    assert invoice(contracts, {PLAIN: 1, SPOT: 1}).total == 720


def test_usage_has_the_id_of_its_rate_or_says_why_it_has_none():
    contracts = file(on_spot(ONE))
    found = [Tariff(contracts, "acme").rate_id_for(VCPU, each, APRIL.start) for each in (SPOT, INFRA, PLAIN)]
    assert found == [invoice(contracts, {SPOT: 1}).lines[0].rate.id, EXEMPT, NO_PRICE]


def test_a_list_price_can_be_worked_out_from_seconds_alone():
    tariff = Tariff(file(rate(TIERS), own=[rate(ONE)]), "acme")
    own = tariff.rate_for(VCPU, PLAIN, APRIL.start)
    assert average_list_price(tariff, own, {(APRIL.start, PLAIN): 200 * HOUR}) == Decimal("2.5")


def seconds_to_pay(contracts, usage):
    return [(each, seconds) for _, each, seconds in charged_seconds(Tariff(contracts, "acme"), VCPU, usage)]


def test_no_seconds_are_to_pay_for_what_is_exempt_free_or_unpriced():
    free, unpriced = MachineClass(pool="trial"), MachineClass(pool="other")
    contracts = file(on_spot(ONE), rate("match: {pool: trial}, vcpu: {price: 0}"))
    assert seconds_to_pay(contracts, halves({SPOT: 5, INFRA: 6, free: 7, unpriced: 8}, {})) == [(SPOT, 5)]


A, B, C = (MachineClass(pool=name) for name in "abc")


@pytest.mark.parametrize(
    ("prepaid", "expected"),
    [
        ("0.5", [(B, 1800), (C, 3600), (A, Fraction(1, 2))]),
        ("1", [(C, 3600), (A, Fraction(1, 2))]),
        ("1.25", [(C, 2700), (A, Fraction(1, 2))]),
    ],
)
def test_within_a_rate_cover_goes_to_the_earliest_seconds_and_then_by_class(prepaid, expected):
    contracts = file(rate(ONE), account=f"prepaid_vcpu_hours: {prepaid}")
    assert seconds_to_pay(contracts, halves({C: HOUR, B: HOUR}, {A: Fraction(1, 2)})) == expected


def test_cover_goes_to_the_classes_in_the_same_order_in_every_process():
    classes = [MachineClass(pool=name) for name in "abcdefgh"]
    usage = halves(dict.fromkeys(classes, HOUR), {})
    assert seconds_to_pay(file(rate(ONE), account="prepaid_vcpu_hours: 1"), usage) == [
        (each, HOUR) for each in classes[1:]
    ]


def test_a_value_that_fits_one_class_is_no_near_miss_of_another():
    contracts = file(rate("match: {region: us-east1}, vcpu: {price: 1}"))
    exact, near = MachineClass(region="us-east1"), MachineClass(region="us-east-1")
    assert list(near_misses(contracts, [near])) == [("region", "us-east1", "us-east-1")]
    assert not list(near_misses(contracts, [exact, near]))
