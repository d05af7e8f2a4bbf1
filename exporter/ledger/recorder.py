"""Records the fleet for `serve`, from a thread of its own."""

import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import structlog
from attrs import frozen
from sqlalchemy import Connection

from exporter.errors import InputError, NoLedgerError, UnavailableError
from exporter.ledger.database import Database, Opener, created_at, is_outdated
from exporter.ledger.items import ItemTable
from exporter.ledger.machine_days import Recalled, write_rolls
from exporter.ledger.objects import refuse_dump_among_live_clusters
from exporter.ledger.rollups import due_clusters
from exporter.ledger.writing import Replica, record
from exporter.metering.history import Mark
from exporter.metering.snapshots import Snapshot
from exporter.metering.tracker import Tracker
from exporter.model.text import storable

# With the few seconds that a confirmation lags, a crash loses under 10 s of observations.
COMMIT_EVERY_SECONDS = 5.0
# A commit takes milliseconds, or waits some seconds for another writer. One this slow counts as an outage.
_STUCK_AFTER_SECONDS = 20
# Well inside the 30 s that Kubernetes gives a pod to stop.
_FINAL_COMMIT_SECONDS = 8
_COMMITS_BETWEEN_LOOKS = 12

log = structlog.get_logger()


@frozen
class Health:
    up: bool
    writes: int
    write_errors: int
    pending_intervals: int
    dropped_intervals: int
    last_commit_at: float | None
    created_at: int | None


class Recorder:
    """Commits observations in the background. Only the constructor and `close` wait for the database."""

    def __init__(
        self,
        location: str | None,
        commit_every: float = COMMIT_EVERY_SECONDS,
        *,
        of_dump: bool = False,
        opener: Opener = Database,
    ) -> None:
        self._location = location
        self._opener = opener
        self.is_migrating = False
        self.clusters_due = 0  # to be rolled up
        self._commit_every = commit_every
        self._id = secrets.randbits(63)
        self._tracker = Tracker()
        self._lock = threading.Lock()  # guards the tracker, and is never held during I/O
        self._stopping = threading.Event()
        self._database: Database | None = None
        self._items: ItemTable | None = None
        self._created_at: int | None = None
        self._recalled: Mapping[str, Sequence[Mark]] | None = None  # None until it is loaded
        self._failure: str | None = None
        self._writes = 0
        self._write_errors = 0
        self._last_commit_at: float | None = None
        self._busy_since: float | None = None
        try:
            if of_dump:
                _refuse_live_ledger(location)
            self._connect()
        except UnavailableError as error:
            self._note_failure(error)
            self._disconnect()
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

    def take_recalled(self) -> Mapping[str, Sequence[Mark]]:
        """The machines' history from before this process, by uid. It is given once, after the ledger is reached."""
        with self._lock:
            if not (recalled := self._recalled):
                return {}
            self._recalled = {}
        return recalled

    def health(self) -> Health:
        busy_since = self._busy_since
        stuck = busy_since is not None and time.monotonic() - busy_since > _STUCK_AFTER_SECONDS
        up = self._failure is None and not stuck
        with self._lock:
            # While commits work, an interval that is still growing is not waiting for anything.
            pending = self._tracker.finished_count + (0 if up else self._tracker.open_count)
            dropped = self._tracker.dropped
        return Health(
            up, self._writes, self._write_errors, pending, dropped, self._last_commit_at, self._created_at
        )

    def close(self) -> None:
        """Commit what is left, or give up after a few seconds. Raise InputError if anything was lost."""
        self._stopping.set()
        self._thread.join(_FINAL_COMMIT_SECONDS)
        with self._lock:
            unwritten = self._tracker.batch()
        observations = unwritten.observations if unwritten else ()
        waiting = sum(observation.start < observation.end for observation in observations)
        if lost := waiting + self._tracker.dropped:
            cause = self._failure or ("it did not answer in time" if waiting else "it was away for too long")
            raise InputError(
                f"{lost} of the recorded intervals did not reach the ledger and are lost: {cause}"
            )

    def _run(self) -> None:
        while not self._stopping.wait(self._commit_every):
            self._attempt(final=False)
        self._attempt(final=True)
        if self._failure:  # It may have failed only because its connection had gone stale.
            self._attempt(final=True)
        self._disconnect()

    def _attempt(self, final: bool) -> None:
        self._busy_since = time.monotonic()
        try:
            self._commit(final)
        except Exception as error:  # Whatever it was, the intervals are kept for the next attempt.
            self._note_failure(error)
            self._disconnect()
        self._busy_since = None

    def _commit(self, final: bool) -> None:
        database = self._connect()
        with self._lock:
            batch = self._tracker.batch()
        if batch:
            replica = None if final else Replica(self._id, batch.until)
            management_id = storable(batch.management_id)
            with database.writing() as connection:
                items = self._items = self._items or ItemTable(connection)
                written = record(connection, batch.observations, management_id, batch.census, replica, items)
                write_rolls(connection, batch.rolls)
                if self._writes % _COMMITS_BETWEEN_LOOKS == _COMMITS_BETWEEN_LOOKS - 1:
                    self._look_for_upkeep(connection)
            with self._lock:
                self._tracker.acknowledge(batch, written.until)
            self._writes += 1
            self._last_commit_at = time.time()
        if self._failure:
            log.info("the ledger is writable again")
        self._failure = None

    def _look_for_upkeep(self, connection: Connection) -> None:
        self.is_migrating = is_outdated(connection)
        self.clusters_due = len(due_clusters(connection, int(time.time())))

    def _note_failure(self, error: Exception) -> None:
        self._write_errors += 1
        failure = str(error) or repr(error)
        if failure != self._failure:
            unexpected = not isinstance(error, InputError)
            log.error("cannot write the ledger; intervals wait in memory", error=failure, exc_info=unexpected)
        self._failure = failure

    def _connect(self) -> Database:
        if self._database is None:
            # A ledger that has vanished must not be replaced by an empty one, which would look healthy.
            self._database = self._opener(self._location, "write" if self._created_at else "create")
            if self._database.is_new:
                log.warning("there was no ledger, so an empty one was begun", ledger=self._database.label)
            with self._database.reading() as connection:
                self._created_at = created_at(connection)
                if is_outdated(connection):
                    self._look_for_upkeep(connection)
                if self._recalled is None:
                    self._recalled = Recalled(connection)
        return self._database

    def _disconnect(self) -> None:
        self._items = None  # it may know items that were rolled back
        if self._database:
            self._database.close()
            self._database = None


def _refuse_live_ledger(location: str | None) -> None:
    """Refuse to record a dump in a ledger of live clusters. It only reads, so a refused ledger is not migrated."""
    with (
        suppress(NoLedgerError),
        Database(location, "read_unchecked", as_stored=True) as database,
        database.reading() as connection,
    ):
        refuse_dump_among_live_clusters(connection)
