"""Clients that stop reading, on real sockets."""

import asyncio
import contextlib
import gc
import gzip
import random
import socket
import ssl
import tracemalloc
import weakref
from unittest import mock

import aiohttp
import pytest
import trustme
from aiohttp import web

from exporter.metrics import families
from exporter.metrics.exposition import Exposition
from exporter.web.sending import ResponseSender

MIB = 2**20


class Site:
    """It serves 16 MiB of lines, which is more than the kernel buffers."""

    def __init__(self, delivery):
        self.blocks = [b"%1023d\n" % number for number in range(8192)] + [b" " * 8 * MIB + b"\n"]
        self.scrapes = weakref.WeakSet()
        self.sockets = contextlib.ExitStack()
        self._delivery, self._exposition = delivery, Exposition(self)

    async def collect(self, _halves):
        return {families.TASKS: list(self.blocks)}

    async def answer(self, request):
        scrape = await self._exposition.scrape("", request.headers.get("Accept-Encoding", ""))
        response = web.StreamResponse()
        response.content_length = scrape.length
        self.scrapes.add(scrape)
        await self._delivery.send(request, response, scrape)
        return response

    async def stall(self):
        loop, client = asyncio.get_running_loop(), self.sockets.enter_context(socket.socket())
        client.setblocking(False)
        await loop.sock_connect(client, ("127.0.0.1", self.port))
        await loop.sock_sendall(client, b"GET / HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n")
        await loop.sock_recv(client, 1)
        return client

    async def fetch(self, encoding="identity"):
        async with (
            aiohttp.ClientSession(auto_decompress=False) as session,
            session.get(f"http://127.0.0.1:{self.port}/", headers={"Accept-Encoding": encoding}) as reply,
        ):
            return await reply.read()

    async def settles_at(self, scrapes_in_memory):
        async with asyncio.timeout(10):
            while len(self.scrapes) != scrapes_in_memory:
                await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def serving(tls=None, **limits):
    site, app = Site(ResponseSender()), web.Application()
    app.router.add_get("/", site.answer)
    runner = web.AppRunner(app)
    await runner.setup()
    constants = {f"_{name.upper()}": value for name, value in ({"write_deadline": 600} | limits).items()}
    site.sockets.enter_context(mock.patch.multiple("exporter.web.sending", **constants))
    gc.disable()  # As in the exporter, where full collections are rare.
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        site.port = runner.addresses[0][1]
        with site.sockets:
            yield site
    finally:
        gc.enable()
        await runner.cleanup()


async def gets_it_all(client):
    received = 0
    with contextlib.suppress(ConnectionError):
        while data := await asyncio.get_running_loop().sock_recv(client, MIB):
            received += len(data)
    return received > 16 * MIB


@pytest.mark.parametrize(("encoding", "decode"), [("identity", bytes), ("gzip", gzip.decompress)])
async def test_blocks_of_any_size_arrive_whole_and_in_order(encoding, decode):
    rng = random.Random(1)
    async with serving() as site:
        site.blocks = [rng.randbytes(size) for size in (0, 1, 2**18 - 1, 2**18, 5, MIB + 3, 2**18 + 1, 0, 7)]
        expected = families.TASKS.header(openmetrics=False) + b"".join(site.blocks) + b"# HELP "
        assert decode(await site.fetch(encoding)).startswith(expected)


async def test_stalled_clients_share_one_copy_and_can_still_finish():
    async with serving() as site:
        tracemalloc.start()
        try:
            clients = [await site.stall() for _ in range(10)]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 16 * MIB
        assert [await gets_it_all(client) for client in clients] == [True] * 10


async def test_a_client_that_reads_nothing_is_hung_up_on():
    async with serving(write_deadline=0.2) as site:
        client = await site.stall()
        await site.settles_at(0)
        assert not await gets_it_all(client)


async def test_a_client_that_leaves_holds_nothing():
    async with serving() as site:
        client = await site.stall()
        assert len(site.scrapes) == 1
        client.close()
        await site.settles_at(0)


async def test_a_client_that_leaves_holds_nothing_over_tls():
    authority, tls, trust = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(trust)
    async with serving(tls) as site:
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port, ssl=trust)
        writer.write(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
        await reader.readexactly(MIB)
        await asyncio.sleep(0.2)  # The buffers fill, so that the server is waiting when the client leaves.
        assert len(site.scrapes) == 1
        writer.transport.abort()
        await site.settles_at(0)


async def test_stalled_clients_make_way_for_one_that_reads():
    async with serving(most_answers=3) as site:
        clients = [await site.stall() for _ in range(5)]
        assert len(await site.fetch()) > 16 * MIB
        await site.settles_at(2)
        assert sum([await gets_it_all(client) for client in clients]) == 2


async def test_clients_that_stall_at_different_times_hold_only_so_much_that_is_out_of_date():
    async with serving(most_outdated_bytes=20 * MIB) as site:
        clients = []
        for generation in range(6):
            site.blocks[-1] = b"%d" % generation * 8 * MIB + b"\n"
            clients.append(await site.stall())
        await site.settles_at(3)
        finished = [await gets_it_all(client) for client in clients]
        assert (sum(finished), finished[-1]) == (3, True)
