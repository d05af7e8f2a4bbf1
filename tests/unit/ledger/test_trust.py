"""The order of trust. The cluster has a pool of 8 and claims of 96, so the truth is 104 unless a test says more."""

import pytest
from msgspec.structs import replace

from exporter.errors import InputError
from exporter.invoicing.verify import find_faults
from exporter.model.clusters import Node, NodePool
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JULY, JUNE, LATER, MAY, T0, Writer, reading

MONTH = 30 * DAY


def mixed(status, pool=8, **options):
    return reading(pool, seed=96, status=status, **options)


def interrupted(ledger, usual, meanwhile, seconds):
    """The first day is as usual, and so is all after `seconds` more."""
    ledger.write(usual, T0, T0 + DAY)
    if meanwhile:
        ledger.write(meanwhile, T0 + DAY, T0 + DAY + seconds)
    ledger.write(usual, T0 + DAY + seconds, JULY.end)


def meanwhile(ledger):
    return [span[2:] for span in ledger.spans() if span[3] != "observed"]


def exceptions(report):
    return [each.cause for each in report.exceptions]


@pytest.mark.parametrize("guest", [False, "nodes only"])
@pytest.mark.parametrize(
    ("status", "seconds", "billed", "causes"),
    [
        (8, 2 * HOUR, (104, "estimated"), []),
        (8, 2 * DAY, (8, "incomplete"), ["refuted_status"]),
        (96, 2 * DAY, (104, "estimated"), []),
        (None, 2 * DAY, (8, "incomplete"), ["no_karpenter_figure"]),
    ],
)
def test_a_lost_guest_is_billed_by_status_unless_the_join_refuted_it(
    ledger, guest, status, seconds, billed, causes
):
    interrupted(ledger, mixed(status), mixed(status, guest=guest), seconds)
    report = ledger.report()
    assert (meanwhile(ledger), exceptions(report)) == ([billed], causes)
    assert report.clusters[0].unverified_seconds == (seconds if status == 96 else 0)
    assert [each.kind for each in report.warnings] == ["unverified"] * (status == 96)


def test_a_stale_figure_stays_refuted_while_another_part_changes_and_across_months(ledger):
    ledger.write(mixed(8), T0, T0 + DAY)
    ledger.write(mixed(8, pool=12, guest=False), T0 + DAY, JULY.end)
    assert ledger.spans(start=JUNE.start, end=JUNE.end)[0][2:] == (12, "incomplete")


def test_a_status_that_has_moved_is_believed_again(ledger):
    ledger.write(mixed(8), T0, T0 + DAY)
    ledger.write(mixed(64, guest=False), T0 + DAY, T0 + 2 * DAY)
    ledger.write(mixed(8, guest=False), T0 + 2 * DAY, JULY.end)
    assert meanwhile(ledger) == [(72, "estimated"), (16, "estimated")]
    assert ledger.spans(start=JUNE.start, end=JUNE.end)[0][2:] == (16, "estimated")


def test_a_pools_status_can_be_refuted_too(ledger):
    extra = [Node("extra", 8, "workers")]
    interrupted(ledger, reading(nodes=extra), reading(guest=False), 2 * DAY)
    assert (meanwhile(ledger), exceptions(ledger.report())) == ([(0, "incomplete")], ["refuted_status"])


def test_a_deleting_cluster_whose_guest_has_gone_is_billed_no_karpenter(ledger):
    deleting = {"deleting_at": T0 + DAY, "vcpus": 0, "seed": 96, "status": 96}
    ledger.write(reading(**deleting), T0, T0 + DAY)
    ledger.write(reading(**deleting, guest=False), T0 + DAY, T0 + 3 * DAY, departed=True)
    assert (meanwhile(ledger), ledger.report().exceptions) == ([(0, "estimated")], [])


@pytest.mark.parametrize("first", [0, 1])
def test_the_replica_that_has_the_guest_wins_whichever_commits_first(ledger, first):
    writers = [Writer(ledger).see(0, 100, mixed(8)), Writer(ledger).see(0, 100, mixed(8, guest=False))]
    for writer in (writers[first], writers[1 - first]):
        writer.commit()
    assert ledger.recorded() == [(0, 100, 104, "observed")]


