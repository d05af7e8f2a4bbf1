"""The `ledger` group, with the subcommands that maintain the whole ledger."""

import math
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import click

from exporter.cli import amend
from exporter.cli.entries import charge, credit, note_correction, rerate
from exporter.cli.options import DURATION, ledger_option, option
from exporter.cli.output import already_done, print_line, print_note
from exporter.errors import CorruptError, InputError
from exporter.invoicing.verify import find_faults
from exporter.ledger.database import Database, is_outdated
from exporter.ledger.merging import Merged, merge_ledger
from exporter.ledger.rollups import outdate_all
from exporter.ledger.schema import FORMAT
from exporter.ledger.showback_days import count_before, prune_before
from exporter.migrations import backups, finish, open_for_recording, open_ledger
from exporter.migrations.copying import back_up, backup_file, copy_ledger
from exporter.model.display import counted
from exporter.model.period import Period
from exporter.model.spans import DAY
from exporter.usage import rolling_up

_MAX_FAULTS = 100
_TELL_EVERY = 15
_LEAST_AGE_TO_PRUNE = 31 * DAY


@click.group(
    commands=[amend.amend, amend.amendments, amend.recover, amend.waive, amend.revoke, credit, charge, rerate]
)
def ledger() -> None:
    """Amend, verify, migrate, copy, prune or back up the ledger."""


@ledger.command()
@option(
    "--deep", is_flag=True, help="Also resolve all usage again, and check that closed months still add up."
)
@ledger_option
def verify(deep: bool, ledger: str | None) -> None:
    """Check the ledger. Exits with 1 if it finds a fault.

    It checks the database's pages, and the checksums of the intervals, the stored usage and the closed months.
    """
    try:
        with Database(ledger, "read", as_stored=True) as original, original.reading() as connection:
            deep = deep or is_outdated(connection)  # An old format has no stored checksums to check.
        with open_ledger(ledger, "read") as database:
            found = find_faults(database, int(time.time()), deep=deep)
            faults = list(islice(found, _MAX_FAULTS))
            found.close()
    except CorruptError as error:
        faults = [str(error)]
    for fault in faults:
        print_line(fault)
    if faults:
        sys.exit(1)
    print_line(f"The ledger {original.label} is sound.")


@ledger.command()
@click.argument("target", metavar="FILE|DIR|-")
@option("--keep", type=click.IntRange(min=1), metavar="N", help="In DIR, keep only the newest N backups.")
@ledger_option
def backup(target: str, keep: int | None, ledger: str | None) -> None:
    """Copy the ledger, while it is in use, to a new SQLite FILE, a dated one in DIR, or standard output.

    Exits with 1 if the copy shows that the ledger is damaged. No older backup is deleted then.
    """
    now, is_piped = int(time.time()), target == "-"
    if is_piped and keep:
        raise InputError("--keep goes with a folder, not with standard output")
    if is_piped and sys.stdout.isatty():
        raise InputError("a backup is binary; redirect standard output to a file or a pipe")
    with Database(ledger, "read", as_stored=True) as database, ExitStack() as stack:
        file = backup_file(target)
        if is_piped:
            file = Path(stack.enter_context(_temporary_folder()), "ledger.db")
        elif keep or file.is_dir() or target.endswith("/"):
            file = backups.dated_file(database, file)
        back_up(database, str(file))
        fault = backups.first_fault(file, now)
        if is_piped:
            with file.open("rb") as content:
                shutil.copyfileobj(content, sys.stdout.buffer)
            print_note(f"copied {database.label} to standard output")
        else:
            already_done(f"{file} was written")
            print_line(f"Copied {database.label} to {file}")
        if fault:
            print_note(f"the ledger is damaged, and so is this copy: {fault}; see `ledger verify`")
            sys.exit(1)
        if keep and (deleted := backups.delete_older(file, keep)):
            print_line(f"Deleted {counted(deleted, 'older backup')}.")
        try:
            backups.record_backup(database, ledger, now)
        except InputError as error:  # A read-only user can still take a backup.
            print_note(f"the backup is good, but its time is not recorded: {error}")


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(prefix="hypershift-exporter-")
    except OSError as error:
        raise InputError(f"the backup needs a temporary folder; set TMPDIR: {error.strerror}") from None


