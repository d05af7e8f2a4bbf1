"""Sends answers, and limits how much memory a client that stops reading can hold, and for how long."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Awaitable

import structlog
from aiohttp import hdrs, web
from attrs import define

from exporter.metrics.exposition import Scrape
from exporter.metrics.text import block_size

log = structlog.get_logger()

_WRITE_DEADLINE = 15
_PART_BYTES = 256 * 2**10
_MOST_ANSWERS = 64
_MOST_OUTDATED_BYTES = 64 * 2**20


@define(eq=False)
class _Transfer:
    request: web.Request
    scrape: Scrape | None
    moved_at: float  # when the client last took a part of it


class ResponseSender:
    """When it is full, it hangs up on the client that is furthest behind, so slow ones never keep a new one out."""

    def __init__(self) -> None:
        self._answers: set[_Transfer] = set()

    async def send(
        self,
        request: web.Request,
        response: web.StreamResponse,
        scrape: Scrape | None = None,
        body: bytes = b"",
    ) -> None:
        """Send a response that has its body already, or one whose body is `scrape` or `body`."""
        answer = _Transfer(request, scrape, time.monotonic())
        self._answers.add(answer)
        try:
            if len(self._answers) > _MOST_ANSWERS:
                self._hang_up(
                    min(self._answers, key=lambda other: other.moved_at), "too many answers are being sent"
                )
            await response.prepare(request)
            if scrape and request.method == hdrs.METH_GET:
                await self._limit_outdated_lines(scrape)
                async with contextlib.aclosing(scrape.chunks()) as chunks:
                    async for chunk in chunks:
                        await self._write(answer, response.write(chunk))
            for start in range(0, len(body) if request.method == hdrs.METH_GET else 0, _PART_BYTES):
                await self._write(answer, response.write(body[start : start + _PART_BYTES]))
            await self._write(answer, response.write_eof())
        except TimeoutError:
            self._hang_up(answer, f"it read nothing for {_WRITE_DEADLINE:g} s")
        except ConnectionError as error:  # The client gave up, or we hung up on it.
            # The connection may keep the error in a cycle, and its traceback would keep the whole answer.
            for cause in filter(None, (error, error.__cause__)):
                cause.__traceback__ = None
        except BaseException:
            _abort(request)  # An answer that broke off must not look complete.
            raise
        finally:
            self._answers.discard(answer)

    async def _write(self, answer: _Transfer, write: Awaitable[None]) -> None:
        async with asyncio.timeout(_WRITE_DEADLINE):
            await write
        answer.moved_at = time.monotonic()
        await asyncio.sleep(0)

    async def _limit_outdated_lines(self, newest: Scrape) -> None:
        """Hang up on scrapes that hold too many lines that have since changed. Unchanged lines are shared."""
        others = [
            (answer, answer.scrape.blocks)
            for answer in sorted(self._answers, key=lambda answer: -answer.moved_at)
            if answer.scrape and answer.scrape is not newest
        ]
        counted, outdated = set(map(id, newest.blocks if others else ())), 0
        for answer, blocks in others:
            await asyncio.sleep(0)
            own = [block for block in blocks if id(block) not in counted]
            size = sys.getsizeof(blocks) + sum(map(block_size, own))
            if outdated + size > _MOST_OUTDATED_BYTES:
                self._hang_up(answer, "its answer holds too much that is out of date")
            else:
                outdated += size
                counted.update(map(id, own))

    def _hang_up(self, answer: _Transfer, why: str) -> None:
        if answer in self._answers:
            self._answers.remove(answer)
            log.warning("hanging up on a slow client", client=answer.request.remote, why=why)
            _abort(answer.request)


SENDER = web.AppKey("sender", ResponseSender)


def _abort(request: web.Request) -> None:
    """Drop the connection at once. Closing it would wait for the client to read what is buffered."""
    if request.transport:
        request.transport.abort()
