"""A ledger that 0.2.0 took over from format 1 and went on using, against what that release said of it.

scripts/released/format_2.py has its history, with one account for each case.
"""

import hashlib
import json
import time
from collections import Counter
from decimal import Decimal

import pytest
from sqlalchemy import inspect

from exporter.errors import InputError
from exporter.ledger.database import Database
from exporter.migrations import finish, open_for_recording
from tests.support.stored_ledgers import (
    FORMAT_2,
    all_rows,
    execute,
    is_postgres,
    load,
    migrated_once,
    released_answers,
    report,
    run,
    stored_format,
)

RELEASED = released_answers(FORMAT_2)
PRICES = FORMAT_2 / "prices.yaml"
SEPTEMBER, OCTOBER, NOVEMBER, DECEMBER = "2025-09", "2025-10", "2025-11", "2025-12"
# A machine has 4 vCPUs at 1.00 an hour, so a day of one more is 96.00.
PENDING = {
    ("amended", SEPTEMBER): 2 * 96,  # with the day that it got from `moved`
    ("moved", SEPTEMBER): -96,
    ("revoked", SEPTEMBER): -96,
    ("merged", SEPTEMBER): 96,
    ("terms", SEPTEMBER): Decimal("86.40"),
    ("credited", SEPTEMBER): -50,
    ("credit-revoked", SEPTEMBER): 30,
    ("imported", SEPTEMBER): 2 * 96,
    ("two-imports", SEPTEMBER): 2 * 96,  # and nothing for the classes of the one that was charged
    ("recorded", SEPTEMBER): 2 * 96,
    ("classes-charged", SEPTEMBER): 96,
    ("free-hour-and-import", SEPTEMBER): 2 * 96,
    ("corrected-twice", SEPTEMBER): 2 * 96,
    ("tiers-and-import", SEPTEMBER): 2 * 96,  # in the month's second tier, where 0.2.0 had them in the first
    ("early-close", OCTOBER): 2 * 4,
    ("found", OCTOBER): 2 * 96,
}
A_DAY = ("--start", "2025-09-25", "--end", "2025-09-26", "--reason", "why")


def corrected(month):
    sums = Counter()
    for invoice in month["accounts"]:
        for line in (line for line in invoice["lines"] if line["kind"] == "correction"):
            sums[invoice["account"], line["period"]] += Decimal(line["amount"])
    return dict(sums)


def checksum(*arguments):
    return hashlib.sha256(run(*arguments).encode()).hexdigest()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def migrated(request, tmp_path_factory):
    return migrated_once(FORMAT_2, request, tmp_path_factory)


@pytest.fixture
def copy(migrated, tmp_path):
    run("ledger", "backup", tmp_path / "copy.db", "--ledger", migrated)
    return tmp_path / "copy.db"


on_sqlite = pytest.mark.parametrize("migrated", ["sqlite"], indirect=True)


def test_closed_months_and_their_statements_keep_their_bytes(migrated):
    for period, by_format in RELEASED["closed"].items():
        of_month = "report", "--ledger", migrated, "--period", period
        assert {name: checksum(*of_month, "--format", name) for name in by_format} == by_format
        # Each command opens a connection, which is slow on PostgreSQL.
        statements = dict(
            list(RELEASED["statements"][period].items())[: 1 if is_postgres(migrated) else None]
        )
        found = {name: checksum(*of_month, "--account", name, "--format", "json") for name in statements}
        assert found == statements


def test_pending_corrections_stay_and_the_upgrade_adds_none(migrated):
    released, found = RELEASED["open"][NOVEMBER], report(migrated, NOVEMBER, PRICES)
    assert corrected(found) == PENDING
    assert corrected(released) == PENDING | {("tiers-and-import", SEPTEMBER): 2 * 2 * 96}
    assert [[(each["kind"], each["id"]) for each in month["exceptions"]] for month in (released, found)] == [
        [("incomplete", "deleted")]
    ] * 2


@pytest.mark.parametrize("question", ["showback", "margin"])
def test_showback_and_margin_are_the_same(migrated, question):
    found = run(question, "--period", SEPTEMBER, "--prices", PRICES, "--format", "json", "--ledger", migrated)
    found = json.loads(found)
    if question == "margin":  # It has since learnt of machines.
        assert "leaves out machines" in found["notes"].pop()
        for row in found["clusters"]:
            assert (row.pop("machine_cost"), row.pop("machine_cost_currency")) == (None, None)
    assert found == RELEASED[question]


