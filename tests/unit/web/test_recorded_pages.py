"""What the pages of the ledger say. April has 720 hours, and May 744."""

import time
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import pytest_asyncio

from exporter.model.clusters import Node
from exporter.model.period import Period
from exporter.service.prices_in_force import PricesInForce
from exporter.web import slow_reads
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from tests.support.clock import clock_from
from tests.support.pages import site, visit
from tests.unit.contracts.helpers import A_DOLLAR, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JULY, JUNE, MAY, T0, Ledger, reading
from tests.unit.showback.helpers import run

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("mid_month")]

MARKUP = "<b>a/b?{{7*7}}%2F"
PRICES = """
currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}}]
accounts:
  acme: {name: Acme Ltd, budget: 426}
  globex:
    currency: EUR
    rates: [{from: 2025-01-01, vcpu: {price: 0.16, per: 4}, cluster: {price: 0.23}}]
  swiss: {currency: CHF, rates: [{from: 2025-01-01, cluster: {price: 1}}]}
  today: {budget: 1000}
"""


@pytest.fixture(autouse=True)
def _every_read_is_awaited(monkeypatch):
    """However busy the machine is, no page here is put off or made from an earlier read."""
    get = slow_reads.SlowReads.get
    monkeypatch.setattr(slow_reads.SlowReads, "get", lambda reads, key, job, _: get(reads, key, job, 120))
    monkeypatch.setattr(slow_reads, "_QUICK", 120)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def books(tmp_path_factory):
    """April is closed. In May one account has gone, and in June one has no price and another a hole."""
    folder, now = tmp_path_factory.mktemp("books"), int(time.time())
    ledger, month = Ledger(str(folder / "ledger.db")), Period.containing(now)
    acme = reading(8, nodes=[Node("stray", 16)])
    run(ledger, acme, ("shop", "workers", {"vcpu": 3}), (MARKUP, "workers", {"vcpu": 1}))
    ledger.write(reading(8), MAY.start, MAY.end, departed=True)
    ledger.write(reading(12, id="c2", namespace="globex"), T0, MAY.end, departed=True)
    ledger.write(reading(4, id=MARKUP, account=MARKUP), T0, APRIL.end, departed=True)
    swiss, holed = (reading(4, id=name, namespace=name, created_at=JUNE.start) for name in ("swiss", "holed"))
    ledger.write(swiss, JUNE.start, JUNE.end, departed=True)
    ledger.write(holed, JUNE.start, JUNE.start + DAY)
    ledger.write(holed, JUNE.end - DAY, JUNE.end, departed=True)
    ledger.write(reading(40, id="c5", namespace="today", created_at=month.start), month.start, now)
    ledger.amend(T0, T0 + DAY, kind="waive")
    ledger.amend(MAY.start, MAY.start + HOUR, vcpus=8, note=MARKUP)
    ledger.close(APRIL, prices(PRICES))
    (folder / "prices.yaml").write_text(PRICES)
    reader, in_force = LedgerReader(ledger.location), PricesInForce(folder / "prices.yaml")
    async with site(ledger_sections(reader, in_force)) as client, site(ledger_sections(reader, None)) as bare:
        yield SimpleNamespace(
            page=lambda path: visit(client, path),
            unpriced=lambda path: visit(bare, path),
            month=month,
            reader=reader,
        )
    ledger.database.close()


async def test_totals_are_summed_and_ranked_within_each_currency(books):
    page = await books.page(f"/accounts?period={APRIL}")
    assert page.rows("accounts") == [
        ["globex", "1", "8,640", "511.20 EUR", ""],  # 2,160 units at 0.16, and 720 hours at 0.23
        ["Acme Ltd acme", "1", "5,760", "426.24 USD", "101% of 426"],  # 1,440 at 0.171, and 720 at 0.25
        [MARKUP, "1", "2,880", "303.12 USD", ""],
    ]
    assert page.cards["Total"] == "511.20 EUR 729.36 USD"
    assert "Closed on 1 Dec" in page.text
    assert (await books.page(f"/accounts?period={APRIL}&show=over_budget")).cards["Total"] == "426.24 USD"


async def test_the_month_before_includes_accounts_that_have_gone(books):
    page = await books.page(f"/accounts?period={MAY}&sort=change")
    assert [row[:1] + row[3:6] for row in page.rows("accounts")] == [
        ["globex", "528.24 EUR", "511.20 EUR", "+17.04 EUR +3.3%"],
        [f"{MARKUP} Gone", "0 USD", "303.12 USD", "\N{MINUS SIGN}303.12 USD \N{MINUS SIGN}100.0%"],
        ["Acme Ltd acme", "440.45 USD", "426.24 USD", "+14.21 USD +3.3%"],
    ]
    assert page.cards["April 2025"] == "511.20 EUR 729.36 USD"


