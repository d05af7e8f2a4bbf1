"""When sessions end, by age or by signing out. Only this process knows: not another replica, nor the next start."""

import time
from collections.abc import Sequence

from exporter.web.access.identity import SESSION_SECONDS, Identity, Session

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


class ProxySessions:
    """Sessions that last SESSION_SECONDS from their first token. An expired one is kept, or it would begin again."""

    def __init__(self) -> None:
        self._by_user: dict[str, dict[str, Session]] = {}

    def find_or_begin(self, user: str, marks: Sequence[str], now: float) -> Session:
        """The session of the first mark. The other marks lead to it from now on, for tokens that lack the first."""
        known = self._by_user.setdefault(user, {})
        session = known.get(marks[0]) or Session.of(marks[0], now + SESSION_SECONDS, is_of_proxy=True)
        known.update(dict.fromkeys(marks, session))
        while len(known) > MOST_OF_ONE_USER:
            del known[next(iter(known))]
        return session


def _user(identity: Identity) -> str:
    return identity.uid or identity.name
