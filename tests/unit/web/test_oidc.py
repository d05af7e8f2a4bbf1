"""Tokens and faults that no real issuer would make. tests/e2e/test_oidc.py signs in with a real one."""

import asyncio
import base64
import functools
import json
import time
from types import SimpleNamespace

import pytest
import structlog
from aiohttp import web
from aiohttp.test_utils import TestServer
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey, RSAKey
from structlog.testing import capture_logs

from exporter.errors import InputError
from exporter.web.access import issuer as issuer_module
from exporter.web.access import oidc as oidc_module
from exporter.web.access.identity import SESSION_SECONDS, viewer_of
from exporter.web.access.issuer import KEEP_SECONDS, Issuer
from exporter.web.access.oidc import OidcTokens
from exporter.web.access.viewers import Viewers
from exporter.web.pages import Section
from tests.support.pages import site, visit

FIRST, SECOND = RSAKey.generate_key(2048), ECKey.generate_key("P-256")
PRICES = """
currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 1}}]
accounts:
  acme: {viewers: [acme-finance, resellers]}
  globex: {viewers: [resellers]}
  initech:
"""


async def accounts(request):
    viewer = viewer_of(request)
    return web.Response(text="staff" if viewer.is_staff else " ".join(sorted(viewer.accounts)))


@pytest.fixture
async def world(tmp_path, monkeypatch):
    monkeypatch.setattr(issuer_module, "_PAUSE", 0.01)
    world = SimpleNamespace(keys=[FIRST], fault=None, fetches=0, now=0, prices=tmp_path / "prices.yaml")

    async def answer(request):
        if world.fault:
            return world.fault()
        if request.path != "/keys":
            return web.json_response({"issuer": url, "jwks_uri": f"{url}/keys"})
        world.fetches += 1
        others = [{"kty": "unheard-of"}, {"kty": "oct", "k": "c2hhcmVkc2hhcmVkc2hhcmVk"}]
        return web.json_response({"keys": [*others, *(key.as_dict(private=False) for key in world.keys)]})

    def token(key=FIRST, **changes):
        claims = {
            "iss": url,
            "aud": "console",
            "sub": "u1",
            "exp": time.time() + 300,
            "groups": ["sre"],
        } | changes
        algorithm = {"RSA": "RS256", "EC": "ES256", "oct": "HS256"}[key.key_type]
        return jwt.encode({"alg": algorithm}, {name: v for name, v in claims.items() if v is not None}, key)

    async def sees(token, path="/"):
        page = await visit(world.client, path, {"Authorization": f"Bearer {token}"})
        return page.html if page.status == 200 else page.status

    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    world.prices.write_text(PRICES)
    async with TestServer(app) as server:
        world.url = url = str(server.make_url("")).rstrip("/")
        world.issuer, world.viewers = Issuer(url, clock=lambda: world.now), Viewers(world.prices)
        fetching = asyncio.create_task(world.issuer.keep_current())
        sections = [
            Section([web.get("/", accounts)], "Accounts", customer_title="Billing"),
            Section([web.get("/metrics", functools.partial(accounts))], right="metrics"),
        ]
        async with site(
            sections, OidcTokens(world.issuer, ["console"], "groups", ["sre"], world.viewers)
        ) as client:
            world.client, world.token, world.sees = client, token, sees
            yield world
        fetching.cancel()


async def test_groups_make_staff_or_a_customer_of_each_account_that_lists_one(world):
    groups = (["x", "sre"], ["acme-finance"], "acme-finance", ["resellers"], ["Sre", "acme"], [["sre"]], None)
    seen = [await world.sees(world.token(groups=its)) for its in groups]
    assert seen == ["staff", "acme", "acme", "acme globex", 403, 403, 403]
    assert [await world.sees(world.token(groups=its), "/metrics") for its in groups[:2]] == ["staff", 403]


async def test_only_a_current_token_that_the_issuer_signed_for_us_is_believed(world):
    header, payload, signature = world.token(groups=["acme-finance"]).split(".")
    unsigned = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    bad = [
        world.token(aud="wiki"),
        world.token(aud=None),
        world.token(iss="https://127.0.0.1/other"),
        world.token(exp=time.time() - 60),
        world.token(exp=None),
        world.token(exp="never"),
        world.token(nbf=time.time() + 600),
        world.token(sub=None),
        world.token(SECOND),
        world.token(OctKey.import_key("sharedsharedshared")),
        f"{unsigned}.{payload}.",
        f"{header}.{world.token().split('.')[1]}.{signature}",
        *("", "a.b.c", "..", "W10.W10.W10", "é"),
    ]
    assert [await world.sees(token) for token in bad] == [401] * len(bad)
    assert await world.sees(world.token(aud=["wiki", "console"])) == "staff"
    forged = {"X-Forwarded-User": "u1", "X-Forwarded-Groups": "sre", "X-Auth-Request-Groups": "sre"}
    assert (await visit(world.client, "/", forged)).status == 401


async def test_a_new_key_works_at_once_and_the_one_that_it_replaces_no_longer(world):
    assert await world.sees(world.token()) == "staff"
    world.keys = [SECOND]
    assert [await world.sees(world.token(key)) for key in (SECOND, FIRST)] == ["staff", 401]


