"""`ledger copy --merge`."""

import random
from functools import partial

import pytest

from exporter.errors import InputError
from exporter.ledger import merging
from exporter.ledger.writing import record
from exporter.metering.observations import DUMP_MANAGEMENT_ID, Observation
from exporter.rating.price_file import load_prices
from tests.support.stored_ledgers import all_rows, corrections, execute, load_format_1, report, run
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Ledger, reading

# For the rules that do not depend on the database.
into_a_file = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
def source(tmp_path):
    source = Ledger(str(tmp_path / "source.db"))
    yield source
    source.database.close()


@pytest.fixture
def price_file(tmp_path):
    path = tmp_path / "prices.yaml"
    path.write_text("currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 0.5}}]")
    return path


def merge(source, target):
    """Every merge must leave the source alone and the target sound, and add nothing when it is repeated."""
    source, target = (getattr(each, "location", each) for each in (source, target))
    before = all_rows(source)
    output = run("ledger", "copy", "--merge", source, target)
    merged = all_rows(target)
    assert "is sound" in run("ledger", "verify", "--ledger", target)
    assert "already holds all" in run("ledger", "copy", "--merge", source, target)
    assert (all_rows(source), all_rows(target)) == (before, merged)
    return output


def assert_refused(source, target, cause):
    before = all_rows(target)
    with pytest.raises(InputError, match=cause):
        run("ledger", "copy", "--merge", source, target)
    assert all_rows(target) == before


def test_copying_switching_and_merging_the_rest_loses_no_second(source, ledger, price_file):
    source.write(reading(8), T0, T0 + 10 * DAY)
    source.write(reading(4, id="gone"), T0, T0 + 10 * DAY)
    run("ledger", "copy", source.location, ledger.location)
    source.write(reading(8), T0 + 10 * DAY, T0 + 11 * DAY)
    source.write(reading(16), T0 + 11 * DAY, T0 + 13 * DAY)
    source.write(reading(4, id="gone"), T0 + 10 * DAY, T0 + 11 * DAY, departed=True)
    source.write(
        reading(2, id="brief", created_at=T0 + 10 * DAY), T0 + 10 * DAY, T0 + 11 * DAY, departed=True
    )
    ledger.list_without_clusters(T0 + 12 * DAY)
    ledger.write(reading(16), T0 + 12 * DAY, APRIL.end, departed=True)
    ledger.close(APRIL, load_prices(price_file))
    closed = report(ledger.location, APRIL, price_file)

    merge(source, ledger)
    assert ledger.spans() == [(0, 11 * DAY, 8, "observed"), (11 * DAY, 30 * DAY, 16, "observed")]
    assert ledger.spans("gone") == [(0, 11 * DAY, 4, "observed")]
    assert ledger.spans("brief") == [(10 * DAY, 11 * DAY, 2, "observed")]
    assert report(ledger.location, APRIL, price_file) == closed
    # A day each of 8, 16, 4 and 2 vCPUs is 720 vCPU-hours.
    assert list(corrections(report(ledger.location, MAY, price_file)).values()) == ["360.00"]


@pytest.mark.parametrize("seed", range(3))
@into_a_file
def test_each_hour_takes_its_most_trusted_record_and_on_a_tie_the_targets(source, ledger, seed):
    dice, hours = random.Random(seed), 72
    offers = [{} for _ in range(hours)]
    for rank, each in enumerate((ledger, source)):
        each.write(reading(1), T0 + hours * HOUR, T0 + hours * HOUR + 1, departed=True)
        for _ in range(25):
            trust, vcpus, first = dice.randrange(3), dice.randrange(1, 99), dice.randrange(hours)
            last = min(first + dice.randint(1, 6), hours)
            window = T0 + first * HOUR, T0 + last * HOUR
            if trust == 2:
                each.import_(vcpus, *window)
            else:
                each.write(reading(vcpus, guest=trust == 0), *window)
            for hour in range(first, last):
                offers[hour].setdefault((trust, rank), (vcpus, "estimated" if trust else "observed"))

    merge(source, ledger)
    spans = ledger.spans(end=T0 + hours * HOUR, max_gap=0)
    billed = [(vcpus, quality) for start, end, vcpus, quality in spans for _ in range(start, end, HOUR)]
    assert billed == [each[min(each)] if each else (0, "incomplete") for each in offers]


