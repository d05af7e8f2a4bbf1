"""`import`: fill the ledger's gaps from a store of metrics."""

import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import click

from exporter.cli.ledger_options import TEXT
from exporter.cli.options import DURATION, FILE, TIME, ledger_option, option
from exporter.cli.output import print_line, print_note
from exporter.errors import InputError
from exporter.ledger.importing import Imported, import_samples
from exporter.metering.samples import longest_step
from exporter.migrations import open_ledger
from exporter.model.display import counted, format_age, hours
from exporter.model.spans import DAY, START, Span, uncovered
from exporter.model.times import format_time
from exporter.sources.services.prometheus import PrometheusClient, store_access
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.rolling_up import settle
from exporter.usage.trust import DOUBTED_SAMPLE

_MOST_STRETCHES_NAMED = 10


class _Lines(click.types.StringParamType):
    """Splits the environment variable at newlines, since a header contains spaces."""

    envvar_list_splitter = "\n"


# Click would print a stray argument, which may be the value of a header that lacks its quotes.
@click.command("import", context_settings={"allow_extra_args": True})
@option(
    "--prometheus",
    metavar="URL",
    required=True,
    help="The address of Prometheus, Thanos Query, Mimir, Cortex or VictoriaMetrics.",
)
@option("--start", type=TIME, required=True, help="From when, like 2026-11-01.")
@option("--end", type=TIME, required=True, help="Until when, not included.")
@option("--token-file", type=FILE, help="A file that holds a bearer token.")
@option(
    "--header",
    "headers",
    type=_Lines(),
    multiple=True,
    metavar="'NAME: VALUE'",
    help="A header for each request. Repeatable.",
)
@option(
    "--header-file", type=FILE, help="A file of such headers, one to a line, which keeps them out of `ps`."
)
@option("--tenant", help="The tenant in Thanos, Mimir or Cortex, or in vmselect if the URL ends in /select.")
@option("--ca-file", type=FILE, help="The certificates to trust, in place of the system's.")
@option(
    "--selector",
    type=TEXT,
    default="hypershift_cluster_vcpus",
    help="The series to read, with any label matchers.",
)
@option(
    "--downsampled",
    type=DURATION,
    metavar="RESOLUTION",
    help="Read data as coarse as this, like 5m or 1h, and mark it as downsampled. Default: raw samples only.",
)
@option("--chunk", type=DURATION, default="2h", help="How much time one query covers.")
@ledger_option
def import_(
    prometheus: str,
    start: int,
    end: int,
    token_file: Path | None,
    headers: tuple[str, ...],
    header_file: Path | None,
    tenant: str | None,
    ca_file: Path | None,
    selector: str,
    downsampled: float | None,
    chunk: float,
    ledger: str | None,
) -> None:
    """Fill the ledger's gaps from samples recorded in Prometheus, or in a store with its API.

    Imported time is estimated, and never replaces what was observed. Repeating an import changes nothing.
    """
    if click.get_current_context().args:
        raise InputError("import takes no arguments, only options; put a value that has spaces in quotes")
    if start >= end:
        raise InputError("--start must be before --end")
    end = min(end, int(time.time()))
    if start >= end:
        raise InputError(f"--start {format_time(start)} is in the future")
    if chunk < 1:
        raise InputError("--chunk must be at least 1s")
    if downsampled is not None and not 60 <= downsampled <= DAY:
        raise InputError("--downsampled takes the store's resolution, from 1m to 24h")
    resolution = int(downsampled or 0)
    token = _read(token_file, "token") if token_file else None
    from_file = _read(header_file, "header").splitlines() if header_file else []
    access = store_access(prometheus, token, [*headers, *from_file], tenant)
    client = PrometheusClient(access, ca_file, selector, resolution, on_retry=print_note)
    chunks = range(start, end, int(chunk))
    imported = import_samples(partial(open_ledger, ledger, "create"), client.samples, chunks, resolution)

    if imported.unidentified:
        print_note(f"passed over {len(imported.unidentified)} series without the label _id")
    if not imported.cluster_ids:
        if imported.too_coarse:
            raise InputError(f"nothing was imported: {_too_coarse(imported.too_coarse, resolution)}")
        asked = _from_to(Span(start, end))
        raise InputError(f"{access.url} has no samples of {selector} {asked}; {_advice(resolution)}")
    with open_ledger(ledger, "write") as database:
        settle(database, now := int(time.time()))
        with database.reading() as connection:
            doubted = _doubted_seconds(Records(connection, now), imported)
    _print_result(imported, Span(start, end), resolution)
    if doubted:
        print_line(
            f"{hours(doubted.total())} cluster-hours of {counted(len(doubted), 'cluster')}, such as {min(doubted)}, "
            "stay incomplete, since their samples are not believed. `close --dry-run` says why; use `ledger amend`."
        )


def _doubted_seconds(records: Records, imported: Imported) -> Counter[str]:
    seconds = Counter[str]()
    for window in records.windows(imported.sampled[0].start, imported.sampled[-1].end):
        for timeline in timelines(records, window, cluster_ids=imported.cluster_ids):
            doubted = (span for span in timeline.spans if span.state.count_of(DOUBTED_SAMPLE))
            seconds[timeline.lifetime.subject] += sum(span.seconds for span in doubted)
    return +seconds


def _print_result(imported: Imported, asked: Span, resolution: int) -> None:
    clusters = counted(len(imported.cluster_ids), "cluster")
    read = _from_to(Span(imported.sampled[0].start, imported.sampled[-1].end))
    print_line(
        f"Read {clusters} {read}{', as downsampled data' if resolution else ''}; "
        f"{hours(imported.new_seconds)} cluster-hours were not imported before."
    )
    empty = [Span(*bounds) for bounds in uncovered(imported.sampled, asked.start, asked.end)]
    empty.sort(key=lambda stretch: -stretch.seconds)
    for stretch in sorted(empty[:_MOST_STRETCHES_NAMED], key=START):
        print_line(f"No samples {_from_to(stretch)} ({format_age(stretch.seconds)}).")
    if rest := empty[_MOST_STRETCHES_NAMED:]:
        print_line(
            f"No samples for {format_age(sum(stretch.seconds for stretch in rest))} more, in shorter spans."
        )
    if imported.too_coarse:
        print_note(_too_coarse(imported.too_coarse, resolution))
    elif imported.sampled[0].start - asked.start > longest_step(resolution):
        print_note(f"the samples begin after --start; {_advice(resolution)}")


def _too_coarse(samples: Span, resolution: int) -> str:
    return (
        f"the samples {_from_to(samples)} that lie over {format_age(longest_step(resolution))} apart were "
        "passed over; if the store has downsampled them, give their resolution, like --downsampled 1h"
    )


def _advice(resolution: int) -> str:
    data = "coarser data, raise" if resolution else "only downsampled data, add"
    return f"check the store's retention, and if Thanos has {data} --downsampled"


def _from_to(span: Span) -> str:
    return f"from {format_time(span.start)} to {format_time(span.end)}"


def _read(path: Path, kind: str) -> str:
    try:
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content)).strip()
    except UnicodeError:
        raise InputError(f"the {kind} file {path} is not text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read the {kind} file {path}: {error.strerror}") from None