async def test_forged_tokens_share_their_fetches(world):
    await world.sees(world.token())
    before, forged = world.fetches, world.token(SECOND)
    assert await asyncio.gather(*(world.issuer.fresh_keys() for _ in range(50)))
    assert (world.fetches, await world.sees(forged)) == (before + 1, 401)


@pytest.mark.parametrize(
    "fault",
    [
        lambda: web.Response(status=502),
        lambda: web.Response(status=302, headers={"Location": "/keys"}),
        lambda: web.Response(text="<html>"),
        lambda: web.Response(text=" " * 2**21),
        lambda: web.json_response(
            {"issuer": "https://127.0.0.1/other", "jwks_uri": "https://127.0.0.1/keys"}
        ),
    ],
)
async def test_while_the_issuer_fails_known_keys_serve_for_an_hour_and_the_rest_is_unknown(world, fault):
    assert await world.sees(world.token()) == "staff"
    world.fault = fault
    assert [await world.sees(world.token(key)) for key in (SECOND, FIRST)] == [503, "staff"]
    world.now = KEEP_SECONDS
    assert await world.sees(world.token()) == 503
    world.fault = None
    async with asyncio.timeout(60):
        while await world.sees(world.token()) != "staff":
            await asyncio.sleep(0.01)


@pytest.mark.parametrize(
    "url", ["http://idp.example", "idp.example", "https://u:s3cret@idp.example", "file:///keys"]
)
def test_an_issuer_whose_keys_could_be_changed_on_the_way_is_refused(url):
    with pytest.raises(InputError, match="--oidc-issuer is wrong") as refusal:
        Issuer(url)
    assert "s3cret" not in str(refusal.value)


async def sign_out(world, token):
    headers = {"Authorization": f"Bearer {token}"}
    async with world.client.post("/sign-out", headers=headers, allow_redirects=False) as reply:
        return reply.headers["Location"]


async def test_signing_out_ends_the_sign_in_with_its_refreshed_tokens_and_no_other(world):
    first = world.token(nonce="a")
    assert await sign_out(world, first) == "./oauth2/sign_out"
    tokens = (
        first,
        world.token(nonce="a", exp=time.time() + 900),
        world.token(nonce="b"),
        world.token(nonce="a", sub="u2"),
    )
    assert [await world.sees(token) for token in tokens] == [401, 401, "staff", "staff"]


@pytest.mark.parametrize("nonce_at_sign_out", ["a", None])
async def test_signing_out_holds_where_refreshed_tokens_have_no_nonce(world, nonce_at_sign_out):
    first, refreshed = world.token(nonce="a", auth_time=1), world.token(auth_time=1)
    assert await world.sees(first) == "staff"

    await sign_out(world, world.token(nonce=nonce_at_sign_out, auth_time=1))

    elsewhere = world.token(auth_time=2)
    assert [await world.sees(token) for token in (first, refreshed, elsewhere)] == [401, 401, "staff"]
    by_single_sign_on = world.token(nonce="b", auth_time=1)
    assert [await world.sees(token) for token in (by_single_sign_on, refreshed)] == ["staff"] * 2


async def test_signing_out_with_an_expired_token_still_drops_the_proxys_cookie(world):
    assert await sign_out(world, world.token(exp=time.time() - 60)) == "./oauth2/sign_out"


async def test_a_sign_in_ends_after_twelve_hours_however_often_it_is_refreshed(world, monkeypatch):
    began = time.time()

    async def seen_after(seconds, *tokens):
        monkeypatch.setattr(oidc_module, "time", SimpleNamespace(time=lambda: began + seconds))
        return [await world.sees(world.token(**claims)) for claims in tokens]

    first, without_nonce, of_a_script = {"nonce": "a", "auth_time": 1}, {"auth_time": 1}, {}
    for seconds in (0, SESSION_SECONDS - 1):
        assert await seen_after(seconds, first, without_nonce, of_a_script) == ["staff"] * 3
    assert await seen_after(SESSION_SECONDS, first, without_nonce, of_a_script) == [401, 401, "staff"]
    assert await seen_after(SESSION_SECONDS, first | {"nonce": "b"}) == ["staff"]


async def test_a_viewer_is_removed_even_if_the_same_edit_breaks_a_rate(world):
    token = world.token(groups=["resellers"])
    world.prices.write_text(PRICES.replace("[resellers]", "[]").replace("price: 1", "price: one"))
    world.viewers.check(at_once=True)
    assert await world.sees(token) == "acme"


async def test_each_request_is_logged_with_its_user_and_without_a_token(world):
    structlog.reset_defaults()  # A command that ran in this process may have raised the level.
    token = world.token(email="ann@acme.test", groups=["acme-finance"])
    with capture_logs() as entries:
        await world.sees(token, "/?period=2026-11")
        await world.sees(token, f"/metrics?access_token={token}")
        await world.sees("wrong", "/")
    requests = [(e["user"], e["uid"], e["path"], e["status"]) for e in entries if e["event"] == "request"]
    assert requests == [
        ("ann@acme.test", "u1", "/", 200),
        ("ann@acme.test", "u1", "/metrics", 403),
        (None, None, "/", 401),
    ]
    assert token not in json.dumps(entries)
