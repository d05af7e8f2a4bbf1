import pytest

from exporter.errors import InputError
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, reading

MONTH = 30 * DAY


def test_a_short_gap_is_estimated_at_the_lower_side(ledger):
    ledger.write(reading(12), T0, T0 + HOUR)
    ledger.write(reading(8), T0 + 7 * HOUR, APRIL.end)
    assert ledger.spans() == [
        (0, HOUR, 12, "observed"),
        (HOUR, 7 * HOUR, 8, "estimated"),
        (7 * HOUR, MONTH, 8, "observed"),
    ]
    assert ledger.spans(max_gap=6 * HOUR - 1)[1] == (HOUR, 7 * HOUR, 0, "incomplete")


def test_unknown_time_bills_at_least_its_known_parts(ledger):
    ledger.write(reading(8), T0, T0 + 100)
    ledger.write(reading(None, seed=20), T0 + 100, T0 + 200)
    ledger.write(reading(30), T0 + 300, APRIL.end)
    assert ledger.spans()[1:3] == [(100, 200, 20, "estimated"), (200, 300, 8, "estimated")]
    assert ledger.spans(max_gap=199)[1:3] == [(100, 200, 20, "incomplete"), (200, 300, 0, "incomplete")]


def test_the_time_before_a_new_clusters_first_record_is_estimated_at_nothing(ledger):
    ledger.write(reading(8, created_at=T0 + 50), T0 + 80, APRIL.end)
    assert ledger.spans() == [(50, 80, 0, "estimated"), (80, MONTH, 8, "observed")]


def test_a_gap_with_no_end_yet_is_incomplete_but_the_running_month_stops_before_it(ledger):
    ledger.write(reading(8), T0, APRIL.end - 60)
    assert ledger.spans(now=APRIL.end + 1)[1:] == [(MONTH - 60, MONTH, 0, "incomplete")]
    assert ledger.spans(now=APRIL.end - 1) == [(0, MONTH - 60, 8, "observed")]


def test_a_gap_across_a_months_end_is_judged_by_its_whole_length(ledger):
    ledger.write(reading(8), T0, APRIL.end - 4 * HOUR)
    ledger.write(reading(4), APRIL.end + 4 * HOUR, MAY.end)
    may = {"start": MAY.start, "end": MAY.end}
    assert ledger.spans()[-1][2:] == ledger.spans(**may)[0][2:] == (0, "incomplete")
    assert (
        ledger.spans(max_gap=8 * HOUR)[-1][2:]
        == ledger.spans(max_gap=8 * HOUR, **may)[0][2:]
        == (4, "estimated")
    )


def test_unknown_time_takes_the_previous_account_else_the_next(ledger):
    ledger.write(reading(8, account="first"), T0 + 10, T0 + 20)
    ledger.write(reading(8, account="second"), T0 + 30, T0 + 40)
    ledger.write(reading(8, account="third"), MAY.end - 10, MAY.end)
    assert [(start, account) for start, _, _, account in ledger.spans(show="account")] == [
        (0, "first"),
        (10, "first"),
        (30, "second"),
        (40, "second"),
    ]
    assert ledger.spans(start=MAY.start, end=MAY.end, show="account")[0][3] == "second"


def test_an_amendment_beats_an_observation_which_beats_an_import(ledger):
    ledger.import_(4, T0, T0 + 600)
    ledger.write(reading(8), T0 + 100, T0 + 300)
    ledger.write(reading(None, seed=1), T0 + 300, T0 + 400)
    ledger.amend(T0 + 200, T0 + 350, vcpus=2)
    ledger.amend(T0 + 250, T0 + 260, vcpus=1)
    assert ledger.recorded() == [
        (0, 100, 4, "estimated"),
        (100, 200, 8, "observed"),
        (200, 250, 2, "observed"),
        (250, 260, 1, "observed"),
        (260, 350, 2, "observed"),
        (350, 600, 4, "estimated"),
    ]


def test_a_cluster_known_only_from_imports_lives_as_long_as_its_samples(ledger):
    ledger.import_(4, T0 + 600, T0 + 1200)
    assert ledger.spans() == [(600, 1200, 4, "estimated")]
    assert ledger.spans(show="account") == [(600, 1200, 4, "acme")]


def test_imports_lengthen_a_life_into_a_gap_but_not_past_a_deletion_that_was_seen(ledger):
    ledger.write(reading(8, id="seen"), T0, T0 + 100, departed=True)
    ledger.write(reading(8, id="unseen"), T0, T0 + 100)
    ledger.list_without_clusters(T0 + DAY)
    for id in ("seen", "unseen"):
        ledger.import_(8, T0, T0 + 400, id)
    assert ledger.spans("seen") == [(0, 100, 8, "observed")]
    assert ledger.spans("unseen") == [(0, 100, 8, "observed"), (100, 400, 8, "estimated")]


def test_the_cluster_meter_runs_at_any_quality_and_stops_at_the_deletion_timestamp(ledger):
    ledger.write(reading(8, deleting_at=T0 + 10 * HOUR), T0 + 9 * HOUR, T0 + 11 * HOUR, departed=True)
    [row] = ledger.report().clusters
    assert (row.cluster_seconds, row.incomplete_seconds, row.vcpu_seconds) == (10 * HOUR, 9 * HOUR, 16 * HOUR)


def test_an_account_amendment_splits_the_clusters_row(ledger):
    ledger.write(reading(8), T0, APRIL.end)
    ledger.amend(T0 + 10 * DAY, account="globex")
    assert [(row.account, row.vcpu_seconds, row.cluster_seconds) for row in ledger.report().clusters] == [
        ("acme", 80 * DAY, 10 * DAY),
        ("globex", 160 * DAY, 20 * DAY),
    ]


def test_ending_a_cluster_by_amendment_mends_its_open_gap(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    assert [each.kind for each in ledger.report().exceptions] == ["incomplete"]
    ledger.amend(T0 + DAY)
    assert ledger.spans() == [(0, DAY, 8, "observed")]
    assert ledger.report().exceptions == ledger.report(MAY).clusters == []


def test_an_absence_earlier_in_its_life_does_not_undo_a_clusters_end(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.amend(T0 + 100)
    ledger.amend(T0 + 10, T0 + 20)
    assert ledger.spans() == [(0, 10, 8, "observed"), (20, 100, 8, "observed")]


def test_a_cluster_seen_after_it_was_declared_ended_is_an_exception_until_that_is_bounded(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.amend(T0 + DAY, now=T0 + 2 * DAY)
    ledger.write(reading(8), T0 + 3 * DAY, MAY.end)
    assert [each.kind for each in ledger.report(MAY).exceptions] == ["seen_after_end"]
    ledger.amend(T0 + DAY, T0 + 3 * DAY)
    assert ledger.spans() == [(0, DAY, 8, "observed"), (3 * DAY, MONTH, 8, "observed")]
    assert ledger.report(MAY).exceptions == []


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [(-20, -10, "was not created until"), (100, 200, "ended at"), (50, 50, "must be before")],
)
def test_an_amendment_that_would_change_nothing_is_refused(ledger, start, end, cause):
    ledger.write(reading(8), T0, T0 + 100, departed=True)
    with pytest.raises(InputError, match=cause):
        ledger.amend(T0 + start, T0 + end, vcpus=4)
