"""Results that are dear to work out, kept in the ledger so that one exporter works them out for all."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from sqlalchemy import delete, insert, select, update

from exporter.errors import InputError
from exporter.ledger.database import Database
from exporter.ledger.schema import shared_work as table
from exporter.model.spans import DAY

_LEAST_LEASE = 120
_LOOK_AGAIN_AFTER = 1
_CLOCK_SKEW = 60
# Work takes at most a tenth of the time, however large the ledger grows.
_PAUSE_PER_WORK = 10


class Result(NamedTuple):
    body: bytes
    begun_at: float
    due_at: float  # when it is to be worked out again


def pause_after(work_seconds: float, least: float) -> float:
    return max(least, _PAUSE_PER_WORK * work_seconds)


def shared_result(database: Database, key: str, interval: float, work: Callable[[], bytes]) -> Result:
    """The stored result, unless it is due. Then this process works it out, or waits for the one that does.

    No lock is held during the work. A claim is a lease, so one that a dead process left behind runs out.
    """
    while (turn := _take_turn(database, key, interval)) == "wait":
        time.sleep(_LOOK_AGAIN_AFTER)
    if isinstance(turn, Result):
        return turn
    begun_at, started = time.time(), time.monotonic()
    try:
        body = work()
    except Exception:
        with suppress(InputError):
            _release(database, key)
        raise
    seconds = time.monotonic() - started
    _release(database, key, body=body, begun_at=begun_at, work_seconds=seconds)
    return Result(body, begun_at, begun_at + pause_after(seconds, interval))


def _take_turn(database: Database, key: str, interval: float) -> Result | Literal["work", "wait"]:
    with database.writing("shared_work") as connection:
        now = time.time()
        row = connection.execute(select(table).where(table.c.key == key)).one_or_none()
        lease = max(_LEAST_LEASE, 3 * row.work_seconds) if row else _LEAST_LEASE
        if row is None:
            connection.execute(delete(table).where(table.c.claimed_until < now - DAY))
            connection.execute(
                insert(table).values(key=key, claimed_until=now + lease, begun_at=0, work_seconds=0)
            )
            return "work"
        # The upper bounds keep a clock that ran ahead from fixing its result, or its claim, for good.
        due_at = row.begun_at + pause_after(row.work_seconds, interval)
        if row.body is not None and row.begun_at - _CLOCK_SKEW <= now < due_at:
            return Result(row.body, row.begun_at, due_at)
        if now < row.claimed_until <= now + lease + _CLOCK_SKEW:
            return "wait"
        connection.execute(update(table).where(table.c.key == key).values(claimed_until=now + lease))
        return "work"


def _release(database: Database, key: str, **result: object) -> None:
    with database.writing("shared_work") as connection:
        connection.execute(
            update(table).where(table.c.key == key).values(claimed_until=time.time(), **result)
        )
