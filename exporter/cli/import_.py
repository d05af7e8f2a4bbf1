"""`import`: fill the ledger's gaps from Prometheus."""

import time
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from exporter.cli.ledger_options import FILE, TEXT
from exporter.cli.options import DURATION, TIME, ledger_option, option
from exporter.cli.output import print_line
from exporter.cli.report_formats import counted, hours, print_note
from exporter.errors import InputError
from exporter.ledger.importing import import_samples
from exporter.ledger.prometheus import PrometheusClient
from exporter.model.times import format_time


@click.command("import")
@option("--prometheus", metavar="URL", required=True, help="The address of Prometheus or Thanos Query.")
@option("--start", type=TIME, required=True, help="From when, like 2026-11-01.")
@option("--end", type=TIME, required=True, help="Until when, not included.")
@option("--token-file", type=FILE, help="A file that holds a bearer token.")
@option("--ca-file", type=FILE, help="The certificates to trust, in place of the system's.")
@option(
    "--selector",
    type=TEXT,
    default="hypershift_cluster_vcpus",
    help="The series to read, with any label matchers.",
)
@option("--chunk", type=DURATION, default="2h", help="How much time one query covers.")
@ledger_option
def import_(
    prometheus: str,
    start: int,
    end: int,
    token_file: Path | None,
    ca_file: Path | None,
    selector: str,
    chunk: float,
    ledger: str | None,
) -> None:
    """Fill the ledger's gaps from samples recorded in Prometheus.

    Imported time is estimated, and never replaces what was observed. Repeating an import changes nothing.
    """
    if start >= end:
        raise InputError("--start must be before --end")
    end = min(end, int(time.time()))
    if start >= end:
        raise InputError(f"--start {format_time(start)} is in the future")
    if chunk < 1:
        raise InputError("--chunk must be at least 1s")
    client = PrometheusClient(prometheus, _read_token(token_file) if token_file else None, ca_file)
    chunks = range(start, end, int(chunk))
    console = Console(stderr=True)
    with Progress(console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task("Importing", total=len(chunks))
        imported = import_samples(ledger, client, selector, chunks, lambda: progress.advance(task))

    stretch = f"from {format_time(start)} to {format_time(end)}"
    if imported.unidentified:
        print_note(f"passed over {len(imported.unidentified)} series without the label _id")
    if not imported.cluster_ids:
        raise InputError(f"{client.label} has no samples of {selector} {stretch}; check its retention")
    clusters = counted(len(imported.cluster_ids), "cluster")
    print_line(
        f"Read {clusters} {stretch}; {hours(imported.new_seconds)} cluster-hours were not imported before."
    )


def _read_token(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InputError(f"cannot read the token file {path}: {error.strerror}") from None
