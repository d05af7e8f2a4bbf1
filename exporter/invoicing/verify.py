"""Checks a whole ledger."""

from collections.abc import Generator, Iterator

from sqlalchemy import Connection

from exporter.invoicing.late import work_out_again
from exporter.invoicing.months import Months
from exporter.ledger import closings
from exporter.ledger.database import Database
from exporter.ledger.errors import CorruptError
from exporter.ledger.showback_days import held_faults
from exporter.ledger.soundness import storage_faults
from exporter.model.accounts import ALL_ACCOUNTS
from exporter.model.period import Period


def find_faults(database: Database, now: int) -> Generator[str, None, None]:
    if damage := database.damage():
        yield from damage
        return
    with database.reading() as connection:
        yield from storage_faults(connection)
        yield from held_faults(connection)
        yield from _closing_faults(connection, Months(connection, now))


def _closing_faults(connection: Connection, months: Months) -> Iterator[str]:
    for period in months.closed:
        try:
            for _ in closings.closed_bodies(connection, period, closings.text_names(connection, period)):
                pass  # Reading a text checks it.
            if _differs_without_cause(months, period):
                yield f"{period} no longer adds up to what was charged, and no late fact accounts for it"
        except CorruptError as error:
            yield str(error)


def _differs_without_cause(months: Months, period: Period) -> bool:
    late = work_out_again(months.records, months.closed, period, ALL_ACCOUNTS)
    # Exporters go on recording after a close. That excuses a difference only if the month leans on it.
    changed = months.closed.changed_clusters(period, leans_on_later_time=late.leans_on_later_time)
    return not months.records.accounts_of(changed).issuperset(each.account for each in late.charges)
