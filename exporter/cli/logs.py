"""Structured logs on standard error, ours and the libraries' alike."""

import logging
import sys

import click
import structlog
from structlog.typing import EventDict, Processor

from exporter.cli.options import option, option_group
from exporter.reports.text import printable

log_options = option_group(
    option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        help="Least to log. Default: info for serve and console, else warning.",
    ),
    option(
        "--log-format", type=click.Choice(["console", "json"]), default="console", help="How to write logs."
    ),
)


def configure_logging(level: str = "warning", log_format: str = "console") -> None:
    annotate: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        _spell_out_control_characters,
    ]
    # Both renderers escape values, so no name can forge a log line.
    render: Processor = (
        structlog.processors.JSONRenderer()
        if log_format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            exception_formatter=structlog.dev.plain_traceback,
        )
    )
    structlog.configure(
        processors=[*annotate, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=annotate))
    handler.addFilter(_worth_logging)
    # Libraries stay at WARNING whatever our level: at DEBUG they print request bodies and credentials.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)


def _spell_out_control_characters(_logger: object, _method: str, entry: EventDict) -> EventDict:
    """Escape the event and the traceback, which the console renderer prints raw and which may quote a name."""
    entry["event"] = printable(str(entry.get("event", "")))
    if "exception" in entry:
        entry["exception"] = "\n".join(map(printable, entry["exception"].split("\n")))
    return entry


def _worth_logging(record: logging.LogRecord) -> bool:
    # aiohttp quotes the line of a request that it cannot parse, which may be the one with the token.
    error = record.exc_info[1] if record.exc_info else None
    return type(error).__module__ != "aiohttp.http_exceptions"
