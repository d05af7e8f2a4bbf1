"""`ledger copy` and `ledger backup`."""

import subprocess
import sys

import msgspec
import pytest

from exporter.errors import InputError
from exporter.ledger import schema
from exporter.ledger.database import Database
from exporter.ledger.findings import CloudFinding, replace_findings
from exporter.ledger.reratings import Rerating, append_rerating
from exporter.model.machines import Machine, MachineClass, Size
from exporter.model.period import Period
from tests.support.postgres import PASSWORD
from tests.support.processes import COMMAND, run_command
from tests.support.stored_ledgers import all_rows, corrections, is_postgres, load_format_1, report, run
from tests.unit.ledger.helpers import DAY, HOUR, LATER, PRICES, T0, Ledger, reading
from tests.unit.ledger.machines import machine
from tests.unit.ledger.machines import run as run_machines
from tests.unit.showback.helpers import hold

AUGUST = "2025-08"


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").fresh_database()
    (tmp_path / "new").mkdir()
    return tmp_path / "new" / "target.db"


@pytest.fixture
def old_file(tmp_path):
    return load_format_1(tmp_path / "old.db")


def is_absent(target):
    return all_rows(target) == {} if is_postgres(target) else list(target.parent.iterdir()) == []


def test_a_copy_has_every_row_of_every_table_and_can_be_written(location, target):
    source = Ledger(load_format_1(location))
    for hour in range(0, 30, 3):
        busy = reading(4 + hour, account="tab\t, line\r\n, \\N and é", created_at=LATER)
        source.write(busy, LATER + hour * HOUR, LATER + (hour + 3) * HOUR)
    hold(source, busy, LATER, LATER + HOUR, ("shop", "workers", {"vcpu": 1}))
    run_machines(source, LATER - T0, LATER - T0 + HOUR, machine("a"), id="named", departed=True)
    with source.database.writing() as connection:
        replace_findings(
            connection, "named", [], [CloudFinding(LATER, LATER + 9, "i-b", Machine(MachineClass(), Size(2)))]
        )
    source.sql(
        "INSERT INTO credits VALUES (99, 'acme', '2026-01', '0.10', 'USD', 'why', 0, NULL, NULL, 'me')"
    )
    source.sql(
        "INSERT INTO charges VALUES (100, 'acme', '2026-01', '0.10', 'USD', 'why', 0, NULL, NULL, 'me')"
    )
    source.sql("INSERT INTO delivery_routes VALUES (1, 'aws', 'acme', 'vcpu', '123')")
    source.sql("INSERT INTO deliveries VALUES (1, '2026-01', 1, 0, 9, 'accepted', '', 0, false, NULL, NULL)")
    source.sql("INSERT INTO delivery_totals VALUES ('acme', '2026-01', 'aws', 'vcpu', '', '', 0, 9, 9, 0)")
    source.sql("INSERT INTO delivery_accounts VALUES ('acme', 'aws', 'AWS', '2026-01', 0, '', '', true)")
    source.close(Period(2025, 2))
    with source.database.writing() as connection:
        prices = msgspec.json.encode(PRICES).decode()
        append_rerating(connection, Rerating(101, "acme", Period(2025, 2), prices, "why", 0))
    before = all_rows(location)
    assert [table.name for table in schema.metadata.sorted_tables if not before[table.name]] == []

    output = run("ledger", "copy", location, target)
    assert f"{sum(map(len, before.values())) - 1:,} rows, 5 closed months" in output
    assert PASSWORD not in output
    assert all_rows(target) == all_rows(location) == before
    assert corrections(report(target, AUGUST)) == corrections(report(location, AUGUST)) != {}
    Ledger(str(target)).write(reading(id="new"), LATER, LATER + 10)
    assert "is sound" in run("ledger", "verify", "--ledger", target)


def test_a_copy_of_format_1_is_of_format_1(location, target):
    before = all_rows(load_format_1(location))
    run("ledger", "copy", location, target)
    assert all_rows(target) == all_rows(location) == before


def test_an_empty_ledger_takes_a_copy_of_an_older_one(old_file, target):
    Database(str(target), "create").close()
    run("ledger", "copy", old_file, target)
    assert all_rows(target) == all_rows(old_file)


