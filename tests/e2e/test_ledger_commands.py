import csv
import hashlib
import io
import json
import shlex
import subprocess
import time
from decimal import Decimal

import pytest

from exporter.model.period import Period
from tests.support.processes import COMMAND, run_command
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, Ledger, ledger, location, postgres, reading

__all__ = ["ledger", "location", "postgres"]

PRICES = """
currency: USD
rates:
  - from: 2025-01-01
    vcpu: {price: 0.171, per: 4}
    cluster: {price: 0.25, per: 1}
"""


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.yaml"
    path.write_text(PRICES)
    return path


@pytest.fixture
def file_ledger(tmp_path):
    return Ledger(str(tmp_path / "ledger.db"))


def run(ledger, *arguments, status=0):
    result = run_command(*arguments, "--ledger", ledger.location)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def report(ledger, period, *options):
    return json.loads(run(ledger, "report", "--period", period, "--format", "json", *options).stdout)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_month_is_mended_closed_frozen_and_corrected(ledger, prices, tmp_path):
    ledger.write(reading(12, name="prod"), T0, T0 + DAY)
    ledger.write(reading(12, name="prod"), T0 + 2 * DAY, MAY.end, departed=True)
    close = ("close", "--period", APRIL, "--prices", prices)

    refusal = run(ledger, *close, "--dry-run", status=1)
    [mend] = [
        line.partition("hypershift-exporter")[2] for line in refusal.stdout.splitlines() if "amend" in line
    ]
    run(ledger, *shlex.split(mend.replace("--vcpus N", "--vcpus 12").replace("TEXT", "'exporter down'")))
    closing = run(ledger, *close).stdout
    assert "0 exceptions, total 549.36 USD" in closing

    def frozen(output_format, **environment):
        command = [*COMMAND, "report", "--period", str(APRIL), "--format", output_format]
        environment["HYPERSHIFT_EXPORTER_LEDGER"] = ledger.location
        return subprocess.run(command, capture_output=True, check=True, env=environment).stdout

    formats = ("json",) if "://" in ledger.location else ("table", "json", "csv", "focus")
    before = {name: frozen(name) for name in formats}
    assert hashlib.sha256(before["json"]).hexdigest() in closing
    assert json.loads(before["json"])["status"] == "closed"
    late = ("--start", "2025-04-10", "--end", "2025-04-11", "--vcpus", 8, "--reason", "one node was broken")
    assert "correction in 2025-05" in run(ledger, "ledger", "amend", "prod", *late).stderr
    assert {name: frozen(name, COLUMNS="40", LC_ALL="C") for name in before} == before

    [invoice] = report(ledger, MAY, "--prices", prices)["accounts"]
    assert [(line["kind"], line["amount"]) for line in invoice["lines"]] == [
        ("usage", "381.67"),
        ("usage", "186.00"),
        ("correction", "-4.10"),
    ]
    assert invoice["total"] == "563.57"
    explained = run(ledger, "explain", "prod", "--period", APRIL).stdout
    for expected in ("workers 12 (1 x 12", "exporter down", "one node was broken", "has changed since"):
        assert expected in explained

    run(ledger, "ledger", "backup", tmp_path / "copy.db")
    assert "is sound" in run_command("ledger", "verify", "--ledger", tmp_path / "copy.db").stdout


def test_an_ordinary_month_closes_with_no_exception(file_ledger, prices):
    file_ledger.write(reading(8), T0, T0 + DAY)
    file_ledger.write(reading(8), T0 + DAY + 20, T0 + 9 * DAY)
    file_ledger.write(reading(8), T0 + 9 * DAY + 2 * HOUR, MAY.start + 60)
    file_ledger.write(reading(4, id="new", created_at=T0 + DAY), T0 + DAY + 30, T0 + 5 * DAY, departed=True)
    result = run(file_ledger, "close", "--period", APRIL, "--prices", prices, "--dry-run")
    assert result.stdout.endswith("2025-04 can be closed: 2 clusters, 0 exceptions, total 466.66 USD\n")
    april = report(file_ledger, APRIL)
    assert april["status"] == "open"
    assert [(each["account"], each["total"]) for each in april["accounts"]] == [("acme", None)]
    assert april["clusters"][0] == {
        "id": "c1",
        "namespace": "acme",
        "name": "c1",
        "account": "acme",
        "vcpu_seconds": 8 * 30 * DAY,
        "observed_seconds": 30 * DAY - 2 * HOUR - 20,
        "estimated_seconds": 2 * HOUR + 20,
        "incomplete_seconds": 0,
        "cluster_seconds": 30 * DAY,
        "amended_seconds": 0,
        "unverified_seconds": 0,
        "unbilled_vcpu_seconds": 0,
        "overbilled_vcpu_seconds": 0,
        "reported_vcpu_seconds": 8 * 30 * DAY,
        "join_gain_vcpu_seconds": 0,
    }


