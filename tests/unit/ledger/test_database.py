import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from exporter.ledger import schema
from exporter.ledger.database import Database
from exporter.migrations import finish, tables
from exporter.migrations.copying import back_up
from tests.support.postgres import PASSWORD
from tests.unit.ledger.helpers import APRIL, DAY, LATER, MAY, T0, Ledger, reading


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def filled(path):
    ledger = Ledger(str(path))
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(4), T0 + DAY, T0 + 2 * DAY)
    ledger.database.close()
    return path.read_bytes()


def overwrite_a_page(path):
    whole = filled(path)
    path.write_bytes(whole[: 7 * 4096] + b"\xff" * 4096 + whole[8 * 4096 :])


SPOILT = {
    "text": (lambda path: path.write_text("notes\n" * 100), "is not a ledger"),
    "one byte": (lambda path: path.write_text("\n"), "is not a ledger"),
    "other database": (lambda path: execute(path, "CREATE TABLE pets (name)"), "holds other tables"),
    "truncated": (lambda path: path.write_bytes(filled(path)[:20_000]), "is corrupt"),
    "overwritten page": (overwrite_a_page, "is corrupt"),
    "table dropped": (lambda path: (filled(path), execute(path, "DROP TABLE amendments")), "is corrupt"),
    "newer": (
        lambda path: (filled(path), execute(path, "UPDATE hypershift_ledger SET format = 99")),
        "newer version",
    ),
}


@pytest.mark.parametrize("access", ["read", "create"])
@pytest.mark.parametrize("kind", SPOILT)
def test_a_file_that_cannot_be_used_is_refused_and_left_untouched(tmp_path, kind, access):
    spoil, cause = SPOILT[kind]
    path = tmp_path / "ledger.db"
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        Database(str(path), access)
    assert path.read_bytes() == before


@pytest.mark.parametrize("access", ["read", "write"])
def test_only_creating_makes_a_ledger(location, access):
    for _ in range(2):
        with pytest.raises(InputError, match="`serve` and `import` create one"):
            Database(location, access)


def test_a_reader_cannot_write(ledger):
    with (
        Database(ledger.location, "read") as database,
        pytest.raises(InputError, match=r"read-?only"),
        database.reading() as connection,
    ):
        connection.exec_driver_sql("DELETE FROM amendments")


def test_the_default_ledger_is_made_in_the_state_folder(tmp_path):
    Database(None, "create").close()
    assert (tmp_path / "state/hypershift-exporter/ledger.db").is_file()


def test_several_first_starts_make_one_ledger(location):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Database(location, "create").close(), range(4)))
    assert Ledger(location).sql("SELECT format FROM hypershift_ledger") == [(schema.FORMAT,)]


def test_a_writer_stops_when_a_newer_version_migrates_the_ledger(ledger):
    ledger.sql("UPDATE hypershift_ledger SET format = 99")
    with pytest.raises(InputError, match="newer version"):
        ledger.write(reading(), T0, T0 + 10)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@127.0.0.1:{port}/postgres",
        "postgres://127.0.0.1:{port}/postgres?user=exporter&password=hunter2",
        "postgresql://user:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://user:a/hunter2@127.0.0.1:{port}/postgres",
        "postgresql://user:%hunter2@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:hunter2/postgres",
        "postgresql:/user:hunter2@127.0.0.1/postgres",
        "mysql://user:hunter2@127.0.0.1/ledger",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_bad_url_or_login_is_refused_without_its_password(postgres, url):
    with pytest.raises(InputError) as refusal:
        Database(url.format(port=postgres.port), "create")
    assert type(refusal.value) is InputError
    assert "hunter2" not in str(refusal.value)


def test_the_short_url_scheme_works_and_the_label_has_no_password(postgres):
    with Database(postgres.fresh_database().replace("postgresql:", "postgres:"), "create") as database:
        assert PASSWORD not in database.label


def test_the_migrations_arrive_at_what_a_new_ledger_has(ledger):
    with ledger.database.writing() as connection:
        schema.metadata.drop_all(connection)
        tables.upgrade(connection, 0, schema.FORMAT)
    assert finish(ledger.database)
    with ledger.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    ledger.write(reading(), T0, T0 + 10)
    assert ledger.recorded() == [(0, 10, 8, "observed")]


def test_a_ledger_of_format_1_opens_and_gives_the_same_figures(tmp_path):
    execute(tmp_path / "old.db", Path(__file__).with_name("format_1.sql").read_text())
    ledger = Ledger(str(tmp_path / "old.db"))
    with ledger.database.reading() as connection:
        april = Months(connection, LATER).closed.body(APRIL, "json")
    assert (
        hashlib.sha256(april.encode()).hexdigest()
        == "0c47eed28affc5b9a3a6765e9727736ea4af7dbda70fa82fe576d77da54e76a3"
    )
    # May: 744 hours of 12 vCPUs. April: one day amended from 8 to 12 after it was closed.
    assert [(line.period, str(line.amount)) for _, line in ledger.report(MAY).lines()] == [
        ("2025-05", "381.67"),
        ("2025-05", "186.00"),
        ("2025-04", "4.10"),
    ]
    assert list(find_faults(ledger.database, LATER, deep=True)) == []


def test_a_backup_taken_during_a_commit_holds_what_was_committed(ledger, tmp_path):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(4), T0 + DAY, MAY.end)
    ledger.close(APRIL)
    ledger.amend(T0, T0 + DAY, vcpus=2)
    with ledger.database.writing() as connection, Database(ledger.location, "read") as source:
        connection.exec_driver_sql("UPDATE amendments SET reason = 'uncommitted'")
        back_up(source, str(tmp_path / "copy.db"))
    copy = Ledger(str(tmp_path / "copy.db"))
    assert copy.sql("SELECT reason FROM amendments") == [("why",)]
    assert copy.report(MAY) == ledger.report(MAY)
    assert list(find_faults(copy.database, LATER, deep=True)) == []
