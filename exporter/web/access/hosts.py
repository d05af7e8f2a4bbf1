"""Keeps a port that is open only to this machine from being read by a web page, through DNS rebinding."""

import ipaddress

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from exporter.web.problems import RequestError


def only_local_hosts(own_name: str) -> Middleware:
    """`own_name` is the one that the process was told to listen on."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get(hdrs.HOST)  # Every browser sends it.
        if host is not None and not _is_local(host, own_name.lower()):
            advice = "Use localhost, or start it with `--auth-kubernetes`, `--auth-token-file` or `--allow-anonymous`."
            raise RequestError(403, "this server has no sign-in, so it refuses a foreign Host", advice)
        return await handler(request)

    return check


def _is_local(host: str, own_name: str) -> bool:
    try:
        name = (URL.build(scheme="http", authority=host).raw_host or "").removesuffix(".")
        return (
            name in ("localhost", own_name)
            or name.endswith(".localhost")
            or ipaddress.ip_address(name).is_loopback
        )
    except ValueError:
        return False
