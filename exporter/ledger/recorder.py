"""Records the fleet for `serve`, from a thread of its own."""

import secrets
import threading
import time
from collections.abc import Mapping

import structlog
from attrs import frozen

from exporter.errors import InputError
from exporter.ledger.rules.observations import storable
from exporter.ledger.rules.tracker import Tracker
from exporter.ledger.store.database import Database
from exporter.ledger.store.errors import UnavailableError
from exporter.ledger.store.writing import Replica, record
from exporter.model.metering import Snapshot

# With the few seconds that a confirmation lags, a crash loses under 10 s of observations.
COMMIT_EVERY_SECONDS = 5.0
# A commit takes milliseconds, or waits some seconds for `close`. One this slow counts as an outage.
_STUCK_AFTER_SECONDS = 20
# Well inside the 30 s that Kubernetes gives a pod to stop.
_FINAL_COMMIT_SECONDS = 8

log = structlog.get_logger()


@frozen
class Health:
    up: bool
    writes: int
    write_errors: int
    pending_intervals: int
    dropped_intervals: int
    last_commit_at: float | None


class Recorder:
    """Only the constructor and `close` wait for the database."""

    def __init__(self, location: str | None, commit_every: float = COMMIT_EVERY_SECONDS) -> None:
        self._location = location
        self._commit_every = commit_every
        self._id = secrets.randbits(63)
        self._tracker = Tracker()
        self._lock = threading.Lock()  # guards the tracker, and is never held during I/O
        self._stopping = threading.Event()
        self._database: Database | None = None
        self._failure: str | None = None
        self._writes = 0
        self._write_errors = 0
        self._last_commit_at: float | None = None
        self._busy_since: float | None = None
        try:
            self._database = Database(location, "create")
        except UnavailableError as error:
            self._note_failure(error)
        # A daemon, so that a database that hangs cannot keep the process from exiting.
        self._thread = threading.Thread(target=self._run, name="ledger", daemon=True)
        self._thread.start()

    @property
    def vcpu_seconds(self) -> Mapping[str, int]:
        """What this process has observed, by HostedCluster uid."""
        return self._tracker.vcpu_seconds

    def observe(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._tracker.observe(snapshot)

    def health(self) -> Health:
        busy_since = self._busy_since
        stuck = busy_since is not None and time.monotonic() - busy_since > _STUCK_AFTER_SECONDS
        up = self._failure is None and not stuck
        with self._lock:
            # While commits work, an interval that is still growing is not waiting for anything.
            pending = self._tracker.finished_count + (0 if up else self._tracker.open_count)
            dropped = self._tracker.dropped
        return Health(up, self._writes, self._write_errors, pending, dropped, self._last_commit_at)

    def close(self) -> None:
        """Commit what is left, or give up after a few seconds."""
        self._stopping.set()
        self._thread.join(_FINAL_COMMIT_SECONDS)
        with self._lock:
            unwritten = self._tracker.batch()
        if unwritten:
            log.error("the last intervals did not reach the ledger", intervals=len(unwritten.observations))

    def _run(self) -> None:
        while not self._stopping.wait(self._commit_every):
            self._attempt(final=False)
        self._attempt(final=True)
        if self._failure:  # perhaps only on a connection that had gone stale
            self._attempt(final=True)
        self._disconnect()

    def _attempt(self, final: bool) -> None:
        self._busy_since = time.monotonic()
        try:
            self._commit(final)
        except Exception as error:  # whatever it was, the intervals are kept for the next attempt
            self._note_failure(error)
            self._disconnect()
        self._busy_since = None

    def _commit(self, final: bool) -> None:
        self._database = self._database or Database(self._location, "create")
        with self._lock:
            batch = self._tracker.batch()
        if batch:
            replica = None if final else Replica(self._id, batch.until)
            management_id = storable(batch.management_id)
            with self._database.writing() as connection:
                written = record(connection, batch.observations, management_id, batch.census, replica)
            with self._lock:
                self._tracker.acknowledge(batch, written.until)
            self._writes += 1
            self._last_commit_at = time.time()
        if self._failure:
            log.info("the ledger is writable again")
        self._failure = None

    def _note_failure(self, error: Exception) -> None:
        self._write_errors += 1
        failure = str(error) or repr(error)
        if failure != self._failure:
            unexpected = not isinstance(error, InputError)
            log.error("cannot write the ledger; intervals wait in memory", error=failure, exc_info=unexpected)
        self._failure = failure

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None
