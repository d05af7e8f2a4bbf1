"""A process that answers one Question about the month and ends.

A thread would share the interpreter's lock with the event loop for as long as a report takes, and could not be
stopped. The question comes on standard input, since the ledger's URL may hold a password.
"""

import contextlib
import os
import sys
import threading
import time

import msgspec

from exporter import __version__
from exporter.errors import InputError
from exporter.model.period import Period
from exporter.money.month import Answer, Failure, MonthFigures, Question, short_digest

_NICENESS = 10


def answer(question: Question) -> Answer:
    # These take most of a second to import, which should happen at the lower priority.
    from exporter.invoicing.months import Months
    from exporter.ledger.database import Database
    from exporter.ledger.shared_work import shared_result
    from exporter.money.reckoning import month_figures

    with Database(question.location, "write", upgrade=False) as database:

        def work() -> bytes:
            with database.reading() as connection:
                figures = month_figures(Months(connection, int(time.time())), question.prices)
            return msgspec.json.encode(figures)

        key = f"month/{Period.containing(time.time())}/{__version__}/{short_digest(question.prices)}"
        result = shared_result(database, key, question.interval, work)
    return Answer(msgspec.json.decode(result.body, type=MonthFigures), result.begun_at, result.due_at)


def _end_with_the_asker() -> None:
    """Standard input stays open for as long as somebody waits for the answer."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    with contextlib.suppress(OSError):
        os.nice(_NICENESS)
    reply: Answer | Failure
    try:
        question = msgspec.json.decode(sys.stdin.buffer.readline(), type=Question)
        threading.Thread(target=_end_with_the_asker, daemon=True).start()
        reply = answer(question)
    except InputError as error:
        reply = Failure(str(error))
    except Exception as fault:
        reply = Failure.of(fault)
    sys.stdout.buffer.write(msgspec.json.encode(reply))


if __name__ == "__main__":
    main()
