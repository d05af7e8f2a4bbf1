"""Ordinary events around a gap: amendments, other HostedClusters with the ID, imports and clocks."""

from decimal import Decimal

import pytest

from exporter.ledger.merging import merge_ledger
from exporter.model.clusters import Node, NodePool
from tests.unit.contracts.helpers import A_DOLLAR, GENERAL, cluster, command, document, prices, total
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Ledger, Writer, reading


def at(hours):
    return T0 + hours * HOUR


def in_hours(ledger, show="quality", **window):
    return [(start / HOUR, end / HOUR, *rest) for start, end, *rest in ledger.spans(show=show, **window)]


def with_gap(ledger, start, end, before, after=None):
    ledger.write(before, T0, at(start))
    ledger.write(after or before, at(end), MAY.end)
    ledger.report()  # What follows must also replace the usage that this stores.


def causes(ledger):
    return [
        (each.kind, each.cause, any("import" in mend for mend in each.mend))
        for each in ledger.report().exceptions
    ]


@pytest.mark.parametrize("free", [(12, 13), (9, 11), (9, 10), (14, 16)], ids=str)
def test_a_free_hour_in_or_beside_a_short_gap_leaves_the_rest_its_estimate(ledger, free):
    with_gap(ledger, 10, 15, reading(32))
    ledger.amend(*map(at, free), vcpus=0)
    assert ledger.report().clusters[0].vcpu_seconds == 32 * (720 - (free[1] - free[0])) * HOUR


def test_a_free_hour_in_a_long_gap_does_not_make_the_rest_look_known(ledger):
    with_gap(ledger, 10, 19, reading(32))
    ledger.amend(at(14), at(15), vcpus=0)
    assert ledger.report().clusters[0].incomplete_seconds == 8 * HOUR


def test_an_end_inside_a_short_gap_keeps_the_estimate_before_it(ledger):
    ledger.write(reading(32), T0, at(10))
    ledger.write(reading(32), at(15), at(20), departed=True)
    ledger.amend(at(14))
    assert in_hours(ledger) == [(0, 10, 32, "observed"), (10, 14, 32, "estimated")]


def test_an_amendment_prints_its_whole_effect_on_each_month_and_account(ledger, tmp_path):
    (tmp_path / "prices.yaml").write_text(
        A_DOLLAR + "accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 50}]}}"
    )
    ledger.write(reading(10), T0, MAY.start + DAY, departed=True)
    ledger.close(APRIL, prices(A_DOLLAR))
    options = ("--start", "2025-04-30", "--reason", "why", "--prices", tmp_path / "prices.yaml", "--dry-run")
    moved = command(ledger, "ledger", "amend", "c1", *options, "--account", "globex").splitlines()
    assert [
        line.strip() for line in moved if "vCPU-hours" in line or "charges" in line or line[0] == "2"
    ] == [
        *("2025-04, acme:", "vCPU-hours: 7,200.00 before, 6,960.00 after"),
        "The account's charges, in USD: 7,200.00 before, 6,960.00 after",
        *("2025-04, globex:", "vCPU-hours: 0.00 before, 240.00 after"),
        "The account's charges, in USD: 0.00 before, 240.00 after",
        *("2025-05, acme:", "vCPU-hours: 240.00 before, 0.00 after"),
        "The account's charges, in USD: 120.00 before, 0.00 after",
        *("2025-05, globex:", "vCPU-hours: 0.00 before, 240.00 after"),
        "The account's charges, in USD: 0.00 before, 240.00 after",
    ]


def test_each_decision_records_its_author(ledger, tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "kim")
    (tmp_path / "prices.yaml").write_text(A_DOLLAR)
    ledger.write(reading(), T0, MAY.end)
    command(ledger, "ledger", "amend", "c1", "--start", "2025-04-02", "--account", "zed", "--reason", "why")
    command(ledger, "ledger", "revoke", 1, "--reason", "why", "--author", "lee")
    credit = ("--amount", 1, "--currency", "USD", "--period", APRIL, "--reason", "why")
    command(ledger, "ledger", "credit", "acme", *credit, "--author", "max")
    command(ledger, "ledger", "revoke", 3, "--reason", "why")
    command(ledger, "close", "--period", APRIL, "--prices", tmp_path / "prices.yaml", "--author", "noor")
    entries = document(ledger, "ledger", "amendments")["amendments"]
    assert [entry["author"] for entry in entries] == ["kim", "lee", "max", "kim"]
    assert document(ledger, "report", "--period", APRIL)["author"] == "noor"
    assert "author" not in document(ledger, "report", "--period", APRIL, "--account", "acme")


