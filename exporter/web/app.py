"""The routes."""

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from exporter.fleet.fleet import Fleet
from exporter.metrics.exposition import Exposition
from exporter.web.delivery import Delivery
from exporter.web.security import BearerToken
from exporter.web.status import StatusPages

_PROBES = ("/healthz", "/readyz")


def build_app(
    fleet: Fleet, exposition: Exposition, pages: StatusPages, token: BearerToken | None
) -> web.Application:
    delivery = Delivery()

    @web.middleware
    async def deliver(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await handler(request)
        if isinstance(response, web.Response) and request.path not in _PROBES:
            await delivery.send(request, response)
        return response

    @web.middleware
    async def require_token(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (
            token
            and request.path not in _PROBES
            and not token.admits(request.headers.get(hdrs.AUTHORIZATION, ""))
        ):
            raise web.HTTPUnauthorized(
                text="a valid bearer token is required\n", headers={"WWW-Authenticate": "Bearer"}
            )
        return await handler(request)

    async def metrics(request: web.Request) -> web.StreamResponse:
        headers = request.headers
        scrape = await exposition.scrape(headers.get(hdrs.ACCEPT, ""), headers.get(hdrs.ACCEPT_ENCODING, ""))
        response = web.StreamResponse(
            headers={"Content-Type": scrape.content_type, "Vary": "Accept, Accept-Encoding"}
        )
        if scrape.gzipped:
            response.headers[hdrs.CONTENT_ENCODING] = "gzip"
        response.content_length = scrape.length
        await delivery.send(request, response, scrape)
        return response

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        if fleet.ready:
            return web.Response(text="ok\n")
        awaited = "each guest to be tried" if fleet.listed else "the management cluster to be listed"
        return web.Response(status=503, text=f"waiting for {awaited}\n")

    app = web.Application(middlewares=[require_token, deliver])
    app.add_routes(
        [
            web.get("/metrics", metrics),
            web.get("/healthz", alive),
            web.get("/readyz", ready),
            web.get("/", pages.fleet),
            web.get("/clusters/{namespace}/{name}", pages.cluster),
        ]
    )
    return app
