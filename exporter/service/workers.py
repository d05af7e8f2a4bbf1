"""Processes that do the heavy work of requests and of upkeep.

A thread would share the interpreter's lock with scrapes and metering, and have no limit on its time or memory.
Jobs and their outcomes go through pipes, since a ledger's URL may hold a password.
"""

import asyncio
import contextlib
import gc
import os
import pickle
import queue
import resource
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, NoReturn, TypeVar, cast

import structlog
from structlog.typing import EventDict

from exporter.errors import ExpectedError
from exporter.faults import log_fault

log = structlog.get_logger()
Result = TypeVar("Result")

_BACKGROUND_BYTES = 512 * 2**20  # for each job that no request waits for
_USUAL_BYTES = 160 * 2**20  # enough for any month of 500 clusters
_SPARE_BYTES = 64 * 2**20  # for the parent to grow while jobs run
_LOOK_FOR_ROOM_EVERY = 0.05
_IDLE_SECONDS = 120
_NICENESS = 5
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Reading a ledger makes very many objects, and hardly a cycle.
# Python keeps most of the memory that it once needed, so a worker that has grown past this is replaced.
_MOST_IDLE_BYTES = 128 * 2**20


class WorkerEndedError(Exception):
    """Something other than the pool ended the worker, such as the kernel's OOM killer."""


class WorkerFaultError(Exception):
    """A bug, which has been logged. The message is the name of its exception."""


class _Outcome(NamedTuple):
    kind: Literal["result", "error", "out of memory"]
    value: Any
    logged: list[EventDict]
    has_grown: bool


def cause_of(error: Exception) -> str:
    """Why a job in the background failed, for the log."""
    if isinstance(error, MemoryError):
        return f"it needs more memory than is left, or than {_BACKGROUND_BYTES // 2**20} MiB"
    if isinstance(error, WorkerEndedError):
        return "its process was ended, probably for lack of memory"
    if isinstance(error, ExpectedError):
        return str(error)
    return f"an unexpected {error if isinstance(error, WorkerFaultError) else log_fault(error)}"


class Workers:
    """A pool of processes. One starts on demand for each running job, and ends after it has been idle a while."""

    def __init__(self, total_bytes: int | None = None) -> None:
        """With `total_bytes`, jobs wait until there is room for their limit beside this process and each other."""
        self._total_bytes = total_bytes
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}
        self._busy_bytes = 0
        self._admission = asyncio.Lock()  # so that small jobs cannot keep a large one out

    async def run(self, job: Callable[[], Result], most_bytes: int = _BACKGROUND_BYTES) -> Result:
        """Run the job in a worker. Cancelling this kills the worker.

        Raises MemoryError, WorkerEndedError, WorkerFaultError or the job's ExpectedError. Few jobs need their whole
        limit, so each is first tried with less, and must be safe to run twice.
        """
        if self._total_bytes and most_bytes > _USUAL_BYTES:
            with contextlib.suppress(MemoryError, WorkerEndedError):
                return await self._run(job, _USUAL_BYTES)
        return await self._run(job, most_bytes)

    async def _run(self, job: Callable[[], Result], most_bytes: int) -> Result:
        async with self._admission:
            worker = self._take_idle(most_bytes) or await asyncio.to_thread(
                _Worker, await self._room(most_bytes)
            )
            self._busy_bytes += worker.most_bytes
        try:
            outcome = await asyncio.to_thread(worker.call, job)
        except BaseException:
            worker.end()
            raise
        finally:
            self._busy_bytes -= worker.most_bytes
        if outcome.has_grown or outcome.kind == "out of memory":
            worker.end()
        else:
            self._idle[worker] = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._retire, worker)
        for entry in outcome.logged:
            getattr(log, entry.pop("level"))(**entry)
        if outcome.kind == "out of memory":
            raise MemoryError
        if outcome.kind == "error":
            raise _rebuilt(*outcome.value)
        return cast(Result, outcome.value)

    async def _room(self, wanted: int) -> int:
        """Wait for memory and return the job's limit. One too large even alone gets what is left, or _USUAL_BYTES."""
        while self._total_bytes:
            taken = self._busy_bytes + sum(worker.most_bytes for worker in self._idle)
            left = self._total_bytes - _resident_bytes() - _SPARE_BYTES - taken
            if left >= wanted or not taken:
                return min(wanted, max(left, _USUAL_BYTES))
            if self._idle:
                self._retire(next(iter(self._idle)))
            else:
                await asyncio.sleep(_LOOK_FOR_ROOM_EVERY)
        return wanted

    def _take_idle(self, most_bytes: int) -> "_Worker | None":
        for worker in [worker for worker in reversed(self._idle) if worker.most_bytes == most_bytes]:
            self._idle.pop(worker).cancel()
            if worker.is_alive():
                return worker
        return None

    def _retire(self, worker: "_Worker") -> None:
        self._idle.pop(worker).cancel()
        worker.end()


