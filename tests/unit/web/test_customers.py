"""A customer walks the whole site. Whatever it must not see has one of the words in FORBIDDEN."""

import itertools
import re
import time
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import pytest
import pytest_asyncio

from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.invoicing.amending import amend
from exporter.invoicing.granting import grant
from exporter.invoicing.months import Months
from exporter.ledger.amendments import Amendment
from exporter.ledger.credits import Credit
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.migrations import open_ledger
from exporter.model.accounts import STAFF, Viewer
from exporter.model.period import Period
from exporter.service.prices_in_force import PricesInForce
from exporter.sources.dump.load import DEMO, load_dumps
from exporter.usage.billed import DEFAULT_MAX_GAP
from exporter.web import slow_reads
from exporter.web.access.identity import Identity
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from exporter.web.live.pages import LivePages
from exporter.web.scrapes import metrics_section
from tests.support import stored_ledgers
from tests.support.fleets import SIZES
from tests.support.pages import BROWSER, site, visit
from tests.unit.contracts.helpers import prices
from tests.unit.ledger import machines
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JUNE, LATER, MAY, T0, Ledger, reading
from tests.unit.showback.helpers import run

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.usefixtures("mid_month")]

# Other accounts, what only staff wrote or may know, and the words of the provider's checks and commands.
FORBIDDEN = re.compile(
    r"(?i:globex|initech|secret|margin[^:-]|(un|over)billed(?!_)|dry-run|--max-gap)|ACME|4321|4,321"
    r"|(unbilled|overbilled|reported|join_gain)_vcpu_seconds\": \d|\"warnings\": \[\s*\{"
)
PRICES = """
currency: USD
rates:
  - {from: 2025-01-01, match: {pool: secret-pool}, vcpu: {price: 9}}
  - {from: 2025-01-01, vcpu: {price: 1}}
exempt: [{pool: globex-infra}]
costs: {cpu: 0.04}
accounts:
  acme: {budget: 4321, viewers: [secret-group]}
  acme-labs: {}
  ACME: {}
  globex: {name: Globex GmbH, terms: [{from: 2025-01-01, minimum: 99999}]}
"""
CUSTOMERS = {"one": {"acme"}, "two": {"acme", "acme-labs"}}
# A new route needs nothing here, unless its path has a parameter with a new name.
IN_PATHS = {
    "account": ["acme", "globex", "ACME"],
    "id": ["c1", "given", "taken", "reused", "theirs", "revoked"],
    "namespace": ["acme"],
    "name": ["acme-prod"],
    "rest": ["v1/nothing"],
}
VARIANTS = {
    "account": ["acme"],
    "cluster": ["given", "reused"],
    "by": ["cluster", "account,cluster", "cluster,namespace"],
    "compare": ["true"],
    "detail": ["daily"],
    "forecast": ["true"],
    "trouble": ["true"],
}


class Tokens:
    async def identify_token(self, token, right, client):
        return (
            Identity(token, frozenset(), frozenset(CUSTOMERS[token]))
            if token in CUSTOMERS
            else Identity(token)
        )


@pytest.fixture(autouse=True)
def _every_read_is_awaited_and_kept(monkeypatch):
    """So a customer would be given what staff have read, if the two shared a key."""
    get = slow_reads.SlowReads.get
    monkeypatch.setattr(slow_reads.SlowReads, "get", lambda reads, key, job, _: get(reads, key, job, 120))
    monkeypatch.setattr(slow_reads, "_QUICK", 0)
    monkeypatch.setattr(slow_reads, "_REST_FACTOR", 10**6)
    monkeypatch.setattr(slow_reads, "_MOST_KEPT", 100)


