"""Checks a whole ledger."""

from collections.abc import Generator, Iterator

from sqlalchemy import Connection

from exporter.invoicing.months import Months
from exporter.ledger import closings
from exporter.ledger.database import Database
from exporter.ledger.errors import CorruptError
from exporter.ledger.showback_days import held_faults
from exporter.ledger.soundness import storage_faults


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
            for output_format in closings.stored_formats(connection, period):
                months.closed_body(period, output_format)
            # Exporters go on recording after a close. That excuses a difference only if the month leans on it.
            if not months.may_have_changed(period, leans_on_later_time=False):
                late = months.late(period)
                if late.charges and not (late.leans_on_later_time and months.may_have_changed(period)):
                    yield f"{period} no longer adds up to what was charged, and no late fact accounts for it"
        except CorruptError as error:
            yield str(error)
