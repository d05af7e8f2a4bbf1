"""Real processes migrate a ledger of 0.2.0, and are killed while they do."""

import contextlib
import os
import signal

import pytest
import requests

from exporter.errors import InputError
from exporter.ledger.database import Database, format_of, migration_progress
from exporter.model.times import format_time
from tests.support.exporter import Console
from tests.support.pages import BROWSER
from tests.support.processes import COMMAND, Process, eventually
from tests.support.stored_ledgers import FORMAT_2, all_rows, execute, load, report, run
from tests.support.this_month import ledger_says
from tests.unit.ledger.helpers import location, postgres
from tests.unit.ledger.test_upgrade_from_format_2 import NOVEMBER, PENDING, PRICES, corrected

__all__ = ["location", "postgres"]

# A worker of `serve` loads this too. It holds the last step back, outside any transaction, while a file exists.
SLOW_LAST_STEP = """
import os, sys, time
if "work(" in " ".join(sys.orig_argv):
    from exporter.migrations.finishing import _Migration
    def value(*arguments, value=_Migration._store_baselines):
        while os.path.exists(os.environ["HOLD"]):
            time.sleep(0.1)
        value(*arguments)
    _Migration._store_baselines = value
"""


def progress(location):
    with (
        contextlib.suppress(InputError),
        Database(str(location), "read_unchecked", as_stored=True) as database,
        database.reading() as connection,
    ):
        return format_of(connection) > 2 and migration_progress(connection)
    return False


def assert_whole(location):
    assert corrected(report(location, NOVEMBER, PRICES)) == PENDING
    assert "is sound" in run("ledger", "verify", "--ledger", location)


def test_a_migration_that_is_killed_goes_on_where_it_was_also_in_two_processes_at_once(location, tmp_path):
    migrate = [*COMMAND, "ledger", "migrate", "--ledger", load(FORMAT_2, location)]
    for step in ("step 3", "step 4"):
        with Process(migrate, tmp_path / "killed.log") as process:
            eventually(lambda step=step: (progress(location) or "") >= step, interval=0.02)
        assert process.popen.returncode == -signal.SIGKILL
        assert progress(location)
    assert "note: migrating, step" in process.log

    with Process(migrate, tmp_path / "a.log") as first, Process(migrate, tmp_path / "b.log") as second:
        assert [each.popen.wait(120) for each in (first, second)] == [0, 0], first.log + second.log
    assert_whole(location)


@pytest.mark.usefixtures("within_one_month")
def test_serve_records_while_it_migrates_says_so_and_survives_a_kill(start_exporter, tmp_path):
    ledger, hold = load(FORMAT_2, tmp_path / "ledger.db"), tmp_path / "hold"
    execute(ledger, "UPDATE objects SET management_id = 'dump'")  # so that the sample fleet may join them
    hold.touch()
    (tmp_path / "sitecustomize.py").write_text(SLOW_LAST_STEP)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOLD": str(hold)}
    exporter = start_exporter("--demo", "--namespace", "globex", "--ledger", ledger, env=environment)

    def get(path):
        return requests.get(exporter.url + path, headers=BROWSER if "api" not in path else {}, timeout=60)

    def recorded():
        rows = all_rows(ledger)
        [web] = (row["id"] for row in rows["objects"] if row["name"] == "globex-web")
        return [(row["start_at"], row["end_at"]) for row in rows["state_tracks"] if row["object_id"] == web]

    eventually(lambda: (progress(ledger) or "").startswith("step 4 of 4, closed months: 50%"))
    eventually(lambda: exporter.scrape().value("exporter_ledger_writes_total") >= 1)
    for path in (f"/api/v1/report?period={NOVEMBER}", "/accounts"):
        reply = get(path)
        assert (reply.status_code, "is being migrated (step 4 of 4" in reply.text) == (503, True)
    assert "migrating the ledger; recording goes on" in exporter.log
    [(start, end)] = recorded()

    exporter.kill()
    hold.unlink()
    exporter.start()
    eventually(lambda: "the ledger is migrated" in exporter.log)
    assert get(f"/api/v1/report?period={NOVEMBER}").status_code == 200
    assert exporter.terminate() == 0
    intervals = ledger_says(ledger, "explain", "globex-web")["intervals"]
    qualities = [each["quality"] for each in intervals if each["start"] >= format_time(start)]
    assert (qualities, end > start) == (["observed", "estimated", "observed"], True)
    assert_whole(ledger)


def test_a_console_shows_the_copy_of_an_older_file_only_until_the_file_changes(tmp_path):
    ledger = load(FORMAT_2, tmp_path / "ledger.db")
    with Console(tmp_path, "--ledger", ledger).wait_ready() as console:

        def get():
            return requests.get(f"{console.url}/api/v1/report?period=2025-09", timeout=60)

        assert get().status_code == 200
        execute(ledger, "UPDATE objects SET last_seen_at = last_seen_at + 1 WHERE cluster_id = 'found'")
        eventually(lambda: "`ledger migrate`" in get().text)
        run("ledger", "migrate", "--ledger", ledger)
        assert get().status_code == 200
