"""`ledger amend`, `ledger verify` and `ledger backup`."""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import Literal

import click

from exporter.cli.ledger_options import FILE, TEXT
from exporter.cli.options import TIME, ledger_option, option
from exporter.cli.output import print_line
from exporter.cli.report_formats import describe_amendment, print_note
from exporter.errors import InputError
from exporter.ledger import amend as amending
from exporter.ledger.rules.life import Amendment
from exporter.ledger.rules.observations import MAX_VCPUS
from exporter.ledger.store.backup import back_up
from exporter.ledger.store.closings import closed_periods
from exporter.ledger.store.database import Database
from exporter.ledger.store.errors import CorruptError
from exporter.ledger.verify import find_faults
from exporter.model.times import format_time

_MAX_FAULTS = 100


@click.group()
def ledger() -> None:
    """Amend, verify or back up the ledger."""


@ledger.command()
@click.argument("cluster", type=TEXT)
@option("--start", type=TIME, required=True, help="From when; with --ended, when the cluster ended.")
@option("--end", type=TIME, help="Until when. Without it --vcpus applies until now, the others from then on.")
@option("--vcpus", type=click.IntRange(0, MAX_VCPUS), metavar="N", help="Bill this many vCPUs.")
@option("--account", type=TEXT, help="Bill this account.")
@option("--ended", is_flag=True, help="Bill nothing: the cluster no longer existed.")
@option("--reason", type=TEXT, required=True, help="Why; `explain` shows it.")
@ledger_option
def amend(
    cluster: str,
    start: int,
    end: int | None,
    vcpus: int | None,
    account: str | None,
    ended: bool,
    reason: str,
    ledger: str | None,
) -> None:
    """Repair the record, by appending to it.

    CLUSTER is an ID, NAME or NAMESPACE/NAME. An amendment beats what was recorded, and earlier amendments.
    """
    if (vcpus is not None) + (account is not None) + ended != 1:
        raise InputError("give exactly one of --vcpus, --account and --ended")
    kind: Literal["vcpus", "account", "ended"] = "ended" if ended else "account" if account else "vcpus"
    now = int(time.time())
    if kind == "vcpus" and end is None:
        end = now  # not for ever, which would hide every later observation
    draft = Amendment(0, "", kind, start, end, vcpus, account, reason, made_at=now)
    with Database(ledger, "write") as database, database.writing() as connection:
        amended = amending.amend(connection, cluster, draft)
        closed = closed_periods(connection)

    life, amendment = amended.life, amended.amendment
    print_line(f"Amendment {amendment.id} to {life.namespace}/{life.name}: {describe_amendment(amendment)}")
    if start < life.start:
        print_note(f"it applies only from the cluster's creation at {format_time(life.start)}")
    if end is not None and end > life.end:
        print_note(f"it applies only until the cluster's end at {format_time(life.end)}")
    if any(start < period.end and (end is None or end > period.start) for period in closed):
        print_note(f"closed months do not change; any difference is a correction in {max(closed).next}")


@ledger.command()
@ledger_option
def verify(ledger: str | None) -> None:
    """Check the ledger. Exits with 1 if it finds a fault.

    It checks every page and interval, each closed report's checksum, and that closed months still add up.
    """
    try:
        with Database(ledger, "read") as database:
            found = find_faults(database, int(time.time()))
            faults = list(islice(found, _MAX_FAULTS))
            found.close()
    except CorruptError as error:
        faults = [str(error)]
    for fault in faults:
        print_line(fault)
    if faults:
        sys.exit(1)
    print_line(f"The ledger {database.label} is sound.")


@ledger.command()
@click.argument("file", type=FILE)
@ledger_option
def backup(file: Path, ledger: str | None) -> None:
    """Copy the ledger, while it is in use, to a new SQLite FILE."""
    with Database(ledger, "read") as database:
        back_up(database, file)
    print_line(f"Copied {database.label} to {file}")
