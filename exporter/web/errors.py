"""Every failure of a request gets one answer: a page for a browser, JSON under /api/, and else a line of text."""

import difflib
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from exporter.errors import ExpectedError, InputError, OptionError
from exporter.faults import log_fault
from exporter.model.accounts import STAFF, Viewer
from exporter.web.access.identity import ADMITTED, viewer_of
from exporter.web.pages import is_api, is_browser, is_scrape, render

log = structlog.get_logger()
Value = TypeVar("Value")
_RETRY_AFTER = 5
_OF_PAGES = ("period", "by", "idle")
_OF_TABLES = ("q", "show", "sort", "page")  # each may have a prefix


class Link(NamedTuple):
    """A page that may have what was looked for."""

    title: str
    href: str


class RequestError(ExpectedError):
    """A handler raises this to refuse. `message` names the cause, and `advice` says what to do."""

    # A passing error tells nothing about the server, so a customer may read it although it is a 5xx.
    is_passing = False

    def __init__(
        self,
        status: int,
        message: str,
        advice: str = "",
        *,
        parameter: str | None = None,
        link: Link | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.advice = advice
        self.parameter = parameter
        self.link = link
        self.headers: dict[str, str] = {hdrs.RETRY_AFTER: str(_RETRY_AFTER)} if status == 503 else {}

    @property
    def text(self) -> str:
        return ". ".join(filter(None, (self.message, self.advice)))


class PendingError(RequestError):
    is_passing = True

    def __init__(self) -> None:
        super().__init__(
            503, "this month is being worked out from the ledger", "The page appears when it is ready."
        )


def bug(name: str) -> RequestError:
    return RequestError(
        500, f"the exporter has a bug ({name})", "Report it with the stack trace from its log."
    )


def wrong(name: str, cause: str) -> RequestError:
    return RequestError(400, f"the parameter {name} is wrong: {cause}", parameter=name)


def as_told(viewer: Viewer, error: RequestError | InputError) -> RequestError:
    """The error as the viewer may see it. A customer gets no cause that may name another account or a server."""
    if isinstance(error, RequestError):
        is_public = error.status < 500 or error.is_passing
    else:
        error, is_public = RequestError(400, str(error)), isinstance(error, OptionError)
    if is_public or viewer.is_staff:
        return error
    log.warning("a customer's request has failed", error=error.message)
    return RequestError(
        503, "these figures cannot be shown at the moment", "If that lasts, tell your provider."
    )


def refuse_unknown_parameters(request: web.Request) -> None:
    """A page that ignored a misspelt parameter would show other figures than were asked for."""
    for name in request.query:
        if name not in _OF_PAGES and name.rpartition("_")[2] not in _OF_TABLES:
            close = difflib.get_close_matches(name.lower(), [*_OF_PAGES, *_OF_TABLES], n=1)
            advice = f"Did you mean {close[0]}?" if close else "A month is chosen with period."
            raise RequestError(400, f"no page has the parameter {name}", advice, parameter=name)


def parameter(query: Mapping[str, str], name: str, parse: Callable[[str], Value], default: Value) -> Value:
    """The parsed parameter, or `default` if it is absent or empty. `parse` raises ValueError with the cause."""
    try:
        return parse(query[name]) if query.get(name) else default
    except ValueError as error:
        raise wrong(name, str(error)) from None


@web.middleware
async def explain_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (RequestError, InputError) as error:
        return await _answer(request, error)
    except web.HTTPError as error:
        message = "there is no page at this address" if error.status == 404 else error.reason.lower()
        problem = RequestError(error.status, message)
        if hdrs.ALLOW in error.headers:
            problem.headers[hdrs.ALLOW] = error.headers[hdrs.ALLOW]
        return await _answer(request, problem)
    except web.HTTPException:
        raise
    except Exception as error:
        return await _answer(request, bug(log_fault(error)))


async def _answer(request: web.Request, failure: RequestError | InputError) -> web.Response:
    # Before anybody is admitted, an error can only be about signing in. A scraper has no account, but is no customer.
    error = as_told(viewer_of(request) if ADMITTED in request and not is_scrape(request) else STAFF, failure)
    status, text = error.status, error.text
    if is_api(request):
        response = web.json_response({"error": text, "parameter": error.parameter}, status=status)
    elif is_scrape(request) or not is_browser(request):
        response = web.Response(
            body=f"{text}\n".encode(errors="replace"),
            status=status,
            content_type="text/plain",
            charset="utf-8",
        )
    else:
        response = await render(
            request,
            "error.html",
            status=status,
            error=error,
            phrase=HTTPStatus(status).phrase,
            pending=isinstance(error, PendingError),
        )
    response.headers.update(error.headers)
    return response
