"""`console` with the least rights that it needs, and while its ledger is away."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest
import requests
import trustme

from tests.support.api import ask, check_shape, printed
from tests.support.exporter import Console
from tests.support.postgres import PASSWORD, Postgres
from tests.support.processes import COMMAND, eventually, run_command
from tests.support.programs import system_program
from tests.support.stored_ledgers import FORMAT_1, PRICE_FILE, all_rows, load_format_1, released_answers

RELEASED = released_answers(FORMAT_1)
READERS_PASSWORD = "only-for-reading"


@pytest.fixture(scope="module")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


def check_format_1(console, location):
    for output_format in ("json", "csv"):
        reply = ask(console, "report", period="2025-04", format=output_format)
        assert hashlib.sha256(reply.content).hexdigest() == RELEASED["closed"]["2025-04"][output_format]
    check_shape(console, "report", ask(console, "report", period="2025-04").json())
    query = {"period": "2025-08"}
    for route in ("report", "unbilled", "showback"):
        expected = printed(route, query, "--ledger", location, "--prices", PRICE_FILE)
        assert ask(console, route, **query).content == expected
    assert b"acme" in eventually(lambda: console.get("/accounts?period=2025-08"))


def test_it_starts_in_an_outage_and_then_needs_only_select(postgres, tmp_path):
    owner = load_format_1(postgres.fresh_database())
    with psycopg.connect(owner) as connection:
        connection.execute(f"CREATE ROLE reader LOGIN PASSWORD '{READERS_PASSWORD}'")
        connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
        connection.execute("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO reader")
    reader = owner.replace(f"exporter:{PASSWORD}", f"reader:{READERS_PASSWORD}")
    postgres.stop()
    with Console(tmp_path, "--ledger", reader, "--prices", PRICE_FILE) as console:
        try:
            reply = ask(console.wait_ready(), "report", period="2025-08")
        finally:
            postgres.start()
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")
        assert reply.json()["error"].startswith(
            "the ledger cannot be read: cannot use the ledger postgresql://127"
        )
        assert "answering with 503" in console.log
        assert "`ledger migrate`" in ask(console, "report", period="2025-08").json()["error"]
        assert run_command("ledger", "migrate", "--ledger", owner).returncode == 0
        check_format_1(console, owner)
        assert console.terminate() == 0
    assert READERS_PASSWORD not in console.log + reply.text
    assert "Traceback" not in console.log


def test_a_wrong_password_ends_it(postgres):
    result = run_command("console", "--ledger", postgres.url().replace(PASSWORD, "mistyped"))
    assert (result.returncode, "authentication failed" in result.stderr) == (2, True)
    assert "mistyped" not in result.stderr


def test_it_reads_a_file_that_it_cannot_write(tmp_path):
    (folder := tmp_path / "ledgers").mkdir()
    location = load_format_1(folder / "ledger.db")
    before = all_rows(location)
    with closing(sqlite3.connect(location)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")  # as `serve` leaves it
    location.chmod(0o444)
    folder.chmod(0o555)
    # Root could write all the same, unless it gives that right up.
    as_anyone = [system_program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    try:
        with Console(
            tmp_path, "--ledger", location, "--prices", PRICE_FILE, command=[*as_anyone, *COMMAND]
        ) as console:
            check_format_1(console.wait_ready(), load_format_1(tmp_path / "twin.db"))
        assert list(folder.iterdir()) == [location]
    finally:
        folder.chmod(0o755)
        location.chmod(0o644)
    assert all_rows(location) == before


def test_it_takes_tls_a_token_and_new_prices(tmp_path):
    authority, prices = trustme.CA(), tmp_path / "prices.yaml"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "tls.pem"
    )
    (tmp_path / "token").write_text("sesame")
    shutil.copy(PRICE_FILE, prices)
    options = [
        "--tls-cert",
        pem,
        "--tls-key",
        pem,
        "--auth-token-file",
        tmp_path / "token",
        "--prices",
        prices,
    ]

    def report(token="sesame"):
        url, headers = f"https://{console.address}/api/v1/report", {"Authorization": f"Bearer {token}"}
        return requests.get(
            url, {"period": "2025-08"}, headers=headers, verify=tmp_path / "ca.pem", timeout=60
        )

    with Console(tmp_path, "--ledger", load_format_1(tmp_path / "ledger.db"), *options) as console:
        first = eventually(report)
        assert (first.status_code, report("other").status_code) == (200, 401)
        prices.write_text("currency: [")
        eventually(lambda: "prices from before apply" in report().headers["Hypershift-Note"], interval=0.5)
        assert report().content == first.content
        prices.write_text(
            PRICE_FILE.read_text().replace("currency: USD", "currency: USD\nexempt: [{pool: nothing}]")
        )
        eventually(lambda: report().json()["prices"]["exempt"] == [{"pool": ["nothing"]}], interval=0.5)
