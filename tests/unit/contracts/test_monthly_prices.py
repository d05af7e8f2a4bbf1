"""`per: month` prices by the calendar month, in proportion to the seconds used."""

from decimal import Decimal
from fractions import Fraction

import pytest

from exporter.model.period import Period
from exporter.model.spans import HOUR, Span
from exporter.rating.corrections import corrections
from exporter.rating.rate import exact_worth, rate_month
from exporter.rating.tariff import Tariff
from tests.unit.contracts.steady import PLAIN, charges, file, invoice, rate
from tests.unit.ledger.helpers import APRIL

MONTHLY = "vcpu: {price: 100, per: month}"


@pytest.mark.parametrize("month", ["2025-02", "2025-04", "2025-12", "2028-02"])
def test_a_whole_month_costs_the_price_however_long_it_is(month):
    period = Period.parse(month)
    usage = {"vcpu": {Span(period.start, period.end): {PLAIN: Fraction(period.end - period.start)}}}
    [(*_, line)] = rate_month(period, {"acme": usage}, file(rate(MONTHLY)))
    assert (line.months, line.units, line.amount) == (1, None, 100)


def test_a_part_of_a_month_is_not_rounded_up():
    assert invoice(file(rate(MONTHLY)), {PLAIN: Fraction(1, 3)}).total == Decimal("33.33")


def test_each_price_is_due_for_its_part_of_the_month():
    assert (
        invoice(file(rate(MONTHLY), rate("vcpu: {price: 40, per: Month}", "04-16")), {PLAIN: 3}).total == 210
    )


def test_tiers_count_months_and_cover_counts_hours():
    tiers = "vcpu: {per: month, tiers: [{up_to: 2, price: 100}, {price: 10}]}"
    assert invoice(file(rate(tiers), account="prepaid_vcpu_hours: 360"), {PLAIN: 4}).total == 200 + 15


def test_an_hour_is_worth_its_part_of_its_month():
    hour = {Span(APRIL.start, APRIL.start + HOUR): {PLAIN: Fraction(HOUR)}}
    assert exact_worth(Tariff(file(rate(MONTHLY)), "acme"), {"vcpu": hour}, {}) == Fraction(100, 720)


def test_a_correction_is_in_months():
    contracts = file(rate(MONTHLY))
    [(*_, line)] = corrections(charges(contracts, {PLAIN: 1.5}), charges(contracts, {PLAIN: 2}))
    assert (line.months, line.amount) == (Decimal("-0.5"), -50)


def test_a_month_that_was_all_prepaid_is_corrected_from_no_months():
    contracts = file(rate(MONTHLY), account="prepaid_vcpu_hours: 720")
    [(*_, line)] = corrections(charges(contracts, {PLAIN: 3}), charges(contracts, {PLAIN: 1}))
    assert (line.months, line.before.quantity, line.after.quantity, line.amount) == (2, 0, 2, 200)
