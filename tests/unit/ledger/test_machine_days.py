"""How the history of machines is recorded, bounded, recalled and merged."""

import random

from exporter.invoicing.verify import find_faults
from exporter.ledger.machine_days import encode
from exporter.ledger.merging import merge_ledger
from exporter.ledger.recorder import Recorder
from exporter.metering import limits
from exporter.metering.history import Mark, with_rolls
from exporter.migrations.copying import copy_ledger
from tests.unit.ledger.helpers import DAY, HOUR, LATER, T0, Ledger, Writer, snapshot
from tests.unit.ledger.machines import machine, pages, reading_with, run, see, stays

A, B, C = machine("a"), machine("b"), machine("c")


def test_only_changes_are_stored_and_they_are_no_churn_of_the_state(ledger):
    writer = Writer(ledger)
    for step in range(20):
        see(writer, 5 * step, 5 * step + 4, A, machine(f"n{step}")).commit()
    assert ledger.rows() == 1
    assert stays(ledger)[:3] == [("a", 0, DAY, "billed"), ("n0", 0, 5, "billed"), ("n1", 5, 10, "billed")]
    assert not see(writer, 100, 110, A, machine("n19")).tracker.batch().rolls


def test_each_day_and_each_source_begins_with_a_roll(ledger):
    writer = see(Writer(ledger), DAY - 5, DAY + 4, A)
    see(writer, DAY + 5, DAY + 9, A, source="status").commit()
    assert stays(ledger) == [("a", DAY - 5, DAY, "billed"), ("a", DAY, 2 * DAY, "billed")]
    assert stays(ledger, "status") == [("a", DAY + 5, 2 * DAY, "billed")]


def test_a_replica_that_lags_changes_nothing(ledger):
    first, second = Writer(ledger), Writer(ledger)
    see(see(see(first, 0, 9, A), 10, 19, A, B), 20, 30, B).commit()
    see(see(see(second, 0, 10, A), 11, 20, A, B), 21, 30, B).commit()
    assert stays(ledger) == [("a", 0, 20, "billed"), ("b", 10, DAY, "billed")]


def test_a_backlog_that_comes_late_fills_only_its_own_time(ledger):
    old = see(Writer(ledger), 0, 9, A).commit()
    see(old, 10, 20, B)
    see(Writer(ledger), 30, 40, C).commit()
    old.commit()
    assert stays(ledger) == [("a", 0, 10, "billed"), ("b", 10, 30, "billed"), ("c", 30, DAY, "billed")]


def test_the_last_word_of_a_replica_that_stopped_holds_no_longer_than_the_hour(ledger):
    staying = see(Writer(ledger), HOUR - 20, HOUR - 15, A).commit()
    see(Writer(ledger), HOUR - 10, HOUR - 8, B).commit()
    see(staying, HOUR - 14, HOUR + 1, A).commit()
    assert ("b", HOUR - 10, HOUR, "billed") in stays(ledger)


def test_what_waits_is_bounded_and_dropped_time_names_no_machine(ledger):
    writer = see(Writer(ledger), 0, 4, A).commit()
    for second in range(5, 1200):
        see(writer, second, second, machine(f"n{second}"))
    assert len(writer.tracker.batch().rolls) < 1000
    writer.commit()
    found = stays(ledger)
    assert found[0] == ("a", 0, 5, "billed")
    assert all((start, end) == (int(name[1:]), start + 1) for name, start, end, _ in found[1:] if end < DAY)


def test_invented_and_flapping_nodes_cannot_grow_a_day_or_displace_real_machines():
    chance = random.Random(1)

    def roll(second):
        invented = [machine(chance.randbytes(100).hex(), witness="guest") for _ in range(10)]
        flapping = machine("b", standing=("billed", "unbilled")[second % 2], node=f"b{second}")
        return [A, flapping, *invented, *[C] * (second >= 900)]

    page = with_rolls(None, {T0 + second: roll(second) for second in range(1000)})
    later = with_rolls(page, {T0 + second: roll(second) for second in range(1000, 1200)})
    assert later == page
    assert len(page.marks) < limits.GUEST_MARKS_IN_A_DAY
    assert len(encode(page)) < 300_000
    last = {
        stay.key: (stay.start - T0, stay.sighting.standing) for stay in page.stays() if stay.end == T0 + DAY
    }
    assert last == {"i-a": (0, "billed"), "i-b": (50, "unknown"), "i-c": (900, "billed")}


def test_a_name_that_cannot_be_encoded_does_not_fail_the_commit(ledger):
    see(Writer(ledger), 0, 5, machine("a", node="\ud800\0")).commit()
    assert stays(ledger) == [("\\ud800\\x00", 0, DAY, "billed")]


def test_a_restart_recalls_the_last_two_days_of_living_clusters_once(ledger):
    run(ledger, 0, DAY, C)
    run(ledger, DAY, 2 * DAY, A, B)
    run(ledger, 5 * DAY, 5 * DAY + 10, A)
    run(ledger, 5 * DAY + 10, 5 * DAY + 20, C, source="status")
    run(ledger, 0, 10, A, id="gone", departed=True)
    recorder = Recorder(ledger.location, commit_every=3600)
    assert dict(recorder.take_recalled()) == {
        "uid-c1": [
            Mark(T0 + DAY, A, True),
            Mark(T0 + DAY, B, True),
            Mark(T0 + 5 * DAY, B, False),
            Mark(T0 + 5 * DAY, A, True),
            Mark(T0 + 5 * DAY + 10, C, True),
        ]
    }
    for at in range(T0 + 6 * DAY, T0 + 6 * DAY + 3):
        recorder.observe(snapshot(at, reading_with([B]), sightings={"uid-c1": (B,)}))
    recorder.close()
    assert recorder.take_recalled() == {}
    assert ("b", 6 * DAY, 7 * DAY, "billed") in stays(ledger)


def test_a_merge_takes_the_machines_of_the_time_that_it_adds(ledger, tmp_path):
    run(ledger, 0, 100, A)
    copy_ledger(ledger.database, str(tmp_path / "old.db"))
    old = Ledger(str(tmp_path / "old.db"))
    assert pages(old) == pages(ledger)
    run(old, 100, 250, A, B)
    run(old, DAY, DAY + 10, C)
    run(ledger, 200, 300, A)
    assert merge_ledger(old.database, ledger.database).added.machine_rows == 2
    assert stays(ledger) == [
        ("a", 0, DAY, "billed"),
        ("b", 100, 200, "billed"),
        ("c", DAY, 2 * DAY, "billed"),
    ]
    assert merge_ledger(old.database, ledger.database).added.is_nothing


def test_damage_stops_no_bill_is_found_by_verify_and_is_mended_from_a_backup(ledger, tmp_path):
    writer = see(Writer(ledger), 0, 5, A).commit()
    copy_ledger(ledger.database, str(tmp_path / "backup.db"))
    ledger.sql("UPDATE machine_days SET body = substr(body, 2)")
    see(writer, 6, 10, A, B).commit()
    assert ledger.recorded() == [(0, 6, 4, "observed"), (6, 10, 8, "observed")]
    [fault] = find_faults(ledger.database, LATER)
    assert "the machines of cluster c1 on 2025-04-01 are damaged" in fault
    merge_ledger(Ledger(str(tmp_path / "backup.db")).database, ledger.database)
    assert not list(find_faults(ledger.database, LATER))
