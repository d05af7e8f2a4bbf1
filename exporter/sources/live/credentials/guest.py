"""Find the way to a guest: its Secret on the management cluster, and then its address.

The kubeconfig in that Secret is data: nothing in it may run a program or name a file.
"""

import base64
import contextlib
import functools
import ipaddress
import os
import re
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec
from attrs import evolve, field, frozen
from yarl import URL

from exporter.fleet.store import Failure
from exporter.model.clusters import HostedCluster
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.kubeconfig import Cluster, KubeconfigError, User, parse_kubeconfig
from exporter.sources.live.proxies import Proxy

_ALLOWED_KEYS = {
    *("server", "certificate-authority-data", "tls-server-name", "disable-compression", "extensions"),
    *("token", "client-certificate-data", "client-key-data"),
}
_TOKEN = re.compile(r"[\x21-\x7e]*")
_HOST_NAME = re.compile(r"[\w-]{1,63}(?:\.[\w-]{1,63})*\.?", re.ASCII)
_MAX_HOST = 253
_MAX_URL = 2048
# A megabyte of tiny values would hold the event loop for seconds. Each value needs one of these marks,
# and base64, which is nearly all of a real kubeconfig, has none.
_VALUE_MARKS = b",:-?[{"
_MAX_VALUES = 10_000
_SECRET_DEADLINE = 15
_TEMPLATE_FIELDS = ("namespace", "name", "id", "control_plane_namespace", "service_port")


def guest_endpoint(kubeconfig: bytes, server_override: str | None) -> Endpoint:
    cluster, user = _select(kubeconfig)
    token = user.token.strip()
    if not _TOKEN.fullmatch(token):
        raise KubeconfigError("its token holds characters that no header can carry")
    if cluster.tls_server_name and not _is_host(cluster.tls_server_name):
        raise KubeconfigError("its tls-server-name is not a host name")

    async def authorize(_refused: bool) -> str | None:
        return f"Bearer {token}" if token else None

    return Endpoint(
        server=https_server(server_override or cluster.server),
        tls=_tls_context(cluster, user),
        authorize=authorize,
        tls_server_name=cluster.tls_server_name or None,
    )


def https_server(text: str) -> str:
    try:
        url = URL(text)
    except (ValueError, IndexError):
        raise KubeconfigError("its server is not a URL") from None
    if url.scheme != "https" or not url.raw_host:
        raise KubeconfigError("its server is not an https URL; plain http would expose the credentials")
    if len(text) > _MAX_URL or not _is_host(url.raw_host):
        raise KubeconfigError("its server URL is too long, or its host is neither a name nor an address")
    if url.user or url.password or url.query_string or url.fragment:
        raise KubeconfigError("its server URL has a user, a query or a fragment")
    return str(url).rstrip("/")


def _is_host(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.IPv6Address(text)) and "%" not in text
    return len(text) <= _MAX_HOST and bool(_HOST_NAME.fullmatch(text))


def _select(kubeconfig: bytes) -> tuple[Cluster, User]:
    if sum(map(kubeconfig.count, _VALUE_MARKS)) > _MAX_VALUES:
        raise KubeconfigError(f"it has more than {_MAX_VALUES} values")
    file = parse_kubeconfig(kubeconfig, "it")
    clusters = {entry.name: entry.cluster for entry in file.clusters}
    users = {entry.name: entry.user for entry in file.users}
    for section in (*clusters.values(), *users.values()):
        if refused := sorted(msgspec.to_builtins(section).keys() - _ALLOWED_KEYS):
            raise KubeconfigError(
                f"it uses {', '.join(refused)}; only an inline CA, certificate, key or token is accepted"
            )
    contexts = {entry.name: entry.context for entry in file.contexts}
    context = contexts.get(file.current_context or (next(iter(contexts)) if len(contexts) == 1 else ""))
    if not (context and context.cluster and context.cluster in clusters):
        raise KubeconfigError("its current context names no cluster")
    return clusters[context.cluster], users.get(context.user, User()) if context.user else User()


