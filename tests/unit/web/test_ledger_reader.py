import asyncio
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import structlog
from structlog.testing import capture_logs

from exporter.errors import InputError
from exporter.service import workers
from exporter.web.errors import RequestError
from exporter.web.ledger_reader import LedgerReader, TooMuchError, UnreadableError
from exporter.web.request_queue import BusyError
from tests.support import jobs
from tests.support.processes import eventually
from tests.unit.ledger.helpers import Ledger

MIB = 2**20


@pytest.fixture
def location(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.database.close()
    return ledger.location


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


async def started(folder, count):
    """The IDs of the workers that are held in this folder."""
    async with asyncio.timeout(60):
        while len(found := list(folder.glob("*.held"))) < count:
            await asyncio.sleep(0.02)
    return [int(path.stem) for path in found]


async def test_few_read_at_once_a_few_more_wait_and_the_rest_are_turned_away(location, tmp_path):
    reader, job = LedgerReader(location, at_once=2, waiting=1, deadline=120), partial(jobs.held, tmp_path)
    reads = [asyncio.create_task(reader.read(job)) for _ in range(3)]
    busy = await started(tmp_path, 2)
    with pytest.raises(BusyError) as refused:
        await reader.read(job)
    assert (refused.value.status, refused.value.headers) == (503, {"Retry-After": "5"})
    (tmp_path / "go on").touch()
    assert set(await asyncio.gather(*reads)) == set(busy), "the third read takes a worker that is there"
    assert os.getpid() not in busy


async def test_within_a_memory_limit_reads_take_turns_and_a_large_one_gets_what_is_left(
    location, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "_resident_bytes", lambda: 600 * MIB)
    reader = LedgerReader(location, workers.Workers(1024 * MIB), deadline=120)  # 360 MiB are left
    reads = [asyncio.create_task(reader.read(partial(jobs.held, tmp_path))) for _ in range(3)]
    two = await started(tmp_path, 2)
    await asyncio.sleep(1)
    (tmp_path / "go on").touch()
    assert len(await started(tmp_path, 2)) == 2
    assert set(await asyncio.gather(*reads)) >= set(two)

    assert await reader.read(partial(jobs.takes, 220 * MIB)) == 220 * MIB
    eventually(lambda: all(map(has_ended, two)))
    with pytest.raises(TooMuchError, match="or than is left"):
        await reader.read(partial(jobs.takes, 330 * MIB))


async def test_a_worker_that_is_late_greedy_or_killed_is_replaced(location, tmp_path):
    reader = LedgerReader(location, at_once=1, memory=128 * 2**20)
    late = await reader.read(jobs.own_id)
    with pytest.raises(TooMuchError, match=r"no answer within 0\.2 s"):
        await reader.read(partial(jobs.held, tmp_path), deadline=0.2)
    eventually(lambda: has_ended(late))

    with pytest.raises(TooMuchError, match=r"more memory than --max-query-memory allows, 128 ?Mi"):
        await reader.read(jobs.greedy)
    with pytest.raises(TooMuchError, match="the process that read the ledger ended"):
        await reader.read(jobs.killed)

    os.kill(idle := await reader.read(jobs.own_id), signal.SIGKILL)
    eventually(lambda: has_ended(idle) and len(list(Path(f"/proc/{idle}/task").iterdir())) == 1)
    assert await reader.read(jobs.own_id) != idle


async def test_a_busy_worker_ends_with_its_parent(location, tmp_path):
    script = f"""
import asyncio, functools, pathlib
from exporter.web.ledger_reader import LedgerReader
from tests.support import jobs
asyncio.run(LedgerReader({location!r}).read(functools.partial(jobs.held, pathlib.Path({str(tmp_path)!r}))))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        [worker] = await started(tmp_path, 1)
        parent.kill()
    eventually(lambda: has_ended(worker))


async def test_the_databases_faults_are_told_from_the_requests_and_from_bugs(location):
    reader = LedgerReader(location)
    with pytest.raises(InputError, match="no such account"):
        await reader.read(partial(jobs.failing, InputError("no such account")))
    with pytest.raises(UnreadableError, match="readonly") as unreadable:
        await reader.read(jobs.deleting)
    assert unreadable.value.status == 503

    structlog.reset_defaults()
    with capture_logs() as logged, pytest.raises(RequestError, match=r"has a bug \(KeyError\)"):
        await reader.read(partial(jobs.failing, KeyError("a password")))
    assert "in failing" in logged[0]["exception"]
    assert "a password" not in str(logged)

    Path(location).unlink()
    with pytest.raises(UnreadableError, match="there is no ledger"):
        await reader.read(jobs.own_id)
    assert not Path(location).exists()