def test_it_has_the_tables_of_a_new_ledger(migrated, request, tmp_path):
    def tables(location):
        with Database(str(location), "create") as database, database.reading() as connection:
            found = inspect(connection)
            return {
                name: (
                    {(c["name"], str(c["type"]), c["nullable"]) for c in found.get_columns(name)},
                    found.get_pk_constraint(name)["constrained_columns"],
                    {(i["name"], *i["column_names"], i["unique"]) for i in found.get_indexes(name)},
                    found.get_unique_constraints(name),
                )
                for name in found.get_table_names()
            }

    new = (
        request.getfixturevalue("postgres").fresh_database() if is_postgres(migrated) else tmp_path / "new.db"
    )
    assert tables(migrated) == tables(new)


@on_sqlite
def test_a_later_fact_is_corrected_by_its_own_effect_under_todays_rules(copy):
    def amend(cluster, *what):
        run("ledger", "amend", cluster, *what, "--ledger", copy)

    same_price = ("free-hour", "classes", "shared", "imported", "corrected-twice", "classes-charged")
    for cluster in ("tiers", *same_price):
        amend(cluster, *A_DAY, "--add-vcpus", 4)
    amend("cased", *A_DAY, "--vcpus", 0)
    for cluster in ("ended", "reused", "twins"):
        amend(cluster, "--start", "2025-09-02", "--end", "2025-09-03", "--reason", "why", "--add-vcpus", 4)

    # The day of `cased` had 4 vCPUs at 1.00 and 4 at 0.25, a rate whose `match` did not fit in 0.2.0.
    effects = {"tiers": 96, "cased": -24 * 5, "clusters": 96, "original": 96}
    effects |= dict.fromkeys({*same_price, "ended", "reused"} - {"shared"}, 96)
    expected = Counter(PENDING)
    expected.update({(account, SEPTEMBER): amount for account, amount in effects.items()})
    assert corrected(report(copy, NOVEMBER, PRICES)) == dict(expected)

    run("close", "--ledger", copy, "--period", NOVEMBER, "--prices", PRICES, "--accept-gaps", "why")
    amend("tiers", *A_DAY, "--add-vcpus", 1)
    assert corrected(report(copy, DECEMBER, PRICES)) == {("tiers", SEPTEMBER): 24}
    assert "is sound" in run("ledger", "verify", "--deep", "--ledger", copy)


def test_it_is_sound(migrated):
    assert "is sound" in run("ledger", "verify", "--deep", "--ledger", migrated)


@on_sqlite
def test_a_month_of_format_1_is_shared_out_by_what_each_cluster_was_billed_for(migrated):
    month = json.loads(run("showback", "--period", "2025-04", "--format", "json", "--ledger", migrated))
    # Format 1 billed the 7 days between its two HostedClusters too: 19 days at 0.25 an hour.
    assert "114.00" in [row["amount"] for row in month["rows"] if "again" in row.values()]


@pytest.mark.parametrize("location", ["postgres"], indirect=True)
def test_a_backup_keeps_the_format_also_in_the_middle_of_a_migration(location, tmp_path):
    before = all_rows(load(FORMAT_2, location))
    run("ledger", "backup", tmp_path / "before.db", "--ledger", location)
    assert all_rows(tmp_path / "before.db") == before

    def stop_at_step_4(progress):
        if progress.startswith("step 4"):
            raise InputError("interrupted")

    with open_for_recording(location, "write") as database, pytest.raises(InputError, match="interrupted"):
        finish(database, stop_at_step_4)
    with pytest.raises(InputError, match=r"being migrated \(step 3 of 4, usage: 9\d%\).*`ledger migrate`"):
        Database(location, "read")
    run("ledger", "backup", tmp_path / "during.db", "--ledger", location)
    assert corrected(report(tmp_path / "during.db", NOVEMBER, PRICES)) == PENDING


@on_sqlite
def test_an_older_file_can_be_merged_and_stays_as_it_was(migrated, tmp_path):
    before = load(FORMAT_2, tmp_path / "old.db").read_bytes()
    assert "already holds all" in run("ledger", "copy", "--merge", tmp_path / "old.db", migrated)
    assert (tmp_path / "old.db").read_bytes() == before


def test_a_command_that_writes_does_not_migrate_a_ledger_under_a_running_exporter(location):
    load(FORMAT_2, location)
    execute(location, f"UPDATE objects SET last_seen_at = {int(time.time())} WHERE cluster_id = 'found'")
    for command in (
        ("ledger", "amend", "tiers", *A_DAY, "--vcpus", 1),
        ("close", "--period", NOVEMBER, "--prices", PRICES),
    ):
        with pytest.raises(
            InputError, match=r"an exporter of an earlier version records .* `ledger migrate`"
        ):
            run(*command, "--ledger", location)
    assert stored_format(location) == 2
