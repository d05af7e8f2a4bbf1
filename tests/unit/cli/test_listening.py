"""What a port lets in, before anyone has signed in."""

import asyncio
import contextlib

import aiohttp
import pytest
from aiohttp import web

from exporter.cli.console import console
from exporter.cli.listening import Listener, listening
from exporter.errors import InputError
from exporter.web.access import connections
from exporter.web.pages import Section
from tests.support.processes import free_port

OPEN_ADDRESSES = [":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:8080", "0:8080"]


def listener(*arguments):
    """It binds nothing."""
    return Listener(console.make_context("console", list(map(str, arguments))).params)


async def secret(_request):
    return web.Response(text="the secret")


@contextlib.asynccontextmanager
async def serving(*arguments):
    port = free_port()
    async with listening(
        [Section([web.get("/", secret)])], listener("--listen", f"127.0.0.1:{port}", *arguments)
    ):
        yield port


async def status(port, **headers):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/", headers=headers) as reply:
        return reply.status


@pytest.fixture
def with_token(tmp_path):
    (tmp_path / "token").write_text("s3cret")
    return "--auth-token-file", tmp_path / "token"


@pytest.mark.parametrize("address", OPEN_ADDRESSES)
def test_an_address_beyond_loopback_needs_a_choice(address, with_token):
    with pytest.raises(InputError, match="would see every account; add --auth-kubernetes"):
        listener("--listen", address)
    for choice in (with_token, ["--auth-kubernetes"], ["--allow-anonymous"], ["--demo"]):
        assert not listener("--listen", address, *choice).is_local_only


@pytest.mark.parametrize("address", ["127.0.0.1:8080", "127.1.2.3:8080", "[::1]:8080", "localhost:8080"])
def test_loopback_needs_none(address):
    assert listener("--listen", address).is_local_only


def test_a_sign_in_that_anonymous_access_would_void_is_refused():
    with pytest.raises(InputError, match="contradict"):
        listener("--auth-kubernetes", "--allow-anonymous")


@pytest.mark.parametrize(
    ("arguments", "foreign"), [([], 403), (["--demo"], 403), (["--allow-anonymous"], 200)]
)
async def test_anonymous_on_loopback_a_foreign_host_is_refused(arguments, foreign):
    own = ["localhost", "LOCALHOST.:9000", "billing.localhost", "127.0.0.1:1", "[::1]:8080"]
    others = ["other.test", "localhost.other.test", "127.0.0.1.other.test:8080", "192.0.2.1", "[", ""]
    async with serving(*arguments) as port:
        statuses = {host: await status(port, Host=host) for host in own + others}
    assert statuses == dict.fromkeys(own, 200) | dict.fromkeys(others, foreign)


async def test_a_proxy_may_bring_its_own_host_and_large_headers_again_and_again(with_token):
    headers = {
        "Host": "billing.example.test",
        "Authorization": "Bearer s3cret",
        "Cookie": "; ".join(f"_oauth2_proxy_{number}={'c' * 4000}" for number in range(12)),
        "X-Forwarded-Access-Token": "t" * 30_000,
    }
    async with serving(*with_token) as port, aiohttp.ClientSession(f"http://127.0.0.1:{port}") as proxy:
        for path, more, expected in [
            ("/", {"Authorization": ""}, 401),
            ("/healthz", {}, 200),
            ("/", {}, 200),
        ]:
            for _ in range(3):
                async with proxy.get(path, headers=headers | more) as reply:
                    assert reply.status == expected


async def test_headers_without_end_are_cut_off(with_token):
    headers = {f"X-{number}": "x" * 60_000 for number in range(3)}
    async with serving(*with_token) as port:
        with pytest.raises(aiohttp.ClientConnectionError):
            await status(port, **headers)
        assert await status(port, Authorization="Bearer s3cret") == 200


async def test_idle_strangers_make_room_and_an_admitted_client_stays(with_token, monkeypatch):
    monkeypatch.setattr(connections, "MOST_STRANGERS", 2)

    async def ask(reader, writer):
        writer.write(b"GET / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer s3cret\r\n\r\n")
        return (await reader.readuntil(b"the secret")).split()[1]

    async with serving(*with_token) as port, contextlib.AsyncExitStack() as stack:

        async def connect():
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            stack.callback(writer.close)
            return reader, writer

        admitted = await connect()
        assert await ask(*admitted) == b"200"
        (oldest, _), _, newest = [await connect() for _ in range(3)]
        assert await asyncio.wait_for(oldest.read(), 30) == b""
        assert [await ask(*admitted), await ask(*newest)] == [b"200", b"200"]
