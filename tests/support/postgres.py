"""A real PostgreSQL."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import Process, eventually, free_port
from tests.support.programs import program

PASSWORD = "correct-horse-battery"


def _unprivileged():
    """Popen options. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres(Process):
    """Use it in a `with`. `stop()` and `start()` keep the data and the port."""

    def __init__(self, *more_settings):
        # Not under pytest's tmp_path, which only its owner may enter.
        self._folder = Path(tempfile.mkdtemp(prefix="hypershift-exporter-postgres-"))
        self._names = (f"ledger_{number}" for number in itertools.count())
        self.port = free_port()
        options = _unprivileged()
        if options:
            os.chown(self._folder, options["user"], options["group"])
        options["cwd"] = self._folder
        password_file, data = self._folder / "password", self._folder / "data"
        password_file.write_text(PASSWORD)
        password_file.chmod(0o644)
        initdb = [program("initdb"), "--no-sync", "--username=exporter", "--auth=password", "--locale=C"]
        subprocess.run(
            [*initdb, "--encoding=UTF8", f"--pwfile={password_file}", data],
            check=True,
            capture_output=True,
            **options,
        )
        settings = [
            "listen_addresses=127.0.0.1",
            f"port={self.port}",
            "unix_socket_directories=",
            *more_settings,
        ]
        super().__init__(
            [program("postgres"), "-D", data, *(f"--{setting}" for setting in settings)],
            self._folder / "postgres.log",
            **options,
        )

    def url(self, database="postgres"):
        return f"postgresql://exporter:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def fresh_database(self):
        """The URL of a new, empty database."""
        name = next(self._names)
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        super().start()
        eventually(self._answers)

    def stop(self):
        """Shut down at once, as in a crash: connections break and the next start replays the log."""
        self.popen.send_signal(signal.SIGQUIT)
        self.popen.wait(30)

    # SIGKILL would leave the server's children running.
    kill = stop

    def _answers(self):
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)
