"""The runtime relies on details that Python does not promise to keep. These tests fail when one changes."""

import asyncio
import asyncio.sslproto
import contextlib
import gc
import resource
import socket
import ssl
import threading
import tracemalloc
import weakref
from types import SimpleNamespace

import pytest
import trustme

from exporter.service import runtime
from tests.support.event_loop import let_tasks_run

KIB = 2**10


@pytest.fixture(autouse=True)
def _untuned(monkeypatch):
    # A command that an earlier test ran in this process has tuned it.
    monkeypatch.setattr(asyncio.sslproto.SSLProtocol, "max_size", 256 * KIB)
    limits, thresholds = resource.getrlimit(resource.RLIMIT_NOFILE), gc.get_threshold()
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    gc.set_threshold(*thresholds)
    gc.unfreeze()


def contexts():
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    return serving, trusting


@contextlib.asynccontextmanager
async def tls_pairs():
    """Gives a function that connects, and returns the reader and writer of the client, and then of the server."""
    serving, trusting = contexts()
    accepted, writers = asyncio.Queue(), []

    async def connect(context=trusting, name="127.0.0.1"):
        near = await asyncio.open_connection(
            *server.sockets[0].getsockname(), ssl=context, server_hostname=name
        )
        far = await accepted.get()
        writers.extend((near[1], far[1]))
        return *near, *far

    server = await asyncio.start_server(lambda *far: accepted.put_nowait(far), "127.0.0.1", ssl=serving)
    async with server, asyncio.timeout(30):
        try:
            yield connect
        finally:
            for writer in writers:
                writer.transport.abort()


async def bytes_for_each_tls_connection(pairs=10):
    async with tls_pairs() as connect:
        await connect()  # The first one also pays for imports and caches.
        tracemalloc.start()
        try:
            for _ in range(pairs):
                reader, _, _, writer = await connect()
                writer.write(b"x")
                await reader.readexactly(1)
            return tracemalloc.get_traced_memory()[0] / (2 * pairs)
        finally:
            tracemalloc.stop()


def test_a_tls_connection_takes_a_fraction_of_its_usual_memory():
    assert asyncio.run(bytes_for_each_tls_connection()) > 256 * KIB, "this Python may need no tuning"
    assert runtime.run(bytes_for_each_tls_connection()) < 20 * KIB


def test_replies_far_larger_than_the_shared_tls_buffer_arrive_whole_side_by_side():
    replies = [b"".join(n.to_bytes(4) for n in range(first, first + 200_000)) for first in (0, 10**6, 10**9)]

    async def transfer():
        async with tls_pairs() as connect:
            pairs = [await connect() for _ in replies]
            for (*_, writer), reply in zip(pairs, replies, strict=True):
                writer.write(reply)
            return await asyncio.gather(*(reader.readexactly(len(replies[0])) for reader, *_ in pairs))

    assert runtime.run(transfer()) == replies


@pytest.mark.parametrize("tunnels", [0, 1])
def test_a_large_request_arrives_whole_and_a_reply_before_the_end_too(tunnels):
    request = bytes(range(256)) * 4000

    async def exchange():
        async with tls_pairs() as connect:
            replies, client, requests, server = await connect()
            for serving, trusting in [contexts()] * tunnels:  # As through an HTTPS proxy.
                inner = client.start_tls(trusting, server_hostname="127.0.0.1")
                await asyncio.gather(server.start_tls(serving), inner)
            client.write(request)
            server.write(await requests.readexactly(len(request)))
            server.close()
            return await replies.read()

    assert runtime.run(exchange()) == request


@pytest.mark.parametrize("wrong", [{"context": contexts()[1]}, {"name": "other.test"}])
def test_a_server_with_another_authority_or_name_is_refused(wrong):
    async def connect_wrongly():
        async with tls_pairs() as connect:
            await connect(**wrong)

    with pytest.raises(ssl.SSLCertVerificationError):
        runtime.run(connect_wrongly())


def test_a_record_that_was_not_encrypted_fails_the_connection():
    async def read_forgery():
        async with tls_pairs() as connect:
            replies, _, _, server = await connect()
            with server.get_extra_info("socket").dup() as raw:
                raw.send(b"\x17\x03\x03\x00\x20" + bytes(32))
            await replies.read()

    with pytest.raises(ssl.SSLError):
        runtime.run(read_forgery())


