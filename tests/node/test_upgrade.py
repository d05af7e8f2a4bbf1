"""From the released image and chart to today's, with a ledger on the volume."""

import json
import time

from exporter.model.period import Period
from tests.node.downloads import released_source
from tests.support.chart import CHART
from tests.support.objects import cluster_id
from tests.support.processes import eventually

# A month to close needs a past, so the released code writes that of its sample fleet.
WRITE_A_PAST = """
import os, time
from exporter.demo.history import sample_fleet, seed_history
seed_history(os.environ["HYPERSHIFT_EXPORTER_LEDGER"], sample_fleet(), int(time.time()))
"""
PRICES = "{currency: USD, rates: [{from: 2020-01-01, vcpu: {price: 0.04}, cluster: {price: 0.25}}]}"


def test_an_upgrade_keeps_the_closed_month_and_goes_on_billing(release, vcpus):
    month = Period.containing(time.time())

    def closed_month():
        return {
            form: release.command("report", f"--period={month.previous}", f"--format={form}")
            for form in ("table", "json", "csv", "focus")
        }

    def open_month():
        options = (f"--period={month}", "--format=json", "--prices=/dev/stdin")
        return json.loads(release.command("report", *options, stdin=PRICES))

    def usage_once_observed_for(seconds):
        def check():
            rows = {row["id"]: row for row in open_month()["clusters"]}
            assert rows[cluster_id("c1")]["observed_seconds"] >= seconds
            return rows[cluster_id("c1")]

        return eventually(check, timeout=90, interval=2)

    release.install(released_source() / "deploy/chart", "released")
    release.expect("cluster_vcpus", vcpus)
    seeded = release.execute("python", "-c", WRITE_A_PAST)
    assert seeded.returncode == 0, seeded.stderr
    release.command("close", f"--period={month.previous}", "--prices=/dev/stdin", stdin=PRICES)
    closed = closed_month()
    assert json.loads(closed["json"])["status"] == "closed"
    before = usage_once_observed_for(10)

    upgrade_began = time.time()
    release.install(CHART, "current")
    upgrade_took = time.time() - upgrade_began

    assert release.pod["spec"]["containers"][0]["image"].endswith(":current")
    release.expect("cluster_guest_up", 1)
    release.expect("cluster_vcpus", vcpus)
    # The old pod cannot have observed so much, so the new one is recording.
    after = usage_once_observed_for(before["observed_seconds"] + upgrade_took + 15)
    # While no pod ran, the bill is an estimate, and every second of that time is charged.
    assert 0 < after["estimated_seconds"] - before["estimated_seconds"] <= upgrade_took + 5
    assert after["incomplete_seconds"] == 0
    added = {key: after[key] - before[key] for key in ("vcpu_seconds", "cluster_seconds")}
    assert added["vcpu_seconds"] == vcpus * added["cluster_seconds"]

    assert closed_month() == closed
    kinds = {line["kind"] for account in open_month()["accounts"] for line in account["lines"]}
    assert kinds == {"usage"}, "the upgrade must cause no correction"
    release.command("ledger", "verify")
