"""What every way to sign in has in common."""

import hashlib
from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from aiohttp import web
from attrs import frozen

from exporter.model.accounts import STAFF, Viewer

# Each is also the name of a resource in Kubernetes RBAC. Whoever has the right to all accounts is staff.
Right = Literal["metrics", "accounts"]
ALL_RIGHTS = frozenset[Right](("metrics", "accounts"))
SESSION_SECONDS = 12 * 3600


class Session(NamedTuple):
    """A browser's sign-in, which signing out ends."""

    digest: bytes
    expires_at: float  # After this, nothing need remember that it was ended.
    is_of_proxy: bool = False  # Then oauth2-proxy has a cookie of its own for it.

    @classmethod
    def of(cls, secret: str, expires_at: float, *, is_of_proxy: bool = False) -> "Session":
        return cls(hashlib.sha256(secret.encode()).digest(), expires_at, is_of_proxy)


@frozen
class Identity:
    name: str
    rights: frozenset[Right] = ALL_RIGHTS  # One that was not asked about may be absent.
    accounts: frozenset[str] = frozenset()  # of which it is a customer
    uid: str = ""  # A user may be able to choose the name, but not this.
    session: Session | None = None

    def has(self, right: Right) -> bool:
        """Whether the identity has the right, in full or for its own accounts."""
        return right in self.rights or (right == "accounts" and bool(self.accounts))

    @property
    def viewer(self) -> Viewer:
        return STAFF if "accounts" in self.rights else Viewer(self.accounts)


ANONYMOUS = Identity("anonymous")
IDENTITY = web.RequestKey("identity", Identity)  # who made the request, whether or not they were admitted
ADMITTED = web.RequestKey("admitted", bool)


def viewer_of(request: web.Request) -> Viewer:
    """The request's viewer. A stranger sees no account."""
    return request[IDENTITY].viewer if IDENTITY in request else Viewer(frozenset())


class Authenticator(Protocol):
    async def identify_token(self, token: str, right: Right, client: str) -> Identity | None:
        """Return None for a token that it does not know, and raise RequestError if it cannot tell."""


@runtime_checkable
class FormAuthenticator(Authenticator, Protocol):
    """An authenticator whose tokens a person can enter in the form, and trade for cookies."""

    @property
    def advice(self) -> str:
        """Tells a person at the form which token to enter."""

    @property
    def cookie_name(self) -> str:
        """The name of the session's cookie, or the prefix of several that end in _0, _1 and so on."""

    async def identify_session(
        self, cookies: Mapping[str, str], right: Right, client: str
    ) -> Identity | None: ...

    def session_cookies(self, token: str) -> Mapping[str, str]:
        """The cookies with which any replica will admit the holder of a token that was just accepted."""
