"""Whole ledgers: those that earlier releases wrote, their rows by plain SQL, and commands on them."""

import json
import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
from click.testing import CliRunner

from exporter.cli.main import cli
from exporter.ledger.database import Database

FORMAT_1 = Path(__file__).parents[1] / "unit/ledger/format_1"
FORMAT_2 = FORMAT_1.with_name("format_2")
PRICE_FILE = FORMAT_1 / "prices.yaml"


def is_postgres(location):
    return str(location).startswith("postgresql:")


def _unpacked(file):
    return lzma.decompress(file.read_bytes())


def released_answers(folder):
    return json.loads(_unpacked(folder / "released.json.xz"))


def load(folder, location):
    """The script of the folder's name in scripts/released tells what it holds."""
    if is_postgres(location):
        with psycopg.connect(location) as connection:
            connection.execute(_unpacked(folder / "postgres.sql.xz"))
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(_unpacked(folder / "sqlite.sql.xz").decode())
    return location


def load_format_1(location):
    return load(FORMAT_1, location)


def migrated_once(folder, request, tmp_path_factory):
    """For a module's fixture whose parameter names the database. Tests only read it."""
    if request.param == "sqlite":
        location = tmp_path_factory.mktemp("migrated") / "ledger.db"
    else:
        location = request.getfixturevalue("postgres").fresh_database()
    run("ledger", "migrate", "--ledger", load(folder, location))
    return location


def execute(location, statement):
    with Database(str(location), "write", as_stored=True) as database, database.alone() as connection:
        connection.exec_driver_sql(statement)


def all_rows(location):
    """By table, its rows with their columns' names, in an order that both databases share."""
    if is_postgres(location):
        connection = psycopg.connect(location)
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    else:
        connection = sqlite3.connect(f"file:{location}?mode=rw", uri=True)
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def rows(table):
        cursor = connection.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        values = ([int(each) if isinstance(each, bool) else each for each in row] for row in cursor)
        return sorted((dict(sorted(zip(names, row, strict=True))) for row in values), key=repr)

    with closing(connection):
        return {table: rows(table) for (table,) in connection.execute(tables).fetchall()}


def stored_format(location):
    return all_rows(location)["hypershift_ledger"][0]["format"]


def run(*arguments):
    """The output of a command that succeeds, run in this process. A refusal is raised as its InputError."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes.decode()


def report(location, period, prices=PRICE_FILE):
    return json.loads(
        run("report", "--ledger", location, "--period", period, "--prices", prices, "--format", "json")
    )


def corrections(month):
    return {
        (invoice["account"], line["period"], line["meter"], line["start"]): line["amount"]
        for invoice in month["accounts"]
        for line in invoice["lines"]
        if line["kind"] == "correction"
    }
