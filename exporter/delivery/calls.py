"""How every adapter calls its service: within the rate limit, with a deadline, and only at the given address."""

import asyncio
import ipaddress
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from exporter.delivery.destinations import SendResult
from exporter.errors import InputError
from exporter.sources.live.proxies import proxy_from_environment

DEADLINE = 30.0  # seconds for one call, of which connecting may take a third
TRIES = 4  # of a call that is throttled
FIRST_WAIT = 0.5  # seconds after a throttled call, doubled for each further one
LONGEST_WAIT = 30.0  # A longer wait is left to a later pass.
WINDOW = 1.0  # the seconds over which a rate limit counts

Reply = TypeVar("Reply")


class CallError(Exception):
    """A call failed. An SDK's own message can quote a credential, so only `outcome` is passed on."""

    def __init__(self, outcome: SendResult) -> None:
        super().__init__(outcome.cause)
        self.outcome = outcome


class ThrottledError(Exception):
    """The service turned the call away without acting on it."""

    def __init__(self, retry_after: str | None = None) -> None:
        self.seconds = 0.0
        if retry_after and retry_after.isdecimal():
            self.seconds = float(retry_after)
        elif retry_after:
            with suppress(ValueError):
                self.seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()


class Pacer:
    def __init__(self, calls_a_second: int) -> None:
        self._slots = asyncio.Semaphore(calls_a_second)
        self._not_before = 0.0  # for all calls, since they share the limit

    async def call(self, attempt: Callable[[], Awaitable[Reply]]) -> Reply:
        """Raise only CallError. Only a throttled call is retried: any other may have had its effect."""
        loop = asyncio.get_running_loop()
        for tried in range(TRIES):
            await self._slots.acquire()
            try:
                while 0 < (wait := self._not_before - loop.time()) <= LONGEST_WAIT:
                    await asyncio.sleep(wait)
                if wait > 0:
                    break
                async with asyncio.timeout(DEADLINE):
                    return await attempt()
            except ThrottledError as error:
                wait = max(error.seconds, FIRST_WAIT * 2**tried)
                self._not_before = max(self._not_before, loop.time() + wait)
            except CallError as error:
                raise error from None
            except Exception as error:
                raise CallError(broken(error)) from None
            finally:
                # Counted from the call's end, the limit holds however long the call took to arrive.
                loop.call_later(WINDOW, self._slots.release)
        raise CallError(SendResult("unsent", "throttled"))


def broken(error: BaseException) -> SendResult:
    """The outcome of a call that got no usable answer."""
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return SendResult("unsent", f"cannot connect ({type(error).__name__})")
    if isinstance(error, TimeoutError):
        return SendResult("unknown", "no answer in time")
    return SendResult("unknown", f"no usable answer ({type(error).__name__})")


def checked_endpoint(address: str, variable: str) -> str:
    """Return the address if credentials may go there. The error does not quote it, as it may hold a password."""
    with suppress(ValueError):
        url = URL(address)
        plain = url.host and not (url.user or url.password or url.query_string or url.fragment)
        if plain and (url.scheme == "https" or (url.scheme == "http" and _is_loopback(url.host or ""))):
            return address.rstrip("/")
    raise InputError(f"{variable} must be an https URL, or an http one on loopback, with no login or query")


def _is_loopback(host: str) -> bool:
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


class Unredirected:
    """An aiohttp session that follows no redirect, which would take credentials and records elsewhere."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def request(self, method: str, url: str | URL, **options: Any) -> aiohttp.ClientResponse:
        options.setdefault("proxy", proxy_from_environment(URL(url), os.environ))
        options["timeout"] = aiohttp.ClientTimeout(connect=DEADLINE / 3)
        return await self._session.request(method, url, allow_redirects=False, **options)


@asynccontextmanager
async def http_session() -> AsyncIterator[Unredirected]:
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield Unredirected(session)