@pytest.mark.parametrize(
    ("recorded", "seconds", "sample", "billed"),
    [
        (None, 5 * HOUR, 16, (104, "estimated")),
        (None, 9 * HOUR, 16, (0, "incomplete")),
        (None, 9 * HOUR, 72, (72, "estimated")),
        (mixed(8, guest=False), 9 * HOUR, 16, (8, "incomplete")),
        (mixed(8, pool=12, guest=False), 9 * HOUR, 20, (12, "incomplete")),
        (mixed(8, guest=False), 9 * HOUR, 104, (104, "estimated")),
        (mixed(None, guest=False), 9 * HOUR, 12, (12, "incomplete")),
        (mixed(8, pool=None), 9 * HOUR, 40, (96, "estimated")),
        (mixed(64, guest=False), 9 * HOUR, 200, (72, "estimated")),
    ],
)
def test_an_import_fills_only_time_for_which_it_can_be_believed(ledger, recorded, seconds, sample, billed):
    interrupted(ledger, mixed(8), recorded, seconds)
    ledger.import_(sample, T0 + DAY, T0 + DAY + seconds)
    assert meanwhile(ledger) == [billed]


def test_nothing_is_billed_between_a_deletion_and_a_new_cluster_with_its_id(ledger):
    ledger.write(reading(uid="first"), T0, T0 + 10 * DAY, departed=True)
    ledger.close(APRIL)
    ledger.close(MAY)
    ledger.write(reading(uid="second", created_at=JUNE.start + 20 * DAY), JUNE.start + 20 * DAY, JULY.end)
    june = ledger.report(JUNE)
    assert [(line.period, line.seconds) for _, line in june.lines()] == [
        ("2025-06", 80 * DAY),
        ("2025-06", 10 * DAY),
    ]
    assert june.exceptions == []
    with pytest.raises(InputError, match="created again only later"):
        ledger.amend(MAY.start, MAY.end, vcpus=4)


def test_a_cluster_that_was_declared_ended_and_is_then_created_again_lives_twice(ledger):
    ledger.write(reading(uid="first"), T0, T0 + DAY)
    ledger.amend(T0 + DAY, now=T0 + 2 * DAY)
    ledger.write(reading(uid="second", created_at=T0 + 9 * DAY), T0 + 9 * DAY, MAY.end)
    assert ledger.spans() == [(0, DAY, 8, "observed"), (9 * DAY, MONTH, 8, "observed")]
    assert ledger.report().exceptions == []


def test_a_cluster_that_comes_into_view_late_is_an_exception_until_a_close_accepts_it(ledger):
    ledger.write(reading(id="early"), T0, JULY.end + DAY)
    ledger.close(APRIL)
    ledger.close(MAY)
    ledger.write(reading(), JUNE.start, JULY.end + DAY)
    found = [(each.kind, each.start[:10], each.end[:10]) for each in ledger.close(JUNE).exceptions]
    assert found == [("incomplete", "2025-04-01", "2025-05-01"), ("incomplete", "2025-05-01", "2025-06-01")]
    ledger.amend(T0, T0 + HOUR, id="early", vcpus=4)
    assert ledger.report(JULY).exceptions == []


