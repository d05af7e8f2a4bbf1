"""Python runs this at its start. It puts a child process on the clock that tests/support/clock.py has set."""

import os
import time

_real_time, _shift = time.time, float(os.environ.get("TEST_CLOCK_SHIFT", "0"))
time.time = lambda: _real_time() + _shift
