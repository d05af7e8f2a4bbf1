"""Dumps the history from both databases, with what the release says of it. `regenerate.py` runs this."""

import hashlib
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from history import CLOSED, OPEN, write_history

from tests.support.postgres import Postgres
from tests.support.processes import COMMAND
from tests.support.programs import program

HEADING = "-- Written by the release of format 1, through scripts/format_1/regenerate.py. Do not edit.\n"


def answers(location: str, folder: Path) -> dict[str, object]:
    def run(*arguments: object) -> bytes:
        command = [*COMMAND, *map(str, arguments), "--ledger", location]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    def report(period: object, output_format: str, *more: object) -> bytes:
        return run("report", "--period", period, "--format", output_format, *more)

    run("ledger", "verify")
    formats = ("table", "json", "csv", "focus")
    return {
        "closed": {
            str(period): {each: hashlib.sha256(report(period, each)).hexdigest() for each in formats}
            for period in CLOSED
        },
        "open": {
            str(period): json.loads(report(period, "json", "--prices", folder / "prices.yaml"))
            for period in OPEN
        },
    }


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
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        file, url = f"{scratch}/ledger.db", server.fresh_database()
        for location in (file, url):
            write_history(location, folder)
        released = answers(file, folder)
        assert released == answers(url, folder)
        (folder / "released.json").write_text(json.dumps(released, indent=1) + "\n")
        (folder / "sqlite.sql").write_bytes((HEADING + sqlite_dump(file)).encode())
        (folder / "postgres.sql").write_bytes((HEADING + postgres_dump(url)).encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
