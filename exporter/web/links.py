"""Relative addresses, which still work behind a proxy that strips an unknown path prefix."""

from collections.abc import Collection, Mapping
from urllib.parse import quote, urlencode

from aiohttp import hdrs, web


class Links:
    """Addresses relative to the page that answers one request."""

    def __init__(self, request: web.Request) -> None:
        self.query: Mapping[str, str] = {name: request.query[name] for name in request.query}
        self._path = request.rel_url.raw_path.removeprefix("/")
        self._root = "../" * self._path.count("/") or "./"

    def to(self, *segments: str, **query: object) -> str:
        """A page of this site. Each segment may hold any text."""
        return self.to_path("/".join(quote(segment, safe="") for segment in segments) + _query_string(query))

    def to_path(self, path: str) -> str:
        """`path` is quoted already, and has no leading slash."""
        return self._root + path

    def to_section(self, path: str, keeps: Collection[str]) -> str:
        return self.to_path(path + _query_string({name: self.query.get(name) for name in keeps}))

    def here(self, changes: Mapping[str, object] | None = None) -> str:
        """This page with some parameters changed. None or an empty text leaves one out."""
        return self.to_path(self._path + _query_string({**self.query, **(changes or {})}))

    def at_start(self, changes: Mapping[str, object]) -> str:
        """Like `here`, but with every table back on its first page, for a change that gives them other rows."""
        pages = dict.fromkeys(name for name in self.query if name.rpartition("_")[2] == "page")
        return self.here({**pages, **changes})


def redirect(address: str) -> web.Response:
    return web.Response(status=303, headers={hdrs.LOCATION: address})


def _query_string(query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"?{urlencode(given, errors='replace')}" if given else ""
