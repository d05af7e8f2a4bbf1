"""What `serve` and `console` share: where and for whom they listen."""

import asyncio
import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import structlog
from aiohttp import web

from exporter import __version__
from exporter.cli.options import FILE, RELOADED_FILE, Parsed, option, option_group, size
from exporter.errors import InputError
from exporter.fleet.budget import in_units
from exporter.rating.price_file import EXAMPLE
from exporter.service.workers import Workers
from exporter.sources.live.api import Api, Endpoint
from exporter.sources.live.reviews import AccessReviews
from exporter.web.access.certificate import Certificate
from exporter.web.access.connections import LONGEST_HEADER, Connection
from exporter.web.access.identity import Authenticator
from exporter.web.access.kubernetes import KubernetesTokens
from exporter.web.access.shared_token import SharedToken
from exporter.web.access.viewers import Viewers
from exporter.web.app import build_app
from exporter.web.ledger_reader import DEFAULT_MEMORY
from exporter.web.pages import Section

if TYPE_CHECKING:
    from exporter.web.access.oidc import OidcTokens

log = structlog.get_logger()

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
    option(
        "--tls-cert",
        type=RELOADED_FILE,
        metavar="FILE",
        help="Serve HTTPS with this PEM certificate, reloaded when it changes.",
    ),
    option("--tls-key", type=RELOADED_FILE, metavar="FILE", help="The certificate's key."),
    option(
        "--auth-token-file",
        type=RELOADED_FILE,
        metavar="FILE",
        help="Admit whoever has this bearer token. Only /healthz and /readyz need none.",
    ),
    option(
        "--auth-kubernetes",
        is_flag=True,
        help="Admit a Kubernetes token whose user may get `metrics`, for scrapes, or all or some `accounts`, "
        "in the API group hypershift-exporter.io.",
    ),
    option(
        "--oidc-issuer", metavar="URL", help="Admit bearer tokens that this OpenID Connect issuer has signed."
    ),
    option("--oidc-audience", metavar="A", multiple=True, help="Only tokens for this client ID. Repeatable."),
    option("--oidc-groups-claim", metavar="NAME", default="groups", help="The claim with a user's groups."),
    option("--oidc-ca-file", type=FILE, help="Trust this CA for the issuer, in place of the system's."),
    option(
        "--staff-group",
        metavar="GROUP",
        multiple=True,
        help="An OIDC group that sees everything. Others see the accounts that list them as `viewers`. Repeatable.",
    ),
    option(
        "--allow-anonymous",
        is_flag=True,
        help="Show everything to whoever can reach the port, on any address and under any host name.",
    ),
    option(
        "--max-query-memory",
        type=size(least=_LEAST_QUERY_MEMORY),
        default=in_units(DEFAULT_MEMORY),
        help="Most memory for each of the three processes that read the ledger for pages and the API.",
    ),
    option(
        "--max-memory",
        type=size(least=2**20),
        help="The container's memory limit. Processes that read the ledger then wait for room within it.",
    ),
)


class Listener:
    def __init__(self, options: Mapping[str, Any]) -> None:
        certificate, key, token = options["tls_cert"], options["tls_key"], options["auth_token_file"]
        if bool(certificate) != bool(key):
            missing = "--tls-key" if certificate else "--tls-cert"
            raise InputError(f"TLS needs both --tls-cert and --tls-key, and {missing} is missing")
        self.host, self.port = options["listen"]
        self.certificate = Certificate(certificate, key) if key else None
        self.token = SharedToken(token) if token else None
        self.oidc = _oidc(options)
        self.files = [
            files for files in (self.certificate, self.token, self.oidc and self.oidc.viewers) if files
        ]
        self.reviews_tokens: bool = options["auth_kubernetes"]
        self.is_local_only = _is_local_only(options)
        self.kubeconfig, self.context = options["kubeconfig"], options["context"]
        self.query_memory: int = options["max_query_memory"]
        self.workers = Workers(options["max_memory"])

    def require_files(self) -> None:
        """Raise InputError if a file could not be loaded. Otherwise clients are refused until it can be."""
        for files in self.files:
            if files.failure:
                raise InputError(files.failure.cause)


def price_file(options: Mapping[str, Any]) -> Path | None:
    return options["prices"] or (EXAMPLE if options["demo"] else None)


