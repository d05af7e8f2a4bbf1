from exporter.ledger.writing import record
from exporter.metering.snapshots import Census, Coverage
from exporter.model.shard import Shard
from tests.unit.ledger.helpers import APRIL, DAY, T0, Writer, reading

WEST = Coverage("west", frozenset(), Shard())


def ended(ledger, id="c1"):
    end = ledger.lifetime(id).end
    return end - T0 if end < APRIL.end else None


def test_the_first_commit_stands(ledger):
    one = Writer(ledger).see(0, 100, reading(4)).commit()
    Writer(ledger).see(50, 150, reading(8)).commit()
    one.see(101, 200, reading(4)).commit()
    assert ledger.recorded() == [
        (0, 100, 4, "observed"),
        (100, 150, 8, "observed"),
        (150, 200, 4, "observed"),
    ]


def test_storage_does_not_grow_with_time_even_when_replicas_disagree(ledger):
    one, other = Writer(ledger), Writer(ledger)
    for second in range(0, 200, 5):
        one.see(second, second + 4, reading(4, id="agreed"), reading(4)).commit()
        other.see(second + 2, second + 6, reading(4, id="agreed"), reading(8)).commit()
    assert ledger.rows() == 2
    assert other.tracker.finished_count == 0


def test_a_replica_that_waited_fills_in_for_a_writer_that_died(ledger):
    Writer(ledger).see(0, 10, reading(4)).commit()
    other = Writer(ledger).see(0, 15, reading(8)).commit()
    assert ledger.recorded() == [(0, 10, 4, "observed")]
    other.see(16, 30, reading(8)).commit()
    assert ledger.recorded() == [(0, 10, 4, "observed"), (10, 30, 8, "observed")]


def test_a_known_bill_beats_another_replicas_unknown_one(ledger):
    Writer(ledger).see(0, 100, reading(None, seed=4)).commit()
    Writer(ledger).see(0, 100, reading(8, seed=4)).commit()
    assert ledger.recorded() == [(0, 100, 12, "observed")]


def test_a_commit_repeated_after_a_lost_reply_adds_nothing(ledger):
    for _ in range(2):
        Writer(ledger).see(0, 9, reading(4)).see(10, 19, reading(8)).see(20, 30, reading(4)).commit()
    assert ledger.rows() == 3
    assert ledger.recorded() == [(0, 10, 4, "observed"), (10, 20, 8, "observed"), (20, 30, 4, "observed")]


def test_a_clock_that_steps_back_bills_nothing_twice(ledger):
    writer = Writer(ledger).see(0, 99, reading(4)).commit()
    writer.clock_offset = -60
    writer.see(100, 200, reading(8)).commit()
    assert ledger.recorded() == [(0, 100, 4, "observed"), (100, 140, 8, "observed")]


def test_recording_goes_on_in_one_row_behind_a_clock_that_was_once_far_ahead(ledger):
    writer = Writer(ledger).see(0, 9, reading(4)).commit()
    writer.clock_offset = 365 * DAY
    writer.see(10, 19, reading(4)).commit()
    writer.clock_offset = 0
    for second in range(20, 100, 5):
        writer.see(second, second + 4, reading(4)).commit()
    assert ledger.spans(now=T0 + 99) == [
        (0, 10, 4, "observed"),
        (10, 20, 4, "estimated"),
        (20, 99, 4, "observed"),
    ]
    assert ledger.rows() <= 4


def test_a_cluster_ends_when_it_is_seen_to_go(ledger):
    Writer(ledger).see(0, 9, reading()).see(10, 20).commit()
    assert ledger.spans() == [(0, 10, 8, "observed")]


def test_a_cluster_that_went_during_an_outage_ends_when_last_seen(ledger):
    writer = Writer(ledger).see(0, 10, reading())
    for second in range(11, 100):
        writer.see(second, second, reading(), unconfirmed_for=second - 10)
    writer.see(100, 105).commit()
    assert ledger.spans() == [(0, 10, 8, "observed")]


def test_a_cluster_without_a_reading_is_alive_but_unrecorded(ledger):
    Writer(ledger).see(0, 10, reading()).commit()
    writer = Writer(ledger).see(20, 30, unread=["uid-c1"]).commit()
    assert ended(ledger) is None
    writer.see(31, 35).commit()
    assert ledger.spans() == [(0, 10, 8, "observed"), (10, 30, 0, "estimated")]


