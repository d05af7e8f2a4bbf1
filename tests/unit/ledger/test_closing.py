"""`close` works outside the write lock, and late facts have only their own accounts worked out again."""

from decimal import Decimal

import pytest
from msgspec.structs import replace

from exporter.invoicing.closing import CloseRequest, close_month
from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from exporter.rating.prices import Contract, Rate, Terms
from exporter.reports.report_formats import render_all
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JUNE, LATER, MAY, PRICES, T0, reading
from tests.unit.ledger.test_corrections import DOLLAR, corrections


def close(ledger, period, meanwhile=lambda: None):
    """`meanwhile` runs after the month was read and before it is stored."""

    def render(report, details):
        meanwhile()
        return render_all(report, details)

    return close_month(
        ledger.database, period, CloseRequest(DOLLAR, DEFAULT_MAX_GAP, "accepted"), LATER, render
    )


def changed(ledger, period=APRIL):
    with ledger.database.reading() as connection:
        return Months(connection, LATER).closed.changed_clusters(period)


@pytest.fixture
def with_a_hole(ledger):
    """The second day of April is missing."""
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(8), T0 + 2 * DAY, JUNE.end)
    ledger.write(reading(4, id="c2", namespace="globex"), T0, JUNE.end)
    return ledger


@pytest.mark.parametrize("closing", [APRIL, MAY], ids=["its own month", "the month that takes corrections"])
def test_what_is_recorded_while_a_month_closes_becomes_a_correction(with_a_hole, closing):
    ledger = with_a_hole
    if closing == MAY:
        close(ledger, APRIL)
    outcome = close(ledger, closing, lambda: ledger.write(reading(8), T0 + DAY, T0 + 2 * DAY))
    assert (outcome.refusal, corrections(outcome.report)) == (None, [])
    assert corrections(ledger.report(closing.next)) == [("acme", "2025-04", "vcpu", f"{8 * 24}.00", "USD")]
    assert list(find_faults(ledger.database, LATER, deep=True)) == []


def test_a_deletion_that_is_found_while_a_month_closes_becomes_a_correction(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(4, id="c2"), T0, MAY.end)
    prices = replace(PRICES, rates=[Rate("cluster", 0, Decimal(1), Decimal(1))])

    def render(report, details):
        ledger.list_without_clusters(MAY.end)
        return render_all(report, details)

    close_month(ledger.database, APRIL, CloseRequest(prices, DEFAULT_MAX_GAP, "accepted"), LATER, render)
    assert corrections(ledger.report(MAY)) == [("acme", "2025-04", "cluster", f"-{29 * 24}.00", "USD")]


@pytest.mark.parametrize("other", ["amendment", "closing"])
def test_a_decision_made_meanwhile_has_the_close_refused(with_a_hole, other):
    ledger = with_a_hole
    decide = {
        "amendment": lambda: ledger.amend(T0, T0 + HOUR, vcpus=1),
        "closing": lambda: close(ledger, MAY),
    }
    outcome = close(ledger, APRIL, decide[other])
    assert (outcome.checksum, "meanwhile; run this again" in outcome.refusal) == (None, True)
    assert close(ledger, APRIL).checksum


def test_a_close_that_fails_loses_no_correction(with_a_hole):
    ledger = with_a_hole
    close(ledger, APRIL)
    ledger.amend(T0, T0 + HOUR, vcpus=3)
    with pytest.raises(ZeroDivisionError):
        close(ledger, MAY, lambda: 1 / 0)
    assert corrections(close(ledger, MAY).report) == [("acme", "2025-04", "vcpu", "-5.00", "USD")]
    assert changed(ledger) == set()


def test_only_the_cluster_with_a_late_fact_is_looked_at_again(with_a_hole):
    close(with_a_hole, APRIL)
    with_a_hole.amend(T0, T0 + HOUR, id="c2", vcpus=3)
    assert changed(with_a_hole) == {"c2"}


def test_a_late_fact_in_one_cluster_is_priced_with_the_rest_of_its_account(ledger):
    prices = replace(DOLLAR, accounts={"acme": Contract(terms=[Terms(0, minimum=Decimal(8000))])})
    ledger.write(reading(8), T0, MAY.end)
    ledger.write(reading(4, id="c2"), T0, MAY.end)
    ledger.close(APRIL, prices)
    ledger.amend(T0, APRIL.end, id="c2", vcpus=0)
    # 8,640 fall to 5,760, which the minimum makes up to 8,000.
    assert [amount for *_, amount, _ in corrections(ledger.report(MAY))] == ["-2880.00", "2240.00"]


def test_an_account_finds_a_cluster_that_it_had_only_for_a_while(ledger):
    for day, account in enumerate(["", "globex", ""]):
        ledger.write(reading(8, account=account), T0 + day * DAY, T0 + (day + 1) * DAY)
    with ledger.database.reading() as connection:
        report = Months(connection, LATER).report(APRIL, DOLLAR, DEFAULT_MAX_GAP, account="globex")
    assert [(each.account, each.total) for each in report.accounts] == [("globex", 8 * 24)]
