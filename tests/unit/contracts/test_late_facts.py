"""Corrections and credits under contracts."""

import itertools
import math
import random
from decimal import ROUND_HALF_UP, Decimal

import pytest

from exporter.errors import InputError
from exporter.invoicing.verify import find_faults
from tests.unit.contracts.helpers import A_DOLLAR, amounts, cluster, command, credit, prices, total
from tests.unit.ledger.helpers import APRIL, HOUR, JULY, JUNE, LATER, MAY, T0, Ledger

DOLLAR = prices(A_DOLLAR)
FROM_THE_TENTH = A_DOLLAR.replace("2025-01-01", "2025-04-10")


def bill_hours(ledger, month, vcpu_hours):
    ledger.amend(month.start, month.start + HOUR, vcpus=vcpu_hours)


@pytest.fixture
def empty(ledger):
    """A cluster with no workers, whose usage the test states."""
    ledger.write(cluster(), T0, JULY.next.end)
    return ledger


@pytest.mark.parametrize(
    ("late", "charged"), [(90, []), (130, [("correction", "70.00"), ("correction", "-40.00")])]
)
def test_late_usage_is_charged_only_beyond_the_minimum(empty, late, charged):
    contract = prices(A_DOLLAR + "accounts: {acme: {terms: [{from: 2025-04-01, minimum: 100}]}}")
    bill_hours(empty, APRIL, 60)
    empty.close(APRIL, contract)
    bill_hours(empty, APRIL, late)
    assert amounts(empty.close(MAY, DOLLAR)) == charged
    assert list(find_faults(empty.database, LATER, deep=True)) == []


@pytest.mark.parametrize(("mode", "on_time"), [("graduated", 100 * 2 + 50), ("volume", 150)])
def test_late_usage_that_crosses_a_tier_is_priced_as_if_it_had_been_on_time(empty, mode, on_time):
    rate = f"{{mode: {mode}, tiers: [{{up_to: 100, price: 2}}, {{price: 1}}]}}"
    bill_hours(empty, APRIL, 90)
    april = empty.close(APRIL, prices(f"currency: USD\nrates: [{{from: 2025-01-01, vcpu: {rate}}}]"))
    bill_hours(empty, APRIL, 150)
    assert (total(april), total(april) + total(empty.report(MAY, DOLLAR))) == (180, on_time)


def test_a_credit_stops_at_nothing_and_the_rest_carries_over_also_between_open_months(empty):
    for month in (APRIL, MAY, JUNE):
        bill_hours(empty, month, 100)
    credit(empty, "250", APRIL)
    before_closing = [empty.report(month, DOLLAR).accounts for month in (APRIL, MAY, JUNE)]
    assert [(each.total, each.credit_left) for [each] in before_closing] == [(0, 150), (0, 50), (50, None)]
    assert [empty.close(month, DOLLAR).accounts for month in (APRIL, MAY, JUNE)] == before_closing


def test_a_credit_is_never_paid_out(empty):
    bill_hours(empty, APRIL, 100)
    credit(empty, "150", APRIL)
    empty.close(APRIL, DOLLAR)
    bill_hours(empty, APRIL, 60)
    may = empty.report(MAY, DOLLAR)
    assert (amounts(may), may.accounts[0].credit_left) == (
        [("correction", "-40.00"), ("correction", "40.00")],
        90,
    )


def test_a_credit_lowers_corrections_too(empty):
    empty.close(APRIL, DOLLAR)
    bill_hours(empty, APRIL, 80)
    credit(empty, "100", MAY)
    assert amounts(empty.close(MAY, DOLLAR)) == [("correction", "80.00"), ("credit", "-80.00")]
    assert empty.report(JUNE, DOLLAR).accounts == []


