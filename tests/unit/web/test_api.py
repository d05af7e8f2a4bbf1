"""The API's limits, and what it does without its sources."""

import asyncio
import time

import aiohttp
import pytest

from exporter.demo.history import sample_fleet
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.invoicing.months import Months
from exporter.ledger.writing import record
from exporter.metering.observations import Observation
from exporter.model.accounts import STAFF
from exporter.model.shard import Shard
from exporter.reports.question import Pricing
from exporter.reports.report import ReportQuestion
from exporter.reports.usage import UsageQuestion
from exporter.sources.dump.load import DEMO, load_dumps
from exporter.sources.services.ec2 import packaged_sizes
from exporter.usage.rolling_up import settle
from exporter.web.access.identity import Identity
from exporter.web.api import ledger as ledger_routes
from exporter.web.api.clusters import ClustersQuestion
from exporter.web.api.endpoint import Operation, Reply
from exporter.web.api.section import ApiSection
from exporter.web.ledger_reader import LedgerReader, TooMuchError
from exporter.web.ledger_sections import ledger_sections
from exporter.web.live.pages import LivePages
from tests.support.api import printed
from tests.support.dumps import write
from tests.support.fleets import SIZES
from tests.support.objects import hosted_cluster, pod
from tests.support.pages import site
from tests.unit.ledger.helpers import APRIL, LATER, PRICES, Ledger, reading

NAME = '../ü "x"\r\n<b>'


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    """Two exporters have recorded 75 clusters of 8 vCPUs each for all of April."""
    ledger = Ledger(str(tmp_path_factory.mktemp("api") / "ledger.db"))
    for first in (0, 75):
        readings = (reading(id=f"c{n}", account="" if n else NAME) for n in range(first, first + 75))
        with ledger.database.writing() as connection:
            record(
                connection, [Observation(each, APRIL.start, APRIL.end) for each in readings], f"hub-{first}"
            )
    yield ledger
    ledger.database.close()


async def test_too_much_work_is_refused_and_each_piece_of_advice_helps(ledger):
    async with site(ledger_sections(LedgerReader(ledger.location), None)) as client:

        async def usage(**changes):
            query = {"period": str(APRIL), "by": "cluster", "step": "hour"} | changes
            reply = await client.get(
                "/api/v1/usage", params={key: value for key, value in query.items() if value}
            )
            return reply, await reply.json()

        reply, refusal = await usage(period=None, start="2025-04-01", end="2025-09-01")
        assert reply.status == 400
        assert "more work than one request may" in refusal["error"]
        assert "a longer `step`, fewer keys in `by`, or one `account` or `cluster`" in refusal["error"]
        _, answer = await usage(step="month")
        assert [row["seconds"] for row in answer["rows"]] == [8 * 720 * 3600] * 150
        assert len((await usage(cluster="c7"))[1]["rows"]) == 720
        reply, answer = await usage(account=NAME)
        assert len(answer["rows"]) == 720
        assert reply.content_disposition.filename == "2025-04-..%2F%C3%BC%20%22x%22%0D%0A%3Cb%3E-usage.json"

        for query in ("margin?", "report?format=html&"):
            reply = await client.get(f"/api/v1/{query}period={APRIL}")
            assert (reply.status, "needs the server's --prices" in await reply.text()) == (400, True)


def test_too_many_bytes_are_refused(ledger, monkeypatch):
    monkeypatch.setattr(ledger_routes, "MOST_BYTES", 10_000)
    with ledger.database.reading() as connection, pytest.raises(TooMuchError, match="would have more than"):
        ledger_routes._reply(ReportQuestion(period=APRIL, format="json"), STAFF, None, False, connection)


def test_a_question_is_judged_by_its_work_and_not_by_the_rows_of_its_answer(ledger):
    def work(question):
        with ledger.database.reading() as connection:
            months = Months(connection, LATER)
            months.records.work_left = 10**9
            question.answer(months, Pricing(PRICES, None))
            return 10**9 - months.records.work_left

    one_row = UsageQuestion(period=APRIL, max_gap=60)
    settle(ledger.database, LATER, until=APRIL.end)
    assert work(one_row) > 100 * work(UsageQuestion(period=APRIL))
    daily = {"period": APRIL, "format": "focus", "detail": "daily"}
    assert work(ReportQuestion(**daily)) > 100 * work(ReportQuestion(**daily, account=NAME))


def site_that_replies(reply):
    return site(ApiSection([Operation("slow", ClustersQuestion, reply, dict)]).sections())


async def test_the_work_ends_when_its_client_leaves():
    ended = asyncio.Event()

    async def endless(_question, _viewer):
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    async with site_that_replies(endless) as client:
        client.server.runner.server.handler_cancellation = False  # as in production
        with pytest.raises(TimeoutError):
            await client.get("/api/v1/slow", timeout=aiohttp.ClientTimeout(0.2))
        await asyncio.wait_for(ended.wait(), 30)


