"""TLS and the bearer token, both reloaded when their files change."""

import asyncio
import hashlib
import hmac
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from exporter.errors import InputError

log = structlog.get_logger()
_CHECK_EVERY = 1


class Certificate:
    def __init__(self, certificate: Path, key: Path) -> None:
        self._paths = certificate, key
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._watcher = _FileWatcher("TLS certificate", self._paths, self._load)

    async def keep_current(self) -> None:
        await self._watcher.run()

    def _load(self) -> None:
        # A scratch context goes first: a certificate that does not match its key would spoil the live one.
        for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.context):
            try:
                context.load_cert_chain(*self._paths, password="")
            except ssl.SSLError as error:
                cause = error.reason or "not unencrypted PEM"
                raise InputError(
                    f"{' and '.join(map(str, self._paths))} are not a certificate and its key: {cause}"
                ) from None


class BearerToken:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._digest = b""
        self._watcher = _FileWatcher("bearer token", [path], self._load)

    async def keep_current(self) -> None:
        await self._watcher.run()

    def admits(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        return self.matches(token) and scheme.lower() == "bearer"

    def matches(self, token: str) -> bool:
        # Digests are of one length, so the time taken does not even tell the token's.
        offered = hashlib.sha256(token.strip().encode(errors="surrogateescape")).digest()
        return hmac.compare_digest(offered, self._digest)

    def sign(self, message: str) -> str:
        """Every process that has this token gives the same signature, and no other can."""
        return hmac.new(self._digest, message.encode(), hashlib.sha256).hexdigest()

    def _load(self) -> None:
        token = self._path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()
        if not token or b"\n" in token or b"\0" in token:
            raise InputError(f"{self._path} must hold a token on one line, in UTF-8")
        self._digest = hashlib.sha256(token).digest()


class _FileWatcher:
    """Loads at once, which may raise InputError. After a later failure, what was loaded stays in use."""

    def __init__(self, what: str, paths: Sequence[Path], load: Callable[[], None]) -> None:
        self._what = what
        self._paths = paths
        self._load = load
        self._seen: object = None
        self._reload_if_changed()

    async def run(self) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            try:
                if self._reload_if_changed():
                    log.info(f"reloaded the {self._what}")
                complaint = ""
            except InputError as error:
                if str(error) != complaint:
                    log.warning(f"keeping the old {self._what}", error=(complaint := str(error)))

    def _reload_if_changed(self) -> bool:
        try:
            state = [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, self._paths)]
            if state == self._seen:
                return False
            self._load()
        except OSError as error:
            raise InputError(
                f"cannot read the {self._what} {error.filename or ''}: {error.strerror}"
            ) from None
        self._seen = state
        return True
