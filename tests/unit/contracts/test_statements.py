"""What one account receives, in each format."""

import hashlib
import json
import time
from collections import defaultdict
from decimal import Decimal

import pytest

from exporter.errors import InputError
from exporter.model.period import Period
from exporter.reports.question import file_names
from tests.support.clock import MID_MONTH, clock_from
from tests.unit.contracts.helpers import cluster, command, credit, document, prices, sheet
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JUNE, MAY, T0, Ledger

CONTRACTS = """
currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}}
  - {from: 2025-01-01, match: {pool: [batch, globex-batch]}, vcpu: {price: 0.10, per: 4}}
  - {from: 2025-01-01, match: {pool: globex-special}, vcpu: {price: 0.0777, per: 4}}
exempt: [{pool: [infra, globex-infra]}]
accounts:
  acme:
    name: <b>Acme</b> Ltd
    budget: 54321
    prepaid_vcpu_hours: 100
    rates:
      - from: 2025-05-11
        match: {pool: workers}
        vcpu: {per: 4, tiers: [{up_to: 500, price: 0.15}, {price: 0.13}]}
    terms: [{from: 2025-01-01, discount_percent: 10, minimum: 900}]
  globex:
    name: Globex Corporation
    currency: EUR
    rates: [{from: 2025-01-01, vcpu: {price: 0.0987}, cluster: {price: 0.0654}}]
"""
FORMS = [
    *(["--format", name] for name in ("table", "json", "csv", "focus", "html")),
    *(["--format", name, "--compare"] for name in ("table", "json", "csv")),
    ["--format", "focus", "--detail", "daily"],
]


@pytest.fixture(scope="module", params=["open", "closed"])
def may(request, tmp_path_factory):
    """A ledger in which May has corrections, a credit, a note and an exception, and the options to report it."""
    folder = tmp_path_factory.mktemp("may")
    ledger, contracts = Ledger(str(folder / "ledger.db")), prices(CONTRACTS)
    (folder / "prices.yaml").write_text(CONTRACTS)
    ledger.write(cluster({"workers": 3, "batch": 1, "infra": 1}, name="prod"), T0, MAY.start + 3 * DAY)
    ledger.write(
        cluster({"workers": 7, "batch": 1, "infra": 1}, name="prod"), MAY.start + 3 * DAY + HOUR, JUNE.end
    )
    ledger.write(
        cluster({"workers": 1}, id="c2", name="test", created_at=MAY.start + DAY), MAY.start + DAY, JUNE.end
    )
    ledger.write(cluster({"globex-batch": 2}, id="globex-id", account="globex"), T0, MAY.start + DAY)
    ledger.close(APRIL, contracts)
    window = ("--start", "2025-04-10", "--end", "2025-05-02", "--add-vcpus", 200)
    for name, note in (("prod", "<i>We</i> counted too few"), ("globex-id", "for globex only")):
        command(ledger, "ledger", "amend", name, *window, "--reason", "internal reason", "--note", note)
    credit(ledger, "12.34", MAY, note="Sorry")
    credit(ledger, "43.21", MAY, "globex", "EUR")
    options = ("--period", MAY, "--prices", folder / "prices.yaml")
    if request.param == "closed":
        command(ledger, "close", *options, "--accept-gaps", "internal reason")
        ledger.amend(MAY.start, MAY.end, vcpus=999)
    return ledger, ("report", *options)


@pytest.mark.parametrize("form", FORMS, ids=" ".join)
def test_no_output_for_one_account_holds_anything_of_another_or_anything_internal(may, form):
    ledger, report = may
    [globex] = document(ledger, *report, "--account", "globex")["accounts"]
    text = command(ledger, *report, "--account", "acme", *form).lower()
    theirs = [
        globex["total"],
        f"{Decimal(globex['total']):,}",
        "globex",
        "eur",
        "0.0987",
        "0.0654",
        "0.0777",
        "43.21",
    ]
    assert [each for each in (*theirs, "internal", "54321") if each in text] == []
    assert "acme" in text


def test_statements_add_up_to_the_report_and_split_writes_each(may, tmp_path):
    ledger, report = may
    whole = document(ledger, *report)
    command(ledger, *report, "--split", tmp_path / "out", "--format", "json")
    parts = [json.loads(path.read_text()) for path in sorted((tmp_path / "out").iterdir())]
    for key in ("accounts", "clusters"):
        assert [row for part in parts for row in part[key]] == whole[key]
    assert parts[0] == document(ledger, *report, "--account", "acme")


def test_the_html_statement_stands_alone_keeps_text_as_text_and_has_its_jsons_checksum(may):
    ledger, report = may
    page = command(ledger, *report, "--account", "acme", "--format", "html")
    as_json = command(ledger, *report, "--account", "acme", "--format", "json")
    assert hashlib.sha256(as_json.encode()).hexdigest() in page
    assert f"{Decimal(json.loads(as_json)['accounts'][0]['total']):,}" in page
    assert ("2025-05/acme/USD" in page) == (json.loads(as_json)["status"] == "closed")
    for shown in (
        "&lt;b&gt;Acme",
        "&lt;i&gt;We&lt;/i&gt; counted too few",
        "Sorry",
        "Cluster test came on 2 May",
    ):
        assert shown in page
    assert [each for each in ("<b>", "<script", "http:", "https:") if each in page] == []


