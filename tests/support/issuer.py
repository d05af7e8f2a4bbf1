"""A stand-in for an OpenID Connect issuer, which takes each refresh token once."""

import ssl

from aiohttp import web

from tests.support.background import Background
from tests.support.processes import free_port


class Issuer(Background):
    """Like some real ones, it wants the client's ID in the form and not in a header."""

    def __init__(self, authority, id_token):
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        self.id_token = id_token
        self.has_moved = False
        self.unused = {"refresh-s3cr3t"}
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)

    async def open(self):
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=self._tls).start()

    async def close(self):
        await self._runner.cleanup()

    async def _handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"token_endpoint": f"{self.url}/token"})
        if self.has_moved and request.path == "/token":
            return web.Response(status=307, headers={"Location": "/elsewhere"})
        form = await request.post()
        if form.get("client_id") != "cli" or (token := form["refresh_token"]) not in self.unused:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.unused = {f"{token}+"}
        return web.json_response(
            {"access_token": "a", "id_token": self.id_token, "refresh_token": f"{token}+"}
        )