def test_a_credit_for_a_closed_month_and_its_revocation_are_corrections(empty):
    bill_hours(empty, APRIL, 100)
    empty.close(APRIL, DOLLAR)
    number = credit(empty, "30", APRIL).entry.id
    assert amounts(empty.close(MAY, DOLLAR)) == [("correction", "-30.00")]
    command(empty, "ledger", "revoke", number, "--reason", "wrong account")
    assert amounts(empty.close(JUNE, DOLLAR)) == [("correction", "30.00")]
    assert amounts(empty.report(JULY, DOLLAR)) == []
    assert "(revoked by 3)" in command(empty, "ledger", "amendments")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"currency": "EUR"}, "a credit in EUR cannot lower the invoice of 'acme', which is in USD"),
        ({"account": "Acme"}, "did you mean 'acme'"),
        ({"amount": "0"}, "above 0"),
    ],
)
def test_a_mistaken_credit_is_refused(empty, change, cause):
    empty.close(APRIL, DOLLAR)
    with pytest.raises(InputError, match=cause):
        credit(empty, **{"amount": "5", "period": MAY} | change)


def test_a_credit_with_what_may_be_a_thousands_separator_is_refused(empty):
    asked = "ledger", "credit", "acme", "--currency", "USD", "--period", MAY, "--reason", "SLA", "--amount"
    command(empty, *asked, "1.000", status=2)
    command(empty, *asked, "1000")


def test_a_credit_in_another_currency_that_could_not_be_checked_stops_the_report(empty):
    credit(empty, "5", APRIL)
    with pytest.raises(InputError, match=r"in EUR \(line 3 of the price file\).*ledger revoke 1"):
        empty.report(APRIL, prices(A_DOLLAR + "accounts: {acme: {currency: EUR}}"))


def cents(amount):
    return Decimal(amount).quantize(Decimal("0.01"), ROUND_HALF_UP)


def by_hand(hours, mode, prepaid, discount, minimum):
    """One month's total before credits, at 0.171 for 4 up to 50 units and 0.123 beyond."""
    units, low, high = math.ceil(max(hours - prepaid, 0) / 4), Decimal("0.171"), Decimal("0.123")
    if mode == "volume":
        usage = cents(units * (low if units <= 50 else high))
    else:
        usage = cents(min(units, 50) * low) + cents(max(units - 50, 0) * high)
    return max(usage - cents(usage * discount / 100), minimum)


@pytest.mark.parametrize("seed", range(25))
def test_months_that_are_corrected_in_any_order_total_what_they_would_have_on_time(tmp_path, seed):
    chance, ledger = random.Random(seed), Ledger(str(tmp_path / "ledger.db"))
    mode, prepaid = chance.choice(["graduated", "volume"]), chance.choice([0, 37])
    discount, minimum = Decimal(chance.choice(["0", "12.5", "100"])), chance.choice([0, 7])
    contract = prices(f"""
currency: USD
rates: [{{from: 2025-01-01, vcpu: {{per: 4, mode: {mode}, tiers: [{{up_to: 50, price: 0.171}}, {{price: 0.123}}]}}}}]
accounts:
  acme:
    prepaid_vcpu_hours: {prepaid}
    terms: [{{from: 2025-01-01, discount_percent: {discount}, minimum: {minimum}}}]
""")
    months = list(itertools.accumulate(range(5), lambda month, _: month.next, initial=APRIL))
    ledger.write(cluster(), T0, months[-1].end)
    hours, credited, reports = dict.fromkeys(months, 0), 0, []
    for position, closing in enumerate(months):
        for month in chance.choices(months[: position + 1], k=chance.randrange(4)):
            if chance.random() < 0.25:
                credited += (amount := chance.randrange(1, 20))
                credit(ledger, amount, month)
            else:
                hours[month] = chance.randrange(400)
                bill_hours(ledger, month, hours[month])
        reports.append(report := ledger.close(closing, contract))
        assert all(invoice.total == sum(line.amount for line in invoice.lines) for invoice in report.accounts)

    lines = [line for report in reports for _, line in report.lines()]
    for month in months:
        charged = sum(line.amount for line in lines if line.period == str(month) and line.about != "credit")
        assert charged == by_hand(hours[month], mode, prepaid, discount, minimum)
    spent = -sum(line.amount for line in lines if line.about == "credit")
    assert 0 <= spent <= credited
    assert sum(map(total, reports)) >= 0
    for invoice in reports[-1].accounts:
        assert spent + (invoice.credit_left or 0) == credited
        assert not (invoice.credit_left and invoice.total > 0)
    assert list(find_faults(ledger.database, LATER, deep=True)) == []