def test_daily_rows_add_up_to_their_line_and_follow_each_clusters_usage(may):
    ledger, report = may
    monthly, daily = (
        sheet(command(ledger, *report, "--format", "focus", *more)) for more in ([], ["--detail", "daily"])
    )

    def sums(rows):
        found = defaultdict(Decimal)
        for row in rows:
            for column in ("BilledCost", "ListCost", "ContractedCost", "PricingQuantity", "ConsumedQuantity"):
                found[row["BillingAccountId"], row["ChargeDescription"], row["x_Rate"], column] += Decimal(
                    row[column] or 0
                )
        return found

    assert sums(daily) == sums(monthly)
    for invoice in document(ledger, *report)["accounts"]:
        rows = [row for row in daily if row["BillingAccountId"] == invoice["account"]]
        assert sum(Decimal(row["BilledCost"]) for row in rows) == Decimal(invoice["total"])
    of_a_day = [
        r
        for r in daily
        if (r["ResourceId"], r["SkuId"], r["ChargePeriodStart"][:10]) == ("c2", "vcpu", "2025-05-20")
    ]
    assert round(sum(Decimal(row["ConsumedQuantity"]) for row in of_a_day), 3) == 4 * 24


def test_focus_has_list_prices_and_a_category_for_each_kind_of_line(may):
    ledger, report = may
    rows = sheet(command(ledger, *report, "--account", "acme", "--format", "focus"))
    assert {(row["x_LineKind"], row["ChargeCategory"]) for row in rows} == {
        ("usage", "Usage"),
        ("exempt", "Usage"),
        ("minimum", "Adjustment"),
        ("credit", "Credit"),
    }
    own = {
        (row["ListUnitPrice"], row["ContractedUnitPrice"]) for row in rows if row["x_Rate"].startswith("own")
    }
    assert own == {("0.171", "0.135"), ("0.171", "0.117")}  # 10% off 0.15 and 0.13


def test_the_causes_of_a_change_add_up_to_it(may):
    ledger, report = may
    for each in document(ledger, *report, "--compare")["comparisons"]:
        causes = {cause["kind"]: Decimal(cause["amount"]) for cause in each["causes"]}
        assert sum(Decimal(cause["amount"]) for cause in each["causes"]) == Decimal(each["difference"])
        assert Decimal(each["total"]) - Decimal(each["previous_total"]) == Decimal(each["difference"])
        assert abs(causes.get("rounding", 0)) < 1


def test_an_account_that_is_not_in_the_month_is_refused(may):
    ledger, report = may
    with pytest.raises(InputError, match="no usage and no charges of the account 'acem'"):
        command(ledger, *report, "--account", "acem")


def test_file_names_stay_in_their_folder_and_apart():
    names = list(file_names(["../x", "a/b", "Acme", "acme", "y" * 300, "y" * 301]).values())
    assert len({name.lower() for name in names}) == 6
    assert all("/" not in name and len(name) < 200 for name in names)


@pytest.fixture
def priced(tmp_path):
    def write(*more_rates):
        rates = ["{from: 2025-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}}", *more_rates]
        (tmp_path / "prices.yaml").write_text(f"currency: USD\nrates: [{', '.join(rates)}]")
        return "--prices", tmp_path / "prices.yaml"

    return write


def test_compare_names_the_pool_the_day_and_the_price(ledger, priced):
    october, november = Period(2025, 10), Period(2025, 11)
    grew_at, options = november.start + 9 * DAY, {"name": "prod", "created_at": october.start}
    ledger.write(cluster({"workers": 3}, **options), october.start, grew_at)
    ledger.write(cluster({"workers": 8}, **options), grew_at, november.end)
    gone = cluster(id="c2", name="old", created_at=october.start)
    ledger.write(gone, october.start, october.start + 4 * DAY, departed=True)
    report = ("report", "--period", november, *priced("{from: 2025-11-01, cluster: {price: 0.30}}"))
    assert command(ledger, *report, "--compare").splitlines() == [
        "acme: 591.67 in 2025-10, 1,016.28 USD in 2025-11 (open) (+424.61, +71.8%)",
        "  pool workers of prod grew from 12 to 32 vCPUs on 10 November: +430.92",
        "  the price of control plane went from 0.25 USD for each cluster-hour "
        "to 0.30 USD for each cluster-hour on 1 November: +36.00",
        "  cluster old went on 5 October: -24.00",
        "  November has 30 days, and October had 31: -18.31",
    ]
    dry_run = command(ledger, "close", *report[1:], "--dry-run")
    assert ["acme", "USD", "591.67", "1,016.28", "+424.61", "+71.8%"] in map(str.split, dry_run.splitlines())


@clock_from(MID_MONTH)
def test_a_forecast_runs_each_living_cluster_to_the_months_end(ledger, priced):
    now = int(time.time())
    month = Period.containing(now)
    last_month, hours = month.previous, (month.end - month.start) // HOUR
    ledger.write(cluster({"workers": 9}, created_at=last_month.start), last_month.start, month.start - 60)
    ledger.write(cluster({"workers": 3}, created_at=last_month.start), month.start - 60, now - 1)
    ledger.write(
        cluster({"workers": 5}, id="gone", created_at=last_month.start),
        last_month.start,
        month.start,
        departed=True,
    )
    forecast = document(ledger, "report", "--forecast", *priced())
    expected = (3 * hours * Decimal("0.171")).quantize(Decimal("0.01")) + hours * Decimal("0.25")
    assert (forecast["status"], Decimal(forecast["accounts"][0]["total"])) == ("forecast", expected)
    for output_format in ("table", "csv", "html"):
        assert "forecast" in command(ledger, "report", "--forecast", *priced(), "--format", output_format)
    with pytest.raises(InputError, match="only the running month"):
        command(ledger, "report", "--forecast", "--period", last_month, *priced())