@pytest.mark.parametrize("seen_from", [12, 15], ids=["by another exporter", "after the outage"])
def test_a_paused_copy_made_during_an_outage_does_not_take_the_bill(ledger, seen_from):
    with_gap(ledger, 10, 15, reading(32))
    ledger.write(
        reading(0, namespace="globex", uid="u2", created_at=at(12), paused=True), at(seen_from), MAY.end
    )
    report = ledger.report()
    assert [(row.account, row.vcpu_seconds) for row in report.clusters] == [("acme", 32 * 720 * HOUR)]
    assert report.exceptions == []


def test_the_outage_of_a_cluster_that_has_moved_is_not_billed_to_its_former_account(ledger):
    ledger.write(reading(8), T0, at(5))  # and its management cluster is never heard of again
    moved = reading(8, namespace="globex", uid="u2", created_at=at(5))
    ledger.write(moved, at(5), at(10))
    ledger.write(moved, at(12), MAY.end)
    assert in_hours(ledger, "account") == [(0, 5, 8, "acme"), (5, 720, 8, "globex")]


@pytest.mark.parametrize(
    "view", [{"guest": False}, {"nodes": [Node("worker", 32, "workers")]}], ids=["no guest", "no pools"]
)
def test_a_restored_cluster_without_pools_does_not_outrank_the_paused_original(ledger, view):
    restored = {"uid": "u2", "created_at": at(10)}
    ledger.write(reading(32), T0, at(9))
    ledger.write(reading(32, paused=True), at(9), at(20), departed=True)
    ledger.write(reading(0, **view, **restored), at(10), at(30))
    ledger.write(reading(32, **restored), at(30), MAY.end)
    assert in_hours(ledger) == [(0, 20, 32, "observed"), (20, 30, 0, "incomplete"), (30, 720, 32, "observed")]
    assert causes(ledger) == [("incomplete", "not_restored", False)]


def test_no_listing_shows_the_name_of_a_customer_who_later_took_the_id_over(ledger):
    ledger.write(reading(name="prod", nodes=[Node("stray", 16)]), T0, at(100), departed=True)
    ledger.write(reading(namespace="globex", name="secret", uid="u2", created_at=at(200)), at(200), MAY.end)
    rows = document(ledger, "usage", "--period", APRIL, "--account", "acme", "--by", "cluster")["rows"]
    episodes = document(ledger, "unbilled", "--period", APRIL)["episodes"]
    assert [(row["namespace"], row["name"]) for row in rows + episodes] == [("acme", "prod")] * 2
    rows = document(ledger, "usage", "--period", APRIL, "--by", "cluster,account")["rows"]
    assert [(row["account"], row["name"]) for row in rows] == [("acme", "prod"), ("globex", "secret")]


@pytest.mark.parametrize("days", [1, 10])
def test_a_sample_that_equals_both_sides_takes_their_classes(ledger, days):
    running = cluster({"workers": 1, "a-infra": 2}, [("m5.2xlarge", "spot")])
    ledger.write(running, T0, at(10))
    ledger.import_(20, at(10), at(10 + 24 * days))
    ledger.report()
    ledger.write(running, at(10 + 24 * days), MAY.end)
    # 720 hours of one unit at 0.171, two of spot at 0.10 and the control plane at 0.25.
    assert total(ledger.report(prices=prices(GENERAL))) == 720 * Decimal("0.621")


def test_a_sample_that_differs_from_a_side_has_no_class(ledger):
    with_gap(ledger, 10, 34, cluster({"workers": 1}), cluster({"workers": 2}))
    ledger.import_(4, at(10), at(34))
    assert ledger.usage("pool")[("",)] == 4 * 24


def test_a_sample_is_only_a_floor_where_status_never_had_a_figure_for_karpenter(ledger):
    with_gap(ledger, 10, 34, reading(8, seed=96, status=None))
    ledger.import_(12, at(10), at(34))
    assert in_hours(ledger)[1] == (10, 34, 12, "incomplete")
    assert causes(ledger) == [("incomplete", "no_karpenter_figure", False)]


