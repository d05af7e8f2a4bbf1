"""Secrets in files, which are loaded again when they change."""

import asyncio
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path

import structlog

from exporter.errors import InputError

log = structlog.get_logger()
_CHECK_EVERY = 1


class WatchedFiles:
    """Loads at once. After a failure, whatever was loaded before stays in use, and `failure` has the cause."""

    def __init__(self, what: str, paths: Sequence[Path], load: Callable[[], None]) -> None:
        self._what = what
        self._paths = paths
        self._load = load
        self._loaded_state: object = None
        self.failure: str | None = None
        self._load_if_changed()

    async def keep_current(self) -> None:
        logged = None
        while True:
            if self.failure and self.failure != logged:
                if self._loaded_state:
                    log.warning(f"keeping the old {self._what}", error=self.failure)
                else:
                    log.error(f"refusing clients until the {self._what} can be loaded", error=self.failure)
            logged = self.failure
            await asyncio.sleep(_CHECK_EVERY)
            if self._load_if_changed():
                log.info(f"reloaded the {self._what}")

    def _load_if_changed(self) -> bool:
        self.failure = None
        try:
            state = [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in map(Path.stat, self._paths)]
            if state != self._loaded_state:
                self._load()
                self._loaded_state = state
                return True
        except OSError as error:
            self.failure = f"cannot read the {self._what} {error.filename or ''}: {error.strerror}"
        except InputError as error:
            self.failure = str(error)
        return False


class Certificate:
    """Every handshake fails until its files have been loaded."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._paths = certificate, key
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.files = WatchedFiles("TLS certificate", self._paths, self._load)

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
