"""The sessions that were signed out of on this server. Other replicas do not learn of them."""

import time

from exporter.web.access.identity import Identity

MOST_OF_ONE_USER = 1000  # Signing out again and again revives only a user's own sessions.


class EndedSessions:
    def __init__(self) -> None:
        self._by_user: dict[str, dict[bytes, float]] = {}

    def __contains__(self, identity: Identity) -> bool:
        return identity.session is not None and identity.session.digest in self._by_user.get(
            _user(identity), ()
        )

    def add(self, identity: Identity) -> None:
        if identity.session:
            now, earlier = time.time(), self._by_user.get(_user(identity), {})
            kept = [(digest, expiry) for digest, expiry in earlier.items() if now < expiry]
            kept.append((identity.session.digest, identity.session.expires_at))
            self._by_user[_user(identity)] = dict(kept[-MOST_OF_ONE_USER:])


def _user(identity: Identity) -> str:
    return identity.uid or identity.name
