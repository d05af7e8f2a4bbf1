"""A TCP proxy on loopback that can swallow or reset connections."""

import asyncio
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
