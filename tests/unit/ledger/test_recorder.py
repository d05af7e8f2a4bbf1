import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from exporter.errors import InputError
from exporter.invoicing.verify import find_faults
from exporter.ledger import recorder as recorder_module
from exporter.ledger.recorder import Recorder
from exporter.migrations.copying import copy_ledger
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import Process, eventually, run_command
from tests.unit.ledger.helpers import APRIL, LATER, T0, Ledger, reading, snapshot

# Records from second FIRST on, a hundred times faster than lifetime, changing size every minute.
WRITER = """
import itertools, sys, time
from exporter.ledger.recorder import Recorder
from exporter.metering.observations import ClusterObject, Reading
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.metering.states import UNCLASSED_VCPU, Setting, State
from exporter.model.shard import Shard

location, t0, first = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
recorder, coverage = Recorder(location, commit_every=0.01), Coverage("east", frozenset(), Shard())
print(*sys.modules, flush=True)
for second in itertools.count(first):
    state = State(Setting("acme"), ((UNCLASSED_VCPU, second // 60 % 7),))
    readings = (Reading(ClusterObject("c1", "u", "acme", "c1", t0), state, "measured", True),)
    recorder.observe(Snapshot(t0 + second, second, 0, coverage, readings, frozenset("u")))
    print("up" if recorder.health().up else "down", flush=True)
    time.sleep(0.01)
"""


def start_writer(location, log_path, first=0):
    return Process([sys.executable, "-c", WRITER, location, T0, first], log_path)


def observed_until(ledger):
    return ledger.sql("SELECT coalesce(max(end_at), 0) FROM state_tracks")[0][0] - T0


