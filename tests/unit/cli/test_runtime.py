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
    monkeypatch.setattr(asyncio.sslproto, "SSLProtocol", runtime._SmallTls.__base__)
    selectors = asyncio.selector_events
    monkeypatch.setattr(selectors, "_SelectorSocketTransport", selectors._SelectorSocketTransport)
    limits, thresholds = resource.getrlimit(resource.RLIMIT_NOFILE), gc.get_threshold()
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    gc.set_threshold(*thresholds)
    gc.unfreeze()


@contextlib.asynccontextmanager
async def tls_pairs():
    """Gives a function that connects, and returns the reader of one end and the writer of the other."""
    authority = trustme.CA()
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    accepted, writers = asyncio.Queue(), []

    async def connect():
        reader, near = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=trusting)
        writers.extend((near, far := await accepted.get()))
        return reader, far

    server = await asyncio.start_server(lambda _, far: accepted.put_nowait(far), "127.0.0.1", ssl=serving)
    async with server:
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
                reader, writer = await connect()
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
        async with tls_pairs() as connect, asyncio.timeout(30):
            pairs = [await connect() for _ in replies]
            for (_, writer), reply in zip(pairs, replies, strict=True):
                writer.write(reply)
            return await asyncio.gather(*(reader.readexactly(len(replies[0])) for reader, _ in pairs))

    assert runtime.run(transfer()) == replies


def test_a_closed_connection_is_freed_without_a_collection():
    def transports():
        return sum(
            type(each) is asyncio.selector_events._SelectorSocketTransport for each in gc.get_objects()
        )

    async def connect_and_close():
        async with tls_pairs() as connect:
            await connect()
            while_open = transports()
        await let_tasks_run()
        return while_open - transports()

    gc.collect()
    gc.disable()
    try:
        assert runtime.run(connect_and_close()) == 2
    finally:
        gc.enable()


def test_a_pass_of_the_loop_serves_32_sockets_and_none_is_starved():
    async def sockets_served_in_each_pass(ready):
        loop, passes = asyncio.get_running_loop(), [[]]
        for each in ready:  # Nothing reads them, so all of them stay ready.
            loop.add_reader(each, lambda each=each: passes[-1].append(each))
        for _ in range(100):
            await asyncio.sleep(0)
            passes.append([])
        for each in ready:
            loop.remove_reader(each)
        return passes

    with contextlib.ExitStack() as stack:
        ready = [stack.enter_context(end) for _ in range(40) for end in socket.socketpair()]
        for each in ready:
            each.send(b"x")
        passes = runtime.run(sockets_served_in_each_pass(ready))

    assert max(map(len, passes)) == 32
    assert {each for served in passes for each in served} == set(ready)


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