def test_only_a_writer_that_covers_a_cluster_may_end_it(ledger):
    Writer(ledger).see(0, 10, reading()).commit()
    owner, stranger = sorted((Shard(0, 2), Shard(1, 2)), key=lambda shard: not shard.owns("c1"))
    for coverage in (
        WEST,
        Coverage("east", frozenset(["other"]), Shard()),
        Coverage("east", frozenset(), stranger),
    ):
        Writer(ledger, coverage).see(20, 30).commit()
        assert ended(ledger) is None
    Writer(ledger, Coverage("east", frozenset(["acme"]), owner)).see(20, 30).commit()
    assert ended(ledger) == 10


def test_a_list_from_before_a_clusters_creation_does_not_end_it(ledger):
    behind = Writer(ledger).see(0, 8)
    Writer(ledger).see(10, 15, reading(created_at=T0 + 10)).commit()
    behind.commit()
    assert ended(ledger) is None


def test_a_cluster_wrongly_declared_gone_lives_on_when_seen_again(ledger):
    writer = Writer(ledger).see(0, 10, reading()).commit()
    Writer(ledger).see(11, 12).commit()
    writer.see(11, 20, reading()).commit()
    assert (ended(ledger), ledger.recorded()) == (None, [(0, 20, 8, "observed")])


def test_old_and_new_shards_running_together_bill_each_cluster_once(ledger):
    fleet = [reading(id=f"c{number}") for number in range(12)]
    for count, first, last in ((2, 0, 60), (3, 30, 100)):
        for shard in (Shard(index, count) for index in range(count)):
            owned = [each for each in fleet if shard.owns(each.cluster.id)]
            Writer(ledger, Coverage("east", frozenset(), shard)).see(first, last, *owned).commit()
    assert [ledger.recorded(each.cluster.id) for each in fleet] == [[(0, 100, 8, "observed")]] * 12


def test_a_moved_cluster_keeps_its_history_and_the_paused_copy_yields(ledger):
    moving = reading(8, uid="old", paused=True)
    deleting = reading(8, uid="old", paused=True, deleting_at=T0 + 80)
    Writer(ledger).see(0, 39, reading(8, uid="old")).see(40, 79, moving).see(80, 89, deleting).see(
        90, 95
    ).commit()
    arrived = {"uid": "new", "namespace": "moved", "account": "acme", "created_at": T0 + 50}
    Writer(ledger, WEST).see(50, 59, reading(0, paused=True, **arrived)).see(
        60, 200, reading(12, **arrived)
    ).commit()
    assert ledger.recorded() == [(0, 60, 8, "observed"), (60, 200, 12, "observed")]
    report = ledger.report(now=T0 + DAY)
    assert [(row.namespace, row.cluster_seconds) for row in report.clusters] == [("moved", 200)]
    assert report.exceptions == []


def test_two_unpaused_holders_of_one_id_are_billed_once_and_reported_until_amended(ledger):
    original, copy = reading(8, uid="original"), reading(4, uid="copy", name="copy")
    Writer(ledger).see(0, 19, original).see(20, 49, original, copy).see(50, 99, original).see(
        100, 100
    ).commit()
    assert ledger.spans() == [(0, 100, 8, "observed")]
    [exception] = ledger.report().exceptions
    assert (exception.kind, exception.start[-3:], exception.end[-3:]) == ("duplicate_id", "20Z", "50Z")
    ledger.amend(T0 + 20, T0 + 50, vcpus=12)
    assert ledger.report().exceptions == []


def test_an_object_that_changes_its_id_ends_the_old_one(ledger):
    Writer(ledger).see(0, 9, reading(id="old", uid="u")).see(10, 20, reading(id="new", uid="u")).commit()
    assert (ended(ledger, "old"), ended(ledger, "new")) == (10, None)


def test_one_clusters_absurd_reading_does_not_fail_the_others_commit(ledger):
    absurd = reading(2**31 - 1, id="absurd", seed=4, name="nul\0\ud800")
    Writer(ledger).see(0, 10, absurd, reading()).commit()
    assert ledger.recorded() == [(0, 10, 8, "observed")]
    assert ledger.recorded("absurd") == [(0, 10, 2**31 + 3, "observed")]


def test_a_shard_writes_only_its_own_rows(ledger):
    ids = [f"c{number}" for number in range(8)]
    for id in ids:
        ledger.write(reading(id=id), T0, T0 + 10)
    shard = Shard(0, 2)
    census = Census(T0 + 20, Coverage("east", frozenset(), shard), frozenset(f"uid-{id}" for id in ids))
    with ledger.database.writing() as connection:
        record(connection, [], "east", census)
    seen_at = dict(ledger.sql("SELECT cluster_id, last_seen_at FROM objects"))
    assert seen_at == {id: T0 + (20 if shard.owns(id) else 10) for id in ids}
    assert set(seen_at.values()) == {T0 + 10, T0 + 20}
