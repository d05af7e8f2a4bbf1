"""One exporter works the month out for all, and none serves figures that no longer hold."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from exporter.errors import InputError
from exporter.ledger import shared_work
from exporter.ledger.shared_work import shared_result
from exporter.money import running_month
from exporter.money.month import MonthFigures, WorkedOutMonth
from exporter.money.running_month import RunningMonth
from tests.support.event_loop import let_tasks_run
from tests.unit.ledger.helpers import APRIL, PRICES, T0, reading


class Clock:
    def __init__(self):
        self.now = T0

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (shared_work, running_month):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_ten_exporters_work_once_while_bills_are_written(ledger, monkeypatch):
    monkeypatch.setattr(shared_work, "_LOOK_AGAIN_AFTER", 0.02)
    calls = []

    def work():
        calls.append(1)
        ledger.write(reading(), T0, T0 + 10)
        time.sleep(0.1)
        return b"figures"

    with ThreadPoolExecutor(10) as pool:
        results = set(pool.map(lambda _: shared_result(ledger.database, "k", 60, work), range(10)))

    assert ([each.body for each in results], calls) == ([b"figures"], [1])


def test_slow_work_is_repeated_less_often_and_each_key_has_its_own(ledger, clock):
    def result(key, body, seconds=0):
        return shared_result(ledger.database, key, 60, lambda: clock.sleep(seconds) or body)

    assert result("k", b"first", seconds=30) == (b"first", T0, T0 + 300)
    clock.now = T0 + 299
    assert (result("k", b"second").body, result("other", b"own").body) == (b"first", b"own")
    clock.now = T0 + 300
    assert result("k", b"second") == (b"second", T0 + 300, T0 + 360)
    clock.now = T0  # That result came from a clock that ran ahead.
    assert result("k", b"third").body == b"third"
    clock.now = T0 + 2 * 86400
    result("new", b"")
    assert ledger.sql("SELECT key FROM shared_work") == [("new",)]


@pytest.mark.parametrize(("end", "wait"), [(InputError, 0), (SystemExit, 120)])
def test_a_failure_frees_the_claim_at_once_and_a_death_after_its_lease(ledger, clock, end, wait):
    def fail():
        raise end("gone")

    with pytest.raises(end):
        shared_result(ledger.database, "k", 60, fail)

    assert shared_result(ledger.database, "k", 60, lambda: b"mine")[:2] == (b"mine", T0 + wait)


@pytest.mark.parametrize("event", ["overdue", "a new month", "new prices", "a failure", "a fault"])
async def test_figures_vanish_rather_than_go_stale(clock, monkeypatch, event):
    clock.now = start = APRIL.end - (10 if event == "a new month" else 1000)
    replies = asyncio.Queue()
    replies.put_nowait(WorkedOutMonth(MonthFigures(str(APRIL), "l", [], {}, []), start, start + 60))

    async def run(_job):
        if isinstance(reply := await replies.get(), Exception):
            raise reply
        return reply

    monkeypatch.setattr(running_month, "_LOOK_EVERY", 0)
    prices = SimpleNamespace(prices=PRICES)
    month = RunningMonth(None, prices, 60, run, serves_accounts=True)
    task = asyncio.create_task(month.keep_current(lambda: True))
    await let_tasks_run()
    assert month.current().as_of == start

    if event == "new prices":
        prices.prices = object()
    else:
        clock.sleep({"overdue": 181, "a new month": 10}.get(event, 61))
    if event in ("a failure", "a fault"):
        assert month.current()
        replies.put_nowait(InputError("the ledger is away") if event == "a failure" else KeyError())
    await let_tasks_run()

    assert (month.current(), task.done()) == (None, False)
    task.cancel()
