"""No exporter serves figures that no longer hold."""

import asyncio
from types import SimpleNamespace

import pytest

from exporter.errors import InputError
from exporter.service import running_month
from exporter.service.running_month import MonthFigures, RunningMonth
from tests.support.event_loop import let_tasks_run
from tests.unit.ledger.helpers import APRIL, PRICES, T0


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
    monkeypatch.setattr(running_month, "time", clock)
    return clock


@pytest.mark.parametrize("event", ["overdue", "a new month", "new prices", "a failure", "a fault"])
async def test_figures_vanish_rather_than_go_stale(clock, monkeypatch, event):
    clock.now = start = APRIL.end - (10 if event == "a new month" else 1000)
    replies = asyncio.Queue()
    replies.put_nowait(MonthFigures(APRIL, "l", [], {}, {}))

    async def run(_job):
        if isinstance(reply := await replies.get(), Exception):
            raise reply
        return reply

    monkeypatch.setattr(running_month, "_LOOK_EVERY", 0)
    prices = SimpleNamespace(prices=PRICES)
    month = RunningMonth(None, SimpleNamespace(run=run), prices, 60, serves_accounts=True)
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
