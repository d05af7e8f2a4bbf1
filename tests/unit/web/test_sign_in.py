"""On a site with no fleet, as a console's is."""

import html
import os
import re
import time
from pathlib import Path

import pytest
from aiohttp import web
from yarl import URL

from exporter.web.access.identity import SESSION_SECONDS
from exporter.web.access.shared_token import SharedToken
from exporter.web.pages import Section
from tests.support.pages import BROWSER, site, visit

TOKEN = "s3cret &=+é"


async def secret(_request):
    return web.Response(text="the figures")


SECTIONS = [Section([web.get(path, secret) for path in ("/a/b", "/metrics", "/api/v1/x")], "Things", "a/b")]


@pytest.fixture
def token(tmp_path):
    def write(text=TOKEN, later=0):
        (tmp_path / "token").write_text(text, encoding="utf-8")
        return SharedToken(tmp_path / "token", lambda: time.time() + later)

    return write


@pytest.fixture
async def client(token):
    async with site(SECTIONS, token()) as client:
        yield client


async def post(client, path="/sign-in", headers=None, **fields):
    data = {"token": TOKEN} | fields
    return await client.post(path, data=data, headers=BROWSER | (headers or {}), allow_redirects=False)


async def session(client):
    [cookie] = (await post(client)).cookies.values()
    return {"Cookie": f"{cookie.key}={cookie.value}"}


