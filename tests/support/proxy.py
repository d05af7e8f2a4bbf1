"""Proxies on loopback: a TCP one that can swallow or reset connections, and an HTTP one."""

import asyncio
import base64
import contextlib
import socket
import struct

from tests.support.background import Background
from tests.support.processes import free_port


class FaultyProxy(Background):
    def __init__(self, target_port):
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self._target_port = target_port
        self._swallowing = False
        self._clients = {}  # writer: whether its traffic is swallowed

    def black_hole(self, *, new_connections=True):
        """Open connections go silent for good, as behind a firewall that lost its state."""
        self._swallowing = new_connections
        for client in list(self._clients):
            self._clients[client] = True

    def heal(self):
        self._swallowing = False

    def reset(self):
        async def reset_all():
            for client in list(self._clients):
                with contextlib.suppress(OSError):
                    linger = struct.pack("ii", 1, 0)
                    client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                client.transport.abort()

        self.call(reset_all())

    async def open(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", self.port)

    async def close(self):
        self._server.close()

    async def _relay(self, from_client, client):
        self._clients[client] = self._swallowing
        server = None

        async def pipe(reader, writer):
            with contextlib.suppress(OSError):
                while data := await reader.read(65536):
                    if not self._clients.get(client):
                        writer.write(data)
                        await writer.drain()
            if writer is server or not self._clients.get(client):
                writer.close()

        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                from_server, server = await asyncio.open_connection("127.0.0.1", self._target_port)
                await asyncio.gather(pipe(from_client, server), pipe(from_server, client))
        finally:
            del self._clients[client]
            for writer in filter(None, (client, server)):
                writer.close()


class HttpProxy(Background):
    """Sends every request to one loopback port, whichever host it names, so that no name is looked up."""

    def __init__(self, target_port, *, login=None, tls=None):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.targets = []
        # What a request without the login is told. Like a careless proxy's, it repeats what was sent.
        self.refusal = "HTTP/1.1 407 Not {sent}\r\nContent-Length: 0\r\n\r\n"
        self._target_port, self._login, self._tls = target_port, login, tls

    async def open(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, ssl=self._tls)

    async def close(self):
        self._server.close()

    async def _serve(self, from_client, client):
        ended = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with contextlib.closing(client), contextlib.suppress(*ended):
            head = await from_client.readuntil(b"\r\n\r\n")
            method, target, _ = head.decode().split(" ", 2)
            encoded = head.partition(b"Proxy-Authorization: Basic ")[2].partition(b"\r")[0]
            sent = base64.b64decode(encoded).decode()
            if self._login is not None and sent != self._login:
                client.write(self.refusal.format(sent=f"{sent} {encoded.decode()}").encode())
                return
            self.targets.append(target)
            from_server, server = await asyncio.open_connection("127.0.0.1", self._target_port)
            if method == "CONNECT":
                client.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.write(head)
            await asyncio.gather(_copy(from_client, server), _copy(from_server, client))


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
