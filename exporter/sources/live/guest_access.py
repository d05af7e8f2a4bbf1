"""Find the way to a guest: its Secret on the management cluster, and then its address."""

import base64
from urllib.parse import quote

import msgspec
from attrs import evolve, field, frozen

from exporter.model.clusters import HostedCluster
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.guest import guest_endpoint
from exporter.sources.live.proxies import Proxy

_SECRET_DEADLINE = 15
_TEMPLATE_FIELDS = ("namespace", "name", "id", "control_plane_namespace", "service_port")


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


async def fetch_guest_endpoint(management: Api, cluster: HostedCluster, access: GuestAccess) -> Endpoint:
    """Raises ApiError if the Secret cannot be read, and RefusedError if its kubeconfig is not accepted."""
    return endpoint_from(await fetch_kubeconfig(management, cluster, access), cluster, access)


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
