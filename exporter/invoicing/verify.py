"""Checks a whole ledger."""

from collections.abc import Generator, Iterator

from exporter.errors import CorruptError
from exporter.invoicing.corrections import work_out_again
from exporter.invoicing.months import Months
from exporter.ledger import closings
from exporter.ledger.database import Database
from exporter.ledger.findings import finding_faults
from exporter.ledger.machine_days import machine_faults
from exporter.ledger.outbox import total_faults
from exporter.ledger.showback_days import held_faults
from exporter.ledger.soundness import checksum_faults, interval_faults
from exporter.model.accounts import ALL_ACCOUNTS
from exporter.usage.rolling_up import rollup_faults


def find_faults(database: Database, now: int, *, deep: bool = False) -> Generator[str, None, None]:
    """Check the database and every stored checksum. `deep` also resolves and prices everything again."""
    if damage := database.damage("indexes" if deep else "pages"):
        yield from damage
        return
    with database.reading() as connection:
        months = Months(connection, now)
        for faults in (
            checksum_faults(connection),
            interval_faults(connection) if deep else (),
            rollup_faults(months.records, deep=deep),
            held_faults(connection),
            machine_faults(connection),
            finding_faults(connection),
            total_faults(connection),
            _closing_faults(months, deep=deep),
        ):
            try:
                yield from faults
            except CorruptError as error:
                yield str(error)


def _closing_faults(months: Months, *, deep: bool) -> Iterator[str]:
    records, closed = months.records, months.closed
    for entry in closed.reratings:  # Reading them checks them.
        if entry.period not in closed:
            yield f"entry {entry.id} prices {entry.period} again, which is not closed"
    for period in closed:
        for _ in closings.closed_bodies(
            records.connection, period, closings.text_names(records.connection, period)
        ):
            pass  # Reading a text checks it.
        if deep:
            corrected = {
                charge.account for charge in work_out_again(records, closed, period, ALL_ACCOUNTS).charges
            }
            if corrected - closed.changed_accounts(period):
                yield f"{period} no longer adds up to what was charged, and no late fact accounts for it"
