"""What every way to sign in has in common."""

from collections.abc import Mapping
from typing import Literal, Protocol

from aiohttp import web
from attrs import frozen

# Each is also the name of a resource in Kubernetes RBAC.
Right = Literal["metrics", "accounts"]
SESSION_SECONDS = 12 * 3600


@frozen
class Identity:
    name: str
    # A right that was not asked about may be absent.
    rights: frozenset[Right] = frozenset(("metrics", "accounts"))


ANONYMOUS = Identity("anonymous")
IDENTITY = web.RequestKey("identity", Identity)  # set on every request that was admitted


class Authenticator(Protocol):
    """A way to sign in. It answers None for what it does not know, and raises RequestError if it cannot tell."""

    @property
    def advice(self) -> str:
        """Tells a person at the form which token to enter."""

    @property
    def cookie_name(self) -> str:
        """Its session is in the cookie of this name, or in several that end in _0, _1 and so on."""

    async def identify_token(self, token: str, right: Right, client: str) -> Identity | None: ...

    async def identify_session(
        self, cookies: Mapping[str, str], right: Right, client: str
    ) -> Identity | None: ...

    def session_cookies(self, token: str) -> Mapping[str, str]:
        """The cookies with which any replica will admit the holder of a token that was just accepted."""
