"""The chart's pod, from the Dockerfile's image, on a real kubelet."""

from tests.node.cluster import NODE, conditions
from tests.support.chart import CHART, NAMESPACE, RELEASE
from tests.support.exporter import Series
from tests.support.processes import eventually


def test_a_plain_install_bills_the_node_from_a_confined_pod_that_passes_its_probes(cluster, release, vcpus):
    release.install(CHART, "current")

    # The pod has no kubeconfig, so all that it knows came through its ServiceAccount.
    assert release.pod["spec"]["serviceAccountName"] == RELEASE
    release.expect("cluster_guest_up", 1)
    release.expect("cluster_vcpus", vcpus)
    release.expect("exporter_ledger_up", 1)
    assert not release.scrape().select("exporter_watch_errors_total")
    assert "c1" in release.get("/").decode()
    release.command("audit")
    release.command("ledger", "verify")

    status = dict(line.split(":", 1) for line in release.execute("cat", "/proc/1/status").stdout.splitlines())
    confinement = {name: status[name].split()[0] for name in ("Uid", "CapEff", "NoNewPrivs", "Seccomp")}
    assert confinement == {"Uid": "65532", "CapEff": "0" * 16, "NoNewPrivs": "1", "Seccomp": "2"}
    assert "Read-only file system" in release.execute("touch", "/var/tmp/file").stderr

    def passed_probes():
        probes = Series(cluster.management.request("GET", f"/api/v1/nodes/{NODE}/proxy/metrics/probes"))
        pod = release.pod["metadata"]["name"]
        return probes.by(
            "probe_type", "prober_probe_total", namespace=NAMESPACE, pod=pod, result="successful"
        )

    eventually(lambda: passed_probes().keys() == {"Liveness", "Readiness"})
    assert conditions(release.pod)["Ready"] == "True"
    assert release.pod["status"]["containerStatuses"][0]["restartCount"] == 0
