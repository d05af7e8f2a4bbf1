"""`console`: the ledger's pages and API, without any cluster."""

import asyncio
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click
import structlog

from exporter.cli.ledger_options import ledger_location, ledger_or_demo_options
from exporter.cli.listening import Listener, listener_options, listening, price_file
from exporter.cli.logs import configure_logging, log_options
from exporter.cli.options import FILE, option
from exporter.errors import InputError, NoLedgerError, UnavailableError
from exporter.ledger.database import Database
from exporter.migrations import readable_location
from exporter.service import runtime
from exporter.service.jobs import Job, running, stop_signal
from exporter.service.prices_in_force import PricesInForce
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections

log = structlog.get_logger()


@click.command()
@ledger_or_demo_options
@option("--prices", type=FILE, help="Add money to the open months. Reloaded when it changes.")
@listener_options
@option(
    "--kubeconfig",
    metavar="FILE",
    help="For --auth-kubernetes, the cluster that reviews tokens. Default: as kubectl finds it, or the pod's own.",
)
@option("--context", metavar="NAME", help="The kubeconfig's context to use.")
@log_options
def console(**options: Any) -> None:
    """Serve the ledger's pages and API, for the clusters of every shard.

    It only reads the ledger, and needs cluster credentials only for --auth-kubernetes.
    """
    configure_logging(options["log_level"] or "info", options["log_format"])
    listener = Listener(options)
    in_force = PricesInForce(path) if (path := price_file(options)) else None
    # Unlike `serve`, a console loses nothing by exiting, and a rollout then keeps the last one that worked.
    listener.require_files()
    if in_force and in_force.failure:
        raise InputError(in_force.failure.cause)
    with ledger_location(options["ledger"], options["demo"], int(time.time())) as named, ExitStack() as stack:
        reader = LedgerReader(named, listener.workers, memory=listener.query_memory)
        runtime.run(_run(reader, in_force, listener, _open(reader, stack)))


def _open(reader: LedgerReader, stack: ExitStack) -> list[Job]:
    """Open the ledger and return the jobs that it needs. An error that waiting cannot fix ends the command."""
    location = reader.location
    try:
        with Database(location, "read", as_stored=True) as original:
            file = original.identity()
        stamp = _stamp(file)
        reader.location = stack.enter_context(readable_location(location))
        Database(reader.location, "read").close()
    except (NoLedgerError, UnavailableError) as error:
        log.warning("answering with 503 until the ledger can be read", error=str(error))
    if reader.location == location:
        return []
    log.warning("the ledger is from an earlier version, so this shows a migrated copy until it changes")

    async def drop_copy_when_stale() -> None:
        while _stamp(file) == stamp:
            await asyncio.sleep(1)
        reader.location = location
        log.warning("the ledger has changed, so its copy is no longer shown")

    return [drop_copy_when_stale]


def _stamp(file: object) -> list[tuple[int, int, int]]:
    """A value that changes with each write to a SQLite file. An empty WAL is ignored: a reader may create one."""
    found = []
    for path in (file, Path(f"{file}-wal")) if isinstance(file, Path) else ():
        with suppress(OSError):
            found.append(path.stat())
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in found if stat.st_size]


async def _run(
    ledger: LedgerReader, prices: PricesInForce | None, listener: Listener, jobs: list[Job]
) -> None:
    stop = stop_signal()
    # Ready even without the ledger, or else a proxy's error would hide ours, which names the cause.
    async with listening(ledger_sections(ledger, prices), listener):
        jobs += [files.keep_current for files in (*listener.files, prices) if files]
        async with running(side=jobs):
            await stop.wait()
            log.info("stopping")
