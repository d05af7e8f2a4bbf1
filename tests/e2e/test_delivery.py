"""The real commands, the real SDKs, and strict stand-ins for the services."""

import json
import os

import pytest

from exporter.model.spans import HOUR
from tests.support.destinations.aws import AwsMarketplace
from tests.support.destinations.stripe import Stripe
from tests.support.processes import run_command
from tests.unit.delivery.helpers import ACME, GLOBEX, PRICES
from tests.unit.ledger.helpers import APRIL, MAY, Ledger, reading

pytestmark = pytest.mark.usefixtures("within_one_month")
SINCE_2025 = PRICES.replace("product: p}", "product: p, from: 2025-04}")
BY_CARD = SINCE_2025.replace("accounts:", "  card: {kind: stripe}\naccounts:").replace(
    f'to: aws, customer: "{GLOBEX}", product: p', "to: card, customer: cus_1"
)


@pytest.fixture
def files(tmp_path):
    """Two accounts ran 12 vCPUs for three hours of April 2025."""
    ledger, prices = Ledger(str(tmp_path / "ledger.db")), tmp_path / "prices.yaml"
    for id, account in (("c1", "acme"), ("c2", "globex")):
        ledger.write(
            reading(12, id=id, namespace=account), APRIL.start, APRIL.start + 3 * HOUR, departed=True
        )
    ledger.database.close()
    prices.write_text(BY_CARD)
    return "--ledger", ledger.location, "--prices", prices


def deliveries(files, period=APRIL):
    return json.loads(run_command("deliveries", *files[:2], "--period", period, "--format", "json").stdout)


def test_units_go_to_aws_and_invoices_to_stripe_once_whatever_fails(files):
    assert run_command("close", "--period", APRIL, *files).returncode == 0
    with AwsMarketplace() as aws, Stripe() as stripe:
        environment = aws.environment | stripe.environment

        def deliver(*options, **changed):
            return run_command("deliver", *files, *options, env=environment | changed)

        assert "would be sent" in deliver("--dry-run").stdout
        lacking = deliver(STRIPE_API_KEY="", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
        assert (lacking.returncode, deliveries(files)["deliveries"], aws.calls) == (2, [], [])
        assert "STRIPE_API_KEY" in lacking.stderr

        aws.faults.append("drop")
        assert deliver().returncode == 1
        assert {row["state"] for row in deliveries(files)["deliveries"] if row["account"] == "acme"} == {
            "in_doubt"
        }
        assert [deliver().returncode, deliver().stdout] == [0, "Nothing is due.\n"]
        assert (sorted(aws.books.values()), stripe.books) == ([3, 9], {("cus_1", "usd"): 154 + 75})

        run_command(
            "ledger",
            "amend",
            "c2",
            "--start",
            "2025-04-01",
            "--end",
            "2025-04-01T02:00",
            "--vcpus",
            "0",
            "--reason",
            "r",
            *files[:2],
        )
        assert run_command("close", "--period", MAY, *files).returncode == deliver().returncode == 0
        assert stripe.books == {("cus_1", "usd"): 51 + 75}
    assert all(total["due"] == total["accepted"] for total in deliveries(files)["totals"])
    assert run_command("ledger", "verify", *files[:2]).returncode == 0


def test_serve_delivers_and_shows_a_refusal(files, serve):
    files[3].write_text(SINCE_2025)
    with AwsMarketplace() as aws:
        aws.unsubscribe(GLOBEX)
        exporter = serve(*files, "--deliver", env=os.environ | aws.environment)
        series = exporter.expect("delivery_stopped", 1, account="globex", reason="refused")
        assert series.by("dimension", "delivery_outstanding_units") == {
            "four_vcpu_hour": 9,
            "control_plane": 3,
        }
        assert {customer for customer, _, _ in aws.books} == {ACME}
        assert "s3cr3t" not in exporter.log
        page = exporter.get(f"/accounts/globex?period={APRIL}").decode()
    assert "CustomerNotSubscribed" in page
