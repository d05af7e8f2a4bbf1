"""The API's routes, and how a reply is sent."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Sequence
from urllib.parse import quote

from aiohttp import hdrs, web

from exporter.errors import InputError
from exporter.reports.text import json_text, printable
from exporter.web.access.identity import viewer_of
from exporter.web.api.description import NOTE_HEADER, describe
from exporter.web.api.endpoint import DOWNLOAD, MEDIA_TYPES, ROOT, Operation, Reply, in_query_terms
from exporter.web.errors import RequestError
from exporter.web.pages import Section
from exporter.web.request_queue import RequestQueue
from exporter.web.sending import SENDER

_DESCRIPTION = f"{ROOT}/openapi.json"
_LARGE_BYTES = 2**20
_LONGEST_NOTE = 1000
_LOOK_FOR_CLIENT_EVERY = 0.25
# A statement is one file, with its styles inside. It has no script, and loads nothing.
_STATEMENT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
)


class ApiSection:
    def __init__(self, endpoints: Sequence[Operation]) -> None:
        self._endpoints = endpoints
        # A reply stays in memory until its client has taken it.
        self._large_replies = RequestQueue("large answers are being sent", at_once=2, waiting=1)
        self._description = functools.cache(lambda endpoints: json_text(describe(endpoints)))

    def sections(self) -> list[Section]:
        def routes(*, for_customers: bool) -> list[web.RouteDef]:
            chosen = (endpoint for endpoint in self._endpoints if endpoint.is_for_customers == for_customers)
            return [web.get(endpoint.path, functools.partial(self._answer, endpoint)) for endpoint in chosen]

        others = [web.get(_DESCRIPTION, self._describe), web.get("/api/{rest:.*}", self._no_such_route)]
        path = _DESCRIPTION.removeprefix("/")
        return [
            Section(routes(for_customers=False)),
            Section(
                [*routes(for_customers=True), *others], "API", path, is_for_people=False, customer_title="API"
            ),
        ]

    def _open_to(self, request: web.Request) -> tuple[Operation, ...]:
        is_staff = viewer_of(request).is_staff
        return tuple(endpoint for endpoint in self._endpoints if is_staff or endpoint.is_for_customers)

    async def _describe(self, request: web.Request) -> web.Response:
        for name in request.query:
            raise RequestError(400, f"there is no parameter {name!r}", parameter=name)
        text = await asyncio.to_thread(self._description, self._open_to(request))
        return web.Response(text=text, content_type=MEDIA_TYPES["json"])

    async def _no_such_route(self, request: web.Request) -> web.Response:
        paths = ", ".join([*(endpoint.path for endpoint in self._open_to(request)), _DESCRIPTION])
        advice = f"This server has {paths}. Only `serve` has clusters and workloads, and with --no-ledger no others."
        raise RequestError(404, "there is no such route", advice)

    async def _answer(self, endpoint: Operation, request: web.Request) -> web.StreamResponse:
        values = endpoint.values(request.query.items())
        download = values.pop(DOWNLOAD)
        try:
            reply = await _while_connected(
                request, endpoint.reply(endpoint.kind(**values), viewer_of(request))
            )
        except InputError as error:
            raise endpoint.refusal(error) from None
        response = _response(reply, MEDIA_TYPES[values["format"]], download=download)
        for note in reply.notes:
            text = printable(in_query_terms(note, endpoint.options))[:_LONGEST_NOTE]
            response.headers.add(NOTE_HEADER, text.encode("ascii", "backslashreplace").decode())
        async with self._large_replies if len(reply.body) > _LARGE_BYTES else contextlib.nullcontext():
            await request.app[SENDER].send(request, response, body=reply.body)
        return response


async def _while_connected(request: web.Request, work: Awaitable[Reply]) -> Reply:
    """Await `work`, but cancel it if the client leaves, so that its retry does not queue behind it."""
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            if request.transport is None:
                raise RequestError(503, "the client has left")
            await asyncio.wait([task], timeout=_LOOK_FOR_CLIENT_EVERY)
        return task.result()
    finally:
        task.cancel()


def _response(reply: Reply, media_type: str, *, download: bool) -> web.StreamResponse:
    response = web.StreamResponse()
    response.content_type, response.charset, response.content_length = media_type, "utf-8", len(reply.body)
    disposition = "attachment" if download or media_type == MEDIA_TYPES["csv"] else "inline"
    # Browsers would decode an escape such as %2F, so the name is given in both of the standard's forms.
    names = f"filename=\"{reply.file_name}\"; filename*=UTF-8''{quote(reply.file_name)}"
    response.headers[hdrs.CONTENT_DISPOSITION] = f"{disposition}; {names}"
    if media_type == MEDIA_TYPES["html"]:
        response.headers["Content-Security-Policy"] = _STATEMENT_POLICY
    return response
