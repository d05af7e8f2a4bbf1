"""Puts sections together into one application, with what they all share."""

from collections.abc import Callable, Sequence

from aiohttp import web
from aiohttp.typedefs import Handler

from exporter.web import assets
from exporter.web.delivery import DELIVERY, Delivery
from exporter.web.links import redirect
from exporter.web.pages import SECTIONS, Section
from exporter.web.problems import explain_problems
from exporter.web.security import BearerToken
from exporter.web.sign_in import SignIn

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
    sections: Sequence[Section], token: BearerToken | None, awaited: Callable[[], str | None] = lambda: None
) -> web.Application:
    """`awaited` names what the process still waits for before it is ready."""
    sign_in = SignIn(token)

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        if what := awaited():
            return web.Response(status=503, text=f"waiting for {what}\n")
        return web.Response(text="ok\n")

    async def first_section(request: web.Request) -> web.Response:
        return redirect(request, next(section.path for section in sections if section.title))

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Public answers are small and stay out of the delivery, where strangers could push out a scrape.
        if request.match_info.handler in public_handlers:
            return await handler(request)
        if not sign_in.admits(request):
            return await sign_in.refuse(request)
        response = await handler(request)
        if isinstance(response, web.Response):
            await app[DELIVERY].send(request, response)
        return response

    public = [web.get("/healthz", alive), web.get("/readyz", ready), assets.ROUTE, *sign_in.routes()]
    public_handlers = {route.handler for route in public}
    routes = [route for section in sections for route in section.routes]
    if any(section.title for section in sections) and all(route.path != "/" for route in routes):
        routes.append(web.get("/", first_section))

    app = web.Application(middlewares=[explain_problems, guard])
    app[SECTIONS] = sections
    app[DELIVERY] = Delivery()
    app.on_response_prepare.append(_add_headers)
    app.add_routes([*public, *routes])
    return app


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
