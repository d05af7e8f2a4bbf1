"""The installed chart's CronJobs close a month and back the ledger up."""

import json

from tests.support import objects
from tests.support.chart import CHART, NAMESPACE, RELEASE
from tests.support.clock import clock_from
from tests.support.installed_chart import MONTH_END, release
from tests.support.postgres import Postgres
from tests.support.releases import tree_of
from tests.unit.ledger.helpers import APRIL, DAY, JUNE, MAY, Ledger, reading

__all__ = ["release"]


def record_april(job, until=APRIL.end):
    ledger = Ledger(job.env["HYPERSHIFT_EXPORTER_LEDGER"])
    ledger.write(reading(), APRIL.start, until)
    ledger.write(reading(), MAY.start, MAY.start + DAY, departed=True)
    ledger.database.close()


def run_job(job, moment):
    with clock_from(moment):
        result = job.run()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def test_a_release_upgraded_with_its_old_values_closes_and_backs_up_a_month(world, release, tmp_path):
    kept, due = tmp_path / "claims/kept", APRIL.end + 3 * DAY + 600
    values = {"guests": {"enabled": False}, "workloads": "none"}
    release.helm("install", RELEASE, tree_of("0.2.0") / "deploy/chart", values=values)
    release.helm("upgrade", RELEASE, CHART, "--reset-then-reuse-values", values=MONTH_END)
    close, backup = map(release.jobs().get, ("close", "backup"))
    record_april(close)

    early = run_job(close, due - DAY)
    assert (early.returncode, json.loads(early.stdout)["status"], list(kept.iterdir())) == (0, "not_due", [])

    assert [run_job(job, due).returncode for job in (close, backup)] == [0, 0]
    [file] = (kept / "statements").iterdir()
    written = file.read_text()
    assert (json.loads(written)["status"], json.loads(written)["accounts"][0]["total"]) == (
        "closed",
        "720.00",
    )
    assert len(list((kept / "backups").iterdir())) == 1
    assert "--keep=1" in backup.container["args"]
    file.unlink()
    assert run_job(close, due + DAY).returncode == 0
    assert file.read_text() == written

    passing_over = run_job(close, JUNE.end + 4 * DAY)
    assert (passing_over.returncode, list((kept / "statements").iterdir())) == (1, [file])
    assert "2025-05 is still open" in passing_over.stderr


def test_on_postgresql_a_month_is_closed_with_its_gap_deferred_and_backed_up(world, release, tmp_path):
    kept, due = tmp_path / "claims/kept", APRIL.end + 4 * DAY
    with Postgres() as postgres:
        world.management.apply(objects.secret("ledger", NAMESPACE, url=postgres.fresh_database()))
        deferring = {"close": {"enabled": True, "deferGaps": True}}
        release.install(**MONTH_END | deferring, ledger={"postgresql": {"secretName": "ledger"}})
        jobs = release.jobs()
        record_april(jobs["close"], until=APRIL.end - DAY)

        assert [run_job(job, due).returncode for job in jobs.values()] == [0, 0]
    assert sorted(file.parent.name for file in kept.glob("*/*")) == ["backups"]