@pytest.mark.parametrize("sample", [16, -1])
def test_an_import_that_is_not_believed_is_not_recommended_again(ledger, sample):
    with_gap(ledger, 10, 34, reading(8, seed=96, status=8))
    assert causes(ledger) == [("incomplete", "unrecorded", True)]
    ledger.import_(sample, at(10), at(34))
    assert causes(ledger) == [("incomplete", "doubted_samples", False)]


@pytest.mark.parametrize("created_again", [False, True])
def test_samples_of_an_id_that_is_in_use_again_are_billed(ledger, created_again):
    ledger.write(reading(8), T0, at(24), departed=True)
    if created_again:
        ledger.write(reading(2, uid="u2", created_at=at(700)), at(700), MAY.end)
    ledger.report()
    ledger.import_(4, at(100), at(340))
    (row,) = ledger.report().clusters
    assert (row.vcpu_seconds / HOUR, row.cluster_seconds / HOUR) == (
        8 * 24 + 4 * 240 + 40 * created_again,
        264 + 20 * created_again,
    )


def test_samples_of_a_reused_id_in_another_namespace_go_to_that_account(ledger):
    ledger.write(reading(8, namespace="globex", name="theirs"), T0, at(24), departed=True)
    ledger.import_(4, at(100), at(340))
    rows = [(row.account, row.subject, row.vcpu_seconds / HOUR) for row in ledger.report().clusters]
    assert rows == [("acme", "acme/c1", 960), ("globex", "globex/theirs", 192)]


@pytest.mark.parametrize("seen_gone", [24, 400], ids=["seen to go", "gone in the same outage"])
@pytest.mark.parametrize("order", [1, -1], ids=["in order", "the latest first"])
def test_each_customer_pays_for_its_own_samples_of_an_id(ledger, seen_gone, order):
    ledger.write(reading(8, name="first"), T0, at(24))
    ledger.list_without_clusters(at(seen_gone))
    ledger.write(reading(2, uid="u2", name="last", created_at=at(700)), at(700), MAY.end)
    imports = [
        (4, 26, 36, "globex", "theirs"),
        (16, 100, 110, "initech", "secret"),
        (2, 700, 710, "acme", "last"),
    ]
    for vcpus, start, end, namespace, name in imports[::order]:
        ledger.report()
        ledger.import_(vcpus, at(start), at(end), namespace=namespace, name=name)
    report = ledger.report()
    assert [
        (row.subject, row.vcpu_seconds / HOUR, row.cluster_seconds / HOUR) for row in report.clusters
    ] == [
        ("acme/last", 8 * 24 + 2 * 20, 44),
        ("globex/c1", 40, 10),
        ("initech/c1", 160, 10),
    ]
    assert report.exceptions == []


def test_samples_alone_tell_two_customers_of_an_id_apart(ledger):
    ledger.import_(8, T0, at(10), namespace="globex", name="theirs")
    ledger.import_(4, at(12), at(20), name="ours")
    assert in_hours(ledger, "account") == [(0, 10, 8, "globex"), (12, 20, 4, "acme")]
    assert [row.subject for row in ledger.report().clusters] == ["acme/ours", "globex/c1"]


def test_samples_in_the_namespace_of_a_labelled_cluster_go_to_its_account_and_others_are_unassigned(ledger):
    ledger.write(reading(8, account="Acme Ltd", account_label=True), T0, at(24), departed=True)
    ledger.import_(4, at(100), at(110), namespace="globex")
    ledger.import_(2, at(200), at(210))
    assert [span[2:] for span in ledger.spans(show="account")] == [
        (8, "Acme Ltd"),
        (4, "globex"),
        (2, "Acme Ltd"),
    ]
    assert [(each.kind, each.accounts) for each in ledger.report().exceptions] == [("unassigned", ["globex"])]


def test_status_on_both_sides_does_not_vouch_for_a_sample_that_the_join_has_refuted(ledger):
    ledger.write(reading(8, seed=96, status=8), T0, at(9))
    for start, end in ((at(9), at(10)), (at(34), MAY.end)):
        ledger.write(reading(8, seed=96, status=8, guest=False), start, end)
    ledger.import_(16, at(9), at(34))
    assert {span[3] for span in in_hours(ledger)[1:]} == {"incomplete"}


def test_a_refuted_status_stays_so_although_a_paused_copy_has_a_guest_of_its_own(ledger):
    ledger.write(reading(8, seed=96, status=8), T0, at(9))
    ledger.write(reading(8, seed=96, status=8, guest=False), at(9), MAY.end)
    ledger.write(reading(0, namespace="globex", uid="u2", created_at=at(12), paused=True), at(12), MAY.end)
    assert ledger.report().clusters[0].incomplete_seconds == 711 * HOUR


