"""HTTP proxies: which one the environment names for a server, and how to use one without showing its password."""

import base64
import ipaddress
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from attrs import field, frozen
from yarl import URL


@frozen
class Proxy:
    """An HTTP proxy. Its password is kept apart from its address, so that no library can quote it in an error."""

    address: URL
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Proxy":
        """Raises a ValueError that quotes none of `text`."""
        try:
            url = URL(text)
        except ValueError:
            url = URL()
        # A bare `/`, `?` or `#` in a password makes its first half look like the proxy's port.
        if not url.host or "@" in url.raw_path_qs + url.raw_fragment:
            raise ValueError("the proxy is not a URL; percent-encode special characters in its password")
        if url.scheme.startswith("socks"):
            raise ValueError("a SOCKS proxy is not supported; use an http or https one, or forward a port")
        if url.scheme not in ("http", "https"):
            raise ValueError("the proxy's URL must begin with http:// or https://")
        if url.raw_user is None and url.raw_password is None:
            return cls(url.origin(), {})
        login = unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}")
        return cls(url.origin(), {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"})


def proxy_from_environment(server: URL, environment: Mapping[str, str]) -> str | None:
    """The proxy for a server, by Go's rules as in kubectl.

    Python's own know no CIDR, prefer lower case and proxy loopback.
    """

    def setting(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    proxy = setting(f"{server.scheme}_proxy")
    host = server.raw_host or ""
    address = _ip_address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    if any(_covers(entry.strip(), host, server.port) for entry in setting("no_proxy").lower().split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether one entry of NO_PROXY exempts this host and port."""
    if entry == "*":
        return True
    address = _ip_address(host)
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    if ":" in entry and not _ip_address(entry):
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", str(port)):
            return False
    if address:
        return address == _ip_address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
