"""`--oidc-issuer`: a token that the issuer signed names a user, whose groups make them staff or a customer."""

import contextlib
import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
import structlog
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import Key

from exporter.web.access.connections import LONGEST_HEADER
from exporter.web.access.ended_sessions import ProxySessions
from exporter.web.access.identity import ALL_RIGHTS, SESSION_SECONDS, Identity, Right, Session
from exporter.web.access.issuer import Issuer
from exporter.web.access.viewers import Viewers

log = structlog.get_logger()

# No algorithm is symmetric, since the keys are public.
_ALGORITHMS = (
    "RS256",
    "RS384",
    "RS512",
    "PS256",
    "PS384",
    "PS512",
    "ES256",
    "ES384",
    "ES512",
    "EdDSA",
    "Ed25519",
)
_CLOCK_SKEW = 30
_GROUPS_LOGGED = 20


class _Origin(msgspec.Struct):
    iss: str


class OidcTokens:
    def __init__(
        self,
        issuer: Issuer,
        audiences: Collection[str],
        groups_claim: str,
        staff_groups: Collection[str],
        viewers: Viewers | None,
    ) -> None:
        self.issuer = issuer
        self._groups_claim = groups_claim
        self._staff_groups = frozenset(staff_groups)
        self.viewers = viewers
        self._sessions = ProxySessions()
        # Issuers put headers of their own beside the standard's.
        self._signatures = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        self._signatures.max_header_length = LONGEST_HEADER
        self._claims = jwt.JWTClaimsRegistry(
            leeway=_CLOCK_SKEW,
            iss={"essential": True, "value": issuer.url},
            aud={"essential": True, "values": list(audiences)},
            sub={"essential": True},
            exp={"essential": True},
        )

    async def identify_token(self, token: str, right: Right, client: str) -> Identity | None:
        if not (content := self._content_if_ours(token)):
            return None
        claims = self._verified(token, self.issuer.keys) or self._verified(
            token, await self.issuer.fresh_keys()
        )
        try:
            if not claims:
                raise ValueError("no key of the issuer has signed it")
            self._claims.validate(claims)
            session = self._session(claims, content)
        except (JoseError, ValueError, TypeError) as error:
            log.info("refusing an OIDC token", error=str(error))
            return None
        return self._identity(claims, session)

    def _content_if_ours(self, token: str) -> str | None:
        """The unverified payload if it names our issuer. This keeps other tokens from causing a fetch of keys."""
        try:
            payload = jws.extract_compact(token.encode(), registry=self._signatures).payload
            return (
                payload.decode()
                if msgspec.json.decode(payload, type=_Origin).iss == self.issuer.url
                else None
            )
        except (JoseError, ValueError, TypeError, RecursionError):
            return None

    def _verified(self, token: str, keys: Iterable[Key]) -> dict[str, Any] | None:
        """The claims, if any key has signed the token. All are tried, since an issuer need not name its key."""
        for key in keys:
            with contextlib.suppress(JoseError, ValueError, TypeError):
                return jwt.decode(token, key, registry=self._signatures).claims
        return None

    def _session(self, claims: Mapping[str, Any], content: str) -> Session:
        """The token's session. Raise ValueError if it is too old, since the proxy renews its own cookie for ever."""
        now, user = time.time(), str(claims["sub"])
        # A refreshed token keeps the auth_time of its sign-in. Some issuers leave out the nonce.
        marks = [f"{user} {name} {claims[name]}" for name in ("nonce", "auth_time") if claims.get(name)]
        if not marks:
            expires_at = max(claims["exp"] + _CLOCK_SKEW, now + SESSION_SECONDS)
            return Session.of(content, expires_at, is_of_proxy=True)
        session = self._sessions.find_or_begin(user, marks, now)
        if now >= session.expires_at:
            raise ValueError(f"its user signed in more than {SESSION_SECONDS // 3600} hours ago")
        return session

    def _identity(self, claims: Mapping[str, Any], session: Session) -> Identity:
        stated = claims.get(self._groups_claim)
        groups = [
            group for group in (stated if isinstance(stated, list) else [stated]) if isinstance(group, str)
        ]
        is_staff = not self._staff_groups.isdisjoint(groups)
        name = str(claims.get("email") or claims.get("preferred_username") or claims["sub"])
        accounts = self.viewers.accounts_of(groups) if self.viewers and not is_staff else frozenset()
        if not (is_staff or accounts):
            log.info("no group of this user is staff or a viewer", user=name, groups=groups[:_GROUPS_LOGGED])
        return Identity(name, ALL_RIGHTS if is_staff else frozenset(), accounts, str(claims["sub"]), session)