def test_history_that_begins_where_all_data_does_is_an_exception_until_someone_says_what_came_before(ledger):
    for id in ("cut", "new"):
        ledger.import_(8, T0 + 15 * DAY, APRIL.end, id)
    ledger.import_(8, T0 + 20 * DAY, T0 + 21 * DAY, "brief")
    assert [(each.kind, each.id, each.start[:10], each.end[:10]) for each in ledger.report().exceptions] == [
        ("no_history", id, "2025-04-01", "2025-04-16") for id in ("cut", "new")
    ]
    ledger.amend(T0, T0 + 15 * DAY, id="cut", vcpus=8)
    ledger.amend(T0, T0 + 15 * DAY, id="new")
    report = ledger.report()
    assert [row.vcpu_seconds // (8 * DAY) for row in report.clusters] == [1, 30, 15]
    assert report.exceptions == []


def test_history_that_ends_where_all_data_does_is_an_exception(ledger):
    ledger.import_(8, T0, T0 + DAY)
    assert [(each.kind, each.start[:10]) for each in ledger.report().exceptions] == [
        ("no_history", "2025-04-02")
    ]


def test_an_end_in_the_wrong_year_is_refused(ledger):
    ledger.write(reading(created_at=T0 - 400 * DAY), T0, APRIL.end)
    with pytest.raises(InputError, match="365 days after --start"):
        ledger.amend(APRIL.end - 365 * DAY)


def test_ending_a_running_cluster_is_an_exception_in_the_month_that_it_empties(ledger):
    ledger.write(reading(), T0, MAY.start + DAY)
    ledger.amend(T0 + 14 * DAY, now=MAY.start + DAY)
    ledger.write(reading(), MAY.start + DAY, MAY.start + DAY + 5)
    assert exceptions(ledger.report()) == ["seen_after_end"]


def test_verify_checks_a_month_that_was_closed_just_after_its_end(ledger):
    ledger.write(reading(8), T0, T0 + 9 * DAY)
    ledger.write(reading(4), T0 + 9 * DAY, MAY.start + HOUR)
    ledger.close(APRIL, now=MAY.start + HOUR)
    ledger.write(reading(4), MAY.start + HOUR, MAY.end)
    assert list(find_faults(ledger.database, LATER, deep=True)) == []
    ledger.sql("UPDATE state_intervals SET start_at = start_at + 86400")
    assert "not those that were written" in "\n".join(find_faults(ledger.database, LATER))


def test_warnings_name_an_amendment_that_outlived_its_reason(ledger):
    ledger.write(reading(account="acme", account_label=True), T0, T0 + DAY)
    ledger.amend(T0, T0 + 3 * DAY, vcpus=8, now=T0 + DAY)
    ledger.write(reading(16, account="acme", account_label=True), T0 + DAY, APRIL.end)
    assert [(each.kind, each.id, each.start[8:10], each.end[8:10]) for each in ledger.report().warnings] == [
        ("amendment_overrides", "c1", "02", "04"),
    ]
    ledger.revoke(1)
    assert ledger.report().warnings == []


def replaced_during_an_outage(ledger):
    """The exporter is away from day 1 to day 2. The cluster goes after an hour, and is back after twenty."""
    ledger.write(reading(uid="first"), T0, T0 + DAY)
    ledger.list_without_clusters(T0 + 2 * DAY)
    second = reading(4, uid="second", account="globex", created_at=T0 + DAY + 20 * HOUR)
    ledger.write(second, T0 + 2 * DAY, MAY.end)


def test_samples_of_a_new_cluster_do_not_prolong_the_one_that_had_its_id(ledger):
    replaced_during_an_outage(ledger)
    ledger.import_(8, T0 + DAY, T0 + DAY + HOUR - 240)
    ledger.import_(4, T0 + DAY + 20 * HOUR, T0 + 2 * DAY)
    assert [span for span in ledger.spans() if span[3] != "observed"] == [
        (DAY, DAY + HOUR - 240, 8, "estimated"),
        (DAY + 20 * HOUR, 2 * DAY, 4, "estimated"),
    ]


@pytest.mark.parametrize("since", [0, DAY + 22 * HOUR])
def test_a_new_cluster_is_never_billed_to_the_customer_that_had_its_id(ledger, since):
    replaced_during_an_outage(ledger)
    hours = ledger.usage("account", meter="cluster", start=T0 + since, end=T0 + 3 * DAY)
    assert hours == ({("globex",): 26} if since else {("acme",): 24, ("globex",): 28})


@pytest.mark.parametrize("overlap", [0, 2])
def test_the_cluster_meter_rests_during_a_deletion_however_soon_the_id_is_used_again(ledger, overlap):
    ledger.write(reading(uid="first", deleting_at=T0 + DAY), T0, T0 + 2 * DAY + overlap, departed=True)
    ledger.write(reading(uid="second", created_at=T0 + 2 * DAY), T0 + 2 * DAY, MAY.end)
    [row] = ledger.report().clusters
    assert (row.cluster_seconds, row.vcpu_seconds) == (MONTH - DAY, 8 * MONTH)


def test_a_refuted_figure_is_not_billed_as_part_of_an_average(ledger):
    writer = Writer(ledger)
    for second in range(0, 1210, 10):
        writer.see(second, second + 9, mixed(8, guest=second % 20 == 0))
    writer.commit(final=True)
    assert {span[2] for span in ledger.recorded()} == {104}


def test_nor_is_it_while_a_busy_cluster_has_lost_its_guest(ledger):
    writer = Writer(ledger).see(0, 9, mixed(8))
    for second in range(10, 600, 10):
        writer.see(second, second + 9, mixed(8 if second < 590 else 96, 8 + second % 20, guest=False))
    writer.commit(final=True)
    assert {span[3] for span in ledger.recorded()[1:]} == {"incomplete"}


def test_a_bill_raised_by_hand_covers_the_orphans_of_an_average_too(ledger):
    writer = Writer(ledger)
    for second in range(0, 610, 10):
        writer.see(second, second + 9, reading(nodes=[Node(f"orphan-{second}", 16)]))
    writer.commit(final=True)
    ledger.amend(T0, T0 + 600, vcpus=16, kind="add_vcpus")
    ledger.amend(T0, T0 + 600, kind="recover")
    assert ledger.usage(end=T0 + 600) == {(): 4}


def test_a_bill_raised_by_hand_covers_no_more_orphans_than_it_pays_for(ledger):
    ledger.write(reading(nodes=[Node(f"orphan-{number}", 2) for number in range(300)]), T0, T0 + HOUR)
    ledger.amend(T0, T0 + HOUR, vcpus=410, kind="add_vcpus")
    ledger.amend(T0, T0 + HOUR, kind="recover")
    assert ledger.usage(end=T0 + HOUR) == {(): 8 + 600}


def test_an_episode_spans_a_short_loss_of_the_guest_where_status_is_the_chosen_measure(ledger):
    usual = reading(nodes=[Node("orphan", 16)])
    interrupted(ledger, usual, replace(reading(guest=False), source="measured"), HOUR)
    assert [episode.vcpu_seconds for episode in ledger.episodes()] == [16 * MONTH]


@pytest.mark.parametrize("change", [{"kind": "add_vcpus", "vcpus": 4}, {"kind": "recover"}])
def test_a_change_whose_end_is_mistyped_is_a_warning_in_each_later_month(ledger, change):
    orphaned = reading(nodes=[Node("orphan", 4)])
    ledger.write(orphaned, T0, T0 + DAY)
    ledger.amend(T0, T0 + 366 * DAY, now=T0 + DAY, **change)
    ledger.write(orphaned, T0 + DAY, JULY.end)
    assert [(each.kind, each.start[:10], each.end[:10]) for each in ledger.report(MAY).warnings] == [
        ("amendment_overrides", "2025-05-01", "2025-06-01")
    ]


def test_a_sample_that_counted_a_pool_as_0_mends_nothing(ledger):
    pool = NodePool("acme", "metal", "c1", "None", labels_its_nodes=False)
    ledger.write(reading(8, pools=[pool], guest=False), T0, T0 + DAY, departed=True)
    ledger.import_(8, T0, T0 + DAY)
    assert [(each.kind, each.cause) for each in ledger.report().exceptions] == [
        ("incomplete", "no_pool_count")
    ]


def pool_reading(status, wanted=3, *, nodes=0, guest=False):
    pool = NodePool("acme", "p", "c1", "AWS", "m5.xlarge", replicas=status, most_replicas=wanted)
    return reading(0, pools=[pool], nodes=[Node(f"w{n}", 4, "p") for n in range(nodes)], guest=guest)


@pytest.mark.parametrize(
    ("status", "wanted", "hours", "meanwhile"),
    [
        (0, 3, 4, (12, "estimated")),
        (1, None, 4, (12, "estimated")),
        (1, 3, 30, (4, "incomplete")),
        (1, 1, 30, (4, "estimated")),
        (3, 5, 30, (12, "estimated")),
    ],
)
def test_a_status_that_falls_without_its_spec_while_the_guest_is_away_is_unknown(
    ledger, status, wanted, hours, meanwhile
):
    back = T0 + (1 + hours) * HOUR
    ledger.write(pool_reading(3, nodes=3, guest=True), T0, T0 + HOUR)
    ledger.write(pool_reading(status, wanted), T0 + HOUR, back)
    ledger.write(pool_reading(3, nodes=3, guest=True), back, back + HOUR)
    assert ledger.spans()[1][2:] == ledger.spans(start=back - HOUR)[0][2:] == meanwhile


def test_an_imported_sample_of_a_fallen_status_is_not_believed(ledger):
    ledger.write(pool_reading(3, nodes=3, guest=True), T0, T0 + HOUR)
    ledger.write(pool_reading(0), T0 + HOUR, T0 + 3 * HOUR)
    ledger.write(pool_reading(3, nodes=3, guest=True), T0 + 3 * HOUR, T0 + 4 * HOUR)
    ledger.import_(0, T0 + HOUR, T0 + 3 * HOUR)
    assert ledger.spans()[1] == (HOUR, 3 * HOUR, 12, "estimated")


def test_a_pool_that_is_still_joined_is_believed_at_a_figure_that_its_status_had_wrong(ledger):
    interrupted(
        ledger, mixed(96, nodes=[Node("extra", 8, "workers")]), mixed(96, guest="nodes only"), 2 * DAY
    )
    assert meanwhile(ledger) == [(104, "estimated")]


def test_a_sample_of_a_refuted_total_is_believed_once_status_has_moved(ledger):
    ledger.write(mixed(8), T0, T0 + DAY)
    ledger.write(mixed(64, guest=False), T0 + DAY, T0 + 2 * DAY)
    ledger.write(mixed(8), T0 + 2 * DAY + 9 * HOUR, MAY.end)
    ledger.import_(16, T0 + 2 * DAY, T0 + 2 * DAY + 9 * HOUR)
    assert meanwhile(ledger) == [(72, "estimated"), (16, "estimated")]