def test_close_refuses_until_it_has_an_ended_month_prices_and_a_reason_for_gaps(
    file_ledger, prices, tmp_path
):
    def close(period, path, *options, status=1):
        return run(file_ledger, "close", "--period", period, "--prices", path, *options, status=status).stderr

    file_ledger.write(reading(8), T0, T0 + DAY)
    too_new = tmp_path / "too-new.yaml"
    too_new.write_text(PRICES.replace("2025-01-01", "2025-04-02"))
    accept = ("--accept-gaps", "agreed with finance")
    assert "has not ended" in close(Period.containing(time.time()).next, prices, *accept)
    assert "has no price" in close(APRIL, too_new, *accept)
    assert "--accept-gaps" in close(APRIL, prices)
    close(APRIL, prices, *accept, "--max-gap", "1h", status=0)
    assert "closed already" in close(APRIL, too_new, *accept)
    april = report(file_ledger, APRIL)
    assert (april["accepted_gaps"], april["max_gap_seconds"]) == ("agreed with finance", HOUR)
    assert april["prices"]["rates"][0]["price"] == "0.171"


def test_names_stay_text_and_credits_stay_numbers_in_both_csv_formats(file_ledger, prices):
    file_ledger.write(reading(4, name="=1+1", account="@sum"), T0, MAY.start + HOUR, departed=True)
    file_ledger.close(APRIL)
    file_ledger.amend(T0, T0 + 10 * HOUR, vcpus=0)
    arguments = ("report", "--period", MAY, "--prices", prices, "--format")
    sheet, focus = (rows(run(file_ledger, *arguments, name).stdout) for name in ("csv", "focus"))
    assert [(row["kind"], row["account"], row["name"], row["amount"]) for row in sheet] == [
        ("cluster", "'@sum", "'=1+1", ""),
        ("usage", "'@sum", "", "0.17"),
        ("usage", "'@sum", "", "0.25"),
        ("correction", "'@sum", "", "-1.71"),
    ]
    assert [(row["BillingAccountId"], row["ChargeClass"], row["BilledCost"]) for row in focus] == [
        ("'@sum", "", "0.17"),
        ("'@sum", "", "0.25"),
        ("'@sum", "Correction", "-1.71"),
    ]
    for row in focus:
        assert Decimal(row["ListUnitPrice"]) * Decimal(row["PricingQuantity"]) == Decimal(row["ListCost"])
    assert (focus[2]["BillingPeriodStart"], focus[2]["ChargePeriodStart"]) == (
        "2025-05-01T00:00:00Z",
        "2025-04-01T00:00:00Z",
    )


def test_explain_finds_a_deleted_cluster_and_does_not_guess_between_namesakes(file_ledger):
    for id, namespace in (("c1", "acme"), ("c2", "globex")):
        file_ledger.write(
            reading(8, seed=4, id=id, name="prod", namespace=namespace), T0, T0 + HOUR, departed=True
        )
    assert (
        "c1 (acme/prod), c2 (globex/prod)"
        in run(file_ledger, "explain", "prod", "--period", APRIL, status=2).stderr
    )
    explained = json.loads(
        run(file_ledger, "explain", "globex/prod", "--period", APRIL, "--format", "json").stdout
    )
    assert (explained["id"], explained["ended_at"]) == ("c2", "2025-04-01T01:00:00Z")
    [interval] = explained["intervals"]
    assert [(part["name"], part["vcpus"]) for part in interval["parts"]] == [("", 4), ("workers", 8)]


@pytest.mark.parametrize(
    "arguments",
    [
        "report --period 2025-04",
        "explain prod --period 2025-04",
        "close --period 2025-04 --prices {prices}",
        "ledger verify",
        "ledger amend prod --start 2025-04-01 --ended --reason gone",
    ],
)
def test_no_command_but_import_creates_a_ledger(tmp_path, prices, arguments):
    result = run_command(*shlex.split(arguments.format(prices=prices)), "--ledger", tmp_path / "typo.db")
    assert (result.returncode, "there is no ledger at" in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [prices]


def test_verify_exits_with_1_on_a_fault_and_backup_replaces_nothing(file_ledger, prices):
    file_ledger.write(reading(8), T0, T0 + DAY)
    assert "exists" in run(file_ledger, "ledger", "backup", prices, status=2).stderr
    assert prices.read_text() == PRICES
    file_ledger.sql("DELETE FROM items")
    assert "items are missing" in run(file_ledger, "ledger", "verify", status=1).stdout


def test_the_demo_prices_last_month_and_leaves_no_ledger(tmp_path):
    demo = json.loads(run_command("report", "--demo", "--format", "json").stdout)
    assert (len(demo["clusters"]), demo["exceptions"]) == (5, [])
    assert [each["account"] for each in demo["accounts"] if Decimal(each["total"]) > 0] == [
        "acme",
        "globex",
        "initech",
    ]
    assert "acme-prod-workers" in run_command("explain", "acme-prod", "--demo").stdout
    assert list(tmp_path.iterdir()) == []
