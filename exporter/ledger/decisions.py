"""Stores what a person decides, without keeping exporters from the write lock while its effect is worked out."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from sqlalchemy import Connection

from exporter.ledger.amendments import next_number
from exporter.ledger.closings import closed_periods
from exporter.ledger.database import Database


class Decision(Protocol):
    def store(self, connection: Connection) -> None: ...


AnyDecision = TypeVar("AnyDecision", bound=Decision)


def decisions(connection: Connection) -> object:
    """A value that changes with each closing, amendment, credit, charge and rerating."""
    return closed_periods(connection), next_number(connection)


def decide(
    database: Database, work_out: Callable[[Connection], AnyDecision], *, dry_run: bool = False
) -> AnyDecision:
    """Work a decision out and store it. If another was stored meanwhile, it is worked out again."""
    while True:
        with database.reading() as connection:
            made_after, decision = decisions(connection), work_out(connection)
        if dry_run:
            return decision
        with database.writing() as connection:
            if decisions(connection) == made_after:
                decision.store(connection)
                return decision
