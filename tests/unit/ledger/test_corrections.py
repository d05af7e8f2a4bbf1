from decimal import Decimal

import pytest
from msgspec.structs import replace

from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from exporter.rating.prices import Rate
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JULY, JUNE, LATER, MAY, PRICES, T0, reading

DOLLAR = replace(PRICES, rates=[Rate("vcpu", 0, Decimal(1), Decimal(1))])


def corrections(report):
    return [
        (invoice.account, line.period, line.meter, str(line.amount), invoice.currency)
        for invoice, line in report.lines()
        if line.kind == "correction"
    ]


@pytest.fixture
def closed_april(ledger):
    ledger.write(reading(8), T0, JULY.end)
    ledger.close(APRIL, DOLLAR)
    return ledger


def test_a_correction_is_at_the_stored_prices_and_appears_once(closed_april):
    ledger = closed_april
    ledger.amend(T0, T0 + HOUR, vcpus=3)
    euros = replace(PRICES, currency="EUR")
    assert corrections(ledger.report(JUNE)) == []
    may = ledger.close(MAY, euros)
    assert corrections(may) == [("acme", "2025-04", "vcpu", "-5.00", "USD")]
    assert [invoice.currency for invoice in may.accounts] == ["EUR", "USD"]
    assert corrections(ledger.report(JUNE)) == []


def test_a_second_correction_is_net_of_the_first(closed_april):
    ledger = closed_april
    ledger.amend(T0, T0 + HOUR, vcpus=3)
    ledger.close(MAY, DOLLAR)
    ledger.amend(T0, T0 + HOUR, vcpus=10)
    assert corrections(ledger.close(JUNE)) == [("acme", "2025-04", "vcpu", "7.00", "USD")]
    assert corrections(ledger.report(JULY)) == []
    assert list(find_faults(ledger.database, LATER, deep=True)) == []


def test_a_correction_waits_when_a_month_is_skipped(closed_april):
    ledger = closed_april
    ledger.amend(T0, T0 + HOUR, vcpus=3)
    assert corrections(ledger.close(JUNE)) == corrections(ledger.close(MAY)) == []
    assert corrections(ledger.report(JULY)) == [("acme", "2025-04", "vcpu", "-5.00", "USD")]


def test_moving_usage_to_another_account_credits_one_and_charges_the_other(closed_april):
    closed_april.amend(T0, APRIL.end, account="globex")
    assert corrections(closed_april.report(MAY)) == [
        ("acme", "2025-04", "vcpu", "-5760.00", "USD"),
        ("globex", "2025-04", "vcpu", "5760.00", "USD"),
    ]


def test_a_gap_that_ends_after_the_month_was_closed_is_corrected(ledger):
    ledger.write(reading(8), T0, APRIL.end - HOUR)
    ledger.close(APRIL, DOLLAR)
    ledger.write(reading(8), APRIL.end + HOUR, MAY.end)
    assert corrections(ledger.report(MAY)) == [("acme", "2025-04", "vcpu", "8.00", "USD")]


def test_a_cluster_later_found_to_have_gone_is_credited_its_control_plane(ledger):
    ledger.write(reading(8), T0, T0 + 29 * DAY)
    ledger.close(APRIL)
    ledger.list_without_clusters(JUNE.start)
    assert corrections(ledger.report(MAY)) == [("acme", "2025-04", "cluster", "-6.00", "USD")]


def test_a_late_import_is_corrected(ledger):
    ledger.close(APRIL, DOLLAR)
    ledger.import_(4, T0, T0 + HOUR)
    assert corrections(ledger.report(MAY)) == [("acme", "2025-04", "vcpu", "4.00", "USD")]


def test_late_usage_without_a_stored_price_is_an_exception(ledger):
    ledger.close(APRIL, replace(PRICES, rates=[Rate("vcpu", T0 + DAY, Decimal(1), Decimal(1))]))
    ledger.import_(4, T0, T0 + HOUR)
    report = ledger.report(MAY)
    assert (corrections(report), [each.kind for each in report.exceptions]) == (
        [],
        ["late_without_price", "no_history"],
    )


def test_ordinary_recording_does_not_have_closed_months_recomputed(closed_april):
    closed_april.write(reading(4), JULY.end, JULY.end + DAY, departed=True)
    closed_april.write(reading(4, id="new", created_at=JULY.start), JULY.start, JULY.end)
    with closed_april.database.reading() as connection:
        assert Months(connection, LATER).closed.changed_clusters(APRIL) == set()


@pytest.mark.parametrize(
    ("tampering", "fault", "deep"),
    [
        (
            "UPDATE items SET document = replace(document, '[8,', '[1,')",
            "items of the intervals are missing",
            False,
        ),
        ("DELETE FROM items WHERE id = 1", "items of the intervals are missing", False),
        ("UPDATE state_intervals SET start_at = start_at + 86400", "not those that were written", False),
        ("DELETE FROM state_intervals", "not those that were written", False),
        ("UPDATE state_intervals SET track_id = 7", "1 intervals belong to no cluster", False),
        ("UPDATE rollups SET spans = substr(spans, 2)", "the stored usage of cluster c1 from", False),
        ("UPDATE rollups SET end_at = end_at - 1", "the stored usage of cluster c1 from", False),
        (
            "UPDATE closed_texts SET body = substr(body, 2) WHERE name = 'csv'",
            "does not match its checksum",
            False,
        ),
        (
            "UPDATE closed_texts SET checksum = '' WHERE name LIKE 'slice:%%'",
            "does not match its checksum",
            False,
        ),
        ("UPDATE state_tracks SET start_at = start_at - 10", "overlaps another", True),
        ("UPDATE state_tracks SET start_at = start_at + 86400", "is not what the record gives", True),
        ("UPDATE objects SET first_account = 'other'", "is not listed among the clusters of 'acme'", True),
        ("DELETE FROM closed_texts WHERE name LIKE 'slice:%%'", "2025-04 no longer adds up", True),
    ],
)
def test_verify_finds_changes_made_from_outside(ledger, tampering, fault, deep):
    ledger.write(reading(8), T0, T0 + 9 * DAY)
    ledger.write(reading(4), T0 + 9 * DAY, MAY.end)
    ledger.close(APRIL)
    ledger.sql(tampering)
    assert fault in "\n".join(find_faults(ledger.database, LATER, deep=deep))
