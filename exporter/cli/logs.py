"""Structured logs on standard error, ours and the libraries' alike."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logging(level: str = "warning", log_format: str = "console") -> None:
    annotate: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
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


def _worth_logging(record: logging.LogRecord) -> bool:
    # aiohttp quotes the line of a request that it cannot parse, which may be the one with the token.
    error = record.exc_info[1] if record.exc_info else None
    return type(error).__module__ != "aiohttp.http_exceptions"
