"""The routes that Prometheus scrapes."""

from functools import partial

from aiohttp import hdrs, web

from exporter.metrics.collector import Half
from exporter.metrics.exposition import Exposition
from exporter.web.pages import Section
from exporter.web.sending import SENDER

_ROUTES = {"/metrics": Half.BOTH, "/metrics/billing": Half.BILLING, "/metrics/workloads": Half.WORKLOADS}


def metrics_section(exposition: Exposition) -> Section:
    async def metrics(halves: Half, request: web.Request) -> web.StreamResponse:
        headers = request.headers
        scrape = await exposition.scrape(
            headers.get(hdrs.ACCEPT, ""), headers.get(hdrs.ACCEPT_ENCODING, ""), halves
        )
        response = web.StreamResponse(
            headers={"Content-Type": scrape.content_type, "Vary": "Accept, Accept-Encoding"}
        )
        if scrape.gzipped:
            response.headers[hdrs.CONTENT_ENCODING] = "gzip"
        response.content_length = scrape.length
        await request.app[SENDER].send(request, response, scrape)
        return response

    routes = [web.get(path, partial(metrics, halves)) for path, halves in _ROUTES.items()]
    return Section(routes, "Metrics", "metrics", is_for_people=False, right="metrics")
