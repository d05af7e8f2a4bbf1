"""`dump`: save a live fleet for `--from`."""

import signal
from pathlib import Path
from typing import Any

import click

from exporter.cli.logs import configure_logging
from exporter.cli.output import already_done, print_line
from exporter.cli.source import Source, source_options, workload_options
from exporter.service import runtime
from exporter.sources.dump.capture import Capture
from exporter.sources.dump.output import new_dump
from exporter.sources.live.credentials.management import management_endpoint

_NOT_LIVE = {"dumps": (), "demo": False}


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@source_options
@workload_options
def dump(path: Path, **options: Any) -> None:
    """Save what --from reads, without Secrets or environment values.

    PATH must not exist. It becomes a folder, or an archive if it ends in .zip, .tar, .tar.gz, .tar.bz2, .tar.xz or
    .tar.zst. What cannot be read is recorded as unknown.
    """
    configure_logging(options["log_level"] or "warning", options["log_format"])
    source = Source(options | _NOT_LIVE)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # Both then clean up.
    with new_dump(path, source.settings.resource_annotation, source.settings.allocation_labels) as folder:
        capture = runtime.run(_capture(source, folder))
    already_done(f"{path} was written")
    print_line(f"Wrote {path}. Clusters: {capture.clusters}.")
    if capture.incomplete:
        print_line(f"Not read in full: {', '.join(sorted(capture.incomplete))}.")


dump.params = [parameter for parameter in dump.params if parameter.name not in _NOT_LIVE]


async def _capture(source: Source, folder: Path) -> Capture:
    capture = Capture(source.settings, source.access, folder)
    await capture.run(await management_endpoint(source.kubeconfig, source.context))
    return capture