def test_classes_survive_and_an_exporter_goes_on_writing_around_what_was_merged(source, ledger):
    ledger.write(reading(0, seed=32), T0, T0 + HOUR)
    for hour in range(1, 49):
        source.write(reading(4 + 4 * (hour % 2)), T0 + hour * HOUR, T0 + (hour + 1) * HOUR)
    merge(source, ledger)
    ledger.write(reading(0, seed=32), T0 + HOUR, T0 + 50 * HOUR, departed=True)
    assert ledger.usage("component") == {("karpenter",): 2 * 32, ("nodepools",): 48 * 6}


@into_a_file
def test_the_account_of_unrecorded_time_is_the_first_that_either_recorded(source, ledger):
    source.write(reading(account="first"), T0 + DAY, T0 + 2 * DAY)
    ledger.write(reading(account="second"), T0 + 2 * DAY, T0 + 3 * DAY, departed=True)
    merge(source, ledger)
    assert ledger.usage("account", meter="cluster") == {("first",): 48, ("second",): 24}


def test_what_format_1_recorded_after_a_copy_is_billed_as_in_the_source(location, tmp_path):
    whole = load_format_1(tmp_path / "whole.db")
    earlier = partial(execute, load_format_1(location))
    august = 1754006400
    earlier(f"DELETE FROM amendments WHERE made_at > {august}")
    earlier("UPDATE hypershift_ledger SET changed_since = NULL")
    earlier("DELETE FROM closed_reports")
    earlier("DELETE FROM closings")
    execute(whole, "DELETE FROM closed_reports")
    execute(whole, "DELETE FROM closings")
    # The imports are those that the rules of format 1 bill differently.
    for table, column in (("intervals", "track_id"), ("tracks", "id")):
        earlier(
            f"DELETE FROM {table} WHERE {column} IN (SELECT tracks.id FROM tracks JOIN objects "
            "ON objects.id = object_id WHERE cluster_id = 'sampled' OR uid IN ('', 'phoenix-2'))"
        )
    earlier("DELETE FROM objects WHERE uid IN ('', 'phoenix-2')")
    earlier(
        "DELETE FROM parts WHERE id NOT IN (SELECT parts_id FROM intervals UNION SELECT parts_id FROM tracks)"
    )
    earlier(f"UPDATE tracks SET end_at = end_at - {9 * DAY} WHERE end_at > {august + 30 * DAY}")
    run("ledger", "migrate", "--ledger", location)
    assert report(location, "2025-08") != report(whole, "2025-08")

    merge(whole, location)
    for period in ("2025-05", "2025-08"):
        assert report(location, period) == report(whole, period)


@into_a_file
def test_time_that_the_target_has_with_classes_is_not_taken_from_format_1(ledger, tmp_path):
    old = load_format_1(str(tmp_path / "old.db"))
    execute(old, "DELETE FROM closed_reports")
    execute(old, "DELETE FROM closings")
    ledger.write(reading(12, id="steady", uid="steady-1"), T0, T0 + DAY)
    merge(old, ledger)
    by_pool = ledger.usage("cluster", "pool", end=T0 + 2 * DAY)
    # Format 1 has 12 + 4 vCPUs on both days.
    assert {pool: hours for (cluster, pool), hours in by_pool.items() if "steady" in cluster} == {
        "workers": 12 * 24,
        "": 16 * 24,
    }


@pytest.fixture
def copied(source, ledger):
    """Both hold a day of 8 vCPUs, amended to 10."""
    source.write(reading(8), T0, T0 + DAY, departed=True)
    source.amend(T0, T0 + DAY, vcpus=10, now=LATER - 100)
    run("ledger", "copy", source.location, ledger.location)


