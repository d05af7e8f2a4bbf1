import asyncio

import pytest

from exporter.web import slow_reads
from exporter.web.errors import PendingError
from exporter.web.ledger_reader import TooMuchError, UnreadableError
from exporter.web.request_queue import BusyError
from exporter.web.slow_reads import SlowReads
from tests.support.event_loop import let_tasks_run


class HeldLedger:
    """Each read ends when the test says so, and takes as long on the clock as it says."""

    def __init__(self):
        self.now, self.begun, self._outcomes = 0, 0, asyncio.Queue()

    def monotonic(self):
        return self.now

    async def read(self, _job, deadline):
        self.begun += 1
        seconds, outcome = await self._outcomes.get()
        self.now += seconds
        if isinstance(outcome, Exception):
            raise outcome
        return outcome, seconds, len(outcome)

    async def finish(self, seconds, outcome):
        self._outcomes.put_nowait((seconds, outcome))
        await let_tasks_run()


@pytest.fixture
def ledger(monkeypatch):
    monkeypatch.setattr(slow_reads, "time", ledger := HeldLedger())
    return ledger


@pytest.fixture
def ask(ledger):
    reads = SlowReads(ledger)
    return lambda key="month", patience=0.01: reads.get(key, None, patience)


async def test_a_quick_read_is_made_anew_each_time(ledger, ask):
    for result in ("before", "after"):
        await ledger.finish(1, result)
        assert await ask(patience=30) == result


async def test_a_slow_read_runs_once_for_all_and_is_shown_while_it_is_renewed(ledger, ask):
    assert [type(each) for each in await asyncio.gather(ask(), ask(), return_exceptions=True)] == [
        PendingError
    ] * 2
    await ledger.finish(30, "first")
    ledger.now += 299
    assert (await ask(), ledger.begun) == ("first", 1)
    ledger.now += 1
    assert await ask() == "first"
    await ledger.finish(30, "second")
    assert (await ask(), ledger.begun) == ("second", 2)


async def test_a_failure_is_told_although_its_request_left_and_replaces_the_old_result(ledger, ask):
    await ledger.finish(30, "first")
    await ask(patience=30)
    ledger.now += 300
    await ask()
    await ledger.finish(10, UnreadableError("it is down"))
    with pytest.raises(UnreadableError):
        await ask()
    ledger.now += 10
    await ledger.finish(1, "healed")
    assert await ask(patience=30) == "healed"


async def test_few_are_kept_and_only_one_runs(ledger, ask):
    outcomes = await asyncio.gather(*map(ask, range(9)), return_exceptions=True)
    assert ([type(each) for each in outcomes], ledger.begun) == ([PendingError] * 8 + [BusyError], 1)
    for key in range(8):
        await ledger.finish(30, f"result {key}")
    with pytest.raises(PendingError):
        await ask("one more")
    assert await ask(7) == "result 7"
    with pytest.raises(PendingError):
        await ask(0)


async def test_large_results_push_out_those_that_were_asked_for_longest_ago(ledger, ask, monkeypatch):
    monkeypatch.setattr(slow_reads, "_MOST_BYTES", 10)
    for key in "abac":
        if key != "a" or not ledger.begun:
            await ledger.finish(30, key * 4)
        await ask(key, patience=30)
    assert (await ask("a"), await ask("c"), ledger.begun) == ("aaaa", "cccc", 3)
    with pytest.raises(PendingError):
        await ask("b")


async def test_a_result_that_is_too_large_to_keep_never_leaves_its_worker():
    class Here:
        async def read(self, job, deadline):
            return job(None)

    with pytest.raises(TooMuchError, match="more than 16 MiB"):
        await SlowReads(Here()).get("month", lambda _: bytes(16 * 2**20), 30)
