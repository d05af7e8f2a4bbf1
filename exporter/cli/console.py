"""`console`: the ledger's pages and API, without any cluster."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import structlog

from exporter.cli.ledger_options import ledger_location, ledger_or_demo_options
from exporter.cli.listening import Listener, listener_options, listening
from exporter.cli.logs import configure_logging, log_options
from exporter.cli.options import FILE, option
from exporter.errors import InputError, NoLedgerError, UnavailableError
from exporter.ledger.database import Database
from exporter.migrations import readable_location
from exporter.rating.price_file import EXAMPLE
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
def console(ledger: str | None, demo: bool, prices: Path | None, **options: Any) -> None:
    """Serve the ledger's pages and API, for the clusters of every shard.

    It only reads the ledger, and needs cluster credentials only for --auth-kubernetes.
    """
    configure_logging(options["log_level"] or "info", options["log_format"])
    listener = Listener(options | {"demo": demo})
    in_force = PricesInForce(prices or EXAMPLE) if prices or demo else None
    # Unlike `serve`, it loses nothing by ending, and a rollout then keeps the last console that worked.
    listener.require_files()
    if in_force and in_force.failure:
        raise InputError(in_force.failure.cause)
    with ledger_location(ledger, demo, int(time.time())) as named, ExitStack() as stack:
        location = _readable(named, stack)
        runtime.run(_run(LedgerReader(location, memory=listener.query_memory), in_force, listener))


def _readable(location: str | None, stack: ExitStack) -> str | None:
    """What waiting cannot mend, such as a wrong password, ends the command."""
    try:
        readable = stack.enter_context(readable_location(location))
        Database(readable, "read").close()
    except (NoLedgerError, UnavailableError) as error:
        log.warning("answering with 503 until the ledger can be read", error=str(error))
        return location
    if readable != location:
        log.warning("the ledger is from an earlier version, so this shows a copy of it as it is now")
    return readable


async def _run(ledger: LedgerReader, prices: PricesInForce | None, listener: Listener) -> None:
    stop = stop_signal()
    # It is ready also without the ledger. Otherwise a proxy's error would hide the one that names the cause.
    async with listening(ledger_sections(ledger, prices), listener):
        jobs: list[Job] = [files.keep_current for files in (*listener.files, prices) if files]
        async with running(side=jobs):
            await stop.wait()
            log.info("stopping")