class _Worker:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import work; work({most_bytes})"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Only the parent gets Ctrl-C.
        )
        self.end = weakref.finalize(self, _end, self._process)
        self.end.atexit = False  # The worker exits by itself when its pipe closes.

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, job: Callable[[], object]) -> _Outcome:
        jobs, outcomes = cast(tuple[IO[bytes], IO[bytes]], (self._process.stdin, self._process.stdout))
        packed = pickle.dumps(job)
        try:
            pickle.dump(packed, jobs)
            jobs.flush()
            return cast(_Outcome, pickle.load(outcomes))
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerEndedError from None


def _end(process: subprocess.Popen[bytes]) -> None:
    def reap() -> None:
        with contextlib.suppress(OSError), process:
            process.wait()

    process.kill()
    threading.Thread(target=reap, daemon=True).start()


def _rebuilt(kind: type[Exception], arguments: tuple[object, ...], fields: dict[str, object]) -> Exception:
    """Rebuild an exception without `__init__`. Pickle would call that with `args`, which it may not accept."""
    error = kind.__new__(kind, *arguments)
    vars(error).update(fields)
    return error


def work(most_bytes: int) -> NoReturn:
    """The main loop of a worker process."""
    outcomes = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Nothing that a library prints may get into the pipe.
    jobs = queue.SimpleQueue[bytes]()
    threading.Thread(target=_receive, args=[jobs], daemon=True).start()
    _give_way(most_bytes)
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
    with contextlib.suppress(BrokenPipeError):
        while True:
            outcomes.write(_outcome_of(jobs.get()))
            outcomes.flush()
    os._exit(0)


def _receive(jobs: queue.SimpleQueue[bytes]) -> NoReturn:
    """Queue the parent's jobs. The pipe closes however the parent ends, and the worker then exits, even mid-job."""
    try:
        while True:
            jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _give_way(most_bytes: int) -> None:
    """Limit this process's memory and priority, so that the parent can go on metering. Each step may be denied."""
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _outcome_of(job: bytes) -> bytes:
    logged: list[EventDict] = []

    def keep(_logger: object, level: str, entry: EventDict) -> NoReturn:
        logged.append({**entry, "level": level})
        raise structlog.DropEvent

    def packed(kind: Literal["result", "error", "out of memory"], value: object = None) -> bytes:
        return pickle.dumps(_Outcome(kind, value, logged, _resident_bytes() > _MOST_IDLE_BYTES))

    def refusal(error: Exception) -> bytes:
        return packed("error", (type(error), error.args, vars(error)))

    structlog.configure(processors=[keep])  # The parent writes the log, in its own format.
    try:
        return packed("result", pickle.loads(job)())
    except ExpectedError as error:
        return refusal(error)
    except MemoryError:
        pass  # What filled the memory is freed only when this block ends.
    except Exception as fault:
        return refusal(WorkerFaultError(log_fault(fault)))
    return packed("out of memory")


def _resident_bytes() -> int:
    """This process's resident memory. getrusage will not do: its peak starts at the parent's."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    except OSError:
        return 0
