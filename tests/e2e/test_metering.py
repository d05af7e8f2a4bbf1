"""Real exporter processes that record into one ledger."""

import time

import pytest

from tests.support import dumps
from tests.support.objects import cluster_id, hosted_cluster, karpenter_node, node_pool, pod
from tests.support.postgres import Postgres
from tests.support.processes import eventually, free_port, run_command
from tests.support.recorded import observed_intervals
from tests.support.stored_ledgers import all_rows, load_format_1, run
from tests.support.this_month import ledger_says

pytestmark = pytest.mark.usefixtures("within_one_month")


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def await_commit(exporter):
    writes = exporter.scrape().value("exporter_ledger_writes_total")
    eventually(lambda: exporter.scrape().value("exporter_ledger_writes_total") > writes)


def test_a_kill_loses_no_committed_interval_and_the_gap_is_estimated(world, serve, tmp_path):
    ledger = tmp_path / "ledger.db"
    cluster = world.add_cluster(labels={"example.test/account": "acme"})
    world.guest.apply(*karpenter_node("a", 8))
    exporter = serve("--ledger", ledger, "--account-label", "example.test/account")
    await_commit(exporter)
    assert exporter.scrape().value("cluster_vcpu_seconds_total") >= 8
    exporter.kill()
    committed = ledger_says(ledger, "explain", "c1")["intervals"][-1]

    world.guest.apply(*karpenter_node("b", 4))
    exporter.start()
    await_commit(exporter.wait_ready())
    world.management.delete(cluster)
    exporter.expect("cluster_vcpus", None)
    assert exporter.terminate() == 0

    explained = ledger_says(ledger, "explain", "c1")
    kept, gap, resumed = explained["intervals"][-3:]
    assert (kept, kept["quality"], kept["account"]) == (committed, "observed", "acme")
    assert [(part["quality"], part["vcpus"]) for part in (gap, resumed)] == [
        ("estimated", 8),
        ("observed", 12),
    ]
    assert explained["ended_at"] == resumed["end"]


def test_metrics_go_on_while_the_database_is_away_and_nothing_is_lost(world, serve, postgres):
    ledger = postgres.fresh_database()
    world.add_cluster()
    world.guest.apply(*karpenter_node("a", 8))
    exporter = serve("--ledger", ledger)
    await_commit(exporter)

    postgres.stop()
    world.guest.apply(*karpenter_node("b", 4))
    assert exporter.expect("exporter_ledger_up", 0).value("cluster_vcpus") == 12
    assert b"The ledger cannot be read" in exporter.get("/clusters/clusters/c1")
    postgres.start()
    exporter.expect("exporter_ledger_up", 1)

    before, after = observed_intervals(ledger)[cluster_id("c1")]
    assert (before[2], after[2], before[1]) == (8, 12, after[0])
    assert "correct-horse" not in exporter.log


def test_a_dump_is_not_recorded_into_a_ledger_of_live_clusters(tmp_path):
    ledger = load_format_1(tmp_path / "ledger.db")
    before = all_rows(ledger)
    dump = dumps.write(tmp_path / "dump", {"clusters.yaml": [hosted_cluster(), node_pool()]})
    result = run_command("serve", "--from", dump, "--ledger", ledger, "--listen", f"127.0.0.1:{free_port()}")
    assert result.returncode == 2
    assert "this ledger holds live clusters, so a dump cannot be recorded" in result.stderr
    assert all_rows(ledger) == before


def test_a_ledger_that_vanishes_is_not_replaced_and_what_is_lost_is_an_error(world, serve, tmp_path):
    ledger = tmp_path / "ledger.db"
    world.add_cluster()
    exporter = serve("--ledger", ledger)
    for file in tmp_path.glob("ledger.db*"):
        file.unlink()
    # The first failure is on the open file, and the second on opening it again.
    eventually(lambda: exporter.scrape().value("exporter_ledger_write_errors_total") >= 2)
    assert exporter.scrape().value("exporter_ledger_up") == 0
    assert exporter.terminate() == 2
    assert "did not reach the ledger and are lost: there is no ledger at" in exporter.log
    assert not ledger.exists()


def test_a_meter_label_reaches_usage_and_survives_a_move_to_postgres(world, serve, postgres, tmp_path):
    file, url = tmp_path / "ledger.db", postgres.fresh_database()
    world.add_cluster()
    world.management.apply(node_pool("a", replicas=3, labels={"team": "red"}), node_pool("b", replicas=1))
    exporter = serve("--ledger", file, "--meter-label", "team")
    await_commit(exporter)
    run("ledger", "copy", file, url)
    copied_until = observed_intervals(url)[cluster_id("c1")][-1][1]
    eventually(lambda: time.time() > copied_until + 4)
    assert exporter.terminate() == 0
    run("ledger", "copy", "--merge", file, url)

    recorded = observed_intervals(url)[cluster_id("c1")]
    assert recorded[-1][1] > copied_until
    seconds = sum(end - start for start, end, _ in recorded)
    rows = ledger_says(url, "usage", "--by", "label:team,quality")["rows"]
    observed = {row["label:team"]: row["seconds"] for row in rows if row["quality"] == "observed"}
    assert observed == {"red": 12 * seconds, "": 4 * seconds}


@pytest.fixture
def fleet(world):
    """Twelve clusters, whose bills are 4, 8, 12 and so on."""
    for number in range(1, 13):
        world.add_cluster(f"c{number}")
        world.management.apply(node_pool(f"pool-{number}", f"c{number}", replicas=number))
    world.management.apply(pod("etcd", namespace="clusters-c1"), pod("etcd", namespace="clusters-c2"))
    world.guest.apply(pod("web"))
    return {cluster_id(f"c{number}"): 4 * number for number in range(1, 13)}


def test_the_shards_together_serve_exactly_the_unsharded_series(fleet, serve):
    def fleet_lines(series):
        ours = (line for line in series.text.splitlines() if line.startswith("hypershift_"))
        return [line for line in ours if not line.startswith("hypershift_exporter_")]

    whole = serve("--no-ledger").scrape()
    shards = [serve("--no-ledger", "--shard", f"exporter-{index}/3").scrape() for index in range(3)]

    assert sorted(line for shard in shards for line in fleet_lines(shard)) == sorted(fleet_lines(whole))
    for shard in shards:
        assert (
            0
            < len(shard.select("cluster_vcpus"))
            == shard.value("exporter_lists_total", kind="Node")
            < len(fleet)
        )


def test_going_from_two_shards_to_three_bills_each_second_once(fleet, serve, postgres):
    ledger = postgres.fresh_database()
    old = [serve("--ledger", ledger, "--shard", f"{index}/2") for index in range(2)]
    await_commit(old[-1])
    new = [serve("--ledger", ledger, "--shard", f"{index}/3") for index in range(3)]
    await_commit(new[-1])
    assert [exporter.terminate() for exporter in old] == [0, 0]
    handed_over_at = time.time()
    await_commit(new[-1])
    assert [exporter.terminate() for exporter in new] == [0, 0, 0]

    recorded = observed_intervals(ledger)
    rows = {row["id"]: row for row in ledger_says(ledger, "report")["clusters"]}
    assert recorded.keys() == rows.keys() == fleet.keys()
    for identity, intervals in recorded.items():
        first, last = intervals[0][0], intervals[-1][1]
        assert last >= int(handed_over_at)
        assert (
            rows[identity]["observed_seconds"]
            == sum(end - start for start, end, _ in intervals)
            == last - first
        )
        assert rows[identity]["vcpu_seconds"] == fleet[identity] * (last - first)
