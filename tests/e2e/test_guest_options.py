"""The operator's proxy on the way to guests, and the options for memory."""

import os

import pytest

from exporter.model.clusters import HostedCluster
from exporter.sources.live.credentials.guest import GuestAccess, endpoint_from
from tests.support.kube import kubeconfig_text
from tests.support.objects import karpenter_node
from tests.support.processes import run_command
from tests.support.proxy import HttpProxy


def test_guests_are_reached_through_the_operators_proxy(world, serve):
    # Nothing listens on port 1, so the guest can be read only through the proxy.
    world.add_cluster(status_vcpus=20, kubeconfig=world.guest.kubeconfig(server="https://localhost:1"))
    world.guest.apply(*karpenter_node("k", 8))
    with HttpProxy(world.guest.port, login="me:s3cret@/") as proxy:
        admitted = serve("--guest-proxy", f"http://me:s3cret%40%2F@{proxy.address}", "--log-level", "debug")
        variable = {"HYPERSHIFT_EXPORTER_GUEST_PROXY": f"http://me:wrong-s3cret@{proxy.address}"}
        refused = serve("--no-ledger", "--log-level", "debug", env=os.environ | variable)

        assert [exporter.scrape().value("cluster_vcpus") for exporter in (admitted, refused)] == [8, 20]
        assert set(proxy.targets) == {"localhost:1"}
        assert "407" in refused.log
        for exporter in (admitted, refused):
            pages = exporter.get("/metrics") + exporter.get("/") + exporter.get("/clusters/clusters/c1")
            assert "s3cret" not in exporter.log + pages.decode()


def test_the_environments_proxy_does_not_apply_to_guests(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    kubeconfig = kubeconfig_text({"server": "https://api.guest.test"}, {}).encode()
    assert endpoint_from(kubeconfig, HostedCluster("clusters", "c1"), GuestAccess()).proxy is None


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--guest-proxy", "https://me:s3cret@127.0.0.1:1", "must be an http://"),
        ("--guest-proxy", "http://me:1/s3cret@127.0.0.1:1", "percent-encode"),
        ("--max-guest-memory", "256m", "like 256Mi"),
        ("--max-workload-memory", "256MB", "not a quantity"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(option, value, cause):
    result = run_command("audit", "--demo", option, value)
    assert (result.returncode, cause in result.stderr, "s3cret" in result.stderr) == (2, True, False)