@pytest.mark.parametrize(
    ("path", "headers", "has_form"),
    [
        ("/a/b", BROWSER, True),
        ("/nowhere", BROWSER, True),
        ("/a/b", {"Accept": "*/*"}, False),
        ("/metrics", BROWSER, False),
        ("/api/v1/x", BROWSER, True),
        ("/api/v1/x", {"Accept": "application/json"}, False),
    ],
)
async def test_everybody_gets_401_and_a_browser_the_form_too(client, path, headers, has_form):
    page = await visit(client, path, headers)
    assert (page.status, page.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert 'type="password"' in page.html if has_form else page.html == "a valid bearer token is required\n"


async def test_the_cookie_holds_no_token_and_admits_to_any_replica_with_that_token(client, token):
    reply = await post(client, next="a/b?q=x+y")
    assert (reply.status, reply.headers["Location"]) == (303, "./a/b?q=x+y")
    value, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert "s3cret" not in value
    assert set(attributes) == {"HttpOnly", "SameSite=Lax", f"Max-Age={SESSION_SECONDS}"}
    for text, status in ((TOKEN, 200), ("another", 401)):
        async with site(SECTIONS, token(text)) as replica:
            for path in ("/a/b", "/api/v1/x"):
                assert (await visit(replica, path, {"Cookie": value})).status == status


async def test_a_session_expires_and_cannot_be_lengthened(client, token):
    cookie = (await session(client))["Cookie"]

    async def status(cookie, later=0):
        async with site(SECTIONS, token(later=later)) as replica:
            return (await visit(replica, "/a/b", {"Cookie": cookie})).status

    assert [await status(cookie, later) for later in (0, SESSION_SECONDS)] == [200, 401]
    assert {await status(cookie.replace("=", f"={more}")) for more in ("9", "x", "é", ".")} == {401}


@pytest.mark.parametrize("query", ["account=&compare", "by=label:a%2Fb,c&q=x+y"])
async def test_the_form_leads_back_to_the_very_address(client, query):
    page = await visit(client, URL(f"/api/v1/x?{query}", encoded=True))
    target = html.unescape(re.search('name="next" value="(.*?)"', page.html)[1])
    assert (await post(client, next=target)).headers["Location"] == f"./api/v1/x?{query}"


async def test_until_its_file_loads_the_token_admits_nobody_not_even_a_session_signed_with_nothing(token):
    unloaded = token("")
    [forged] = (f"{name}={value}" for name, value in unloaded.session_cookies("").items())
    async with site(SECTIONS, unloaded) as client:
        for headers in ({"Cookie": forged}, {"Authorization": "Bearer "}, {"Authorization": "Bearer x"}):
            page = await visit(client, "/a/b", headers)
            assert (page.status, "must hold a token" in page.html) == (503, True)
        assert (await post(client, token="")).status == 503
        assert (await visit(client, "/a/b")).status == 401


@pytest.mark.parametrize("wrong", ["", "s3cret", "<b>s3cret"])
async def test_a_wrong_token_is_said_so_and_never_repeated(client, wrong):
    reply = await post(client, token=wrong, next="a/b")
    page = await reply.text()
    assert (reply.status, "That token is wrong" in page, "s3cret" in page) == (401, True, False)
    assert 'name="next" value="a/b"' in page
    assert list(reply.cookies) == ["hypershift_exporter_form"]


async def test_a_body_that_is_no_form_is_refused(client):
    bodies = [b"\x00&token=&=&", b"token=%ff", b"token=\xff"]
    assert [(await client.post("/sign-in", data=body)).status for body in bodies] == [401, 400, 400]


@pytest.mark.parametrize(
    "target",
    [
        "//other.test",
        "https://other.test",
        "/\\other.test",
        "../up",
        "a/%2E%2e/%2e./up",
        "\t/x",
        "a\r\nX: y",
        "/",
    ],
)
async def test_signing_in_never_leads_off_the_site(client, target):
    assert (await post(client, next=target)).headers["Location"] == "./"


@pytest.mark.parametrize(
    ("headers", "secure"),
    [
        ({"X-Forwarded-Proto": "https, http"}, True),
        ({"Forwarded": "for=unknown;proto=https"}, True),
        ({"Origin": "https://console.test"}, True),
        ({"Origin": "http://localhost:8001", "X-Forwarded-Proto": "https"}, False),
    ],
)
async def test_the_cookie_is_secure_where_the_browser_uses_https(client, headers, secure):
    reply = await post(client, headers=headers | {"Sec-Fetch-Site": "same-origin"})
    assert ("; Secure" in reply.headers["Set-Cookie"]) == secure


@pytest.mark.parametrize("path", ["/sign-in", "/sign-out"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
    ],
)
async def test_posts_from_other_sites_are_refused(client, path, headers):
    reply = await post(client, path, headers)
    assert (reply.status, "Set-Cookie" in reply.headers) == (403, False)


async def test_signing_out_removes_the_cookie(client):
    cookie = await session(client)
    reply = await post(client, "/sign-out", cookie | {"Origin": "http://console.test"})
    [removed] = reply.cookies.values()
    assert (f"{removed.key}=" in cookie["Cookie"], removed["max-age"]) == (True, "0")
    assert reply.headers["Location"] == "./sign-in"


async def test_without_a_token_or_a_page_at_the_root_the_first_section_opens():
    async with site(SECTIONS) as client:
        assert [(await visit(client, path)).html for path in ("/", "/sign-in")] == ["the figures"] * 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_token_file_from_windows(tmp_path, encoding):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode(encoding))
    assert await SharedToken(tmp_path / "token").identify_token(TOKEN, "accounts", "")


async def test_a_token_from_a_pipe_stays_in_force():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w") as pipe:
        pipe.write("s3cret")
        pipe.close()
        shared = SharedToken(Path(f"/dev/fd/{reading}"))
        assert (shared.check(), shared.check(), shared.failure) == (False, False, None)
    assert await shared.identify_token("s3cret", "accounts", "")


async def test_a_copy_of_the_cookie_is_useless_after_signing_out_and_other_sessions_go_on(client):
    ended, other = await session(client), await session(client)
    assert (await post(client, "/sign-out", ended)).headers["Location"] == "./sign-in"
    padded = {"Cookie": f"{ended['Cookie']}; {ended['Cookie'].replace('=', '_1=')}"}
    again = await session(client)
    statuses = [(await visit(client, "/a/b", cookie)).status for cookie in (ended, padded, other, again)]
    assert statuses == [401, 401, 200, 200]
