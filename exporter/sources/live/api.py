"""Requests to one API server, each bounded in time and size.

kubernetes-asyncio's own client follows redirects, wants keys in files and has no deadline, so it only
loads the user's kubeconfig and the requests go straight through aiohttp.
"""

import contextlib
import functools
import hashlib
import http.client
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http import HTTPStatus

import aiohttp
import msgspec
from aiohttp import AddrInfoType
from attrs import field, frozen

from exporter import __version__
from exporter.fleet.store import Failure
from exporter.sources.live.proxies import Proxy

# etcd holds at most 1.5 MiB of protobuf for an object, which is a few times that as JSON.
MAX_LINE_BYTES = 8 * 2**20
MAX_BODY_BYTES = 16 * 2**20
_CONNECT_TIMEOUT = 10
# Longer than the pause between two polls, which then need no new handshake.
_KEEPALIVE = 75
_TCP_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_MAX_RETRY_AFTER = 60
_MAX_MESSAGE = 300
_REASONS = {401: "unauthorized", 403: "forbidden", 404: "not_found", 410: "expired", 429: "throttled"}


class ApiError(Exception):
    def __init__(self, reason: str, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.failure = Failure(reason, message)
        self.reason = reason
        self.retry_after = retry_after

    @classmethod
    def from_status(cls, code: int, message: str, retry_after: float = 0) -> "ApiError":
        return cls(_REASONS.get(code, "server_error"), f"HTTP {code}: {message[:_MAX_MESSAGE]}", retry_after)


@frozen
class Endpoint:
    server: str
    tls: ssl.SSLContext
    # Returns the Authorization header. Its argument says that the server refused the last one.
    authorize: Callable[[bool], Awaitable[str | None]] = field(repr=False)
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = ()  # sent with every request; a name may repeat

    def digest(self) -> str:
        """A hash that tells this cluster from others. The address alone won't do: in a pod, all have the same."""
        trusted = sorted(self.tls.get_ca_certs(binary_form=True))
        return hashlib.sha256(b"".join([self.server.encode(), *trusted])).hexdigest()


class Api:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        # Set while the latest request has had no answer at all.
        self.unreachable: Failure | None = None
        self._refused = False
        self._open: set[aiohttp.ClientResponse] = set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=endpoint.tls, limit=0, keepalive_timeout=_KEEPALIVE, socket_factory=_probed_socket
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Compression would cost CPU on both sides and let a small reply expand past the limits.
            auto_decompress=False,
            headers={"User-Agent": f"hypershift-exporter/{__version__}", "Accept-Encoding": "identity"},
        )

    async def __aenter__(self) -> "Api":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def hang_up(self) -> None:
        """Fail every reply that is being read."""
        for response in self._open:
            response.close()

    async def get(
        self,
        path: str,
        query: Mapping[str, str] | None = None,
        *,
        deadline: float,
        accept: str = "application/json",
        keep_alive: bool = True,
    ) -> bytearray:
        async with self._request(path, query, deadline, accept, keep_alive=keep_alive) as response:
            return await _body(response)

    async def post(self, path: str, json: bytes, *, deadline: float) -> bytearray:
        async with self._request(path, None, deadline, "application/json", json=json) as response:
            return await _body(response)

    async def watch(
        self,
        path: str,
        query: Mapping[str, str],
        on_line: Callable[[bytearray], None],
        *,
        deadline: float,
        accept: str,
    ) -> None:
        async with self._request(path, query, deadline, accept) as response:
            pending = bytearray()
            while chunk := await response.content.readany():
                searched = len(pending)
                pending += chunk
                del chunk  # A quiet watch must not hold its last event.
                while (end := pending.find(b"\n", searched)) >= 0:
                    if end:
                        on_line(pending[:end])
                    del pending[: end + 1]
                    searched = 0
                if len(pending) > MAX_LINE_BYTES:
                    raise ApiError("too_large", f"a watch event is larger than {MAX_LINE_BYTES} bytes")
            if pending.strip():
                on_line(pending)

    @functools.cached_property
    def _proxy(self) -> Proxy | None:
        try:
            return Proxy.parse(self.endpoint.proxy) if self.endpoint.proxy else None
        except ValueError as error:
            raise ApiError("unreachable", f"cannot reach {self.endpoint.server}: {error}") from None

    @contextlib.asynccontextmanager
    async def _request(
        self,
        path: str,
        query: Mapping[str, str] | None,
        deadline: float,
        accept: str,
        *,
        keep_alive: bool = True,
        json: bytes | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint = self.endpoint
        proxy = self._proxy
        headers = [("Accept", accept), *endpoint.headers]
        if authorization := await endpoint.authorize(self._refused):
            headers.append(("Authorization", authorization))
        if json:
            headers.append(("Content-Type", "application/json"))
        # After a refusal, a kept connection would go on showing the client certificate that it began with.
        if self._refused or not keep_alive:
            headers.append(("Connection", "close"))
        # For plain HTTP there is no tunnel, and aiohttp sends no proxy_headers.
        if proxy and endpoint.server.startswith("http://"):
            headers += proxy.headers.items()
        answered = False
        try:
            async with self._session.request(
                "POST" if json else "GET",
                endpoint.server + path,
                data=json,
                params=query,
                headers=headers,
                allow_redirects=False,
                proxy=proxy.address if proxy else None,
                proxy_headers=proxy.headers if proxy else None,
                server_hostname=endpoint.tls_server_name,
                timeout=aiohttp.ClientTimeout(total=deadline, sock_connect=_CONNECT_TIMEOUT),
            ) as response:
                answered = True
                self.unreachable = None
                self._refused = response.status == HTTPStatus.UNAUTHORIZED
                if response.status != (HTTPStatus.CREATED if json else HTTPStatus.OK):
                    raise await _status_error(response)
                self._open.add(response)
                try:
                    yield response
                finally:
                    self._open.remove(response)
        except (aiohttp.ClientError, OSError) as cause:
            failure = _transport_failure(endpoint.server, proxy, cause)
            if not answered:
                self.unreachable = failure
            raise ApiError(*failure) from None


async def _body(response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise ApiError("too_large", f"a reply is larger than {MAX_BODY_BYTES} bytes")
    return body


def _probed_socket(address: AddrInfoType) -> socket.socket:
    """A socket with TCP keep-alives, which hold a quiet watch open through NATs and reveal a peer that is gone."""
    family, kind, protocol, _, _ = address
    probed = socket.socket(family, kind, protocol)
    probed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_KEEPALIVE.items():
        if hasattr(socket, name):
            probed.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return probed


class _Status(msgspec.Struct):
    message: str


async def _status_error(response: aiohttp.ClientResponse) -> ApiError:
    try:
        message = msgspec.json.decode(await response.content.read(4096), type=_Status).message
    except (msgspec.DecodeError, ValueError, RecursionError):
        message = _phrase(response.status)  # It is a proxy's page, or the plain-text 404 of a missing CRD.
    delay = response.headers.get("Retry-After", "")
    retry_after = min(float(delay), _MAX_RETRY_AFTER) if delay.isdecimal() else 0
    return ApiError.from_status(response.status, message, retry_after)


def _phrase(status: int) -> str:
    """The standard phrase for a status, since a proxy's own could repeat the password that it was sent."""
    return http.client.responses.get(status, "")


def _transport_failure(server: str, proxy: Proxy | None, cause: Exception) -> Failure:
    if proxy:
        server = f"{server} through the proxy {proxy.address}"
    if isinstance(cause, TimeoutError):
        return Failure("timeout", f"{server} did not answer in time")
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        detail = f"the proxy answered {cause.status} {_phrase(cause.status)}"
    elif proxy and isinstance(cause, aiohttp.ClientResponseError | aiohttp.ServerDisconnectedError):
        detail = "the reply was cut short, or was not HTTP"  # These errors quote the reply.
    else:
        # Never the exception's repr, which can hold the request's headers.
        detail = cause.message if isinstance(cause, aiohttp.ClientResponseError) else str(cause)
    reason = "tls" if isinstance(cause, ssl.SSLError | aiohttp.ClientSSLError) else "unreachable"
    return Failure(reason, f"no reply from {server}: {detail[:_MAX_MESSAGE] or type(cause).__name__}")
