"""A ledger that the release of format 1 wrote, against what that release said of it."""

import hashlib
import os
import pwd
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from exporter.errors import InputError
from exporter.ledger import schema
from tests.support.stored_ledgers import (
    FORMAT_1,
    PRICE_FILE,
    all_rows,
    corrections,
    execute,
    load_format_1,
    migrated_once,
    released_answers,
    report,
    run,
    stored_format,
)

RELEASED = released_answers(FORMAT_1)
APRIL, MAY, AUGUST, SEPTEMBER = "2025-04", "2025-05", "2025-08", "2025-09"
WINDOW = ("--start", "2025-04-02", "--end", "2025-04-03", "--reason", "why")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def migrated(request, tmp_path_factory):
    return migrated_once(FORMAT_1, request, tmp_path_factory)


def like(released, found):
    """What was found, without the keys that the release did not have."""
    if isinstance(released, dict):
        return {key: like(value, found[key]) for key, value in released.items()}
    if isinstance(released, list) and len(released) == len(found):
        return list(map(like, released, found))
    return found


def without(account, rows):
    return [row for row in rows if row["account"] != account]


def read_in_every_way(location, folder, prices=PRICE_FILE):
    for command in (
        ("report", "--period", APRIL),
        ("report", "--period", AUGUST, "--prices", prices, "--format", "focus"),
        ("explain", "sampled", "--period", APRIL),
        ("usage", "--period", APRIL, "--by", "account,quality,pool", "--step", "day"),
        ("unbilled", "--period", APRIL, "--prices", prices),
        ("close", "--period", AUGUST, "--prices", prices, "--accept-gaps", "why", "--dry-run"),
        ("ledger", "amendments"),
        ("ledger", "amend", "steady", *WINDOW, "--add-vcpus", 4, "--dry-run"),
        ("ledger", "recover", "steady", *WINDOW, "--dry-run"),
        ("ledger", "waive", "steady", *WINDOW, "--dry-run"),
        ("ledger", "revoke", 1, "--reason", "why", "--dry-run"),
        ("ledger", "verify"),
        ("ledger", "backup", folder / "backup.db"),
    ):
        assert run(*command, "--ledger", location)
    run("ledger", "copy", location, folder / "copy.db")
    assert "already holds all" in run("ledger", "copy", "--merge", location, folder / "copy.db")


@contextmanager
def unprivileged():
    """Permissions do not bind root."""
    if os.geteuid() != 0:
        yield
        return
    nobody = pwd.getpwnam("nobody").pw_uid
    os.setresuid(nobody, nobody, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


def test_reading_leaves_a_file_as_it_was_and_works_in_a_read_only_folder(tmp_path):
    writable = load_format_1(tmp_path / "ledger.db")
    before = writable.read_bytes()
    assert corrections(report(writable, AUGUST))
    run("ledger", "backup", tmp_path / "backup.db", "--ledger", writable)
    assert writable.read_bytes() == before
    assert all_rows(tmp_path / "backup.db") == all_rows(writable)

    # Not under pytest's tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory() as locked, tempfile.TemporaryDirectory() as output:
        file, prices = Path(locked, "ledger.db"), Path(locked, "prices.yaml")
        for path, content in ((file, before), (prices, PRICE_FILE.read_bytes())):
            path.write_bytes(content)
            path.chmod(0o444)
        Path(locked).chmod(0o555)
        Path(output).chmod(0o777)
        with unprivileged():
            read_in_every_way(file, Path(output), prices)
        assert (file.read_bytes(), set(Path(locked).iterdir())) == (before, {file, prices})


def test_a_role_that_may_only_select_can_back_up_and_after_a_migration_read_in_every_way(postgres, tmp_path):
    url = load_format_1(postgres.fresh_database())
    auditor = f"postgresql://auditor:secret@{url.partition('@')[2]}"
    grant = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO auditor"
    execute(url, f"CREATE ROLE auditor LOGIN PASSWORD 'secret'; {grant}")
    run("ledger", "backup", tmp_path / "old.db", "--ledger", auditor)
    assert all_rows(tmp_path / "old.db") == all_rows(url)
    with pytest.raises(InputError, match="`ledger migrate`"):
        report(auditor, AUGUST)

    run("ledger", "migrate", "--ledger", url)
    execute(url, grant)
    before = all_rows(url)
    read_in_every_way(auditor, tmp_path)
    assert all_rows(url) == all_rows(tmp_path / "backup.db") == before


def test_closed_months_keep_their_bytes(migrated):
    for period, checksums in RELEASED["closed"].items():
        for output_format, checksum in checksums.items():
            body = run("report", "--ledger", migrated, "--period", period, "--format", output_format)
            assert hashlib.sha256(body.encode()).hexdigest() == checksum, (period, output_format)


def test_the_next_month_has_the_same_charges_and_pending_corrections(migrated):
    released, found = RELEASED["open"][AUGUST], report(migrated, AUGUST)
    assert {period for _, period, _, _ in corrections(released)} == RELEASED["closed"].keys()
    for key in ("clusters", "accounts"):
        expected = without("umbrella", released[key])
        assert like(expected, without("umbrella", found[key])) == expected
    assert found["exceptions"] == []


def test_an_id_that_was_created_again_after_the_last_close_is_no_longer_billed_in_between(migrated):
    released, found = RELEASED["open"][AUGUST], report(migrated, AUGUST)
    assert any(account == "umbrella" for account, *_ in corrections(released))
    (invoice,) = (each for each in found["accounts"] if each["account"] == "umbrella")
    # 4 vCPUs from 20 August are 288 hours, at 0.18 for the vCPUs and 0.30 for the cluster.
    assert [line["amount"] for line in invoice["lines"]] == ["51.84", "86.40"]


def test_a_skipped_month_differs_only_in_the_time_before_an_id_was_created_again(migrated):
    released = {row["id"]: row for row in RELEASED["open"][MAY]["clusters"]}
    found = {row["id"]: row for row in report(migrated, MAY)["clusters"]}
    assert released.pop("phoenix")["incomplete_seconds"] == 31 * 86400
    released["reborn"] |= {"incomplete_seconds": 0, "cluster_seconds": 12 * 86400}  # from 20 May
    assert (found.keys(), like(released, found)) == (released.keys(), released)


def test_pending_corrections_are_charged_once_and_then_everything_adds_up(tmp_path):
    old = load_format_1(tmp_path / "ledger.db")  # Nothing records into it, so `close` may migrate it.
    pending = corrections(report(old, AUGUST))
    run("close", "--ledger", old, "--period", AUGUST, "--prices", PRICE_FILE, "--accept-gaps", "why")
    assert (stored_format(old), corrections(report(old, AUGUST))) == (schema.FORMAT, pending)
    assert "is sound" in run("ledger", "verify", "--deep", "--ledger", old)

    # A late fact in March has every closed month worked out again, and only its own difference may show.
    hours = ("--start", "2025-03-20T00:00:00Z", "--end", "2025-03-20T10:00:00Z")
    run("ledger", "amend", "steady", *hours, "--add-vcpus", 40, "--reason", "why", "--ledger", old)
    # 400 vCPU-hours at 0.171 for 4.
    assert corrections(report(old, SEPTEMBER)) == {
        ("acme", "2025-03", "vcpu", "2025-03-01T00:00:00Z"): "17.10"
    }