@pytest.mark.usefixtures("copied")
def test_the_amendment_made_later_wins_whichever_ledger_had_it(source, ledger):
    source.amend(T0, T0 + 3 * HOUR, vcpus=20, now=LATER - 90)
    ledger.amend(T0 + HOUR, T0 + 4 * HOUR, vcpus=30, now=LATER - 80)
    source.amend(T0 + 2 * HOUR, T0 + 3 * HOUR, vcpus=40, now=LATER - 70)
    ledger.revoke(ledger.amend(T0, T0 + DAY, vcpus=99, now=LATER - 60).amendment.id)

    assert "Amendment 2 of the target is now number 6" in merge(source, ledger)
    assert [(start // HOUR, vcpus) for start, _, vcpus, _ in ledger.spans()] == [
        (0, 20),
        (1, 30),
        (2, 40),
        (3, 30),
        (4, 10),
    ]
    with pytest.raises(InputError, match="there is no amendment 2"):
        ledger.revoke(2)


@pytest.mark.usefixtures("copied")
@into_a_file
def test_revocations_follow_their_amendments_and_twins_stay_two(source, ledger):
    ledger.amend(T0, T0 + DAY, kind="add_vcpus", vcpus=1, now=LATER - 90)
    source.revoke(source.amend(T0, T0 + DAY, kind="add_vcpus", vcpus=100).amendment.id)
    for each in (source, ledger):
        each.revoke(1)
    source.amend(T0, T0 + DAY, kind="add_vcpus", vcpus=4)
    merge(source, ledger)
    source.amend(T0, T0 + DAY, kind="add_vcpus", vcpus=4)
    merge(source, ledger)
    assert [vcpus for _, _, vcpus, _ in ledger.spans()] == [8 + 1 + 4 + 4]
    assert ledger.sql("SELECT count(*) FROM amendments WHERE revokes = 1") == [(1,)]


@pytest.mark.usefixtures("copied")
def test_credits_are_numbered_after_the_targets_amendments_and_credits(source, ledger):
    def credit(into, number, amount, revokes="NULL"):
        into.sql(
            f"INSERT INTO credits VALUES ({number}, 'acme', '2025-05', '{amount}', 'USD', 'why', 0, NULL, "
            f"{revokes}, NULL)"
        )

    credit(source, 2, "5.00")
    credit(source, 3, "5.00", revokes=2)
    credit(source, 4, "7.10")
    credit(ledger, 2, "1.00")
    ledger.amend(T0, T0 + HOUR, vcpus=1)
    merge(source, ledger)
    assert ledger.sql("SELECT id, amount, revokes FROM credits ORDER BY id") == [
        (2, "1.00", None),
        (4, "5.00", None),
        (5, "5.00", 4),
        (6, "7.10", None),
    ]


@pytest.mark.usefixtures("copied")
@into_a_file
def test_other_closed_months_are_refused(source, ledger, price_file):
    source.close(APRIL, load_prices(price_file))
    assert_refused(source.location, ledger.location, "2025-04 is closed in the source but not in the target")
    ledger.close(APRIL, load_prices(price_file), now=LATER + 1)
    assert_refused(source.location, ledger.location, "2025-04 was closed in each ledger separately")


def test_dumps_and_live_clusters_are_not_mixed(source, location, tmp_path):
    with source.database.writing() as connection:
        record(connection, [Observation(reading(), T0, T0 + DAY)], DUMP_MANAGEMENT_ID)
    assert_refused(source.location, Ledger(load_format_1(location)).location, "the source holds dumps")
    live = Ledger(str(tmp_path / "live.db"))
    live.write(reading(id="other"), T0, T0 + DAY)
    assert_refused(live.location, source.location, "the target is a ledger of dumps")


@into_a_file
def test_a_damaged_source_is_refused(source, ledger):
    source.write(reading(8), T0, T0 + DAY)
    source.write(reading(4), T0 + DAY, T0 + 2 * DAY)
    source.sql("UPDATE state_tracks SET start_at = start_at - 60")
    assert_refused(source.location, ledger.location, "is damaged, so it is not merged: .* overlaps")


def test_a_merge_that_fails_at_its_end_adds_nothing(source, ledger, monkeypatch):
    source.write(reading(8), T0, T0 + DAY)
    source.write(reading(4), T0 + DAY, T0 + 2 * DAY)
    monkeypatch.setattr(merging, "write_intervals", lambda *_, **__: None)
    assert_refused(source.location, ledger.location, "does not read back what was added")


def test_merging_a_ledger_into_itself_is_refused(location):
    assert_refused(load_format_1(location), location, "are the same ledger")
