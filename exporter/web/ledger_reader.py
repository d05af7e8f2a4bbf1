"""The one way in which a request reads the ledger: in another process, few at once, and within limits."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from exporter.errors import CorruptError, InputError, UnavailableError
from exporter.fleet.budget import in_units
from exporter.service.workers import WorkerEndedError, WorkerFaultError, Workers
from exporter.web.errors import RequestError, bug
from exporter.web.request_queue import RequestQueue

if TYPE_CHECKING:
    from sqlalchemy import Connection

Result = TypeVar("Result")
DEFAULT_MEMORY = 384 * 2**20


class UnreadableError(RequestError):
    def __init__(self, cause: str) -> None:
        super().__init__(503, f"the ledger cannot be read: {cause}")


class TooMuchError(RequestError):
    """The read ran out of time or memory, or its answer is too large. A smaller question may succeed."""


class LedgerReader:
    def __init__(
        self,
        location: str | None,
        workers: Workers | None = None,
        *,
        at_once: int = 3,
        waiting: int = 8,
        deadline: float = 20,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self.location = location
        self._deadline = deadline
        self._memory = memory
        self._workers = workers or Workers()
        # A read that got its place only just before the deadline would be wasted.
        self._gate = RequestQueue(
            "readers of the ledger", at_once=at_once, waiting=waiting, longest_wait=deadline / 2
        )

    async def read(
        self, job: Callable[["Connection"], Result], *, check: bool = True, deadline: float | None = None
    ) -> Result:
        """Run `job` in a worker, in one read-only transaction. `check` first looks for damage, as commands do.

        The job and its result must be picklable: a `partial` of a module's function, not a closure.
        This raises BusyError, UnreadableError or TooMuchError, or the job's own InputError or RequestError.
        """
        deadline = deadline or self._deadline
        try:
            async with asyncio.timeout(deadline), self._gate:
                read = partial(_run, self.location, job, deadline, check=check)
                return await self._workers.run(read, self._memory)
        except TimeoutError:
            raise TooMuchError(503, f"the ledger gave no answer within {deadline:g} s") from None
        except MemoryError:
            most = in_units(self._memory)
            message = f"the answer needs more memory than --max-query-memory allows, {most}, or than is left"
            raise TooMuchError(400, message) from None
        except WorkerFaultError as fault:
            raise bug(str(fault)) from None
        except WorkerEndedError:
            message = "the process that read the ledger ended, perhaps for want of memory"
            raise TooMuchError(503, message) from None


def _run(
    location: str | None, job: Callable[["Connection"], Result], deadline: float, *, check: bool
) -> Result:
    # SQLAlchemy is a third of the start-up time, and with --no-ledger is never needed.
    from exporter.ledger.database import Database

    with contextlib.ExitStack() as stack:
        try:
            database = stack.enter_context(Database(location, "read" if check else "read_unchecked"))
            connection = stack.enter_context(database.reading())
            if connection.dialect.name == "postgresql":  # There, a statement would outlive a killed worker.
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = {int(deadline * 1000)}")
        except InputError as error:
            raise UnreadableError(str(error)) from None
        try:
            return job(connection)
        except InputError as error:
            is_of_driver = isinstance(error.__cause__, connection.dialect.loaded_dbapi.Error)
            if is_of_driver or isinstance(error, CorruptError | UnavailableError):
                raise UnreadableError(str(error)) from None
            raise
