"""The route that Prometheus scrapes."""

from aiohttp import hdrs, web

from exporter.metrics.exposition import Exposition
from exporter.web.delivery import DELIVERY
from exporter.web.pages import Section


def metrics_section(exposition: Exposition) -> Section:
    async def metrics(request: web.Request) -> web.StreamResponse:
        headers = request.headers
        scrape = await exposition.scrape(headers.get(hdrs.ACCEPT, ""), headers.get(hdrs.ACCEPT_ENCODING, ""))
        response = web.StreamResponse(
            headers={"Content-Type": scrape.content_type, "Vary": "Accept, Accept-Encoding"}
        )
        if scrape.gzipped:
            response.headers[hdrs.CONTENT_ENCODING] = "gzip"
        response.content_length = scrape.length
        await request.app[DELIVERY].send(request, response, scrape)
        return response

    return Section([web.get("/metrics", metrics)], "Metrics", "metrics", is_for_people=False)
