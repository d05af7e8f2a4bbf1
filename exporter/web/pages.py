"""What a section of the site is, and how templates and static files become a page."""

import asyncio
import functools
import hashlib
import time
from collections.abc import Sequence
from importlib import resources
from typing import TYPE_CHECKING

from aiohttp import hdrs, web
from attrs import frozen

from exporter import __version__
from exporter.model.accounts import Viewer
from exporter.model.display import counted, format_age, hours
from exporter.model.times import format_time, parse_time
from exporter.reports.text import upfirst
from exporter.web import wording
from exporter.web.access.identity import IDENTITY, Right, viewer_of
from exporter.web.links import Links

if TYPE_CHECKING:
    from jinja2 import Environment

_CONTENT_TYPES = {"style.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}


@frozen
class Section:
    """Routes that belong together. With a title, they get an entry in the navigation that leads to `path`."""

    routes: Sequence[web.RouteDef]
    title: str = ""
    path: str = ""  # without a leading slash
    is_for_people: bool = True  # Sections for programs are linked in the footer.
    keeps: Sequence[str] = ()  # the current page's parameters that its link keeps
    right: Right = "accounts"  # what a client needs for these routes
    customer_title: str | None = None  # Without one, only staff are admitted.


def menu(sections: Sequence[Section], viewer: Viewer) -> list[tuple[Section, str]]:
    """The sections that a viewer can go to, with their titles. For a customer, those with a month come first."""
    if viewer.is_staff:
        return [(section, section.title) for section in sections if section.title]
    in_order = sorted(sections, key=lambda section: "period" not in section.keeps)
    return [(section, section.customer_title) for section in in_order if section.customer_title]


SECTIONS = web.AppKey("sections", Sequence[Section])


def is_browser(request: web.Request) -> bool:
    return "text/html" in request.headers.get(hdrs.ACCEPT, "")


def is_scrape(request: web.Request) -> bool:
    return request.path == "/metrics" or request.path.startswith("/metrics/")


def is_api(request: web.Request) -> bool:
    return request.path.startswith("/api/")


async def render(request: web.Request, template: str, *, status: int = 200, **values: object) -> web.Response:
    """The template runs on a thread, so the values must be ones that the event loop does not change."""
    sections, handler = request.app[SECTIONS], request.match_info.handler
    viewer, identity = viewer_of(request), request.get(IDENTITY)
    shared = {
        "links": Links(request),
        "navigation": [
            (section, title, any(route.handler == handler for route in section.routes))
            for section, title in menu(sections, viewer)
        ],
        "viewer": viewer,
        "signed_in": identity if identity and identity.session else None,
        "now": time.time(),
    }
    html = await asyncio.to_thread(lambda: _templates().get_template(template).render(shared | values))
    return web.Response(
        body=html.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
    )


@functools.cache
def _templates() -> "Environment":
    import jinja2  # Most exporters are only ever scraped.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("exporter.web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"version": __version__, "fingerprint": fingerprint, "zip": zip}
    environment.filters |= {
        "age": format_age,
        "hours": hours,
        "iso": format_time,
        "number": wording.number,
        "brief": wording.brief,
        "commands": wording.commands,
        "counted": counted,
        "date": wording.date,
        "duration": wording.duration,
        "money": wording.money,
        "month": wording.month,
        "moment": wording.moment,
        "seconds": parse_time,
        "upfirst": upfirst,
        "sentence": wording.sentence,
    }
    return environment


@functools.cache
def _static_content(name: str) -> bytes:
    return (resources.files("exporter.web") / "static" / name).read_bytes()


@functools.cache
def fingerprint(name: str) -> str:
    return hashlib.sha256(_static_content(name)).hexdigest()[:12]


async def _static_file(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in _CONTENT_TYPES:
        raise web.HTTPNotFound
    response = web.Response(body=_static_content(name), content_type=_CONTENT_TYPES[name], charset="utf-8")
    # During an upgrade, a replica may be asked for another release's file. That answer must not be kept.
    if request.query.get("v") == fingerprint(name):
        response.headers[hdrs.CACHE_CONTROL] = "max-age=31536000, immutable"
    return response


STATIC_ROUTE = web.get("/static/{name}", _static_file)
