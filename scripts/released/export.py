"""Dumps a format's history from both databases, with what its release says of it. `regenerate.py` runs this."""

import hashlib
import importlib
import json
import lzma
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import ModuleType

from click.testing import CliRunner

from exporter.cli.main import cli
from tests.support.postgres import Postgres
from tests.support.programs import program


def answers(history: ModuleType, location: str, folder: Path) -> dict[str, object]:
    def run(*arguments: object) -> bytes:
        result = CliRunner().invoke(cli, [*map(str, arguments), "--ledger", location], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout_bytes

    def report(period: object, output_format: str, *more: object) -> bytes:
        return run("report", "--period", period, "--format", output_format, *more)

    run("ledger", "verify")
    formats = ("table", "json", "csv", "focus")
    found: dict[str, object] = {
        "closed": {
            str(period): {each: hashlib.sha256(report(period, each)).hexdigest() for each in formats}
            for period in history.CLOSED
        },
        "open": {
            str(period): json.loads(report(period, "json", "--prices", folder / "prices.yaml"))
            for period in history.OPEN
        },
    }
    return found | history.more_answers(run, folder) if hasattr(history, "more_answers") else found


def sqlite_dump(path: str) -> str:
    with closing(sqlite3.connect(path)) as connection:
        return "PRAGMA journal_mode=WAL;\n" + "\n".join(connection.iterdump()) + "\n"


def postgres_dump(url: str) -> str:
    command = [program("pg_dump"), "--no-owner", "--rows-per-insert=1000", url]
    dump = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.decode()
    # The tests load it without psql, and on servers of any version.
    unwanted = ("\\restrict", "\\unrestrict", "SET ", "-- Dumped ", "-- Name: ", "-- Data for ", "--\n")
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith(unwanted))


def main(folder: Path) -> None:
    history = importlib.import_module(folder.name)
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        file, url = f"{scratch}/ledger.db", server.fresh_database()
        for location in (file, url):
            history.write_history(location, folder)
        released = answers(history, file, folder)
        assert released == answers(history, url, folder)
        for name, text in (
            ("released.json", json.dumps(released, indent=1) + "\n"),
            ("sqlite.sql", sqlite_dump(file)),
            ("postgres.sql", postgres_dump(url)),
        ):
            (folder / f"{name}.xz").write_bytes(lzma.compress(text.encode()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
