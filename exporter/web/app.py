"""Puts sections together into one application, with what they all share."""

import ipaddress
import weakref
from collections.abc import Callable, Sequence

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

from exporter.model.accounts import Viewer
from exporter.web.access.connections import close_unless_admitted, trust_connection
from exporter.web.access.identity import ADMITTED, IDENTITY, Authenticator, viewer_of
from exporter.web.access.sign_in import SignIn
from exporter.web.errors import RequestError, explain_problems, refuse_unknown_parameters
from exporter.web.links import Links, redirect
from exporter.web.pages import SECTIONS, STATIC_ROUTE, Section, is_api, is_scrape, menu
from exporter.web.request_queue import RequestQueue
from exporter.web.sending import SENDER, ResponseSender

log = structlog.get_logger()

_PROBES = ("/healthz", "/readyz")
_LOGGED = ("account", "cluster", "period")
_LONGEST_LOGGED = 300
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def build_app(
    sections: Sequence[Section],
    authenticators: Sequence[Authenticator],
    awaited: Callable[[], str | None] = lambda: None,
    *,
    local_name: str | None = None,
) -> web.Application:
    """`awaited` names what the process still waits for before it is ready.

    With `local_name`, a request's Host must be that name or a loopback name.
    """
    sign_in = SignIn(authenticators)
    section_of = {route.handler: section for section in sections for route in section.routes}
    turns = weakref.WeakValueDictionary[Viewer, RequestQueue]()

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        if what := awaited():
            return web.Response(status=503, text=f"waiting for {what}\n")
        return web.Response(text="ok\n")

    async def first_section(request: web.Request) -> web.Response:
        for first, _ in menu(sections, viewer_of(request)):
            return redirect(Links(request).to_section(first.path, first.keeps))
        raise web.HTTPNotFound

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Public answers are small and bypass the sender, where strangers could push out a scrape.
        if request.match_info.handler in public_handlers:
            return await handler(request)
        section = section_of.get(request.match_info.handler)
        right = section.right if section else "accounts"
        identity = await sign_in.identify(request, right)
        if not identity or not identity.has(right):
            return await sign_in.refuse(request, identity, right)
        request[ADMITTED] = True
        trust_connection(request)
        if section and not (is_api(request) or is_scrape(request)):
            refuse_unknown_parameters(request)
        if right in identity.rights:
            return await _deliver(request, handler)
        # A customer may use only the routes that a section opens. A request with no route gets its 404 or 405.
        if not ((section and section.customer_title) or request.match_info.http_exception):
            if request.path == "/":
                return await first_section(request)
            raise RequestError(403, "this is only for the provider's staff")
        # One request at a time, so that no customer can take all the readers of the ledger.
        queue = RequestQueue("requests of your accounts", at_once=1, waiting=16, longest_wait=60)
        async with turns.setdefault(identity.viewer, queue):
            return await _deliver(request, handler)

    public = [web.get("/healthz", alive), web.get("/readyz", ready), STATIC_ROUTE, *sign_in.routes()]
    public_handlers = {route.handler for route in public}
    routes = [route for section in sections for route in section.routes]
    if any(section.title for section in sections) and all(route.path != "/" for route in routes):
        routes.append(web.get("/", first_section))

    host_check = [only_local_hosts(local_name)] if local_name else []
    logging = [log_request] if authenticators else []
    app = web.Application(middlewares=[*logging, close_unless_admitted, explain_problems, *host_check, guard])
    app[SECTIONS] = sections
    app[SENDER] = ResponseSender()
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*public, *routes])
    return app


async def _deliver(request: web.Request, handler: Handler) -> web.StreamResponse:
    response = await handler(request)
    if isinstance(response, web.Response):
        await request.app[SENDER].send(request, response)
    return response


@web.middleware
async def log_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Logs only the parameters that say whose figures were asked for, since any other may hold a token."""
    response = await handler(request)
    if request.path not in _PROBES and request.match_info.handler != STATIC_ROUTE.handler:
        identity = request.get(IDENTITY)
        log.info(
            "request",
            user=identity and identity.name,
            uid=(identity and identity.uid) or None,
            client=request.remote,
            method=request.method,
            path=request.path[:_LONGEST_LOGGED],
            status=response.status,
            **{name: request.query[name][:_LONGEST_LOGGED] for name in _LOGGED if name in request.query},
        )
    return response


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def only_local_hosts(own_name: str) -> Middleware:
    """Keep a web page from reading a loopback port through DNS rebinding. `own_name` is the one in --listen."""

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
