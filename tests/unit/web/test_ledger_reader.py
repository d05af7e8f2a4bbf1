import asyncio
import subprocess
import sys
import threading

import pytest

from exporter.errors import InputError
from exporter.web.gate import BusyError
from exporter.web.ledger_reader import LedgerReader, UnreadableError
from tests.unit.ledger.helpers import Ledger


@pytest.fixture
def location(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.database.close()
    return ledger.location


def one(connection):
    return connection.exec_driver_sql("SELECT 1").scalar()


async def test_few_read_at_once_a_few_more_wait_and_the_rest_are_turned_away(location):
    reader, go_on, started = LedgerReader(location, at_once=2, waiting=1), threading.Event(), []

    def job(connection):
        started.append(1)
        go_on.wait(30)
        return one(connection)

    reads = [asyncio.create_task(reader.read(job)) for _ in range(3)]
    while len(started) < 2:
        await asyncio.sleep(0.01)
    with pytest.raises(BusyError) as refused:
        await reader.read(job)
    assert (refused.value.status, refused.value.headers, len(started)) == (503, {"Retry-After": "5"}, 2)
    go_on.set()
    assert [*await asyncio.gather(*reads), await reader.read(one)] == [1] * 4


async def test_a_read_past_its_deadline_keeps_its_place_until_its_next_statement_ends_it(location):
    reader, go_on, finished = LedgerReader(location, at_once=1, deadline=0.2), threading.Event(), []

    def job(connection):
        go_on.wait(30)
        finished.append(one(connection))

    with pytest.raises(UnreadableError, match=r"more than 0\.2 s"):
        await reader.read(job)
    with pytest.raises(BusyError):
        await reader.read(one)
    go_on.set()
    while any(thread.name == "ledger reader" for thread in threading.enumerate()):
        await asyncio.sleep(0.01)
    assert finished == []


def test_a_hung_read_does_not_keep_the_process_alive(location):
    script = f"""
import asyncio, threading
from exporter.web.ledger_reader import LedgerReader
async def main():
    hung = threading.Event()
    read = asyncio.create_task(LedgerReader({location!r}).read(lambda _: hung.set() or threading.Event().wait()))
    await asyncio.to_thread(hung.wait)
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


async def test_the_databases_faults_are_told_from_the_requests(location, tmp_path):
    def refuse(_connection):
        raise InputError("no such account")

    with pytest.raises(InputError, match="no such account"):
        await LedgerReader(location).read(refuse)
    with pytest.raises(UnreadableError, match="readonly"):
        await LedgerReader(location).read(
            lambda connection: connection.exec_driver_sql("DELETE FROM objects")
        )
    with pytest.raises(UnreadableError, match="there is no ledger"):
        await LedgerReader(str(tmp_path / "none.db")).read(one)
    assert not (tmp_path / "none.db").exists()
