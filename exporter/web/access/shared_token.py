"""`--auth-token-file`: one token that admits to everything.

A session is an expiry time and a nonce, signed with the token. So it holds on any replica until the token changes.
"""

import hashlib
import hmac
import json
import re
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import evolve

from exporter.errors import InputError
from exporter.service.watched_files import WatchedFiles
from exporter.web.access.identity import SESSION_SECONDS, Identity, Right, Session
from exporter.web.errors import RequestError

_HOLDER = Identity("the holder of --auth-token-file")
_SESSION = re.compile(r"(([0-9]{1,12})\.[0-9a-f]{16})\.[0-9a-f]{64}")


class SharedToken(WatchedFiles):
    """The token from a file. Nobody is admitted until the file has been loaded."""

    advice = "Enter the token that this exporter reads from its `--auth-token-file`."

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._digest = b""
        super().__init__("bearer token", path)

    @property
    def cookie_name(self) -> str:
        """A name that depends on the token, since exporters on different ports of one host share cookies."""
        return f"hypershift_exporter_{self._sign('cookie name')[:8]}"

    async def identify_token(self, token: str, right: Right, client: str) -> Identity | None:
        self._require_loaded()
        # Digests are of one length, so the time taken does not even tell the token's.
        offered = hashlib.sha256(token.encode(errors="surrogateescape")).digest()
        return _HOLDER if hmac.compare_digest(offered, self._digest) else None

    async def identify_session(
        self, cookies: Mapping[str, str], right: Right, client: str
    ) -> Identity | None:
        match = _SESSION.fullmatch(cookies.get(self.cookie_name, ""))
        if not match:
            return None
        self._require_loaded()  # Anyone could sign with an empty key.
        is_genuine = hmac.compare_digest(match[0], self._session(match[1]))
        if not is_genuine or self._clock() >= (expiry := int(match[2])):
            return None
        return evolve(_HOLDER, session=Session.of(match[0], expiry))

    def session_cookies(self, token: str) -> Mapping[str, str]:
        expiry = int(self._clock()) + SESSION_SECONDS
        return {self.cookie_name: self._session(f"{expiry}.{secrets.token_hex(8)}")}

    def _session(self, content: str) -> str:
        return f"{content}.{self._sign(f'session {content}')}"

    def _sign(self, message: str) -> str:
        """Sign a message with the token, so that every replica gives the same signature."""
        return hmac.new(self._digest, message.encode(), hashlib.sha256).hexdigest()

    def _require_loaded(self) -> None:
        if not self._digest:
            raise RequestError(503, f"the token cannot be checked: {self.failure and self.failure.cause}")

    def _load(self, content: bytes) -> None:
        try:
            token = content.decode(json.detect_encoding(content)).strip()
        except UnicodeError:
            token = ""
        if not token or "\n" in token or "\0" in token:
            raise InputError(f"{self._paths[0]} must hold a token on one line, in UTF-8")
        self._digest = hashlib.sha256(token.encode()).digest()
