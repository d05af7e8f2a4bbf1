"""Who may see the site: a client with a bearer token, or a browser that has traded one for cookies."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import parse_qsl, quote, unquote

from aiohttp import hdrs, web

from exporter.sources.live.reviews import GROUP
from exporter.web.access.ended_sessions import EndedSessions
from exporter.web.access.identity import (
    ANONYMOUS,
    IDENTITY,
    SESSION_SECONDS,
    Authenticator,
    FormAuthenticator,
    Identity,
    Right,
)
from exporter.web.errors import RequestError
from exporter.web.links import Links, redirect
from exporter.web.pages import is_browser, is_scrape, render

_FORM_COOKIE = "hypershift_exporter_form"
_PROXY_SIGN_OUT = "oauth2/sign_out"
_CHALLENGE = {hdrs.WWW_AUTHENTICATE: "Bearer"}
_IN_ADDRESSES = "%!$&'()*+,;=:@/?"

_Attempt = Callable[[Right, str], Awaitable[Identity | None]]


class SignIn:
    """Identifies requests, and serves the sign-in form. With no authenticator, everybody is admitted."""

    def __init__(self, authenticators: Sequence[Authenticator]) -> None:
        self._authenticators = authenticators
        self._of_form = [
            authenticator for authenticator in authenticators if isinstance(authenticator, FormAuthenticator)
        ]
        self._has_proxy = len(self._of_form) < len(authenticators)
        self._ended = EndedSessions()

    def routes(self) -> list[web.RouteDef]:
        # These stay at the top level, because the browser takes the cookie's path from their address.
        return [
            web.get("/sign-in", self._show_form),
            web.post("/sign-in", self._sign_in),
            web.post("/sign-out", self._sign_out),
        ]

    async def identify(self, request: web.Request, right: Right) -> Identity | None:
        """Return the first identity that has the right, or else one that lacks it, and note it in the request."""
        identity = (
            ANONYMOUS if not self._authenticators else await _best(self._attempts(request), request, right)
        )
        if identity:
            request[IDENTITY] = identity
        return identity

    def _attempts(self, request: web.Request) -> Iterator[_Attempt]:
        """Yield each way to identify the request. A proxy may add a token to a browser's cookies, so both count."""
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        for authenticator in self._authenticators:
            if isinstance(authenticator, FormAuthenticator):
                yield partial(self._unless_ended, partial(authenticator.identify_session, request.cookies))
            if scheme.lower() == "bearer":
                yield partial(self._unless_ended, partial(authenticator.identify_token, token.strip()))

    async def _unless_ended(self, attempt: _Attempt, right: Right, client: str) -> Identity | None:
        identity = await attempt(right, client)
        return None if identity is None or identity in self._ended else identity

    async def refuse(self, request: web.Request, identity: Identity | None, right: Right) -> web.Response:
        """The refusal. A browser gets the form in its body, and so keeps its address."""
        if is_browser(request) and not is_scrape(request):
            # The query is kept as it came: to the API, an empty parameter is not an absent one.
            target = quote(request.rel_url.raw_path_qs.removeprefix("/"), _IN_ADDRESSES, errors="replace")
            if identity:
                return await self._form(request, target, 403, _lacks(identity, right))
            return await self._form(request, target, 401)
        if identity:
            return web.Response(status=403, text=f"{_lacks(identity, right)}\n")
        return web.Response(status=401, text="a valid bearer token is required\n", headers=_CHALLENGE)

    async def _show_form(self, request: web.Request) -> web.Response:
        identity = await self.identify(request, "accounts")
        if identity and identity.has("accounts"):
            return redirect(Links(request).to())
        return await self._form(request, "", 200)

    async def _sign_in(self, request: web.Request) -> web.Response:
        if not self._authenticators:
            return redirect(Links(request).to())
        self._refuse_other_sites(request)
        try:
            fields = dict(parse_qsl((await request.read()).decode(), errors="strict"))
        except (ConnectionError, UnicodeError):
            raise RequestError(400, "the form was cut short, or is not UTF-8") from None
        target, token = _own_page(fields.get("next", "")), fields.get("token", "").strip()
        cookies: dict[str, str] = {}

        async def attempt(authenticator: FormAuthenticator, right: Right, client: str) -> Identity | None:
            identity = await authenticator.identify_token(token, right, client)
            if identity and identity.has(right):
                cookies.update(authenticator.session_cookies(token))
            return identity

        try:
            if identity := await _best(
                [partial(attempt, authenticator) for authenticator in self._of_form], request, "accounts"
            ):
                request[IDENTITY] = identity
            if cookies:
                return self._with_session(request, target, cookies)
        except RequestError as error:  # An error page would lose the target.
            response = await self._form(request, target, error.status, error.text)
            response.headers.update(error.headers)
            return response
        if identity:
            return await self._form(request, target, 403, _lacks(identity, "accounts"))
        return await self._form(request, target, 401, "That token is wrong, or has expired")

    async def _sign_out(self, request: web.Request) -> web.Response:
        if self._authenticators:
            self._refuse_other_sites(request)
        # The proxy must drop its cookie even if the token in it is refused now, since a refresh may fix that.
        target = _PROXY_SIGN_OUT if self._has_proxy and hdrs.AUTHORIZATION in request.headers else "sign-in"
        for attempt in self._attempts(request):
            with contextlib.suppress(RequestError):  # The browser still loses its cookies.
                if identity := await attempt("accounts", request.remote or ""):
                    request[IDENTITY] = identity
                    self._ended.add(identity)
        return self._with_session(request, target, {})

    def _with_session(self, request: web.Request, target: str, cookies: Mapping[str, str]) -> web.Response:
        """A redirect that leaves the browser with just these cookies of ours."""
        response = redirect(Links(request).to_path(target))
        for name in self._session_cookies(request):
            _set_cookie(request, response, name, "", 0)
        for name, value in cookies.items():
            _set_cookie(request, response, name, value, SESSION_SECONDS)
        return response

    def _session_cookies(self, request: web.Request) -> list[str]:
        ours = "|".join(authenticator.cookie_name for authenticator in self._of_form)
        return [name for name in request.cookies if ours and re.fullmatch(f"({ours})(_[0-9])?", name)]

    def _refuse_other_sites(self, request: web.Request) -> None:
        """Refuse a form that another site sent. Comparing Origin with Host would not do, since proxies rewrite Host."""
        if site := request.headers.get("Sec-Fetch-Site"):
            is_own = site in ("same-origin", "none")
        else:
            # Over plain HTTP browsers leave that header out, but send SameSite cookies only with our own posts.
            # A proxy adds its token only for such a cookie.
            has_cookie = _FORM_COOKIE in request.cookies or bool(self._session_cookies(request))
            is_own = has_cookie or hdrs.AUTHORIZATION in request.headers or hdrs.ORIGIN not in request.headers
        if not is_own:
            advice = "Use the form on this site, with cookies allowed."
            raise RequestError(403, "this form was sent from another site", advice)

    async def _form(self, request: web.Request, target: str, status: int, problem: str = "") -> web.Response:
        response = await render(
            request,
            "sign_in.html",
            status=status,
            target=target,
            problem=problem,
            advice=[authenticator.advice for authenticator in self._of_form],
            has_proxy=self._has_proxy,
        )
        if status == 401:
            response.headers.update(_CHALLENGE)
        # It holds nothing secret, and the form may be shown at any depth, so it is for the whole host.
        response.set_cookie(_FORM_COOKIE, "1", path="/", httponly=True, samesite="Strict")
        return response