def write_history(ledger, month):
    """April is closed and May is open. Clusters pass between acme and the others in each way that they can."""
    own, stray = machines.machine("a", 8), machines.machine("secret-node", 16, "unbilled")
    machines.run(ledger, 0, MAY.end - T0, own, stray, departed=True)
    run(
        ledger,
        reading(4, id="theirs", namespace="globex"),
        ("globex-shop", "workers", {"vcpu": 1}),
        end=MAY.end,
    )
    run(ledger, reading(4, id="twin", account="ACME"), ("secret-twin", "workers", {"vcpu": 1}), end=MAY.end)
    run(ledger, reading(4, id="labs", namespace="acme-labs"), ("lab", "workers", {"vcpu": 1}), end=MAY.end)
    ledger.write(reading(4, id="given", namespace="globex"), T0, MAY.end)
    ledger.write(reading(4, id="taken"), T0, T0 + DAY)
    ledger.write(reading(4, id="taken"), T0 + 3 * DAY, MAY.end)  # a gap, which two accounts share
    ledger.write(reading(4, id="reused"), T0, T0 + 5 * DAY, departed=True)
    again = reading(4, id="reused", uid="2", namespace="initech", name="initech-db", created_at=T0 + 9 * DAY)
    ledger.write(again, T0 + 9 * DAY, MAY.end)
    ledger.write(reading(4, id="revoked", namespace="globex", name="globex-db"), T0, MAY.end)
    for name in ("acme", "globex"):
        ledger.write(
            reading(8, id=f"{name}-now", namespace=name, created_at=month.start),
            month.start,
            int(time.time()),
        )

    def move(cluster, start, account):
        draft = Amendment(0, "", "account", start, None, None, account, "a secret reason", LATER, None)
        with ledger.database.writing() as connection:
            amend(connection, cluster, draft, DEFAULT_MAX_GAP).store(connection)

    move("revoked", T0, "acme")
    ledger.revoke(1)
    move("given", T0 + 10 * DAY, "acme")
    move("taken", T0 + 2 * DAY, "globex")
    with ledger.database.writing() as connection:
        grant(
            connection, Credit(0, "acme", APRIL, Decimal(5), "USD", "a secret reason", LATER), prices(PRICES)
        ).store(connection)
    ledger.close(APRIL, prices(PRICES))
    move("given", T0 + 10 * DAY - HOUR, "acme")  # a correction


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def console(tmp_path_factory):
    folder, month = tmp_path_factory.mktemp("customers"), Period.containing(time.time())
    ledger = Ledger(str(folder / "ledger.db"))
    write_history(ledger, month)
    (folder / "prices.yaml").write_text(PRICES)
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, [DEMO])
    reader, in_force = LedgerReader(ledger.location), PricesInForce(folder / "prices.yaml")
    sections = [
        *LivePages(fleet, reader).sections(),
        *ledger_sections(reader, in_force, fleet),
        metrics_section(Exposition(Collector(fleet, None))),
    ]
    async with site(sections, Tokens()) as client:

        def get(who, path, accept=BROWSER):
            return visit(client, path, accept | {"Authorization": f"Bearer {who}"})

        async def json(who, path):
            return await (await client.get(path, headers={"Authorization": f"Bearer {who}"})).json()

        yield SimpleNamespace(
            app=client.app, get=get, json=json, months=[APRIL, MAY, month], prices=in_force, reader=reader
        )
    ledger.database.close()


async def addresses(console):
    """Every route in every month; for the API also each format, and one more parameter at a time."""
    operations = (await console.json("staff", "/api/v1/openapi.json"))["paths"]
    for template in {
        route.resource.canonical for route in console.app.router.routes() if route.method == "GET"
    }:
        names = re.findall(r"{(\w+)}", template)
        options = {
            option["name"]: option
            for option in operations.get(template, {}).get("get", {}).get("parameters", ())
        }
        queries = (
            [{"period": month} for month in console.months] if "period" in options or not options else [{}]
        )
        if options:
            more = [{name: value} for name in VARIANTS.keys() & options for value in VARIANTS[name]]
            formats = [{"format": form} for form in options["format"]["schema"]["enum"]]
            queries = [a | b | c for a, b, c in itertools.product(queries, formats, [{}, *more])]
        for values, query in itertools.product(itertools.product(*map(IN_PATHS.__getitem__, names)), queries):
            yield f"{template.format(**dict(zip(names, values, strict=True)))}?{urlencode(query)}"


async def test_no_route_or_format_shows_a_trace_of_what_is_not_the_customers(console):
    found, answered = [], set()
    paths = sorted([path async for path in addresses(console)])
    pages = [path for path in paths if not path.startswith("/api/")]
    assert sum([bool(FORBIDDEN.search((await console.get("staff", path)).html)) for path in pages]) > 20
    of_two = [("two", path) for path in paths if "csv" in path or path in pages]
    for who, path in [*of_two, *(("one", path) for path in paths)]:
        page = await console.get(who, path)
        text = f"{page.html} {list(page.headers.values())}"
        if who == "one":
            text = text.replace("acme-labs", "a secret of the other customer")
        for asked in re.findall("globex|ACME", path):
            text = text.replace(asked, "")
        found += [
            (who, path, text[max(at.start() - 40, 0) : at.end() + 40]) for at in FORBIDDEN.finditer(text)
        ][:1]
        assert page.status < 500, (who, path)
        if page.status == 200:
            answered.add(path.partition("?")[0].removeprefix("/api/v1"))
    assert found == []
    assert answered >= {
        *("/", "/accounts", "/accounts/acme", "/history", "/history/given", "/history/reused", "/workloads"),
        *("/report", "/usage", "/showback", "/machines", "/clusters"),
    }


@pytest.mark.parametrize(
    ("address", "names"),
    [
        ("/accounts/{}?period=2025-04", ["globex", "ACME"]),
        ("/accounts/{}?period=2025-05", ["globex", "ACME"]),
        ("/history/{}?period=2025-04", ["theirs", "revoked", "twin"]),
        ("/history/{}?period=2025-05", ["reused", "taken"]),
        *(
            (f"/api/v1/{route}?period={period}&account={{}}", ["globex", "ACME"])
            for route in ("report", "usage", "showback", "machines")
            for period in (APRIL, MAY)
        ),
        *(
            (
                f"/api/v1/{route}?period=2025-04&cluster={{}}",
                ["theirs", "revoked", "initech-db", "globex/given"],
            )
            for route in ("usage", "showback", "machines")
        ),
        ("/api/v1/clusters?cluster={}", ["globex-web"]),
        ("/api/v1/workloads?cluster={}", ["globex-web"]),
        ("/api/v1/workloads?account={}", ["globex"]),
    ],
)
async def test_what_is_anothers_is_answered_like_what_does_not_exist(console, address, names):
    async def answer(name):
        page = await console.get("one", address.format(quote(name, safe="")))
        return page.status, re.sub(r'<time.*?</time>|data-seconds="\d+"', "", page.html.replace(name, "NAME"))

    absent = await answer("no-such-name")
    assert absent[0] in (400, 404)
    assert [await answer(name) for name in names] == [absent] * len(names)