def test_a_sample_of_a_restored_cluster_without_pools_is_not_believed(ledger):
    ledger.write(reading(32), T0, at(10), departed=True)
    ledger.write(reading(0, guest=False, uid="u2", created_at=at(10)), at(10), at(30))
    ledger.write(reading(32, uid="u2", created_at=at(10)), at(30), MAY.end)
    ledger.import_(0, at(10), at(30))
    assert in_hours(ledger)[1] == (10, 30, 0, "incomplete")
    assert causes(ledger) == [("incomplete", "not_restored", False)]


def test_a_refuted_status_of_zero_stays_refuted_in_a_later_holder_of_the_id(ledger):
    later = {"seed": 96, "status": 0, "uid": "u2", "created_at": at(1)}
    ledger.write(reading(), T0, at(1), departed=True)
    ledger.write(reading(0, **later), at(1), at(10))
    ledger.write(reading(0, guest=False, **later), at(10), at(11))
    ledger.write(reading(8, guest=False, **later), at(11), MAY.end)
    assert in_hours(ledger)[-1] == (11, 720, 8, "incomplete")


def test_what_a_clock_recorded_ahead_does_not_displace_the_next_holder_of_the_id(ledger):
    ledger.write(reading(8), T0, at(1))
    ledger.write(reading(8), at(5), at(5) + 2)
    ledger.list_without_clusters(at(1))
    ledger.write(reading(4, namespace="globex", uid="u2", created_at=at(2)), at(2), MAY.end)
    assert in_hours(ledger, "account") == [(0, 1, 8, "acme"), (2, 720, 4, "globex")]
    assert ledger.report().exceptions == []


def test_a_sample_that_lingers_after_a_deletion_is_not_billed(ledger):
    ledger.write(reading(8), T0, at(24), departed=True)
    ledger.import_(8, at(20), at(24) + 240)
    assert in_hours(ledger) == [(0, 24, 8, "observed")]


@pytest.mark.parametrize("ahead", [5 * HOUR, 40 * DAY])
@pytest.mark.parametrize("seen_by", ["watch", "list"])
def test_nothing_is_billed_after_a_deletion_although_a_clock_ran_ahead(ledger, ahead, seen_by):
    writer = Writer(ledger).see(0, 10, reading())
    writer.clock_offset = ahead
    writer.see(11, 13, reading()).commit()
    writer.clock_offset = 0
    writer.see(14, 20, reading()).commit()
    (writer if seen_by == "watch" else Writer(ledger)).see(21, 21).commit()
    assert ledger.report().clusters[0].cluster_seconds == 21
    ledger.amend(T0 + 15, now=T0 + 30)
    assert (ledger.report().clusters[0].cluster_seconds, ledger.report().exceptions) == (15, [])


def test_a_crash_while_a_cluster_flaps_loses_only_what_was_not_committed(ledger):
    writer, sizes = Writer(ledger), [4 + 4 * (second % 7) for second in range(301)]
    for second, size in enumerate(sizes):
        writer.see(second, second, reading(size))
        if second % 5 == 0:
            writer.commit()
    (row,) = ledger.report(now=T0 + 400).clusters
    assert (row.observed_seconds, row.vcpu_seconds, ledger.rows()) == (300, sum(sizes[:300]), 11)


def test_usage_says_which_steps_are_final_and_how_much_is_unknown_during_an_outage(ledger, monkeypatch):
    def rows(now, *by):
        monkeypatch.setattr("time.time", lambda: now)
        window = ("--start", "2025-04-01", "--end", "2025-04-01T04:00", "--step", "hour")
        found = document(ledger, "usage", *window, *by)["rows"]
        return [(row["seconds"], row["unknown_seconds"], row["final"]) for row in found]

    ledger.write(reading(96), T0, at(1) + 3)
    assert rows(at(2) + 60) == [(96 * HOUR, 0, True), (288, HOUR - 3, False), (None, 60, False)]
    assert rows(LATER)[1] == (288, HOUR - 3, False)
    assert [final for *_, final in rows(at(2), "--by", "pool")] == [True, False, False]
    ledger.write(reading(96), at(3), at(3) + 60)
    assert rows(at(3) + 60) == [(96 * HOUR, 0, True)] * 3 + [(96 * 60, 0, False)]


