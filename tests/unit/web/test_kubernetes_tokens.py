"""How long answers are kept, and what happens without them. tests/e2e/test_access.py asks a real API server."""

import asyncio

import pytest
from aiohttp import web

from exporter.sources.live.api import ApiError
from exporter.sources.live.reviews import Verdict
from exporter.web.access import kubernetes
from exporter.web.access.kubernetes import ALLOWED_SECONDS, REFUSED_SECONDS, KubernetesTokens
from exporter.web.errors import RequestError
from exporter.web.pages import Section
from exporter.web.request_queue import BusyError
from tests.support.event_loop import let_tasks_run
from tests.support.pages import site, visit


class Cluster:
    cluster = "digest"

    def __init__(self):
        self.now = 0
        self.rights = {"scraper": {"metrics"}, "staff": {"accounts"}}
        self.asked = []
        self.is_away = False
        self.tokens = KubernetesTokens(self, lambda: self.now)

    async def review(self, token, resource):
        self.asked.append(token)
        if token.startswith("slow"):
            await asyncio.Future()
        if self.is_away:
            raise ApiError("unreachable", "no reply")
        return Verdict(token, resource in self.rights[token]) if token in self.rights else None

    async def admits(self, token, right="metrics", client="a"):
        identity = await self.tokens.identify_token(token, right, client)
        return bool(identity and right in identity.rights)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(kubernetes, "_REFUSAL_PAUSE", 0)
    return Cluster()


async def test_one_review_serves_many_requests_but_only_for_its_right(cluster):
    assert await asyncio.gather(*(cluster.admits("scraper") for _ in range(20))) == [True] * 20
    assert (await cluster.admits("scraper"), cluster.asked) == (True, ["scraper"])
    assert not await cluster.admits("scraper", "accounts")


@pytest.mark.parametrize(("token", "seconds"), [("scraper", ALLOWED_SECONDS), ("staff", REFUSED_SECONDS)])
async def test_a_change_of_rights_applies_on_time_however_often_the_token_is_used(cluster, token, seconds):
    before = await cluster.admits(token)
    cluster.rights[token] ^= {"metrics"}
    answers = []
    for cluster.now in range(1, seconds + 1):
        answers.append(await cluster.admits(token))
    assert answers == [before] * (seconds - 1) + [not before]


async def test_an_expired_answer_is_not_used_while_the_server_is_away(cluster):
    assert await cluster.admits("scraper")
    cluster.is_away, cluster.now = True, ALLOWED_SECONDS
    with pytest.raises(RequestError, match="no reply") as refusal:
        await cluster.admits("scraper")
    cluster.is_away = False
    assert (refusal.value.status, await cluster.admits("scraper")) == (503, True)


async def test_wrong_tokens_push_out_only_each_other(cluster, monkeypatch):
    monkeypatch.setattr(kubernetes, "MOST_REMEMBERED", 3)
    for token in ("scraper", *"abcd"):
        await cluster.admits(token)
    cluster.asked.clear()
    for token in ("scraper", *"dcba"):
        await cluster.admits(token)
    assert cluster.asked == ["a"]


async def test_one_address_with_many_new_tokens_delays_no_other_and_no_known_token(cluster):
    assert await cluster.admits("scraper")
    cluster.now = ALLOWED_SECONDS
    crowd = [asyncio.create_task(cluster.admits(f"slow{number}")) for number in range(100)]
    await let_tasks_run()
    assert (await cluster.admits("scraper"), await cluster.admits("staff", "accounts", client="b")) == (
        True,
        True,
    )
    assert sum(task.done() and isinstance(task.exception(), BusyError) for task in crowd) == 100 - 1 - 8
    assert cluster.asked == ["scraper", "slow0", "scraper", "staff"]


@pytest.mark.parametrize("token", ["", "two words", "é", "line\nbreak"])
async def test_what_cannot_be_a_token_is_not_sent_on(cluster, token):
    assert (await cluster.admits(token), cluster.asked) == (False, [])


async def test_a_long_token_is_spread_over_cookies_that_a_browser_keeps(cluster):
    token = "a;b" * 2500
    cluster.rights[token] = {"accounts"}
    cookies = cluster.tokens.session_cookies(token)
    assert max(len(name + value) for name, value in cookies.items()) < 4096
    assert (await cluster.tokens.identify_session(cookies, "accounts", "a")).name == token
    with pytest.raises(RequestError, match="cannot keep"):
        cluster.tokens.session_cookies("a" * 16_001)


async def test_signing_out_ends_that_session_but_not_its_token(cluster):
    async def figures(_request):
        return web.Response()

    sessions = [cluster.tokens.session_cookies("staff").popitem() for _ in range(2)]
    ended, other = ({"Cookie": "=".join(cookie)} for cookie in sessions)
    async with site([Section([web.get("/", figures)])], cluster.tokens) as client:
        await client.post("/sign-out", headers=ended)
        ways = ended, other, {"Authorization": "Bearer staff"}
        assert [(await visit(client, "/", headers)).status for headers in ways] == [401, 200, 200]