async def _best(attempts: Iterable[_Attempt], request: web.Request, right: Right) -> Identity | None:
    """Return the first identity that has the right, or else one that lacks it, if any.

    An authenticator that cannot tell keeps no other from admitting.
    """
    known, failure = None, None
    for attempt in attempts:
        try:
            identity = await attempt(right, request.remote or "")
        except RequestError as error:
            failure = error
            continue
        if identity and identity.has(right):
            return identity
        known = known or identity
    if failure and not known:
        try:
            raise failure
        finally:
            failure = None  # Its traceback holds this frame, and full collections are rare here.
    return known


def _lacks(identity: Identity, right: Right) -> str:
    if right == "accounts" and identity.session and identity.session.is_of_proxy:
        return f"the user {identity.name} is in no group that may see an account"
    return f"the user {identity.name} may not get {right}.{GROUP}"


def _set_cookie(request: web.Request, response: web.Response, name: str, value: str, max_age: int) -> None:
    # With no path, the browser confines the cookie to whatever prefix it sees the site under.
    response.set_cookie(
        name, value, max_age=max_age, path="", httponly=True, samesite="Lax", secure=_is_https(request)
    )


def _is_https(request: web.Request) -> bool:
    """Whether the browser uses HTTPS, by its Origin or else by what proxies say."""
    if "://" in (origin := request.headers.get(hdrs.ORIGIN, "")):
        return origin.startswith("https://")
    forwarded = [hop.get("proto", "") for hop in request.forwarded]
    forwarded += request.headers.get(hdrs.X_FORWARDED_PROTO, "").split(",")
    return request.secure or "https" in (scheme.strip().lower() for scheme in forwarded)


def _own_page(target: str) -> str:
    """The target if it stays below the site's root, and else the first page."""
    segments = unquote(target.partition("?")[0]).split("/")
    is_plain = re.fullmatch(r"[\w.~%!$&'()*+,;=:@/?-]{0,4000}", target, re.ASCII)
    return target if is_plain and all(segments[:-1]) and {".", ".."}.isdisjoint(segments) else ""
