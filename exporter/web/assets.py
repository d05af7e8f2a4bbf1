"""The style sheet, script and icon, served from the package."""

import functools
import hashlib
from importlib import resources

from aiohttp import hdrs, web

_CONTENT_TYPES = {"style.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}


@functools.cache
def _content(name: str) -> bytes:
    return (resources.files("exporter.web") / "static" / name).read_bytes()


@functools.cache
def fingerprint(name: str) -> str:
    return hashlib.sha256(_content(name)).hexdigest()[:12]


async def _serve(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in _CONTENT_TYPES:
        raise web.HTTPNotFound
    response = web.Response(body=_content(name), content_type=_CONTENT_TYPES[name], charset="utf-8")
    # During an upgrade, a replica may be asked for another release's file. That answer must not be kept.
    if request.query.get("v") == fingerprint(name):
        response.headers[hdrs.CACHE_CONTROL] = "max-age=31536000, immutable"
    return response


ROUTE = web.get("/static/{name}", _serve)