async def test_a_customer_is_shown_the_money_that_staff_see(console):
    """April has 720 hours at 8 vCPUs, and 20, 2 less a gap of 1, and 5 days at 4; less a credit of 5."""
    for query in ("period=2025-04", "period=2025-05", "forecast"):
        own = await console.json("one", f"/api/v1/report?{query}")
        assert (
            own["accounts"]
            == (await console.json("staff", f"/api/v1/report?{query}&account=acme"))["accounts"]
        )
    page = await console.get("one", "/?period=2025-04")
    assert [row[::2] for row in page.rows("statements")] == [
        ["April 2025", f"{720 * 8 + 26 * 24 * 4 - 5:,}.00 USD"]
    ]
    rows = (await console.json("two", "/api/v1/usage?period=2025-04&by=account"))["rows"]
    assert {row["account"]: row["seconds"] / HOUR for row in rows} == {
        "acme": 720 * 8 + 26 * 96 + 4,  # with the hour that was moved after the close
        "acme-labs": 720 * 4,
    }
    assert "acme, acme-labs" in (await console.json("two", "/api/v1/report?period=2025-04"))["error"]


async def test_a_customer_sees_its_own_troubled_workloads_first_with_a_next_step(console):
    rows = (await console.get("one", "/workloads")).rows("workloads")
    assert "Next:" in rows[0][-1]
    assert {row[1] for row in rows} == {"acme-prod", "acme-ml"}
    listed = (await console.json("one", "/api/v1/workloads?trouble"))["workloads"]
    assert listed
    assert all(row["next_steps"] and row["plane"] == "guest" for row in listed)


async def test_a_failure_tells_a_customer_nothing_of_its_cause(console, monkeypatch):
    monkeypatch.setattr(console.reader, "location", "/nowhere/secret.db")
    for path in ("/accounts/acme?period=2024-01", "/history/c1?period=2024-01", "/api/v1/usage?period=last"):
        staff, customer = await console.get("staff", path), await console.get("one", path)
        assert (customer.status, "secret" in staff.html, "secret" in customer.html) == (503, True, False)


async def test_a_cluster_that_an_amendment_took_away_shows_nothing_live_and_no_longer_warns(tmp_path):
    """Its label still says acme, and its record has stopped since."""
    ledger, now = Ledger(str(tmp_path / "ledger.db")), int(time.time())
    start, prod = Period.containing(now).start, "00000000-0000-4000-8000-000000000001"
    ledger.write(reading(id=prod, created_at=start), start, now - DAY)
    ledger.write(reading(created_at=start), start, now)
    ledger.amend(start + DAY, id=prod, account="acme-labs", now=now)
    fleet, reader = Fleet(Settings(), SIZES, lambda: None), LedgerReader(ledger.location)
    load_dumps(fleet, [DEMO])
    async with site(
        [*LivePages(fleet, reader).sections(), *ledger_sections(reader, None, fleet)], Tokens()
    ) as client:

        async def text(who, path):
            return (await visit(client, path, BROWSER | {"Authorization": f"Bearer {who}"})).text

        for path in ("/workloads", "/api/v1/workloads", "/api/v1/clusters"):
            assert ["acme-prod" in await text(who, path) for who in ("one", "two")] == [False, True]
        warned = ["too low" in await text("two", f"/accounts/{name}") for name in ("acme", "acme-labs")]
        assert warned == [False, True]


async def test_a_cluster_has_the_same_months_to_choose_from_whoever_had_its_id_before(console):
    async def months(path):
        return re.findall(
            r'<details class="menu" id="months">.*?</details>', (await console.get("one", path)).html, re.S
        )[0].count("<a ")

    assert (
        await months("/history/acme-now")
        == await months("/history/absent")
        == await months("/accounts/acme")
        > 1
    )


async def test_a_month_that_an_earlier_release_closed_hides_anothers_namespace_too(tmp_path):
    location = str(tmp_path / "ledger.db")
    stored_ledgers.load(stored_ledgers.FORMAT_2, location)
    with open_ledger(location, "write") as database, database.reading() as connection:
        staff, customer = (
            Months.seen_by(viewer, connection, LATER).report(JUNE, None, DEFAULT_MAX_GAP, account="initech")
            for viewer in (STAFF, Viewer(frozenset(["initech"])))
        )
    assert "globex/moved" in [row.subject for row in staff.clusters]
    assert "moved" in [row.subject for row in customer.clusters]