async def test_clients_that_do_not_read_hold_few_large_answers():
    body = b"0123456789" * 3_000_000

    async def large(_question, _viewer):
        return Reply(body, "large.json")

    async with site_that_replies(large) as client:
        stalled = [await client.get("/api/v1/slow") for _ in range(2)]
        later = [asyncio.ensure_future(client.get("/api/v1/slow")) for _ in range(2)]
        [refused], [waiting] = await asyncio.wait(later, return_when=asyncio.FIRST_COMPLETED)
        assert refused.result().status == 503
        assert [await each.read() == body for each in stalled] == [True, True]
        assert await (await waiting).read() == body


async def clusters_of(fleet, **query):
    async with site(ledger_sections(None, None, fleet)) as client:
        reply = await client.get("/api/v1/clusters", params=query)
        return reply, await reply.json()


async def test_no_clusters_are_given_while_the_management_cluster_is_unknown_or_silent(monkeypatch):
    reply, refusal = await clusters_of(Fleet(Settings(), packaged_sizes(), lambda: None))
    assert (reply.status, refusal["error"]) == (503, "the management cluster has not been listed yet")
    monkeypatch.setattr(Fleet, "management_up", lambda *_: False)
    monkeypatch.setattr(Fleet, "confirmed_at", time.monotonic() - 100)
    reply, refusal = await clusters_of(sample_fleet())
    assert (reply.status, "has not answered for 1" in refusal["error"]) == (503, True)


async def test_a_shard_says_that_it_has_only_its_own_clusters():
    names = []
    for index in range(2):
        fleet = Fleet(Settings(shard=Shard(index, 2)), packaged_sizes(), lambda: None)
        load_dumps(fleet, [DEMO])
        reply, answer = await clusters_of(fleet)
        assert reply.headers["Hypershift-Note"] == f"these are only the clusters of shard {index}/2"
        names += [each["name"] for each in answer["clusters"]]
    assert sorted(names) == sorted(each.name for each in sample_fleet().roster.clusters)
    reply, refusal = await clusters_of(fleet, cluster=names[0])
    assert (reply.status, refusal["parameter"]) == (400, "cluster")
    assert "shard 1/2 has no cluster" in refusal["error"]


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"by": "cluster,namespace", "top": "2"},
        {"cluster": "acme-ml", "sort": "memory"},
        {"trouble": "true"},
    ],
)
async def test_workloads_are_what_the_command_prints(query):
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, [DEMO])
    async with site(ledger_sections(None, None, fleet)) as client:
        body = await (await client.get("/api/v1/workloads", params=query)).read()
    assert body == await asyncio.to_thread(printed, "workloads", query, "--from", DEMO)


@pytest.fixture
def twins(tmp_path):
    """The accounts acme and globex each have a cluster c1, with one ID and 25 pods. The dump is in `tmp_path`."""
    files = {"clusters.yaml": [hosted_cluster("c1", account) for account in ("acme", "globex")]}
    for account in ("acme", "globex"):
        files[f"hostedcluster-{account}_c1/pods.yaml"] = [pod(f"{account}-pod-{n}") for n in range(25)]
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, [write(tmp_path, files)])
    return [*LivePages(fleet, None).sections(), *ledger_sections(None, None, fleet)]


@pytest.mark.parametrize(
    ("query", "pods"),
    [
        ({}, 50),
        ({"cluster": "c1"}, 50),
        ({"cluster": "globex/c1"}, 25),
        ({"format": "table"}, 40),
        ({"format": "table", "top": "all"}, 50),
    ],
)
async def test_the_command_and_the_api_agree_on_clusters_with_one_id_and_name(twins, tmp_path, query, pods):
    async with site(twins) as client:
        body = await (await client.get("/api/v1/workloads", params=query)).read()
    assert body.count(b"-pod-") == pods
    assert body == await asyncio.to_thread(printed, "workloads", query, "--from", tmp_path)


class TokenIsAccount:
    async def identify_token(self, token, right, client):
        return Identity(token, frozenset(), frozenset([token]))


@pytest.mark.parametrize("path", ["/workloads", "/api/v1/workloads", "/api/v1/workloads?cluster=c1"])
async def test_a_customer_sees_only_its_own_of_two_clusters_with_one_id_and_name(twins, path):
    async with site(twins, TokenIsAccount()) as client:
        for own, other in (("acme", "globex"), ("globex", "acme")):
            text = await (await client.get(path, headers={"Authorization": f"Bearer {own}"})).text()
            assert (text.count(f"{own}-pod-"), text.count(other)) == (25, 0)
