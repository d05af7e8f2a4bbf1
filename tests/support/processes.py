"""Child processes on loopback, and waiting for them."""

import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "exporter"]
_handed_out = set()


def free_port():
    """A port below the ephemeral range, so that no client takes it while its server restarts."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8
    while True:
        port = 12000 + 2500 * worker + random.SystemRandom().randrange(2500)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def eventually(check, timeout=45, interval=0.1):
    """Repeat `check` until it returns something other than False without a failed assertion."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result is not False, f"still false after {timeout} s"
            return result
        except (AssertionError, OSError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


def run_command(*arguments, env=None, timeout=120):
    """Run the real command to its end."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
    )


class Process:
    """A server that can be stopped and started again with the same arguments."""

    def __init__(self, arguments, log_path, **popen_options):
        self.arguments = [str(argument) for argument in arguments]
        self.log_path = Path(log_path)
        self._popen_options = popen_options
        self.start()

    def start(self):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._popen_options
            )

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def terminate(self):
        """Send SIGTERM and return the exit status."""
        self.popen.terminate()
        return self.popen.wait(30)

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