async def test_what_has_no_price_or_no_record_is_never_a_plain_number(books):
    page = await books.page(f"/accounts?period={JUNE}&show=exceptions")
    assert [row[:1] + row[2:4] for row in page.rows("accounts")] == [
        ["holed Exceptions", "≥ 192", "188.21 USD"],
        ["swiss Exceptions", "2,880", "?"],
    ]
    assert page.cards["Total"] == "? CHF 188.21 USD"
    assert "ledger amend holed --start 2025-06-02T00:00:00Z --end 2025-06-30T00:00:00Z" in page.text
    swiss = await books.page(f"/accounts/swiss?period={JUNE}")
    assert (swiss.cards["Total"], swiss.rows("charges-1")[0][-1]) == ("? CHF", "no price")
    assert "vCPU-hours by day" in swiss.text


async def test_the_running_month_has_a_forecast_that_is_held_against_the_budget(books):
    hours = (books.month.end - books.month.start) // HOUR
    expected = f"{hours * (10 * Decimal('0.171') + Decimal('0.25')):,.2f} USD"
    listing, statement = await books.page("/accounts?show=over_budget"), await books.page("/accounts/today")
    assert (listing.cards["Forecast"], statement.cards["Forecast"]) == (expected, expected)
    assert f"the forecast is {round(hours * 0.196)}% of it" in statement.text


async def test_a_statement_has_its_lines_and_a_showback_that_adds_up(books):
    page = await books.page(f"/accounts/acme?period={APRIL}")
    assert [[row[0].split()[0], row[2], row[4]] for row in page.rows("charges-1")] == [
        ["vCPU", "1,440", "246.24"],
        ["Control", "720", "180.00"],
    ]
    assert [(row[0], row[-1]) for row in page.rows("showback")] == [
        ("Shared control plane in c1", "180.00 USD"),
        ("Idle in c1", "123.12 USD"),
        ("shop in c1", "92.34 USD"),
        (f"{MARKUP} in c1", "30.78 USD"),
    ]
    assert "invoice 2025-04/acme/USD" in page.text
    assert "1 Apr USD: 14.21 c1: 14.21" in page.text  # a thirtieth
    assert "globex" not in page.html
    shared = await books.page(f"/accounts/acme?period={APRIL}&by=namespace&idle=share")
    assert [row[-1] for row in shared.rows("showback")] == ["184.68 USD", "180.00 USD", "61.56 USD"]


async def test_a_statement_explains_its_change_and_shows_amended_time_as_amended(books):
    page = await books.page(f"/accounts/acme?period={MAY}")
    assert ["May has 31 days, and April had 30", "+14.21"] in page.rows("change-1")
    assert page.rows("clusters") == [["acme/c1", "5,952", "440.45 USD", "1 h amended"]]
    assert f"c1: {MARKUP}" in page.text


async def test_without_prices_an_open_month_has_quantities_and_a_closed_one_its_money(books):
    listing, statement = [
        await books.unpriced(f"{path}?period={MAY}") for path in ("/accounts", "/accounts/acme")
    ]
    assert listing.rows("accounts") == [["globex", "1", "8,928"], ["acme", "1", "5,952"]]
    assert (statement.cards, "--prices" in statement.text) == ({"vCPU-hours": "5,952"}, True)
    assert (await books.unpriced(f"/accounts/acme?period={APRIL}")).cards["Total"] == "426.24 USD"


async def test_episodes_have_their_worth_and_the_open_one_its_command(books):
    page = await books.page(f"/unbilled?period={APRIL}")
    # 16 vCPUs are 0.684 an hour.
    assert page.cards == {"Open": "476.06 USD", "Recovered": "0", "Waived": "16.42 USD"}
    assert [row[2] for row in page.rows("episodes")] == ["11,136", "384"]
    assert page.text.count("ledger recover") == 1
    assert "ledger recover c1 --start 2025-04-02T00:00:00Z --end 2025-05-01T00:00:00Z" in page.text
    assert f"--reason TEXT --ledger {books.reader.location}" in page.text
    assert "More may have run unbilled" in (await books.page(f"/unbilled?period={JUNE}")).text


@pytest.mark.parametrize(
    ("terms", "rise"),
    [("discount_percent: 20", "128.00"), ("minimum: 9000", "0.00"), ("minimum: 5800", "120.00")],
)
async def test_recovered_is_what_the_invoice_rose_by(tmp_path, terms, rise):
    """160 vCPU-hours at 1.00, beside 5,760."""
    ledger, file = Ledger(str(tmp_path / "ledger.db")), tmp_path / "prices.yaml"
    ledger.write(reading(8, nodes=[Node("stray", 16)]), T0, APRIL.end, departed=True)
    ledger.amend(T0, T0 + 10 * HOUR, kind="recover")
    file.write_text(A_DOLLAR + f"accounts: {{acme: {{terms: [{{from: 2025-01-01, {terms}}}]}}}}")
    async with site(ledger_sections(LedgerReader(ledger.location), PricesInForce(file))) as client:
        assert (await visit(client, f"/unbilled?period={APRIL}")).cards["Recovered"] == f"{rise} USD"