def test_chargeable_seconds_leave_out_exempt_usage(ledger, tmp_path):
    (tmp_path / "prices.yaml").write_text(GENERAL)
    ledger.write(cluster({"workers": 1, "a-infra": 2}), T0, MAY.end)
    (plain,) = document(ledger, "usage", "--period", APRIL)["rows"]
    (priced,) = document(ledger, "usage", "--period", APRIL, "--prices", tmp_path / "prices.yaml")["rows"]
    assert priced == plain | {"seconds": 12 * 720 * HOUR, "chargeable_seconds": 4 * 720 * HOUR}
    assert "chargeable_seconds" not in plain


@pytest.mark.parametrize("filled_by", ["import", "amendment"])
def test_no_step_of_an_outage_is_final_before_an_exporter_is_back(ledger, monkeypatch, filled_by):
    def final():
        hours = "--start", "2025-04-01T23:00", "--end", "2025-04-02T02:00", "--step", "hour"
        return [row["final"] for row in document(ledger, "usage", *hours)["rows"]]

    monkeypatch.setattr("time.time", lambda: at(27))
    ledger.write(reading(96), T0, at(24))
    if filled_by == "import":
        ledger.import_(96, at(24), at(27))
    else:
        ledger.amend(at(25), at(26), vcpus=8, now=at(27))
    assert final() == [True, False, False]
    ledger.write(reading(96), at(27) - 1, at(27))
    assert final() == [True, True, True]


@pytest.mark.parametrize("into", ["the later", "the earlier"])
def test_a_merge_does_not_bring_back_what_a_clock_recorded_ahead(tmp_path, into):
    later = Ledger(str(tmp_path / "later.db"))
    writer = Writer(later).see(0, 60, reading(8)).commit()
    writer.clock_offset = 5 * HOUR
    writer.see(61, 63, reading(8)).commit()
    writer.clock_offset = 0
    writer.see(64, 120, reading(8)).commit()
    command(later, "ledger", "backup", tmp_path / "earlier.db")
    writer.see(121, 130).commit()
    earlier = Ledger(str(tmp_path / "earlier.db"))
    source, target = (earlier, later) if into == "the later" else (later, earlier)
    merge_ledger(source.database, target.database)
    assert target.report().clusters[0].vcpu_seconds == 8 * 121


def test_a_restored_pool_whose_status_is_still_0_does_not_outrank_the_paused_original(ledger):
    pool = NodePool("acme", "workers", "c1", "KubeVirt", cores=32, replicas=0, memory_mib=1024)
    ledger.write(reading(32), T0, at(9))
    ledger.write(reading(32, paused=True), at(9), at(20), departed=True)
    ledger.write(reading(0, pools=[pool], guest=False, uid="u2", created_at=at(10)), at(10), at(20))
    ledger.write(reading(32, uid="u2", created_at=at(10)), at(20), MAY.end)
    assert in_hours(ledger) == [(0, 720, 32, "observed")]


def test_a_restored_cluster_with_an_empty_guest_is_0_only_once_the_paused_original_has_gone(ledger):
    restored = {"uid": "u2", "created_at": at(10)}
    ledger.write(reading(32), T0, at(9))
    ledger.write(reading(32, paused=True), at(9), at(20), departed=True)
    ledger.write(reading(0, **restored), at(10), at(30))
    ledger.write(reading(32, **restored), at(30), MAY.end)
    assert in_hours(ledger) == [(0, 20, 32, "observed"), (20, 30, 0, "observed"), (30, 720, 32, "observed")]
    assert ledger.report().exceptions == []


@pytest.mark.parametrize("step", ["hour", "day"])
def test_exempt_machines_are_not_chargeable_at_any_step(ledger, tmp_path, step):
    ledger.write(cluster({"workers": 1, "a-infra": 2}), T0, at(48), departed=True)
    (file := tmp_path / "prices.yaml").write_text(
        'currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 1}}]\nexempt: [{pool: "*-infra"}]'
    )
    rows = document(ledger, "usage", "--period", APRIL, "--step", step, "--prices", file)["rows"]
    hours = 1 if step == "hour" else 24
    due = (12 * hours * HOUR, 4 * hours * HOUR)
    assert [(row["seconds"], row["chargeable_seconds"]) for row in rows] == [due] * (48 // hours)
