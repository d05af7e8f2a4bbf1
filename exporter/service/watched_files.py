"""Files that a running process loads again when they change."""

import asyncio
from abc import ABC, abstractmethod
from pathlib import Path

import structlog
from attrs import frozen

from exporter.errors import InputError
from exporter.faults import log_fault

log = structlog.get_logger()
_CHECK_EVERY = 1


@frozen
class LoadFailure:
    cause: str
    keeps_earlier: bool  # Otherwise nothing has been loaded at all.


class WatchedFiles(ABC):
    """Loads on creation, and never raises, since no file may stop the recording of usage. See `failure`."""

    _reloads_on_thread = False

    def __init__(self, what: str, *paths: Path) -> None:
        self._what = what
        self._paths = paths
        self._judged: int | None = None  # a hash of the contents, so that no secret is kept
        self._last_read: int | None = None
        self._has_loaded = False
        self.failure: LoadFailure | None = None
        self.check(at_once=True)

    @abstractmethod
    def _load(self, content: bytes, /) -> None:
        """Put the files in force, or raise InputError and change nothing. `content` is the first file's."""

    async def keep_current(self) -> None:
        logged = None
        while True:
            if self.failure and self.failure != logged:
                if self.failure.keeps_earlier:
                    log.warning(f"keeping the old {self._what}", error=self.failure.cause)
                else:
                    log.error(f"running without a {self._what}", error=self.failure.cause)
            logged = self.failure
            await asyncio.sleep(_CHECK_EVERY)
            has_changed = await asyncio.to_thread(self.check) if self._reloads_on_thread else self.check()
            if has_changed:
                log.info(f"reloaded the {self._what}")

    def check(self, *, at_once: bool = False) -> bool:
        """Load changed files, and return whether it did. Two checks must read the same: half a file is often valid."""
        before, self._last_read = self._last_read, None
        try:
            if not at_once and any(map(Path.is_fifo, self._paths)):  # A pipe can be read only once.
                return False
            # Contents are compared, since a swapped link or a copy that keeps its time may change nothing else.
            contents = tuple(map(Path.read_bytes, self._paths))
            self._last_read = read = hash(contents)
            if read == self._judged or not (at_once or read == before):
                return False
            self._judged = read
            self._load(contents[0])
        except OSError as error:
            self._judged = None  # A file that comes back as it was ends the failure.
            cause = f"cannot read the {self._what} {error.filename or self._paths[0]}: {error.strerror}"
        except InputError as error:
            cause = str(error)
        except Exception as fault:
            cause = f"the {self._what} {self._paths[0]} could not be loaded: {log_fault(fault)}"
        else:
            self._has_loaded, self.failure = True, None
            return True
        self.failure = LoadFailure(cause, keeps_earlier=self._has_loaded)
        return False