def _oidc(options: Mapping[str, Any]) -> "OidcTokens | None":
    if not options["oidc_issuer"]:
        for name in ("oidc_audience", "oidc_ca_file", "staff_group"):
            if options[name]:
                raise InputError(f"--{name.replace('_', '-')} has no effect without --oidc-issuer")
        return None
    if not any(options["oidc_audience"]):
        raise InputError(
            "--oidc-issuer needs --oidc-audience, or it would admit the tokens of every other application"
        )
    prices = price_file(options)
    if not (options["staff_group"] or prices):
        raise InputError("--oidc-issuer would admit nobody: give --staff-group, or --prices with `viewers`")
    from exporter.web.access.issuer import Issuer  # These load cryptography.
    from exporter.web.access.oidc import OidcTokens

    issuer = Issuer(options["oidc_issuer"], options["oidc_ca_file"])
    return OidcTokens(
        issuer,
        options["oidc_audience"],
        options["oidc_groups_claim"],
        options["staff_group"],
        Viewers(prices) if prices else None,
    )


def _is_local_only(options: Mapping[str, Any]) -> bool:
    """Return whether only this machine is let in. Raise InputError for a port that nobody chose to open."""
    host, port = options["listen"]
    if ways := [name for name in ("auth_kubernetes", "auth_token_file", "oidc_issuer") if options[name]]:
        if options["allow_anonymous"]:
            raise InputError(f"--allow-anonymous and --{ways[0].replace('_', '-')} contradict each other")
        return False
    if options["allow_anonymous"]:
        return False
    if _is_loopback(host):
        return True
    if options["demo"]:
        return False
    raise InputError(
        f"anyone who can reach {_authority(host, port)} would see every account; add --auth-kubernetes or "
        "--auth-token-file, or --allow-anonymous if something else guards the port"
    )


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_loopback(host: str) -> bool:
    """Whether all of the host's addresses are loopback. An empty host stands for every interface."""
    try:
        addresses = socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        raise InputError(f"cannot listen on {host}: it is not a known host name") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in addresses)


@contextlib.asynccontextmanager
async def listening(
    sections: Sequence[Section],
    listener: Listener,
    awaited: Callable[[], str | None] = lambda: None,
    management: Endpoint | None = None,
) -> AsyncIterator[None]:
    """Serve the sections. Tokens are reviewed by `management`, or else by the cluster that kubectl would use."""
    async with contextlib.AsyncExitStack() as stack:
        # Kubernetes comes last, so that the others' tokens are not sent to the API server.
        authenticators: list[Authenticator] = [way for way in (listener.token, listener.oidc) if way]
        if listener.reviews_tokens:
            api = await stack.enter_async_context(Api(management or await _find_cluster(listener)))
            authenticators.append(KubernetesTokens(AccessReviews(api)))
        local_name = listener.host if listener.is_local_only else None
        runner = web.AppRunner(
            build_app(sections, authenticators, awaited, local_name=local_name),
            access_log=None,
            shutdown_timeout=_REQUESTS_FINISH_WITHIN,
            max_field_size=LONGEST_HEADER,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        server = await _bind(runner.server, listener)
        stack.callback(server.close)
        if listener.oidc:
            fetching = asyncio.create_task(listener.oidc.issuer.keep_current())
            stack.callback(fetching.cancel)
        scheme = "https" if listener.certificate else "http"
        address = _authority(*server.sockets[0].getsockname()[:2])
        log.info("serving", url=f"{scheme}://{address}/", version=__version__)
        yield


async def _find_cluster(listener: Listener) -> Endpoint:
    from exporter.sources.live.credentials.management import management_endpoint

    return await management_endpoint(
        listener.kubeconfig, listener.context, otherwise="leave out --auth-kubernetes"
    )


async def _bind(http: web.Server, listener: Listener) -> asyncio.Server:
    strangers: dict[Connection, str] = {}
    tls = listener.certificate.context if listener.certificate else None
    try:
        return await asyncio.get_running_loop().create_server(
            lambda: Connection(http(), strangers), listener.host or None, listener.port, ssl=tls
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot listen on {_authority(listener.host, listener.port)}: {cause}") from None