def test_a_credit_that_paid_for_a_correction_returns_when_that_is_taken_back(empty):
    empty.close(APRIL, DOLLAR)
    bill_hours(empty, APRIL, 100)
    bill_hours(empty, MAY, 50)
    credit(empty, "120", MAY)
    assert total(empty.close(MAY, DOLLAR)) == 30
    bill_hours(empty, APRIL, 0)
    [june] = empty.close(JUNE, DOLLAR).accounts
    assert (june.total, june.credit_left) == (-30, 70)  # what was paid comes back, and no more
    bill_hours(empty, JULY, 100)
    assert amounts(empty.report(JULY, DOLLAR)) == [("usage", "100.00"), ("credit", "-70.00")]


def test_a_credit_is_spent_once_when_months_are_closed_out_of_order(empty):
    for month in (APRIL, MAY, JUNE, JULY):
        bill_hours(empty, month, 100)
    credit(empty, "250", APRIL)
    closed = {month: total(empty.close(month, DOLLAR)) for month in (APRIL, JUNE, MAY, JULY)}
    assert closed == {APRIL: 0, MAY: 0, JUNE: 50, JULY: 100}


def test_late_usage_of_an_account_that_differs_by_case_is_refused(empty):
    bill_hours(empty, APRIL, 100)
    empty.close(APRIL, prices(A_DOLLAR + "accounts: {globex: {prepaid_vcpu_hours: 100}}"))
    empty.amend(APRIL.start, APRIL.end, account="Globex")
    with pytest.raises(InputError, match="2025-04 was closed with a contract for 'globex'"):
        empty.report(MAY, DOLLAR)


def test_an_open_month_gets_its_share_of_a_credit_although_another_begins_later(empty):
    for month in (APRIL, MAY):
        bill_hours(empty, month, 100)
    credit(empty, "130", APRIL)
    credit(empty, "50", JULY)
    assert amounts(empty.report(MAY, DOLLAR)) == [("usage", "100.00"), ("credit", "-30.00")]


def bill_before_and_after_the_first_rate(ledger):
    bill_hours(ledger, APRIL, 100)
    ledger.amend(APRIL.end - HOUR, APRIL.end, vcpus=50)


def test_no_credit_is_spent_on_an_invoice_of_which_a_part_has_no_price(empty):
    bill_before_and_after_the_first_rate(empty)
    credit(empty, "30", APRIL)
    [invoice] = empty.report(APRIL, prices(FROM_THE_TENTH)).accounts
    assert ([line.kind for line in invoice.lines], invoice.credit_left) == (["usage", "usage"], 30)


@pytest.mark.parametrize(
    ("contract", "charged"),
    [
        ("", [("correction", "50.00")]),
        ("accounts: {acme: {terms: [{from: 2025-04-01, discount_percent: 10}]}}", []),
    ],
    ids=["no terms", "a discount"],
)
def test_late_usage_without_a_price_holds_back_the_rest_only_under_terms(empty, contract, charged):
    empty.close(APRIL, prices(FROM_THE_TENTH + contract))
    bill_before_and_after_the_first_rate(empty)
    may = empty.report(MAY, DOLLAR)
    assert (amounts(may), [each.kind for each in may.exceptions]) == (charged, ["late_without_price"])
