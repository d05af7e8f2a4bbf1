import sqlite3
from contextlib import closing, suppress

import pytest

from exporter.delivery import manual, planning
from exporter.delivery.passes import preview
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.ledger.merging import merge_ledger
from exporter.migrations.copying import copy_ledger
from exporter.model.clusters import NodePool
from exporter.reports.deliveries import describe_line
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.unit.delivery.helpers import ACME, GLOBEX, PRICES, Killed, balance, sent
from tests.unit.ledger.helpers import APRIL, HOUR, MAY, T0, Ledger, reading

UNITS = "four_vcpu_hour"
sqlite_only = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


def run(ledger, first, last, vcpus=12, **options):
    ledger.write(reading(vcpus, **options), T0 + int(first * HOUR), T0 + int(last * HOUR) + 600)


def settle(ledger, number, state, quantity=None):
    with ledger.database.writing("delivery") as connection:
        return manual.settle(connection, number, state, quantity, "ann")


def test_twelve_vcpus_for_three_hours_are_nine_units_and_three_and_are_sent_once(ledger, market):
    run(ledger, 0, 3)
    would = preview(ledger.database, market.plan(), describe_line, T0 + 3 * HOUR + 600, DEFAULT_MAX_GAP)
    assert [d.quantity for d in would.deliveries] == [9, 3]
    assert sent(market.deliver(ledger, 3)) == [(UNITS, 9, "accepted"), ("control_plane", 3, "accepted")]
    assert sent(market.deliver(ledger, 3)) == []
    assert market.rules.books == {(ACME, UNITS, T0 + 2 * HOUR): 9, (ACME, "control_plane", T0 + 2 * HOUR): 3}


@sqlite_only
def test_exemptions_free_rates_and_prepaid_cover_are_not_sent(ledger, market):
    text = PRICES.replace("destinations:", "exempt: [{pool: infra}]\ndestinations:") + (
        "    prepaid_vcpu_hours: 20\n"
        "    rates: [{from: 2025-04-01, until: '2025-04-01T02:00:00Z', vcpu: {price: 0}}]\n"
    )
    run(ledger, 0, 10, pools=[NodePool("acme", "infra", "c1", "KubeVirt", cores=64, replicas=1)])
    market.deliver(ledger, 10, text)
    assert market.billed()[UNITS] == (12 * 8 - 20) // 4


@sqlite_only
def test_a_dimension_with_a_match_takes_its_usage_first(ledger, market):
    text = PRICES.replace(
        "      control_plane", "      big: {meter: vcpu, match: {pool: big}}\n      control_plane"
    )
    run(ledger, 0, 2, pools=[NodePool("acme", "big", "c1", "KubeVirt", cores=64, replicas=1)])
    market.deliver(ledger, 2, text)
    assert market.billed() == {UNITS: 6, "big": 128, "control_plane": 2}


@sqlite_only
def test_a_month_ends_with_the_units_of_its_invoice_and_is_not_counted_again(ledger, market):
    text = PRICES.replace(
        "destinations:", "  - {from: '2025-04-16T01:00:00Z', vcpu: {price: 0.2, per: 4}}\ndestinations:"
    )
    run(ledger, 0, 725, vcpus=1)
    market.deliver(ledger, 719, text)
    assert market.billed()[UNITS] == 719 // 4
    market.deliver(ledger, 720, text)
    [invoice, *_] = ledger.close(APRIL, market.plan(text).prices, now=MAY.start + HOUR).accounts
    assert (
        market.billed()[UNITS] == sum(line.units for line in invoice.lines if line.meter == "vcpu") == 91 + 90
    )
    market.deliver(ledger, 725, text.replace("destinations:", "exempt: [{pool: none}]\ndestinations:"))
    assert (market.billed()[UNITS], balance(ledger).accepted, balance(ledger, MAY).accepted) == (182, 181, 1)


def test_what_was_refused_is_due_later_and_delays_no_other(ledger, market):
    run(ledger, 0, 4)
    run(ledger, 0, 4, id="c2", namespace="globex")
    market.rules.unsubscribed.add(ACME)
    assert not market.deliver(ledger, 3).is_clean
    assert (market.billed(), market.billed(GLOBEX)[UNITS], balance(ledger).outstanding) == ({}, 9, 9)
    market.rules.unsubscribed.clear()
    assert market.deliver(ledger, 4).is_clean
    assert market.billed()[UNITS] == 12


def test_lowered_usage_is_set_against_later_usage(ledger, market):
    run(ledger, 0, 7)
    market.deliver(ledger, 3)
    ledger.amend(T0, T0 + 3 * HOUR, vcpus=0)
    market.deliver(ledger, 4)
    assert (market.billed()[UNITS], balance(ledger).due, balance(ledger).excess) == (9, 3, 6)
    market.deliver(ledger, 7)
    assert (market.billed()[UNITS], balance(ledger).excess) == (12, 0)


