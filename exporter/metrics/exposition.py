"""Answer scrapes in the format that they ask for. Scrapes that overlap share one answer."""

import asyncio
import time
import zlib
from collections.abc import AsyncGenerator, Callable, Coroutine, Hashable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from attrs import frozen
from prometheus_client import (
    CollectorRegistry,
    Histogram,
    PlatformCollector,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.exposition import choose_encoder, gzip_accepted

from exporter.metrics import families
from exporter.metrics.collector import Collector, Half, Lines

Result = TypeVar("Result")

_SECONDS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5, 10)
_PROBE_WHEN_IDLE = 0.1
_PROBE_WHEN_BUSY = 0.01
_CHUNK_BYTES = 256 * 2**10
# The lines repeat so much that the fastest level already shrinks them about twentyfold.
_GZIP_LEVEL = 1


@frozen(eq=False)
class Scrape:
    """The answer to a scrape. It shares the collector's blocks, so the text is never copied whole."""

    blocks: list[bytes]
    content_type: str
    gzipped: bool
    _threads: Executor

    @property
    def length(self) -> int | None:
        return None if self.gzipped else sum(map(len, self.blocks))

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """Yield the body in chunks, making each only when the one before has been taken."""
        chunks = _in_chunks(self.blocks)
        if not self.gzipped:
            for chunk in chunks:
                yield chunk
            return
        loop, compressed = asyncio.get_running_loop(), _in_chunks(_compress(chunks))
        while chunk := await loop.run_in_executor(self._threads, next, compressed, b""):
            yield chunk


class _SingleFlight(Generic[Result]):
    def __init__(self) -> None:
        self._running: dict[Hashable, asyncio.Task[Result]] = {}

    async def run(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        task = self._running.get(key)
        if task is None or task.done():
            task = self._running[key] = asyncio.create_task(work())
        try:
            return await asyncio.shield(task)  # One client's hanging up must not cancel the others' answer.
        finally:
            if task.done() and self._running.get(key) is task:
                del self._running[key]


class Exposition:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._collecting = _SingleFlight[Lines]()
        self._encoding = _SingleFlight[Scrape]()
        # Not the loop's own threads, which look up guests' names and so can all be kept waiting.
        self._threads = ThreadPoolExecutor(max_workers=2)
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        PlatformCollector(registry=self._registry)
        self._render_seconds, self._loop_lag = (
            Histogram(family.name, family.help, buckets=_SECONDS_BUCKETS, registry=self._registry)
            for family in (families.RENDER_SECONDS, families.LOOP_LAG)
        )

    async def scrape(self, accept: str, accept_encoding: str, halves: Half = Half.BOTH) -> Scrape:
        try:
            encode_registry, content_type = choose_encoder(accept)
        except (ValueError, TypeError):  # The library trips over a version that is not a number.
            encode_registry, content_type = choose_encoder("")
        gzipped = gzip_accepted(accept_encoding)

        async def encode() -> Scrape:
            lines = await self._collecting.run(halves, lambda: self._collect(halves))
            openmetrics = "openmetrics" in content_type

            # The library's part comes last, because in OpenMetrics it brings the closing `# EOF`.
            loop = asyncio.get_running_loop()
            registry = self._registry if Half.BILLING in halves else CollectorRegistry()
            ending = await loop.run_in_executor(self._threads, encode_registry, registry)
            return Scrape(
                _in_order(lines, ending, openmetrics=openmetrics), content_type, gzipped, self._threads
            )

        return await self._encoding.run((halves, content_type, gzipped), encode)

    async def measure_loop_lag(self) -> None:
        """Measure how late timers fire. A probe misses any delay before it is due, so it runs often under load."""
        pause = _PROBE_WHEN_IDLE
        while True:
            due, worked = time.monotonic() + pause, time.thread_time()
            await asyncio.sleep(pause)
            self._loop_lag.observe(max(time.monotonic() - due, 0))
            pause = _PROBE_WHEN_BUSY if time.thread_time() - worked > pause / 2 else _PROBE_WHEN_IDLE

    async def _collect(self, halves: Half) -> Lines:
        with self._render_seconds.time():
            return await self._collector.collect(halves)


def _in_order(lines: Lines, ending: bytes, *, openmetrics: bool) -> list[bytes]:
    ordered = []
    for family in families.ALL:
        if blocks := lines.get(family):
            ordered.append(family.header(openmetrics=openmetrics))
            ordered += blocks
    ordered.append(ending)
    return ordered


def _in_chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Join small blocks and split large ones. No chunk is empty."""
    pending: list[bytes | memoryview] = []
    room = _CHUNK_BYTES
    for block in blocks:
        rest: bytes | memoryview = block
        while len(rest) >= room:
            view = memoryview(rest)
            yield b"".join([*pending, view[:room]])
            rest, pending, room = view[room:], [], _CHUNK_BYTES
        pending.append(rest)
        room -= len(rest)
    if room < _CHUNK_BYTES:
        yield b"".join(pending)


def _compress(chunks: Iterator[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(_GZIP_LEVEL, wbits=zlib.MAX_WBITS | 16)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()
