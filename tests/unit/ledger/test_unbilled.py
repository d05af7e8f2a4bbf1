"""Unbilled episodes, what they are worth, and the amendments that settle them."""

import pytest

from exporter.errors import InputError
from exporter.model.clusters import MachineLabels, Node
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JULY, MAY, T0, reading

ORPHAN = Node("lost", 16, provider_id="i-1", labels=MachineLabels("default", "m5.4xlarge", "amd64", "spot"))
WITH_ORPHAN = reading(nodes=[ORPHAN])


def episodes(ledger, **options):
    return [(e.start[8:13], e.end[8:13], e.vcpu_seconds // HOUR, e.state) for e in ledger.episodes(**options)]


def test_an_episode_has_its_nodes_and_its_exact_worth(ledger):
    ledger.write(WITH_ORPHAN, T0, MAY.end)
    [episode] = ledger.episodes()
    assert (episode.vcpu_seconds, str(episode.amount), episode.currency) == (16 * 720 * HOUR, "492.48", "USD")
    assert [(n.name, n.provider_id, n.instance_type) for n in episode.nodes] == [
        ("lost", "i-1", "m5.4xlarge")
    ]
    assert ledger.report().clusters[0].unbilled_vcpu_seconds == 16 * 720 * HOUR


@pytest.mark.parametrize(
    ("gap", "after", "found"),
    [
        (6 * HOUR, ORPHAN, [("01T00", "03T00", 16 * 48, "open")]),
        (7 * HOUR, ORPHAN, [("01T00", "02T00", 16 * 24, "open"), ("02T07", "03T00", 16 * 17, "open")]),
        (
            HOUR,
            Node("lost", 16, provider_id="i-2"),
            [("01T00", "02T00", 384, "open"), ("02T01", "03T00", 368, "open")],
        ),
    ],
)
@pytest.mark.parametrize("meanwhile", [None, reading(guest=False)])
def test_a_short_gap_is_part_of_an_episode_of_the_same_node(ledger, gap, after, found, meanwhile):
    ledger.write(WITH_ORPHAN, T0, T0 + DAY)
    if meanwhile:
        ledger.write(meanwhile, T0 + DAY, T0 + DAY + gap)
    ledger.write(reading(nodes=[after]), T0 + DAY + gap, T0 + 2 * DAY, departed=True)
    assert episodes(ledger) == found


def test_a_short_episode_is_left_out_but_not_one_that_the_months_end_cuts_short(ledger):
    ledger.write(WITH_ORPHAN, T0, T0 + 60)
    ledger.write(reading(), T0 + 60, APRIL.end - 60)
    ledger.write(WITH_ORPHAN, APRIL.end - 60, MAY.end)
    assert [each.start for each in ledger.episodes()] == ["2025-04-30T23:59:00Z"]
    assert len(ledger.episodes(min_duration=0)) == 2


def test_recovering_bills_by_class_once_and_corrects_a_closed_month(ledger):
    ledger.write(WITH_ORPHAN, T0, APRIL.end)
    ledger.write(reading(), APRIL.end, JULY.end)
    ledger.close(APRIL)
    assert not ledger.amend(T0, APRIL.end, kind="recover").is_idle
    assert ledger.amend(T0 + DAY, MAY.end, kind="recover").is_idle
    assert ledger.usage("capacity_type") == {("",): 8 * 720, ("spot",): 16 * 720}
    assert ledger.usage("instance_type", meter="memory")["m5.4xlarge",] == 64 * 720
    assert [str(line.amount) for _, line in ledger.report(MAY).lines() if line.kind == "correction"] == [
        "492.48"
    ]
    assert episodes(ledger) == [("01T00", "01T00", 16 * 720, "recovered")]
    ledger.revoke(1)
    assert [line.kind for _, line in ledger.report(MAY).lines()] == ["usage", "usage"]


def test_what_was_waived_is_not_billed_by_a_wider_recovery(ledger):
    ledger.write(WITH_ORPHAN, T0, T0 + 3 * DAY, departed=True)
    ledger.amend(T0, T0 + DAY, kind="waive")
    ledger.amend(T0, APRIL.end, kind="recover")
    assert episodes(ledger) == [("02T00", "04T00", 768, "recovered"), ("01T00", "02T00", 384, "waived")]
    report = ledger.report()
    [row] = report.clusters
    assert (row.vcpu_seconds, row.unbilled_vcpu_seconds, row.amended_seconds) == (56 * DAY, 16 * DAY, 2 * DAY)
    assert report.warnings == []


@pytest.mark.parametrize(
    "by_hand",
    [{"vcpus": 24}, {"vcpus": 14}, {"vcpus": 16, "kind": "add_vcpus"}, {"vcpus": 6, "kind": "add_vcpus"}],
)
def test_a_node_that_was_billed_by_hand_is_not_recovered_again(ledger, by_hand):
    ledger.write(WITH_ORPHAN, T0, T0 + DAY, departed=True)
    ledger.amend(T0, T0 + DAY, **by_hand)
    ledger.amend(T0, T0 + DAY, kind="recover")
    assert ledger.spans() == [(0, DAY, 24, "observed")]


def test_rows_say_what_status_alone_would_have_billed_and_nothing_where_that_is_unrecorded(ledger):
    ledger.write(reading(seed=96, status=8), T0, APRIL.end)
    ledger.import_(4, T0, APRIL.end, "imported")
    report = ledger.report()
    recorded, imported = report.clusters
    assert (recorded.reported_vcpu_seconds, recorded.overbilled_vcpu_seconds) == (16 * 720 * HOUR, 0)
    assert {
        imported.reported_vcpu_seconds,
        imported.unbilled_vcpu_seconds,
        imported.overbilled_vcpu_seconds,
    } == {None}
    assert [(each.vcpu_seconds, str(each.amount)) for each in report.join_gains] == [
        (88 * 720 * HOUR, "2708.64")
    ]


def test_added_vcpus_follow_the_record_and_never_go_below_nothing(ledger):
    ledger.write(reading(8), T0, T0 + HOUR)
    ledger.write(reading(20), T0 + 2 * HOUR, T0 + 3 * HOUR, departed=True)
    effect = ledger.amend(T0, T0 + 3 * HOUR, kind="add_vcpus", vcpus=4)
    assert (effect.before.billed["acme"], effect.after.billed["acme"]) == (36 * HOUR, 48 * HOUR)
    ledger.amend(T0, T0 + 3 * HOUR, kind="add_vcpus", vcpus=-16)
    assert [span[2:] for span in ledger.spans()] == [(0, "observed"), (0, "estimated"), (8, "observed")]
    assert min(ledger.usage("pool").values()) > 0
    ledger.amend(T0, T0 + HOUR, vcpus=5)
    assert ledger.spans()[0] == (0, HOUR, 5, "observed")


def test_nothing_can_be_added_to_an_unknown_bill(ledger):
    ledger.write(reading(8), T0, T0 + HOUR)
    ledger.write(reading(8), T0 + DAY, APRIL.end)
    with pytest.raises(InputError, match=r"unknown for 23\.0+ hours"):
        ledger.amend(T0, APRIL.end, kind="add_vcpus", vcpus=4)


def test_adding_to_estimated_time_leaves_it_estimated(ledger):
    ledger.write(reading(8), T0, T0 + HOUR)
    ledger.write(reading(8), T0 + 2 * HOUR, T0 + 3 * HOUR, departed=True)
    ledger.amend(T0 + HOUR, T0 + 2 * HOUR, kind="add_vcpus", vcpus=4)
    [row] = ledger.report().clusters
    assert (row.vcpu_seconds, row.observed_seconds, row.amended_seconds) == (28 * HOUR, 2 * HOUR, 0)


def test_an_end_in_a_long_gap_is_a_warning_until_it_is_stated(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.list_without_clusters(T0 + 4 * DAY)
    [warning] = ledger.report().warnings
    assert (warning.kind, warning.start, warning.end) == (
        "unseen_end",
        "2025-04-02T00:00:00Z",
        "2025-04-05T00:00:00Z",
    )
    with pytest.raises(InputError, match="days before --start"):
        ledger.amend(T0 + 100 * DAY)
    ledger.amend(T0 + DAY)
    assert ledger.report().warnings == []


def test_the_running_month_warns_of_a_cluster_whose_record_has_stopped(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    assert ledger.report(now=T0 + DAY + 6 * HOUR).warnings == []
    [warning] = ledger.report(now=T0 + 3 * DAY).warnings
    assert (warning.kind, warning.start, warning.end) == (
        "record_stopped",
        "2025-04-02T00:00:00Z",
        "2025-04-04T00:00:00Z",
    )
    ended = ledger.report()
    assert (ended.warnings, [each.kind for each in ended.exceptions]) == ([], ["incomplete"])


def test_the_effect_of_a_later_end_includes_the_time_that_it_adds(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.list_without_clusters(T0 + 4 * DAY)
    [(_, _, before, after)] = ledger.amend(T0 + 2 * DAY).months
    assert (before.usage["cluster"], after.usage["cluster"]) == (DAY, 2 * DAY)


@pytest.mark.parametrize(
    ("number", "cause"), [(1, "revoked already"), (2, "is a revocation"), (3, "no amendment 3")]
)
def test_only_an_amendment_in_force_can_be_revoked(ledger, number, cause):
    ledger.write(reading(8), T0, APRIL.end)
    ledger.amend(T0 + 20 * DAY)
    assert ledger.revoke(1).after.billed["acme"] == 80 * DAY
    with pytest.raises(InputError, match=cause):
        ledger.revoke(number)