@sqlite_only
@pytest.mark.parametrize("fault", ["lost request", "lost answer", "kill", "kill after", "down"])
def test_a_record_in_doubt_is_sent_again_unchanged(ledger, market, fault):
    run(ledger, 0, 4)
    market.fault = lambda: fault
    with suppress(Killed):
        market.deliver(ledger, 3)
    assert balance(ledger).in_doubt == 9
    market.fault = lambda: None
    assert market.deliver(ledger, 4).is_clean
    assert [quantity for (_, name, _), quantity in sorted(market.rules.books.items()) if name == UNITS] == [
        9,
        3,
    ]


@sqlite_only
def test_past_its_time_a_record_that_never_left_is_due_again_and_any_other_waits_for_a_person(ledger, market):
    run(ledger, 0, 41)
    market.fault = lambda: "lost answer"
    market.deliver(ledger, 3)
    market.fault = lambda: "down"
    market.deliver(ledger, 4)
    market.fault = lambda: None
    market.deliver(ledger, 39)
    stuck = [d for d in market.deliver(ledger, 40).deliveries if d.needs_person]
    assert (market.billed()[UNITS], [d.quantity for d in stuck]) == (120, [9, 3])
    for delivery in stuck:
        settle(ledger, delivery.number, "accepted")
    assert market.deliver(ledger, 41).is_clean
    assert market.billed()[UNITS] == balance(ledger).accepted == 123
    with pytest.raises(InputError, match="accepted, and that is final"):
        settle(ledger, stuck[0].number, "refused")


@sqlite_only
def test_a_refusal_of_a_repeat_does_not_clear_the_doubt_about_the_first_attempt(ledger, market):
    run(ledger, 0, 5)
    market.fault = lambda: "lost answer"
    market.deliver(ledger, 3)
    market.fault = lambda: None
    market.rules.unsubscribed.add(ACME)
    market.deliver(ledger, 3)
    market.rules.unsubscribed.clear()
    market.deliver(ledger, 5)
    assert (market.billed()[UNITS], balance(ledger).in_doubt) == (15, 9)


def test_a_plan_that_another_process_has_overtaken_stores_nothing(ledger, market):
    run(ledger, 0, 3)
    now = T0 + 3 * HOUR + 600
    with ledger.database.reading() as connection:
        drafts = planning.draft_pass(Months(connection, now), market.plan(), describe_line, DEFAULT_MAX_GAP)
    market.deliver(ledger, 3)
    with ledger.database.writing("delivery") as connection:
        assert planning.records_of(connection, drafts, now) == ([], {}, [])


@sqlite_only
@pytest.mark.parametrize(
    ("old", "new"),
    [("four_vcpu_hour", "vcpus"), ("{meter: vcpu, per: 4}", "{meter: vcpu}"), ("aws", "market")],
)
def test_a_renamed_or_resized_dimension_does_not_bill_the_month_again(ledger, market, old, new):
    run(ledger, 0, 4)
    market.deliver(ledger, 3)
    passed = market.deliver(
        ledger, 4, PRICES.replace(old, new).replace("market_marketplace", "aws_marketplace")
    )
    assert "as a second entry" in passed.troubles["acme"]
    assert market.billed().total() == 12
    assert market.deliver(ledger, 4).is_clean
    assert market.billed().total() == 16


@sqlite_only
def test_months_before_the_first_pass_are_left_out_unless_the_file_says_otherwise(ledger, market):
    run(ledger, 0, 723)
    market.deliver(ledger, 722)
    assert market.billed()[UNITS] == 6
    market.deliver(ledger, 723, PRICES.replace("product: p}", "product: p, from: 2025-04}"))
    assert market.billed()[UNITS] == 3 * 723


@pytest.fixture
def restored(tmp_path, market):
    """A backup after three hours, of a ledger that went on to deliver so many."""

    def restore(hours, vcpus=12):
        lost = Ledger(str(tmp_path / "lost.db"))
        run(lost, 0, 3)
        market.deliver(lost, 3)
        with (
            closing(sqlite3.connect(lost.location)) as source,
            closing(sqlite3.connect(tmp_path / "backup.db")) as copy,
        ):
            source.backup(copy)
        run(lost, 3, hours, vcpus)
        market.deliver(lost, hours)
        lost.database.close()
        run(backup := Ledger(str(tmp_path / "backup.db")), hours + 0.1, hours + 2)
        return backup

    return restore


def test_after_a_restore_the_destination_sees_repeats(restored, market):
    assert market.deliver(restored(7), 8).is_clean
    assert market.billed()[UNITS] == 3 * 8


def test_after_a_restore_another_quantity_is_in_doubt_until_a_person_states_it(restored, market):
    backup = restored(5, vcpus=24)
    [stuck, _] = [d for d in market.deliver(backup, 6).deliveries if d.needs_person]
    settle(backup, stuck.number, "accepted", market.rules.books[ACME, UNITS, stuck.hour])
    assert (balance(backup).accepted, balance(backup).in_doubt) == (9 + 5 + 3, 3)