def test_a_server_that_hangs_up_in_the_handshake_fails_the_connection():
    async def connect():
        async with await asyncio.start_server(lambda _, far: far.close(), "127.0.0.1") as server:
            address = server.sockets[0].getsockname()
            await asyncio.open_connection(*address, ssl=contexts()[1], server_hostname="127.0.0.1")

    with pytest.raises(ConnectionError):
        runtime.run(connect())


def test_a_closed_connection_is_freed_without_a_collection():
    async def connect_and_close():
        async with tls_pairs() as connect:
            transport = (await connect())[1].transport
            parts = [weakref.ref(transport), weakref.ref(transport._below)]
            del transport
        del connect
        await let_tasks_run()
        return [part() for part in parts]

    gc.disable()
    try:
        assert runtime.run(connect_and_close()) == [None, None]
    finally:
        gc.enable()


def test_a_pass_of_the_loop_serves_16_sockets_and_none_is_starved():
    async def sockets_served_in_each_pass(ready):
        loop, passes = asyncio.get_running_loop(), [[]]
        for end in ready:  # Nothing reads them, so all of them stay ready.
            loop.add_reader(end, lambda end=end: passes[-1].append(end))
        for _ in range(100):
            await asyncio.sleep(0)
            passes.append([])
        for end in ready:
            loop.remove_reader(end)
        return passes

    with contextlib.ExitStack() as stack:
        ready = [stack.enter_context(end) for _ in range(40) for end in socket.socketpair()]
        for end in ready:
            end.send(b"x")
        passes = runtime.run(sockets_served_in_each_pass(ready))

    assert max(map(len, passes)) == 16
    assert {end for served in passes for end in served} == set(ready)


def test_a_socket_that_gets_a_new_reader_while_it_waits_for_its_pass_is_still_served():
    async def replace_all(ready):
        loop, served = asyncio.get_running_loop(), set()
        for end in ready:
            loop.add_reader(end, lambda: None)
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        for end in ready:
            loop.remove_reader(end)
            loop.add_reader(end, served.add, end)
        await asyncio.sleep(0.05)
        for end in ready:
            loop.remove_reader(end)
        return served

    with contextlib.ExitStack() as stack:
        ready = [stack.enter_context(end) for _ in range(100) for end in socket.socketpair()]
        for end in ready:
            end.send(b"x")
        assert runtime.run(replace_all(ready)) == set(ready)


def test_a_name_is_looked_up_while_31_other_lookups_hang(monkeypatch):
    everyone = threading.Barrier(32, timeout=20)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: everyone.wait())

    async def look_up():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.getaddrinfo("guest.test", 6443) for _ in range(32)))

    assert sorted(runtime.run(look_up())) == list(range(32))


def test_the_limit_on_open_files_is_raised_as_far_as_allowed():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))

    runtime.run(asyncio.sleep(0))

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert soft == (65536 if hard == resource.RLIM_INFINITY else hard)


class Cycle:
    def __init__(self):
        self.itself = self


class Collector:
    """`collect_garbage`, stepped by hand, with a peak of memory that the test sets."""

    def __init__(self, monkeypatch):
        self.peak = 100
        monkeypatch.setattr(runtime, "asyncio", SimpleNamespace(sleep=lambda _: asyncio.sleep(0)))
        monkeypatch.setattr(runtime, "_peak_memory", lambda: self.peak)
        self.steps = runtime.collect_garbage()
        self.wait(seconds=200)  # This is past its start-up.

    def wait(self, seconds):
        for _ in range(seconds):
            self.steps.send(None)

    def old_garbage(self):
        cycle = Cycle()
        self.wait(seconds=2)
        return weakref.ref(cycle)


@pytest.fixture
def collector(monkeypatch):
    collector = Collector(monkeypatch)
    yield collector
    collector.steps.close()


def test_young_garbage_is_freed_within_a_second(collector):
    garbage = weakref.ref(Cycle())
    collector.wait(seconds=1)
    assert garbage() is None


def test_old_garbage_is_looked_for_only_when_memory_has_grown(collector):
    garbage = collector.old_garbage()

    collector.peak = 125
    survivors = [[] for _ in range(500_000)]  # So many would make Python start a full collection itself.
    collector.wait(seconds=5)
    assert garbage() is not None
    del survivors

    collector.peak = 135
    collector.wait(seconds=1)
    assert garbage() is None

    garbage = collector.old_garbage()
    collector.wait(seconds=5)
    assert garbage() is not None
