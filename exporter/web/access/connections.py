"""Bounds the memory that clients can hold before they are admitted.

aiohttp limits each header, but not their sum or the number of connections.
"""

import asyncio
from collections import Counter
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from exporter.web.access.identity import ADMITTED

LONGEST_HEADER = 64 * 2**10  # A sign-in proxy's cookies come as one.
MOST_STRANGER_BYTES = 128 * 2**10
MOST_STRANGERS = 512


class Connection(asyncio.Protocol):
    """Wraps aiohttp's protocol. A connection is a stranger until a request on it has been admitted."""

    def __init__(self, http: asyncio.Protocol, strangers: "dict[Connection, str]") -> None:
        """`strangers` has the address of each of the server's strangers, the oldest first."""
        self._http = http
        self._strangers = strangers
        self._received = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)
        strangers = self._strangers
        strangers[self] = (transport.get_extra_info("peername") or [""])[0]
        if len(strangers) > MOST_STRANGERS:
            # The address with the most strangers makes room, so it cannot keep another out.
            [(busiest, _)] = Counter(strangers.values()).most_common(1)
            next(stranger for stranger, address in strangers.items() if address == busiest).hang_up()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self in self._strangers and self._received > MOST_STRANGER_BYTES:
            self.hang_up()
        else:
            self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._strangers.pop(self, None)
        self._http.connection_lost(exc)

    def hang_up(self) -> None:
        self._strangers.pop(self, None)
        self._transport.abort()

    def trust(self) -> None:
        self._strangers.pop(self, None)


def trust_connection(request: web.Request) -> None:
    if request.transport and isinstance(connection := request.transport.get_protocol(), Connection):
        connection.trust()


@web.middleware
async def close_unless_admitted(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Close a stranger's connection after one request, or its allowance would run out in the middle of another."""
    response = await handler(request)
    if ADMITTED not in request:
        response.force_close()
    return response
