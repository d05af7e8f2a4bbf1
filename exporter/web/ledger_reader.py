"""The one way in which a request reads the ledger: off the event loop, few at once, and within a deadline."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from exporter.errors import InputError
from exporter.web.gate import Gate
from exporter.web.problems import RequestError

if TYPE_CHECKING:
    from sqlalchemy import Connection

Result = TypeVar("Result")


class UnreadableError(RequestError):
    def __init__(self, cause: str) -> None:
        super().__init__(503, f"the ledger cannot be read: {cause}")


class LedgerReader:
    def __init__(
        self, location: str | None, *, at_once: int = 3, waiting: int = 8, deadline: float = 20
    ) -> None:
        self._location = location
        self._deadline = deadline
        # A read that got its place only just before the deadline would be wasted.
        self._gate = Gate(
            "readers of the ledger", at_once=at_once, waiting=waiting, longest_wait=deadline / 2
        )

    async def read(
        self, job: Callable[["Connection"], Result], *, check: bool = True, deadline: float | None = None
    ) -> Result:
        """Run `job` on a thread, in one read-only transaction. `check` first looks for damage, as commands do.

        The job and its result must be picklable: a `partial` of a module's function, not a closure.
        This raises BusyError or UnreadableError, which both answer 503, or whatever the job itself raises.
        """
        abandoned, deadline = threading.Event(), deadline or self._deadline
        try:
            async with asyncio.timeout(deadline):
                await self._gate.enter()
                return await self._start(lambda: self._run(job, abandoned, deadline, check=check))
        except TimeoutError:
            raise UnreadableError(f"the answer took more than {deadline:g} s") from None
        finally:
            abandoned.set()

    def _start(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """The thread keeps its place at the gate until it ends, so a hung database cannot pile threads up."""
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()

        def finish(settle: Callable[[], None]) -> None:
            self._gate.leave()
            if not future.done():
                settle()

        def run() -> None:
            settle: Callable[[], None]
            try:
                settle = partial(future.set_result, work())
            except Exception as error:
                settle = partial(future.set_exception, error)
            with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
                loop.call_soon_threadsafe(finish, settle)

        try:
            # The process would wait for an executor's threads before it exits.
            threading.Thread(target=run, name="ledger reader", daemon=True).start()
        except RuntimeError:
            self._gate.leave()
            raise
        return future

    def _run(
        self,
        job: Callable[["Connection"], Result],
        abandoned: threading.Event,
        deadline: float,
        *,
        check: bool,
    ) -> Result:
        # SQLAlchemy is a third of the start-up time, and with --no-ledger is never needed.
        from sqlalchemy import event

        from exporter.ledger.database import Database
        from exporter.ledger.errors import CorruptError, UnavailableError

        def stop_if_abandoned(*_: object) -> None:
            if abandoned.is_set():
                raise UnavailableError("nobody waits for the answer")

        with contextlib.ExitStack() as stack:
            try:
                database = stack.enter_context(
                    Database(self._location, "read" if check else "read_unchecked")
                )
                connection = stack.enter_context(database.reading())
                if connection.dialect.name == "postgresql":
                    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {int(deadline * 1000)}")
            except InputError as error:
                raise UnreadableError(str(error)) from None
            # A thread cannot be stopped from outside, so a job that is given up ends at its next statement.
            event.listen(connection, "before_cursor_execute", stop_if_abandoned)
            try:
                return job(connection)
            except InputError as error:
                is_of_driver = isinstance(error.__cause__, connection.dialect.loaded_dbapi.Error)
                if is_of_driver or isinstance(error, CorruptError | UnavailableError):
                    raise UnreadableError(str(error)) from None
                raise
