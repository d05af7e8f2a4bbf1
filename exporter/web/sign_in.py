"""Who may see the site: a client with the bearer token, or a browser that has traded the token for a cookie.

The cookie is an expiry time signed with the token. So no replica stores anything, and a new token ends every session.
"""

import hmac
import re
import time
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote

from aiohttp import hdrs, web

from exporter.web.links import Links, redirect
from exporter.web.pages import SIGNED_IN, is_for_machines, render
from exporter.web.problems import RequestError
from exporter.web.security import BearerToken

SESSION_SECONDS = 12 * 3600
_FORM_COOKIE = "hypershift_exporter_form"
_SESSION = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")
_CHALLENGE = {hdrs.WWW_AUTHENTICATE: "Bearer"}


class SignIn:
    """Without a token, everybody is admitted."""

    def __init__(self, token: BearerToken | None, clock: Callable[[], float] = time.time) -> None:
        self._token = token
        self._clock = clock

    def routes(self) -> list[web.RouteDef]:
        # These stay at the top level, because the browser takes the cookie's path from their address.
        return [
            web.get("/sign-in", self._show_form),
            web.post("/sign-in", self._sign_in),
            web.post("/sign-out", self._sign_out),
        ]

    def admits(self, request: web.Request) -> bool:
        if not self._token:
            return True
        if self._has_session(request, self._token):
            request[SIGNED_IN] = True
            return True
        return self._token.admits(request.headers.get(hdrs.AUTHORIZATION, ""))

    async def refuse(self, request: web.Request) -> web.Response:
        """Always 401. A browser gets the form in its body, and so keeps its address."""
        if is_for_machines(request):
            return web.Response(status=401, text="a valid bearer token is required\n", headers=_CHALLENGE)
        return await _form(request, Links(request).own_path(), status=401)

    async def _show_form(self, request: web.Request) -> web.Response:
        return redirect(request, "") if self.admits(request) else await _form(request, "")

    async def _sign_in(self, request: web.Request) -> web.Response:
        token = self._token
        if not token:
            return redirect(request, "")
        _refuse_other_sites(request, token)
        fields = dict(parse_qsl((await request.read()).decode(errors="replace")))
        target = _own_page(fields.get("next", ""))
        if not token.matches(fields.get("token", "")):
            return await _form(request, target, status=401, was_refused=True)
        expiry = str(int(self._clock()) + SESSION_SECONDS)
        response = redirect(request, target)
        session = f"{expiry}.{_signature(token, expiry)}"
        _set_cookie(request, response, _session_cookie(token), session, SESSION_SECONDS)
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = redirect(request, "sign-in")
        if self._token:
            _refuse_other_sites(request, self._token)
            _set_cookie(request, response, _session_cookie(self._token), "", 0)
        return response

    def _has_session(self, request: web.Request, token: BearerToken) -> bool:
        match = _SESSION.fullmatch(request.cookies.get(_session_cookie(token), ""))
        if not match:
            return False
        return hmac.compare_digest(match[2], _signature(token, match[1])) and self._clock() < int(match[1])


async def _form(
    request: web.Request, target: str, *, status: int = 200, was_refused: bool = False
) -> web.Response:
    response = await render(request, "sign_in.html", status=status, target=target, was_refused=was_refused)
    if status == 401:
        response.headers.update(_CHALLENGE)
    # It holds nothing secret, and the form may be shown at any depth, so it is for the whole host.
    response.set_cookie(_FORM_COOKIE, "1", path="/", httponly=True, samesite="Strict")
    return response


def _signature(token: BearerToken, expiry: str) -> str:
    return token.sign(f"session until {expiry}")


def _session_cookie(token: BearerToken) -> str:
    """Ports share cookies, so exporters with different tokens on one host need different names."""
    return f"hypershift_exporter_{token.sign('cookie name')[:8]}"


def _set_cookie(request: web.Request, response: web.Response, name: str, value: str, max_age: int) -> None:
    # With no path, the browser confines the cookie to whatever prefix it sees the site under.
    response.set_cookie(
        name, value, max_age=max_age, path="", httponly=True, samesite="Lax", secure=_is_https(request)
    )


def _is_https(request: web.Request) -> bool:
    """At the browser's end, whatever lies between. Its own word comes first."""
    if "://" in (origin := request.headers.get(hdrs.ORIGIN, "")):
        return origin.startswith("https://")
    forwarded = [each.get("proto", "") for each in request.forwarded]
    forwarded += request.headers.get(hdrs.X_FORWARDED_PROTO, "").split(",")
    return request.secure or "https" in (each.strip().lower() for each in forwarded)


def _refuse_other_sites(request: web.Request, token: BearerToken) -> None:
    """Comparing Origin with Host would not do, since proxies rewrite Host."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site in ("same-origin", "none")
    else:
        # Over plain HTTP browsers leave that header out, but send SameSite cookies only with our own posts.
        has_cookie = not request.cookies.keys().isdisjoint((_FORM_COOKIE, _session_cookie(token)))
        is_own = has_cookie or hdrs.ORIGIN not in request.headers
    if not is_own:
        advice = "Use the form on this site, with cookies allowed."
        raise RequestError(403, "this form was sent from another site", advice)


def _own_page(target: str) -> str:
    """The target if it stays below the site's root, and else the first page."""
    segments = unquote(target.partition("?")[0]).split("/")
    is_plain = re.fullmatch(r"[\w.~%!$&'()*+,;=:@/?-]{0,4000}", target, re.ASCII)
    return target if is_plain and all(segments[:-1]) and {".", ".."}.isdisjoint(segments) else ""
