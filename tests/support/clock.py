"""A wall clock that runs on from a chosen moment, so that a test is the same on every day."""

import contextlib
import os
import time
from pathlib import Path

import pytest

from exporter.model.period import Period
from exporter.model.times import parse_time

real_time = time.time
MID_MONTH = parse_time("2026-06-15T12:00:00Z")
_FOR_CHILDREN = str(Path(__file__).with_name("shifted_clock"))


@contextlib.contextmanager
def clock_from(moment):
    """For this process and the Python processes that it starts. Other servers keep the real time."""
    shift = moment - real_time()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: real_time() + shift)
        patch.setenv("TEST_CLOCK_SHIFT", str(shift))
        patch.setenv(
            "PYTHONPATH", _FOR_CHILDREN, prepend=os.pathsep if os.environ.get("PYTHONPATH") else None
        )
        patch.syspath_prepend(_FOR_CHILDREN)  # Workers get their parent's path.
        yield


@pytest.fixture(scope="module")
def mid_month():
    """For a module that needs some of the running month behind it, or must not see it end."""
    with clock_from(MID_MONTH):
        yield


@pytest.fixture
def within_one_month():
    """For a test that must share the real clock with other servers. It waits out a month's last two minutes."""
    if (left := Period.containing(time.time()).end - time.time()) < 120:
        time.sleep(left + 1)