# Click's own refusal of a surplus argument would quote it, and it may be a URL with a password.
@ledger.command(context_settings={"allow_extra_args": True})
@click.argument("source")
@click.argument("target")
@option("--merge", is_flag=True, help="Add to TARGET what it lacks. Repeating it adds nothing.")
def copy(source: str, target: str, merge: bool) -> None:
    """Copy the ledger SOURCE, while it is in use, to TARGET, and check the copy.

    Each is a SQLite file or a postgresql:// URL. TARGET must be new or empty, unless --merge is given.
    """
    if click.get_current_context().args:
        raise InputError("give just two ledgers, SOURCE and TARGET")
    with Database(source, "read", as_stored=True) as database:
        if merge:
            with Database(target, "read", as_stored=True) as other:
                if other.identity() == database.identity():
                    raise InputError(f"the source and the target are the same ledger, {other.label}")
            with open_ledger(source, "read") as readable, open_ledger(target, "write") as writable:
                merged = merge_ledger(readable, writable)
                rolling_up.settle(writable, int(time.time()))
            _print_merge(merged, database.label)
            return
        copied = copy_ledger(database, target)
    already_done("the ledger was copied")
    print_line(
        f"Copied {database.label} to {copied.label} and checked it: "
        f"{counted(copied.rows, 'row')}, {counted(copied.closed_months, 'closed month')}."
    )


def _print_merge(merged: Merged, source_label: str) -> None:
    already_done("the ledgers were merged")
    if merged.added.is_nothing:
        print_line(f"{merged.label} already holds all of {source_label}.")
        return
    added = merged.added
    print_line(
        f"Merged {source_label} into {merged.label} and checked it: "
        f"{counted(added.intervals, 'interval')} added, {counted(added.objects, 'object')} added or updated."
    )
    if added.showback_rows:
        print_line(f"Added or lengthened {counted(added.showback_rows, 'row')} of showback detail.")
    if added.machine_rows:
        print_line(f"Added or filled in {counted(added.machine_rows, 'row')} of the history of machines.")
    if added.findings:
        print_line(f"Added {counted(added.findings, 'finding')} of `reconcile`.")
    for before, now in added.numbers.of_source.items():
        print_line(f"Amendment or credit {before} of the source is number {now}.")
    for before, now in added.numbers.of_target.items():
        print_line(f"Amendment {before} of the target is now number {now}, since it was made later.")
    note_correction(merged.corrected_in)


@ledger.command()
@ledger_option
def settle(ledger: str | None) -> None:
    """Work out the stored usage anew from the record. Needed only if `verify` says so."""
    with open_ledger(ledger, "write") as database:
        with database.writing() as connection:
            outdate_all(connection)
        rolling_up.settle(database, int(time.time()))
    already_done("the usage was stored")
    print_line(f"Stored the usage of {database.label} anew.")


@ledger.command()
@ledger_option
def migrate(ledger: str | None) -> None:
    """Migrate a ledger of an earlier version, which then cannot open it. Take a backup first.

    Exporters of this version go on recording meanwhile. If it is interrupted, run it again.
    """
    told_at = -math.inf

    def tell(progress: str) -> None:
        """Print progress for a Job's log. A terminal shows its own progress line."""
        nonlocal told_at
        if not sys.stderr.isatty() and time.monotonic() > told_at + _TELL_EVERY:
            told_at = time.monotonic()
            print_note(f"migrating, {progress}")

    with open_for_recording(ledger, "write") as database:
        finish(database, tell)
        rolling_up.settle(database, int(time.time()))
    already_done("the ledger was migrated")
    print_line(f"The ledger {database.label} has format {FORMAT}.")


@ledger.command()
@option(
    "--older-than",
    "age",
    type=DURATION,
    required=True,
    help="Of the months that ended longer ago, such as 400d.",
)
@option("--dry-run", is_flag=True, help="Change nothing, and say what would go.")
@ledger_option
def prune(age: float, dry_run: bool, ledger: str | None) -> None:
    """Delete the showback detail of old months. Invoices and billed intervals are never deleted.

    Those months' usage is then `unallocated` in `showback`, and their costs are unknown in `margin`.
    """
    if age < _LEAST_AGE_TO_PRUNE:
        raise InputError("--older-than must be at least 31d; write it in days, since 13m is 13 minutes")
    kept = Period.containing(max(time.time() - age, 0))
    with open_ledger(ledger, "read") as database, database.reading() as connection:
        days = count_before(connection, kept.start)
    if days and not dry_run:
        with open_ledger(ledger, "write") as database:
            prune_before(database, kept.start)
        already_done("the detail was deleted")
    verb = "Would delete" if dry_run else "Deleted"
    print_line(f"{verb} the showback detail of {counted(days, 'cluster-day')} before {kept}.")