def _tls_context(cluster: Cluster, user: User) -> ssl.SSLContext:
    # Not create_default_context: since Python 3.13 its strict checks reject some clusters' CAs.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if cluster.certificate_authority_data:
            with _in_memory(cluster.certificate_authority_data) as authority:
                context.load_verify_locations(authority)
        elif folder := _hashed_system_certificates():
            context.load_verify_locations(capath=folder)
        else:
            context.load_default_certs()
        if user.client_certificate_data:
            with (
                _in_memory(user.client_certificate_data) as chain,
                _in_memory(user.client_key_data) as secret,
            ):
                context.load_cert_chain(chain, secret, password="")
    except (ValueError, ssl.SSLError) as error:
        raise KubeconfigError(f"its CA, certificate or key is unreadable ({type(error).__name__})") from None
    return context


@functools.cache
def _hashed_system_certificates() -> str | None:
    """The system's folder of hashed CAs, if any. It is read on demand, while a bundle costs each guest nearly 1 MB."""
    folder = ssl.get_default_verify_paths().capath
    return folder if folder and any(Path(folder).glob("*.0")) else None


@contextlib.contextmanager
def _in_memory(encoded: str) -> Iterator[str]:
    """Yield a /dev/fd path to the decoded data, since the ssl module loads keys only from paths."""
    with (
        os.fdopen(os.memfd_create("pem"), "w+b")
        if hasattr(os, "memfd_create")
        else tempfile.TemporaryFile() as file
    ):
        file.write(base64.b64decode(encoded))
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"


@frozen
class GuestAccess:
    """Templates that say where guests and their credentials are, and the proxy on the way to them."""

    secret: str | None = None
    server: str | None = None
    proxy: str | None = field(default=None, repr=False)


def fill_template(template: str, cluster: HostedCluster) -> str:
    try:
        return template.format_map(
            {name: quote(str(getattr(cluster, name)), safe="") for name in _TEMPLATE_FIELDS}
        )
    except (LookupError, ValueError, AttributeError):
        known = ", ".join(f"{{{name}}}" for name in _TEMPLATE_FIELDS)
        raise ValueError(f"{template!r} is not a template over {known}") from None


def proxy_url(text: str) -> str:
    """Check the operator's proxy. No message quotes it, since it may hold a password."""
    if Proxy.parse(text.strip()).address.scheme != "http":
        # aiohttp would check the proxy's certificate against the guest's CA, which a tenant may control.
        raise ValueError("the proxy must be an http:// one; the tunnel through it is still TLS to the guest")
    return text.strip()


class _SecretData(msgspec.Struct):
    kubeconfig: str = ""


class _Secret(msgspec.Struct):
    data: _SecretData = msgspec.field(default_factory=_SecretData)


def credentials_failure(error: KubeconfigError | ApiError) -> Failure:
    if isinstance(error, ApiError):
        return Failure(error.reason, f"cannot get its kubeconfig: {error}")
    return Failure("refused", f"its kubeconfig is refused: {error}")


async def fetch_kubeconfig(management: Api, cluster: HostedCluster, access: GuestAccess) -> bytes:
    reference = fill_template(access.secret, cluster) if access.secret else cluster.kubeconfig_secret
    if not reference:
        raise ApiError("not_found", "the HostedCluster has no status.kubeconfig yet")
    namespace, _, name = reference.rpartition("/") if access.secret else ("", "", reference)
    path = (
        f"/api/v1/namespaces/{quote(namespace or cluster.namespace, safe='')}/secrets/{quote(name, safe='')}"
    )
    body = await management.get(path, deadline=_SECRET_DEADLINE)
    try:
        kubeconfig = base64.b64decode(msgspec.json.decode(body, type=_Secret).data.kubeconfig)
    except (msgspec.DecodeError, ValueError):
        raise ApiError("garbled", f"Secret {reference} is unreadable") from None
    if not kubeconfig:
        raise ApiError("not_found", f"Secret {reference} has no key 'kubeconfig'")
    return kubeconfig


def endpoint_from(kubeconfig: bytes, cluster: HostedCluster, access: GuestAccess) -> Endpoint:
    return evolve(guest_endpoint(kubeconfig, server_of(cluster, access)), proxy=access.proxy)


def server_of(cluster: HostedCluster, access: GuestAccess) -> str | None:
    """The address that replaces the one in the kubeconfig, if the operator gave one."""
    return fill_template(access.server, cluster) if access.server else None
