"""Pruning, merging and checking the detail, and keeping it out of the bills' way."""

import time

import pytest

from exporter.errors import InputError
from exporter.ledger.merging import merge_ledger
from exporter.model.period import Period
from tests.unit.contracts.helpers import A_DOLLAR, cluster, command, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, Ledger
from tests.unit.showback.helpers import amounts, hold, money, run, split

ONE_NODE, SHOP, DOLLAR = cluster({"workers": 1}), ("shop", "workers", {"vcpu": 1}), prices(A_DOLLAR)


@pytest.fixture
def either(location):
    ledger = Ledger(location)
    yield ledger
    ledger.database.close()


def test_pruning_takes_whole_old_months_of_detail_and_nothing_else(either):
    run(either, ONE_NODE, SHOP, end=MAY.end)
    either.close(APRIL, DOLLAR)
    invoice = command(either, "report", "--period", APRIL, "--format", "json")
    age = "--older-than", f"{int(time.time() - MAY.start) // DAY - 10}d"
    assert "Would delete the showback detail of 30 cluster-days before 2025-05" in command(
        either, "ledger", "prune", *age, "--dry-run"
    )
    assert amounts(split(either, None)) == money(shop=720, idle=2160)
    command(either, "ledger", "prune", *age)
    assert amounts(split(either, None)) == money(unallocated=2880)
    assert amounts(split(either, DOLLAR, period=MAY)) == money(shop=744, idle=2232)
    assert command(either, "report", "--period", APRIL, "--format", "json") == invoice
    assert "sound" in command(either, "ledger", "verify")
    with pytest.raises(InputError, match="13m is 13 minutes"):
        command(either, "ledger", "prune", "--older-than", "13m")


def test_a_merge_adds_other_time_and_never_the_same_twice(either, tmp_path):
    source = Ledger(str(tmp_path / "source.db"))
    run(either, ONE_NODE, SHOP, end=T0 + 30 * HOUR)
    run(source, ONE_NODE, SHOP, start=T0 + 30 * HOUR, end=APRIL.end)
    hold(source, ONE_NODE, T0, T0 + HOUR, SHOP)
    assert merge_ledger(source.database, either.database).added.showback_rows == 29
    assert merge_ledger(source.database, either.database).added.is_nothing
    assert amounts(split(either, DOLLAR)) == money(shop=720, idle=2160)


def test_damaged_detail_is_found_and_stops_no_bill(ledger):
    run(ledger, ONE_NODE, SHOP)
    ledger.sql(f"UPDATE showback_days SET body = x'00' WHERE start_at = {T0}")
    assert "showback detail of cluster c1 on 2025-04-01 is damaged" in command(
        ledger, "ledger", "verify", status=1
    )
    assert ledger.close(Period(2025, 4), DOLLAR).accounts[0].total == 2880
    assert "2,880.00" in command(ledger, "report", "--period", APRIL, "--format", "html")


def test_on_postgresql_a_stuck_showback_write_holds_up_no_bill(postgres):
    ledger = Ledger(postgres.fresh_database())
    with ledger.database.writing("showback") as connection:
        connection.exec_driver_sql("LOCK TABLE showback_days")
        ledger.write(ONE_NODE, T0, APRIL.end)
        assert ledger.close(APRIL, DOLLAR).accounts[0].total == 2880
    ledger.database.close()
