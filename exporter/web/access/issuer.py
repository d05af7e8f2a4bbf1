"""An OpenID Connect issuer's signing keys, kept current."""

import asyncio
import contextlib
import ipaddress
import ssl
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
import structlog
from joserfc.errors import JoseError
from joserfc.jwk import JWKRegistry, Key
from yarl import URL

from exporter.errors import InputError
from exporter.web.errors import RequestError

log = structlog.get_logger()
Document = TypeVar("Document")

RENEW_SECONDS = 60  # A key that was withdrawn works for at most this long.
KEEP_SECONDS = 3600  # while the issuer is away
_PAUSE = 1  # between two fetches, however many forged tokens ask for one
_DEADLINE = 5
_MOST_BYTES = 2**20


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def secure_url(text: str) -> str:
    """Return the URL, or raise ValueError if keys from it could be changed on their way."""
    url = URL(text)
    try:
        is_loopback = url.host == "localhost" or ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        is_loopback = False
    if url.user or url.password:
        raise ValueError("it must not hold a user or a password")
    if not url.host or (url.scheme != "https" and not (url.scheme == "http" and is_loopback)):
        raise ValueError(f"{text!r} is neither an https URL, nor http on loopback")
    return text


class Issuer:
    def __init__(
        self, url: str, ca_file: Path | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        try:
            self.url = secure_url(url)
            self._tls = ssl.create_default_context(cafile=ca_file)
        except ValueError as error:
            raise InputError(f"--oidc-issuer is wrong: {error}") from None
        except OSError:
            raise InputError(f"--oidc-ca-file {ca_file} holds no certificate in PEM") from None
        self._clock = clock
        self._keys: list[Key] = []
        self._expires_at = 0.0
        self._failure: str | None = None
        self._is_wanted = asyncio.Event()
        self._next_fetch = asyncio.Event()  # set when a fetch that has not begun yet is over

    @property
    def keys(self) -> list[Key]:
        return self._keys if self._clock() < self._expires_at else []

    async def fresh_keys(self) -> list[Key]:
        """Wait for a new fetch of the keys, since the issuer may sign with a key the moment that it publishes it."""
        if not self._failure:  # An issuer that hangs must not hold up each request.
            self._is_wanted.set()
            await self._next_fetch.wait()
        if self._failure:
            raise RequestError(503, "the token cannot be checked, since its issuer does not answer")
        return self._keys

    async def keep_current(self) -> None:
        while True:
            self._is_wanted.clear()
            fetched, self._next_fetch = self._next_fetch, asyncio.Event()
            await self._renew()
            fetched.set()
            await asyncio.sleep(_PAUSE)
            if not self._failure:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._is_wanted.wait(), RENEW_SECONDS - _PAUSE)

    async def _renew(self) -> None:
        try:
            async with asyncio.timeout(_DEADLINE):
                self._keys = await self._fetch()
        except Exception as error:  # Whatever the issuer sends, it must be asked again.
            cause = str(error) or f"no answer within {_DEADLINE} s"
            if cause != self._failure:
                log.error("cannot get the keys of the OIDC issuer", issuer=self.url, error=cause)
            self._failure = cause
        else:
            if self._failure:
                log.info("the OIDC issuer answers again")
            self._failure, self._expires_at = None, self._clock() + KEEP_SECONDS

    async def _fetch(self) -> list[Key]:
        found = await self._get(f"{self.url.removesuffix('/')}/.well-known/openid-configuration", _Discovery)
        if found.issuer != self.url:
            raise ValueError(f"it calls itself {found.issuer!r}; give exactly that as --oidc-issuer")
        keys = []
        for key in (await self._get(secure_url(found.jwks_uri), _KeySet)).keys:
            # A set may also have keys for encryption, or of a kind that is not known here.
            with contextlib.suppress(JoseError, ValueError, TypeError, KeyError):
                if key["kty"] != "oct" and key.get("use", "sig") == "sig":
                    keys.append(JWKRegistry.import_key(key))
        return keys

    async def _get(self, url: str, shape: type[Document]) -> Document:
        async with (
            aiohttp.ClientSession(trust_env=url.startswith("https:")) as session,
            session.get(url, ssl=self._tls, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ValueError(f"{url} answers with HTTP {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                if len(body := body + chunk) > _MOST_BYTES:
                    raise ValueError(f"{url} answers with more than {_MOST_BYTES:,} bytes")
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError as error:
            raise ValueError(f"{url} does not answer as an issuer would: {error}") from None
