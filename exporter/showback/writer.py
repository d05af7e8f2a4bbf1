"""Writes what pods held, on a connection and a thread of its own so that no bill ever waits for it."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Sequence
from operator import attrgetter

import structlog

from exporter.errors import InputError
from exporter.ledger.database import Database
from exporter.ledger.showback_days import write_held
from exporter.showback.holdings.journal import HeldSpan

# SQLite has one lock for all writers, which a transaction of this size holds for some tens of milliseconds.
_SPANS_AT_ONCE = 400
_ENTRIES_AT_ONCE = 20_000

log = structlog.get_logger()


class ShowbackWriter:
    def __init__(self, location: str | None) -> None:
        self.failure: str | None = None
        self._location = location
        self._database: Database | None = None
        self._turn = threading.Lock()

    async def write(self, spans: Sequence[HeldSpan]) -> bool:
        """Return whether all spans were written. A daemon thread writes, so a hung database cannot block the exit."""
        done = concurrent.futures.Future[bool]()
        done.set_running_or_notify_cancel()
        threading.Thread(
            target=lambda: done.set_result(self._attempt(spans)), name="showback", daemon=True
        ).start()
        return await asyncio.wrap_future(done)

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _attempt(self, spans: Sequence[HeldSpan]) -> bool:
        with self._turn:
            try:
                self._write(spans)
            except Exception as error:  # Whatever it was, the spans are offered again.
                if (failure := str(error) or repr(error)) != self.failure:
                    unexpected = not isinstance(error, InputError)
                    log.warning("cannot record showback; billing goes on", error=failure, exc_info=unexpected)
                self.failure = failure
                self.close()
                return False
            if self.failure:
                log.info("recording showback again")
            self.failure = None
            return True

    def _write(self, spans: Sequence[HeldSpan]) -> None:
        database = self._database = self._database or Database(self._location, "write", as_stored=True)
        chunk, entries = [], 0
        # All parts of a cluster are read together, so they are written together too.
        for number, span in enumerate(sorted(spans, key=attrgetter("subject.cluster_id")), 1):
            chunk.append(span)
            entries += len(span.levels) + len(span.changes)
            if len(chunk) == _SPANS_AT_ONCE or entries >= _ENTRIES_AT_ONCE or number == len(spans):
                with database.writing("showback") as connection:
                    write_held(connection, chunk)
                chunk, entries = [], 0
