"""What `serve` and `console` share: where and for whom they listen, and running until they are told to stop."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from typing import Any

import structlog
from aiohttp import web
from attrs import frozen

from exporter import __version__
from exporter.cli.options import FILE, Parsed, option, option_group, size
from exporter.errors import InputError
from exporter.fleet.budget import in_units
from exporter.web.ledger_reader import DEFAULT_MEMORY
from exporter.web.security import BearerToken, Certificate

log = structlog.get_logger()

Job = Coroutine[Any, Any, None]
_REQUESTS_FINISH_WITHIN = 2
_LEAST_QUERY_MEMORY = 128 * 2**20


def _address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]*)):([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, like 127.0.0.1:8080, [::1]:8080 or :8080")
    return match[1] or match[2], int(match[3])


listener_options = option_group(
    option(
        "--listen", type=Parsed("host:port", _address), default="127.0.0.1:8080", help="Where to serve HTTP."
    ),
    option("--tls-cert", type=FILE, help="Serve HTTPS with this PEM certificate, reloaded when it changes."),
    option("--tls-key", type=FILE, help="The certificate's key."),
    option(
        "--auth-token-file",
        type=FILE,
        help="Require this bearer token everywhere but on /healthz and /readyz.",
    ),
    option(
        "--max-query-memory",
        type=size(least=_LEAST_QUERY_MEMORY),
        default=in_units(DEFAULT_MEMORY),
        help="Most memory for each of the three processes that read the ledger for pages and the API.",
    ),
)


@frozen
class Listener:
    host: str
    port: int
    certificate: Certificate | None
    token: BearerToken | None
    query_memory: int

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Listener":
        certificate, key, token = options["tls_cert"], options["tls_key"], options["auth_token_file"]
        if bool(certificate) != bool(key):
            missing = "--tls-key" if certificate else "--tls-cert"
            raise InputError(f"TLS needs both --tls-cert and --tls-key, and {missing} is missing")
        host, port = options["listen"]
        return cls(
            host,
            port,
            Certificate(certificate, key) if key else None,
            BearerToken(token) if token else None,
            options["max_query_memory"],
        )


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextlib.asynccontextmanager
async def running(jobs: Sequence[Job]) -> AsyncIterator[None]:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(job) for job in jobs]
        yield
        for task in tasks:
            task.cancel()


@contextlib.asynccontextmanager
async def listening(app: web.Application, listener: Listener) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_REQUESTS_FINISH_WITHIN)
    await runner.setup()
    try:
        tls = listener.certificate.context if listener.certificate else None
        try:
            await web.TCPSite(runner, listener.host or None, listener.port, ssl_context=tls).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(f"cannot listen on {listener.host}:{listener.port}: {cause}") from None
        host, port = runner.addresses[0][:2]
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}/"
        log.info("serving", url=url, version=__version__)
        yield
    finally:
        await runner.cleanup()
