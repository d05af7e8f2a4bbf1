"""The site in this process, a reader of its pages, and a proxy that serves it under a path prefix."""

import html
import re
from typing import NamedTuple

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from exporter.web.app import build_app
from tests.support.background import Background
from tests.support.processes import free_port

BROWSER = {"Accept": "text/html,*/*;q=0.8"}


def site(sections, *authenticators):
    """Use it in an `async with`. It keeps no cookies."""
    return TestClient(TestServer(build_app(sections, authenticators)), cookie_jar=aiohttp.DummyCookieJar())


def text_of(markup):
    text = re.sub(r"<[^>]*>", "", re.sub(r"</(dt|dd|li|p)>", " ", markup))
    return " ".join(html.unescape(text).split())


class Page(NamedTuple):
    status: int
    headers: dict
    html: str

    @property
    def text(self):
        return text_of(self.html)

    @property
    def cards(self):
        found = re.findall(r'<dt>(.*?)</dt>\s*<dd class="value[^>]*>(.*?)</dd>', self.html)
        return {text_of(label): text_of(value) for label, value in found}

    def rows(self, table):
        body = re.search(rf'<table id="{table}".*?<tbody>(.*?)</tbody>', self.html, re.S)
        rows = re.findall(r"<tr>(.*?)</tr>", body[1] if body else "", re.S)
        return [[text_of(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", row, re.S)] for row in rows]

    def names(self, table):
        return [row[0].split()[0] for row in self.rows(table)]


async def visit(client, path, headers=BROWSER):
    reply = await client.get(path, headers=headers)
    return Page(reply.status, reply.headers, await reply.text())


class PrefixProxy(Background):
    """Like kubectl proxy, it strips its prefix, rewrites Host and tells the server nothing of either."""

    def __init__(self, prefix, *targets, tls=None):
        """Requests go to the targets in turn, as to replicas."""
        self.prefix, self.port, self.strays = prefix, free_port(), []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{prefix}"
        self._targets, self._tls = list(targets), tls

    async def open(self):
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False)
        self._runner = web.ServerRunner(web.Server(self._forward), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=self._tls).start()

    async def close(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _forward(self, request):
        if not request.raw_path.startswith(f"{self.prefix}/"):
            self.strays.append(request.raw_path)
            return web.Response(status=404)
        self._targets.append(target := self._targets.pop(0))
        url = URL(target + request.raw_path.removeprefix(self.prefix), encoded=True)
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        async with self._session.request(
            request.method, url, headers=headers, data=await request.read(), allow_redirects=False
        ) as reply:
            return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())
