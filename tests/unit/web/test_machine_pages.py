"""The machines on a cluster's page, in a statement's downloads and in the API."""

import msgspec

from exporter.model.accounts import STAFF
from exporter.model.period import Period
from exporter.web.api.ledger import MachinesAnswer
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from exporter.web.recorded import machines
from tests.support.pages import site, visit
from tests.unit.ledger.helpers import APRIL, HOUR, Ledger
from tests.unit.ledger.machines import machine, run

MARKUP = "<b>{{7*7}}"


async def test_the_page_and_its_download_show_the_machines_and_the_unnamed_rest(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    run(ledger, 0, 10 * HOUR, machine("a", node=MARKUP), unnamed=3, departed=True)
    async with site(ledger_sections(LedgerReader(ledger.location), None)) as client:
        page = await visit(client, f"/history/c1?period={APRIL}")
        assert [row[0] for row in page.rows("machines")] == [f"{MARKUP} i-a"]
        assert page.rows("machines")[0][-2:] == ["10", "40"]
        assert "30.00 vCPU-hours were billed for no named machine" in page.text

        statement = await (await client.get(f"/accounts/acme?period={APRIL}")).text()
        assert f"api/v1/machines?period={APRIL}&amp;account=acme&amp;format=csv" in statement
        reply = await client.get(f"/api/v1/machines?period={APRIL}&account=acme")
        answer = msgspec.json.decode(await reply.read(), type=MachinesAnswer)
        assert (answer.machines[0].billed_seconds, answer.unnamed[0].billed_vcpu_seconds) == (36_000, 108_000)


def test_the_section_is_bounded_in_rows_and_in_work(tmp_path, monkeypatch):
    ledger, view = Ledger(str(tmp_path / "ledger.db")), machines.MachinesView("c1", Period(2025, 4))
    run(ledger, 0, HOUR, *(machine(f"n{number}") for number in range(1200)), departed=True)
    with ledger.database.reading() as connection:
        found, rows = machines._read(STAFF, view, connection)
        assert (found.count, len(rows)) == (1200, 1000)
        monkeypatch.setattr(machines, "MOST_WORK", 1000)
        assert "too many machines" in machines._read(STAFF, view, connection)[0].failure
