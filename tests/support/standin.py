"""An HTTPS front for a real API server, which answers chosen paths itself: faults, and the kubelet."""

import contextlib
import ssl

import aiohttp
from aiohttp import web

from tests.support.background import Background
from tests.support.kube import ADMIN_TOKEN
from tests.support.processes import free_port


class StandIn(Background):
    def __init__(self, server):
        self.handlers = {}  # by the end of a path; one that returns None passes the request on
        self.requests = []
        self._server = server
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"

    def kubeconfig(self):
        return self._server.kubeconfig(ADMIN_TOKEN, server=self.url)

    async def open(self):
        folder = self._server.folder
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(folder / "cert.pem", folder / "key.pem")
        trust = ssl.create_default_context(cafile=folder / "ca.pem")
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust, limit=0))
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=serving).start()

    async def close(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        self.requests.append(request)
        for ending, handler in list(self.handlers.items()):
            if request.path.endswith(ending) and (response := await handler(request)) is not None:
                return response
        headers = {
            name: request.headers[name] for name in ("Authorization", "Accept") if name in request.headers
        }
        async with self._session.request(
            request.method, self._server.url + request.raw_path, headers=headers
        ) as reply:
            return await stream(request, reply.content.iter_any(), reply.status)


async def stream(request, chunks, status=200):
    response = web.StreamResponse(status=status, headers={"Content-Type": "application/json"})
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        async for chunk in chunks:
            await response.write(chunk)
    return response


def reply(body=None, status=200, **headers):
    """A handler that always gives this answer."""

    async def handler(_request):
        return web.json_response(body, status=status, headers=headers)

    return handler
