"""Usage is recorded whatever else fails."""

import sys

import pytest
import requests

from tests.support.exporter import Exporter
from tests.support.objects import karpenter_node
from tests.support.pages import BROWSER
from tests.support.processes import eventually
from tests.support.this_month import ledger_says

pytestmark = pytest.mark.usefixtures("within_one_month")

PRICES = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 2, per: 4}}]\naccounts: {acme: {budget: 9}}"
WITH_FAULTY_SHOWBACK = """
from exporter.cli.main import main
from exporter.showback.tracker import ShowbackTracker

ShowbackTracker.batch = None
main()
"""


@pytest.fixture
def ledger(world, tmp_path):
    world.add_cluster()
    world.guest.apply(*karpenter_node("a", 8))
    return tmp_path / "ledger.db"


def recorded_until(ledger):
    intervals = eventually(lambda: ledger_says(ledger, "explain", "c1"), interval=1)["intervals"]
    observed = [interval for interval in intervals if interval["quality"] == "observed"]
    assert observed[-1]["vcpus"] == 8
    return observed[-1]["end"]


def test_without_a_usable_price_file_there_is_no_money_until_it_is_fixed(serve, ledger, tmp_path):
    (prices := tmp_path / "prices.yaml").mkdir()  # as a container runtime leaves a mount with no source
    exporter = serve("--ledger", ledger, "--prices", prices)
    eventually(lambda: recorded_until(ledger))

    def get(path):
        return requests.get(exporter.url + path, headers=BROWSER, timeout=60)

    series = exporter.scrape()
    assert (series.value("exporter_prices_up"), series.value("cluster_vcpus")) == (0, 8)
    assert not [sample for sample in series.samples if "currency" in sample.labels or "month" in sample.name]
    assert "running without a price file" in exporter.log
    for path in ("/clusters/clusters/c1", "/accounts", "/unbilled"):
        page = eventually(lambda path=path: (reply := get(path)).ok and reply.text)
        assert ("no prices" in page, "Is a directory" in page, "--prices" in page) == (True, True, False)
    report = get("/api/v1/report?forecast")
    assert (report.status_code, "price file cannot be loaded" in report.text) == (503, True)
    assert get("/api/v1/usage?period=2025-01").status_code == 200

    prices.rmdir()
    prices.write_text(PRICES)
    series = exporter.expect("exporter_month_figures_up", 1)
    assert (series.value("exporter_prices_up"), series.value("cluster_hourly_charge")) == (1, 8 / 4 * 2)
    assert get("/api/v1/report?forecast").status_code == 200


def test_without_its_token_file_it_admits_nobody_and_records(serve, ledger, tmp_path):
    token = tmp_path / "token"
    exporter = serve("--ledger", ledger, "--auth-token-file", token)
    eventually(lambda: recorded_until(ledger))

    def status(**headers):
        return requests.get(f"{exporter.url}/metrics", headers=headers, timeout=60).status_code

    assert (status(), status(Authorization="Bearer s3cret")) == (401, 503)
    token.write_text("s3cret")
    eventually(lambda: status(Authorization="Bearer s3cret") == 200)


def test_neither_a_missing_certificate_nor_a_fault_in_showback_stops_the_record(world, ledger, tmp_path):
    arguments = ("--kubeconfig", world.kubeconfig, "--ledger", ledger)
    tls = ("--tls-cert", tmp_path / "tls.crt", "--tls-key", tmp_path / "tls.key")
    with Exporter(
        tmp_path, *arguments, *tls, command=[sys.executable, "-c", WITH_FAULTY_SHOWBACK]
    ) as exporter:
        eventually(lambda: "TypeError" in exporter.log)
        at_the_fault = eventually(lambda: recorded_until(ledger))
        eventually(lambda: recorded_until(ledger) > at_the_fault)
        assert exporter.popen.poll() is None
        assert "running without a TLS certificate" in exporter.log