def test_a_ledger_that_holds_anything_is_neither_overwritten_nor_migrated(tmp_path, target):
    ledger = Ledger(str(tmp_path / "source.db"))
    before = all_rows(load_format_1(target))
    with pytest.raises(InputError, match="is not empty; --merge"):
        run("ledger", "copy", ledger.location, target)
    assert all_rows(target) == before


@pytest.mark.parametrize("target", ["sqlite"], indirect=True)
def test_what_is_committed_during_a_copy_is_not_half_in_it(ledger, target, monkeypatch):
    def load_and_go_on_recording(*arguments, load=Database.load):
        load(*arguments)
        start = T0 + ledger.rows() * DAY
        ledger.write(reading(start // DAY, id=f"c{start}"), start, start + DAY)

    ledger.write(reading(8), T0, T0 + DAY)
    before = all_rows(ledger.location)
    monkeypatch.setattr(Database, "load", load_and_go_on_recording)
    run("ledger", "copy", ledger.location, target)
    assert all_rows(target) == before != all_rows(ledger.location)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows[1:], "reads back from .* unlike its original"),
        (lambda rows: [(*row[:3], row[3] + 1, *row[4:]) for row in rows], "unlike its original"),
        (lambda rows: rows * 2, r"cannot use the ledger \S*(target.db|ledger_\d+): .*(UNIQUE|unique)"),
    ],
    ids=["a row lost", "a figure changed", "a row refused"],
)
def test_a_copy_that_goes_wrong_leaves_nothing(old_file, target, monkeypatch, spoil, cause):
    def load_badly(database, connection, columns, rows, load=Database.load):
        is_intervals = columns[0].table.name == "intervals"
        load(database, connection, columns, spoil(rows) if is_intervals else rows)

    monkeypatch.setattr(Database, "load", load_badly)
    with pytest.raises(InputError, match=cause):
        run("ledger", "copy", old_file, target)
    assert is_absent(target)


@pytest.mark.parametrize(
    ("location", "target"), [("sqlite", "postgres"), ("postgres", "sqlite")], indirect=True
)
def test_a_failure_of_the_source_names_the_source(ledger, target):
    ledger.sql("ALTER TABLE credits DROP COLUMN note")
    with pytest.raises(InputError, match=f"cannot use the ledger {ledger.database.label}: .*note"):
        run("ledger", "copy", ledger.location, target)
    assert is_absent(target)


def test_a_copy_is_not_put_beside_the_log_of_a_ledger_that_was_removed(old_file, tmp_path):
    removed = Ledger(str(tmp_path / "ledger.db"))
    (tmp_path / "ledger.db").unlink()
    with pytest.raises(InputError, match=r"ledger\.db-wal is left from another ledger"):
        run("ledger", "copy", old_file, removed.location)
    assert not (tmp_path / "ledger.db").exists()


def test_no_refusal_quotes_a_password(postgres, old_file):
    wrong = postgres.url().replace(PASSWORD, "hunter2")
    mistyped = wrong.replace("://", ":/")
    for arguments in (
        ("copy", wrong, old_file),
        ("copy", old_file, wrong),
        ("copy", old_file, mistyped),
        ("copy", "--merge", old_file, wrong),
        ("backup", wrong, "--ledger", old_file),
        ("backup", mistyped, "--ledger", old_file),
    ):
        with pytest.raises(InputError) as refusal:
            run("ledger", *arguments)
        assert "hunter2" not in str(refusal.value)
    surplus = run_command("ledger", "copy", "merge", old_file, wrong)
    assert (surplus.returncode, surplus.stderr) == (2, "error: give just two ledgers, SOURCE and TARGET\n")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
@pytest.mark.parametrize("files", [["ledger.db"], ["ledger.db", "ledger.db-wal"]], ids=["stopped", "crashed"])
def test_a_ledger_on_a_full_volume_can_be_backed_up_to_another(tmp_path, files):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    ledger.write(reading(), T0, T0 + DAY)
    rows = all_rows(ledger.location)
    if len(files) == 1:
        ledger.database.close()
    (tmp_path / "volume").mkdir()
    fill = f"cp {' '.join(files)} volume && ! cat /dev/zero >volume/rest"
    script = f'mount -t tmpfs -o size=2m tmpfs volume && {fill} && "$@"'
    backup = [*COMMAND, "ledger", "backup", "backup.db", "--ledger", "volume/ledger.db"]
    subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *backup], cwd=tmp_path, check=True)
    assert all_rows(tmp_path / "backup.db") == rows
    ledger.database.close()