async def test_a_clusters_history_shows_its_move_to_another_account(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.write(reading(8), T0, APRIL.end, departed=True)
    ledger.amend(T0 + DAY, APRIL.end, account="globex")
    async with site(ledger_sections(LedgerReader(ledger.location), None)) as client:
        latest, _ = (await visit(client, f"/history/c1?period={APRIL}")).rows("changes")
    assert (latest[0], latest[-1]) == ("2 Apr 00:00", "Account acme → globex")


async def test_history_has_deleted_clusters_with_the_incomplete_first(books):
    page = await books.page(f"/history?period={JUNE}")
    assert [[row[0], *row[3:]] for row in page.rows("clusters")] == [
        ["holed/holed", "≥ 192", "672 h incomplete"],
        ["swiss/swiss", "2,880", "all observed"],
    ]
    assert (page.cards["vCPU-hours"], page.cards["Unbilled vCPU-hours"]) == ("≥ 3,072", "none seen")
    assert page.html.count('<rect class="incomplete"') == 28


@pytest.mark.parametrize("section", ["accounts", "history"])
async def test_any_name_has_a_page_and_stays_text(books, section):
    path = f"{section}/{quote(MARKUP, safe='')}?period={APRIL}"
    assert f'href="./{path}"' in (await books.page(f"/{section}?period={APRIL}")).html
    page = await books.page(f"/{path}")
    assert (page.status, MARKUP in page.text, MARKUP in page.html) == (200, True, False)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (f"/accounts/acme?period={JULY}", 404, "July 2025 has no usage and no charges of this account"),
        ("/accounts/%00%FF", 404, "has no usage"),
        ("/history/%00%FF", 404, "no cluster with the ID"),
        ("/accounts?period=2020-01", 200, "Nothing is recorded"),
        ("/history?period=8999-12", 200, "Not begun"),
        ("/unbilled?period=May", 400, "parameter period is wrong"),
        ("/accounts/acme?by=colour", 400, "parameter by is wrong"),
        (f"/accounts/acme?period={APRIL}&by=label:team", 200, "'team' is not on record"),
        (f"/accounts/acme?period={APRIL}&by=account", 200, "Workloads 123.12 USD"),
    ],
)
async def test_an_odd_address_gets_a_plain_answer(books, path, status, words):
    page = await books.page(path)
    assert (page.status, words in page.text) == (status, True), page.text


async def test_new_prices_apply_at_once_and_a_bad_file_is_named(books, tmp_path):
    (path := tmp_path / "prices.yaml").write_text(PRICES)
    in_force = PricesInForce(path)
    async with site(ledger_sections(books.reader, in_force)) as client:
        for text, is_bad in ((PRICES.replace("0.25", "1.25"), False), ("rates: [", True)):
            path.write_text(text)
            in_force.check()
            in_force.check()
            page = await visit(client, f"/accounts/acme?period={MAY}")
            assert (page.cards["Total"], "earlier prices stay" in page.text) == ("1,184.45 USD", is_bad)


@pytest.fixture
def until_may(tmp_path):
    """The clusters of acme and globex live on, and their records end with April."""
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.write(reading(8), T0, APRIL.end)
    ledger.write(reading(12, id="c2", namespace="globex"), T0, APRIL.end)
    (tmp_path / "prices.yaml").write_text(PRICES)
    yield ledger, PricesInForce(tmp_path / "prices.yaml")
    ledger.database.close()


async def test_an_account_whose_shard_is_down_at_the_turn_of_the_month_has_not_gone(until_may):
    ledger, in_force = until_may
    with clock_from(MAY.start + DAY):
        async with site(ledger_sections(LedgerReader(ledger.location), in_force)) as client:
            all_down = await visit(client, "/accounts")
            ledger.write(reading(8), MAY.start, MAY.start + DAY)
            paths = "/accounts", "/unbilled", "/history", "/accounts/globex", "/accounts/acme"
            *pages, acme = [await visit(client, path) for path in paths]
    # 744 hours at 0.71 and at 0.592.
    assert all_down.cards["Forecast"] == "528.24 EUR 440.45 USD"
    assert all_down.cards["Total so far"] == "? EUR ? USD"
    assert [row[:5] for row in pages[0].rows("accounts")] == [
        ["Acme Ltd acme", "1", "192", "14.21 USD", "440.45 USD"],
        ["globex Record stopped", "1", "?", "?", "528.24 EUR"],
    ]
    for page in pages:
        assert "may be too low. globex/c2 since 1 May 00:00 UTC" in page.text
    assert "globex" not in acme.html


async def test_the_open_month_before_a_closed_one_has_its_prices_whatever_the_server_has(until_may, tmp_path):
    ledger, _ = until_may
    ledger.write(reading(8), MAY.start, MAY.end)
    ledger.write(reading(12, id="c2", namespace="globex"), MAY.start, MAY.end)
    ledger.close(MAY, prices(PRICES))
    (tmp_path / "dearer.yaml").write_text(PRICES.replace("0.25", "1.25"))
    reader = LedgerReader(ledger.location)
    for in_force in (None, PricesInForce(tmp_path / "dearer.yaml")):
        async with site(ledger_sections(reader, in_force)) as client:
            page = await visit(client, f"/accounts?period={MAY}")
        assert (page.cards["April 2025"], page.names("accounts")) == (
            "511.20 EUR 426.24 USD",
            ["globex", "Acme"],
        )