@pytest.mark.parametrize("hours", [12, 60])
def test_after_a_restore_that_the_destination_cannot_reveal_nothing_is_sent_until_a_person_says(
    restored, market, hours
):
    backup = restored(hours)
    assert "restored backup" in market.deliver(backup, hours + 1).troubles["acme"]

    def resume():
        with backup.database.writing("delivery") as connection:
            months = Months(connection, market.now)
            drafts = manual.draft_resumption(months, market.plan(), T0 + hours * HOUR + 600, DEFAULT_MAX_GAP)
            manual.resume(connection, drafts, market.now, "ann")

    with pytest.raises(InputError, match="incomplete"):
        resume()
    backup.amend(T0 + 3 * HOUR + 600, T0 + hours * HOUR + 360, vcpus=12)
    assert market.deliver(backup, hours + 1).troubles
    resume()
    assert market.deliver(backup, hours + 2).is_clean
    assert market.billed()[UNITS] == 3 * (hours + 2)


@sqlite_only
def test_usage_is_not_merged_into_a_ledger_that_would_deliver_it_again(ledger, market, tmp_path):
    run(ledger, 0, 3)
    copy_ledger(ledger.database, str(tmp_path / "other.db"))
    other = Ledger(str(tmp_path / "other.db"))
    market.deliver(ledger, 3)
    with pytest.raises(InputError, match="merge the other way"):
        merge_ledger(ledger.database, other.database)
    merge_ledger(other.database, ledger.database)
    assert sent(market.deliver(ledger, 3)) == []


@sqlite_only
def test_an_account_that_is_renamed_in_hindsight_is_not_billed_again(ledger, market):
    run(ledger, 0, 5)
    market.deliver(ledger, 3)
    renamed = PRICES.replace("  acme:", "  acme-corp:")
    ledger.amend(T0, MAY.end, account="acme-corp")
    assert "time that 'acme' has paid for" in market.deliver(ledger, 4, renamed).troubles["acme-corp"]
    ledger.revoke(1)
    ledger.amend(T0 + 3 * HOUR, MAY.end, account="acme-corp")
    assert market.deliver(ledger, 5, renamed).is_clean
    assert market.billed()[UNITS] == 15


@sqlite_only
@pytest.mark.parametrize(("pool", "billed"), [("big", 2 * 19), ("unused", 3 * 19)])
def test_a_new_dimension_stops_only_the_accounts_whose_sent_usage_it_takes(ledger, market, pool, billed):
    text = PRICES.replace(
        "      control_plane", f"      new: {{meter: vcpu, match: {{pool: {pool}}}}}\n      control_plane"
    )
    run(ledger, 0, 3, pools=[NodePool("acme", "big", "c1", "KubeVirt", cores=64, replicas=1)])
    market.deliver(ledger, 2)
    assert list(market.deliver(ledger, 3, text).troubles) == ["acme"] * (pool == "big")
    assert (market.billed()[UNITS], market.billed()["new"]) == (billed, 0)


def test_an_import_does_not_hide_a_restore(restored, market):
    backup = restored(60)
    backup.import_(12, T0 + 3 * HOUR, T0 + 61 * HOUR)
    assert "restored backup" in market.deliver(backup, 61).troubles["acme"]
    assert market.billed()[UNITS] == 3 * 60


def test_an_account_that_the_backup_had_not_begun_is_held(restored, market):
    backup = restored(7)
    text = PRICES + '  initech:\n    deliver: {to: aws, customer: "333333333333", product: p}\n'
    assert list(market.deliver(backup, 8, text).troubles) == ["initech"]


@sqlite_only
def test_a_cluster_that_was_never_delivered_may_be_given_to_a_renamed_account(ledger, market):
    run(ledger, 0, 4)
    run(ledger, 0, 4, id="c2", namespace="stray")
    market.deliver(ledger, 3)
    ledger.amend(T0 + 3 * HOUR, MAY.end, account="acme-corp")
    ledger.amend(T0, MAY.end, id="c2", account="acme-corp")
    assert market.deliver(ledger, 4, PRICES.replace("  acme:", "  acme-corp:")).is_clean
    assert market.billed()[UNITS] == 24


@sqlite_only
def test_a_change_that_is_dated_ahead_takes_over_with_the_month(ledger, market):
    new = "  new: {kind: aws_marketplace, region: us-east-1, dimensions: {v: {meter: vcpu}, c: {meter: cluster}}}\n"
    old = f'{{to: aws, customer: "{ACME}", product: p}}'
    text = PRICES.replace("accounts:", f"{new}accounts:").replace(
        old, f"[{old}, {old.replace('aws', 'new, from: 2025-05')}]"
    )
    run(ledger, 0, 722)
    for hours in (719, 720, 721, 722):
        assert market.deliver(ledger, hours, text).is_clean
    assert market.billed() == {UNITS: 3 * 720, "control_plane": 720, "v": 24, "c": 2}