def assert_true_to_the_writer(spans):
    for start, end, vcpus, quality in spans:
        if quality == "observed":
            assert {second // 60 % 7 for second in range(start, end)} == {vcpus}


def feed(recorder, first, last, vcpus=8):
    for second in range(first, last + 1):
        recorder.observe(snapshot(T0 + second, reading(vcpus)))


def test_closing_commits_what_is_left(location):
    recorder = Recorder(location, commit_every=3600)
    feed(recorder, 0, 10)
    recorder.close()
    health = recorder.health()
    assert (health.up, health.writes, health.write_errors, health.pending_intervals) == (True, 1, 0, 0)
    assert health.last_commit_at == pytest.approx(time.time(), abs=60)
    assert recorder.vcpu_seconds == {"uid-c1": 80}
    assert Ledger(location).recorded() == [(0, 10, 8, "observed")]


def test_a_path_in_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist or is not writable"):
        Recorder(str(tmp_path / "missing/ledger.db"))


def test_a_killed_writer_loses_nothing_committed_and_the_gap_is_estimated(ledger, tmp_path):
    with start_writer(ledger.location, tmp_path / "first.log"):
        eventually(lambda: observed_until(ledger) > 70)
        committed = observed_until(ledger)
    with start_writer(ledger.location, tmp_path / "second.log", first=10_000):
        eventually(lambda: observed_until(ledger) > 10_020)
    spans = ledger.recorded()
    [gap] = [span for span in spans if span[3] != "observed"]
    assert (gap[0] >= committed, gap[1], gap[3]) == (True, 10_000, "estimated")
    assert_true_to_the_writer(spans)
    assert list(find_faults(ledger.database, APRIL.end)) == []


def test_two_processes_share_a_ledger_and_bill_each_instant_once(ledger, tmp_path):
    with (
        start_writer(ledger.location, tmp_path / "a.log") as a,
        start_writer(ledger.location, tmp_path / "b.log") as b,
    ):
        eventually(
            lambda: min(a.log.count("up\n"), b.log.count("up\n")) > 100 and observed_until(ledger) > 100
        )
    spans = ledger.recorded()
    assert {quality for *_, quality in spans} == {"observed"}
    assert_true_to_the_writer(spans)
    assert ledger.rows() == len(spans)
    assert "down\n" not in a.log + b.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_intervals_wait_while_the_disk_is_full(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    arguments = [sys.executable, "-c", WRITER, ledger.location, str(T0), "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as writer:
        try:
            eventually(lambda: observed_until(ledger) > 10)
            _, hard = resource.prlimit(writer.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (0, hard))
            for _ in range(30):
                assert "down\n" in writer.stdout
            stalled_at = observed_until(ledger)
            resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (hard, hard))
            eventually(lambda: observed_until(ledger) > stalled_at + 40)
        finally:
            writer.kill()
    assert {quality for *_, quality in ledger.recorded()} == {"observed"}
    assert_true_to_the_writer(ledger.recorded())


def test_intervals_wait_while_postgres_is_away_at_the_start_or_later(capsys):
    with Postgres() as server:
        url = server.fresh_database()
        server.stop()
        recorder = Recorder(url, commit_every=0.05)
        feed(recorder, 0, 10)
        assert (recorder.health().up, recorder.health().pending_intervals) == (False, 1)
        server.start()
        eventually(lambda: recorder.health().writes == 1)
        server.stop()
        feed(recorder, 11, 20, vcpus=4)
        eventually(lambda: not recorder.health().up)
        assert recorder.health().pending_intervals == 2
        server.start()
        eventually(lambda: recorder.health().up)
        assert Ledger(url).recorded() == [(0, 11, 8, "observed"), (11, 20, 4, "observed")]
        recorder.close()
    assert PASSWORD not in "".join(capsys.readouterr())


def test_the_final_commit_survives_a_connection_that_the_server_dropped(postgres):
    ledger = Ledger(postgres.fresh_database())
    recorder = Recorder(ledger.location, commit_every=3600)
    feed(recorder, 0, 10)
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    ledger.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
    recorder.close()
    assert (recorder.health().write_errors, ledger.recorded()) == (1, [(0, 10, 8, "observed")])


def test_a_database_that_hangs_shows_as_down_and_does_not_hold_up_closing(ledger, monkeypatch):
    monkeypatch.setattr(recorder_module, "_STUCK_AFTER_SECONDS", 0.1)
    monkeypatch.setattr(recorder_module, "_FINAL_COMMIT_SECONDS", 0.1)
    recorder = Recorder(ledger.location, commit_every=0.01)
    with ledger.database.writing():
        feed(recorder, 0, 10)
        eventually(lambda: not recorder.health().up)
        with pytest.raises(InputError, match="1 of the recorded intervals did not reach the ledger"):
            recorder.close()
    eventually(lambda: observed_until(ledger) == 10)


def test_a_ledger_that_vanishes_is_not_replaced_and_takes_what_waited_when_it_is_back(tmp_path):
    location = tmp_path / "ledger.db"
    recorder = Recorder(str(location), commit_every=0.01)
    feed(recorder, 0, 5)
    eventually(lambda: recorder.health().writes >= 1 and recorder.health().pending_intervals == 0)
    run_command("ledger", "backup", tmp_path / "backup.db", "--ledger", location)
    for suffix in ("", "-wal", "-shm"):
        Path(f"{location}{suffix}").unlink()
    feed(recorder, 6, 10)
    eventually(lambda: recorder.health().write_errors > 3)
    assert (recorder.health().up, location.exists()) == (False, False)
    (tmp_path / "backup.db").rename(location)
    eventually(lambda: recorder.health().up)
    recorder.close()
    assert Ledger(str(location)).recorded() == [(0, 10, 8, "observed")]


def test_recording_loads_no_library_that_only_reports_need(tmp_path):
    with start_writer(tmp_path / "ledger.db", tmp_path / "log") as writer:
        eventually(lambda: "up\n" in writer.log)
    loaded = set(writer.log.split())
    assert "sqlalchemy" in loaded
    assert not loaded & {"alembic", "psycopg", "iso4217", "sqlalchemy.orm", "exporter.invoicing.months"}


def test_a_ledger_that_was_begun_again_has_another_time_of_creation_and_a_restored_one_has_not(tmp_path):
    def created_at(name):
        recorder = Recorder(str(tmp_path / name))
        recorder.close()
        return recorder.health().created_at

    first = Ledger(str(tmp_path / "first.db"))
    first.sql("UPDATE hypershift_ledger SET created_at = 1000")
    copy_ledger(first.database, str(tmp_path / "restored.db"))
    first.database.close()
    with capture_logs() as logged:
        assert (created_at("first.db"), created_at("restored.db"), logged) == (1000, 1000, [])
        assert created_at("lost.db") > LATER
    assert "an empty one was begun" in logged[0]["event"]
