"""A month's end with no person: `close` and `ledger backup` as a daily job runs them, and what alerts see."""

import pytest
from click.testing import CliRunner

from exporter.cli.main import cli
from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from exporter.ledger.database import backed_up_at
from exporter.service.running_month import month_figures
from tests.support.clock import clock_from
from tests.support.stored_ledgers import all_rows
from tests.unit.contracts.helpers import A_DOLLAR, command, document, prices, total
from tests.unit.ledger.helpers import APRIL, DAY, JULY, JUNE, LATER, MAY, T0, Ledger, reading


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    yield ledger
    ledger.database.close()


@pytest.fixture
def close(ledger, tmp_path):
    def run(period, *options, text=A_DOLLAR, status=0):
        (file := tmp_path / "prices.yaml").write_text(text)
        return command(ledger, "close", "--period", period, "--prices", file, *options, status=status)

    return run


def figures(ledger, now):
    with ledger.database.reading() as connection:
        return month_figures(Months(connection, now), prices(A_DOLLAR))


def with_a_hole(ledger):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(8), T0 + 2 * DAY, JULY.end)


def test_a_daily_job_waits_closes_once_and_then_changes_nothing(ledger, close):
    ledger.write(reading(8, created_at=T0 - 90 * DAY), T0, MAY.end)
    job = "last", "--after", "3d", "--defer-gaps", "--format", "json"
    for moment, status in (
        (T0 + 5 * DAY, "before_ledger"),
        (MAY.start + 2 * DAY, "not_due"),
        (MAY.start + 3 * DAY, "closed"),
    ):
        with clock_from(moment):
            assert f'"status": "{status}"' in close(*job)
    before = all_rows(ledger.location)
    with clock_from(MAY.start + 4 * DAY):
        assert '"closed_already"' in close(*job)
        assert document(ledger, "report", "--period", "last")["accounts"][0]["total"] == f"{8 * 720}.00"
    assert all_rows(ledger.location) == before


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("# new\n" + A_DOLLAR + "costs: {cpu: 0.04}\naccounts: {new: {prepaid_vcpu_hours: 5}}", 0),
        (A_DOLLAR.replace("[", "[{from: 2025-05-01, vcpu: {price: 2}, gpu: {price: 1}}, "), 0),
        (A_DOLLAR + "accounts: {acme: {terms: [{from: 2025-05-01, minimum: 9}]}}", 0),
        (A_DOLLAR.replace("[", "[{from: 2025-04-30, vcpu: {price: 2}}, "), 1),
        (A_DOLLAR + "accounts: {acme: {prepaid_vcpu_hours: 5}}", 1),
        (A_DOLLAR + "accounts: {new: {terms: [{from: 2025-04-01, minimum: 9}]}}", 1),
        (A_DOLLAR + "exempt: [{pool: workers}]", 1),
    ],
)
def test_a_repeat_is_refused_only_for_prices_that_touch_the_month(ledger, close, text, status):
    ledger.write(reading(8), T0, MAY.end)
    close(APRIL)
    close(APRIL, text=text, status=status)


def test_a_deferred_gap_shows_until_it_is_mended_and_is_then_charged_once(ledger, close):
    with_a_hole(ledger)
    assert figures(ledger, MAY.start + DAY).blocking == {"2025-04": 1, "2025-05": 0}
    assert figures(ledger, JUNE.start + DAY).oldest_open == APRIL
    assert f"(1 deferred), total {8 * 24 * 29:,}.00" in close(APRIL, "--defer-gaps")
    in_may = figures(ledger, MAY.start + DAY)
    assert (in_may.oldest_open, in_may.blocking) == (None, {"2025-05": 1})
    close(MAY, status=1)
    close(MAY, "--defer-gaps")
    assert [each.start[:10] for each in ledger.report(JUNE).exceptions] == ["2025-04-02"]
    ledger.amend(T0 + DAY, T0 + 2 * DAY, vcpus=5)
    assert f"0 exceptions, total {8 * 720 + 5 * 24:,}.00" in close(JUNE)
    assert total(ledger.report(JULY, prices(A_DOLLAR))) == 8 * 744
    assert list(find_faults(ledger.database, LATER, deep=True)) == []


def test_accepting_a_deferred_gap_ends_it(ledger, close):
    with_a_hole(ledger)
    close(APRIL, "--defer-gaps")
    close(MAY, "--accept-gaps", "nobody knows")
    ledger.amend(T0, T0 + DAY, vcpus=5)
    assert ledger.report(JUNE).exceptions == []


def test_an_unknown_payer_is_never_deferred(ledger, close):
    ledger.write(reading(8, namespace="clusters"), T0, MAY.end)
    close(APRIL, "--defer-gaps", status=1)


@pytest.mark.parametrize(("extra", "status"), [("initech", 0), ("acne", 1), ("acme-corp", 1), ("c1", 1)])
def test_strict_stops_for_a_likely_typo_and_not_for_contracts_to_come(ledger, close, extra, status):
    ledger.write(reading(8), T0, MAY.end)
    ledger.write(reading(8, id="c2", name="web", namespace="customer-999"), T0, MAY.end)
    names = [extra, *(f"customer-{number}" for number in range(300))]
    text = A_DOLLAR + "accounts:\n" + "".join(f"  {name}: {{budget: 5}}\n" for name in names)
    assert len(close(APRIL, "--strict", text=text, status=status).splitlines()) < 8


def test_a_folder_keeps_the_newest_good_backups_of_its_ledger(ledger, tmp_path):
    ledger.write(reading(8), T0, T0 + DAY)
    ledger.write(reading(4), T0 + DAY, MAY.end)
    (folder := tmp_path / "backups").mkdir()
    (folder / "ledger-20200101T000000Z-1.db").write_text("of a lost ledger")
    assert figures(ledger, MAY.start).backed_up_at is None
    for day in range(4):
        if day == 3:
            ledger.sql("DELETE FROM state_intervals")
        with clock_from(JUNE.start + day * DAY):
            command(ledger, "ledger", "backup", folder, "--keep", 2, status=int(day == 3))
    days = sorted(file.name[7:15] for file in folder.iterdir())
    assert days == ["20200101", "20250602", "20250603", "20250604"]
    with ledger.database.reading() as connection:
        assert backed_up_at(connection) // DAY == JUNE.start // DAY + 2


def test_a_backup_on_standard_output_is_a_ledger(ledger, tmp_path):
    ledger.write(reading(8), T0, MAY.end)
    before = all_rows(ledger.location)
    result = CliRunner().invoke(cli, ["ledger", "backup", "-", "--ledger", ledger.location])
    (file := tmp_path / "piped.db").write_bytes(result.stdout_bytes)
    assert (result.exit_code, all_rows(file)) == (0, before)
    with pytest.raises(InputError, match="folder"):
        command(ledger, "ledger", "backup", "-", "--keep", 1)
