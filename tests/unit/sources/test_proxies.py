"""Which proxy is chosen, and that no failure shows its password."""

import base64
import ssl

import pytest
from yarl import URL

from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.proxies import proxy_from_environment
from tests.support.processes import free_port
from tests.support.proxy import HttpProxy


@pytest.mark.parametrize(
    ("server", "no_proxy", "exempt"),
    [
        ("api.mgmt.test", "mgmt.test", True),
        ("api.mgmt.test", "a.test, API.mgmt.test ", True),
        ("api.mgmt.test", ".mgmt.test", True),
        ("api.mgmt.test", "*.mgmt.test:443", True),
        ("api.mgmt.test:6443", "mgmt.test:443", False),
        ("mgmt.test", ".mgmt.test,*.mgmt.test,gmt.test,", False),
        ("172.30.0.1", "172.30.0.0/16", True),
        ("172.30.0.1", "172.31.0.0/16,0.1,fd00::/8", False),
        ("[fd00::1]:6443", "fd00::/8", True),
        ("[fd00::1]:6443", "fd00:0::1", True),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]:6443", "[fd00::1]:443", False),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy_matches_names_ports_and_networks(server, no_proxy, exempt):
    environment = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}

    chosen = proxy_from_environment(URL(f"https://{server}"), environment)

    assert chosen == (None if exempt else "http://proxy.test:3128")


async def failure_through(proxy_url, scheme="https"):
    async def no_credentials(_refused):
        return None

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    endpoint = Endpoint(f"{scheme}://127.0.0.1:{free_port()}", tls, no_credentials, proxy=proxy_url)
    async with Api(endpoint) as api:
        with pytest.raises(ApiError) as raised:
            await api.get("/version", deadline=30)
    shown = f"{raised.value!r} {raised.value.failure} {api.unreachable} {endpoint}"
    assert "s3cr3t" not in shown
    assert base64.b64encode(b"me:s3cr3t").decode() not in shown
    return str(raised.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://me:s3cr3t@{closed}", "through the proxy http://127.0.0.1:"),
        ("http://me:s3cr3t@127.0.0.1:port", "not a URL"),
        ("http://me:s3cr3t/x@{closed}", "not a URL"),
        ("http://{closed}#s3cr3t@{closed}", "not a URL"),
        ("me:s3cr3t@{closed}", "not a URL"),
        ("socks5://me:s3cr3t@{closed}", "SOCKS proxy is not supported"),
    ],
)
async def test_a_bad_proxy_is_named_without_its_password(url, cause):
    assert cause in await failure_through(url.format(closed=f"127.0.0.1:{free_port()}"))


@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ("HTTP/1.1 407 Not {sent}\r\nContent-Length: 0\r\n\r\n", "407"),
        ("{sent}\r\n\r\n", "not HTTP"),
        ("HTTP/1.1 407 Not {sent}\r\nX-Sent: {sent}\r\n", "cut short"),
    ],
)
async def test_a_proxy_that_repeats_the_password_is_not_quoted(scheme, refusal, cause):
    with HttpProxy(free_port(), login="someone:else") as proxy:
        proxy.refusal = refusal
        assert cause in await failure_through(f"http://me:s3cr3t@{proxy.address}", scheme)
