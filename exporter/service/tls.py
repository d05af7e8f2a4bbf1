"""TLS for outgoing connections, of which there are thousands.

asyncio's TLS, like uvloop's, keeps up to half a megabyte of buffers for each connection. Here they share one.
"""

import asyncio
import contextlib
import ssl
from collections.abc import Callable
from typing import Any

_RECORD_BYTES = 16 * 2**10
_HANDSHAKE_SECONDS = 60
# Shared, since it is emptied before the loop reads again. Its size bounds one socket's work in a pass.
_received = memoryview(bytearray(96 * 2**10))
# OpenSSL's input buffer never shrinks, so only a connection that has carried much gets large pieces.
_SMALLEST_PIECE, _LARGEST_PIECE, _CARRIED_FOR_EACH_BYTE = 2 * 2**10, 24 * 2**10, 256


class TlsLoop(asyncio.SelectorEventLoop):
    async def create_connection(
        self, protocol_factory: Callable[[], Any], *address: Any, **options: Any
    ) -> tuple[asyncio.Transport, Any]:
        if not (isinstance(options.get("ssl"), ssl.SSLContext) and options.get("server_hostname")):
            return await super().create_connection(protocol_factory, *address, **options)
        protocol = protocol_factory()
        tls = _Tls(protocol, options.pop("ssl"), options.pop("server_hostname"), is_new=True)
        plain = {name: value for name, value in options.items() if not name.startswith("ssl_")}
        await super().create_connection(lambda: tls, *address, **plain)
        return await tls.established(), protocol

    async def start_tls(  # type: ignore[override]
        self, transport: asyncio.Transport, protocol: Any, sslcontext: ssl.SSLContext, **options: Any
    ) -> asyncio.Transport | None:
        """Start TLS inside a proxy's tunnel."""
        if not options.get("server_hostname"):
            return await super().start_tls(transport, protocol, sslcontext, **options)
        if transport.is_closing():
            raise ConnectionResetError("the tunnel was closed")
        tls = _Tls(protocol, sslcontext, options["server_hostname"], is_new=False)
        transport.set_protocol(tls)
        transport.resume_reading()
        tls.connection_made(transport)
        return await tls.established()


class _Tls(asyncio.BufferedProtocol, asyncio.Transport):
    """The protocol of the connection below, and the transport of the protocol above."""

    def __init__(
        self, above: asyncio.Protocol, context: ssl.SSLContext, hostname: str, *, is_new: bool
    ) -> None:
        """`is_new` says that `above` has no connection yet, and so must be told of this one."""
        self._is_new = is_new
        self._above = above
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=hostname)
        self._handshake = asyncio.get_running_loop().create_future()
        self._is_established = False
        self._error: Exception | None = None
        self._carried = 0

    async def established(self) -> asyncio.Transport:
        try:
            async with asyncio.timeout(_HANDSHAKE_SECONDS):
                await self._handshake
        except BaseException:
            self.abort()
            raise
        if not self._is_established:
            raise self._take_error() or ConnectionResetError("closed during the TLS handshake")
        return self

    def connection_made(self, transport: Any) -> None:
        self._below: asyncio.Transport = transport
        self.data_received(b"")

    def get_buffer(self, sizehint: int) -> memoryview:
        return _received

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(_received[:nbytes])

    def data_received(self, data: bytes | memoryview) -> None:
        is_early = self._carried < _RECORD_BYTES
        self._carried += len(data)
        piece = min(_SMALLEST_PIECE + self._carried // _CARRIED_FOR_EACH_BYTE, _LARGEST_PIECE)
        records: list[bytes] = []
        try:
            for start in range(0, len(data) or 1, piece):
                self._incoming.write(data[start : start + piece])
                self._decrypt(records)
            if is_early and records and records[-1]:
                with contextlib.suppress(ssl.SSLWantReadError):
                    self._tls.write(b"")  # This frees 16 KiB that OpenSSL took when a session ticket came.
        except ssl.SSLError as error:
            self._error = error.with_traceback(None)
        self._send()
        if plain := b"".join(records):
            self._above.data_received(plain)
        if self._error:
            self.abort()
        elif records and not records[-1]:
            self.close()

    def _decrypt(self, records: list[bytes]) -> None:
        """Finish the handshake and append what can be decrypted. An empty record means that the peer has closed."""
        try:
            if not self._is_established:
                self._tls.do_handshake()
                self._is_established = True
                if self._is_new:
                    self._above.connection_made(self)
                self._end_handshake()
            while self._incoming.pending and (not records or records[-1]):
                records.append(self._tls.read(_RECORD_BYTES))
        except ssl.SSLWantReadError:
            pass

    def connection_lost(self, exc: Exception | None) -> None:
        # Before Python 3.13, a closed transport keeps its bound methods, and so waits for a full collection.
        for name in ("_read_ready_cb", "_write_ready"):
            vars(self._below).pop(name, None)
        self._error = self._error or exc
        above, self._above = self._above, asyncio.Protocol()
        if self._is_established:
            above.connection_lost(self._take_error())
        self._end_handshake()

    def pause_writing(self) -> None:
        self._above.pause_writing()

    def resume_writing(self) -> None:
        self._above.resume_writing()

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self.is_closing():
            self._tls.write(data)
            self._send()

    def close(self) -> None:
        if not self.is_closing():
            with contextlib.suppress(ssl.SSLError):  # It asks to wait for the peer's answer.
                self._tls.unwrap()
            self._send()
            self._below.close()

    def abort(self) -> None:
        self._below.abort()

    def is_closing(self) -> bool:
        return self._below.is_closing()

    def pause_reading(self) -> None:
        self._below.pause_reading()

    def resume_reading(self) -> None:
        self._below.resume_reading()

    def set_protocol(self, protocol: Any) -> None:
        self._above = protocol

    def get_write_buffer_size(self) -> int:
        return self._below.get_write_buffer_size()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        own = {"sslcontext": self._tls.context, "ssl_object": self._tls}
        return own.get(name) or self._below.get_extra_info(name, default)

    def _end_handshake(self) -> None:
        if not self._handshake.done():
            self._handshake.set_result(None)

    def _send(self) -> None:
        if self._outgoing.pending:
            self._below.write(self._outgoing.read())

    def _take_error(self) -> Exception | None:
        """Return the error and forget it, since its traceback would form a cycle with this object."""
        error, self._error = self._error, None
        return error
