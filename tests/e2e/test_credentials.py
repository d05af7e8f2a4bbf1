"""How guests are reached, and what is never done with a Secret."""

import json
import sys

from tests.support.kube import ADMIN_TOKEN, kubeconfig_text, may_read
from tests.support.objects import karpenter_node, secret
from tests.support.processes import run_command
from tests.support.standin import StandIn


def test_a_guest_follows_its_secret_as_it_appears_rotates_and_goes(world, serve):
    world.add_cluster(status_vcpus=20)
    credentials = secret("c1-admin-kubeconfig", "clusters")
    world.management.delete(credentials)
    world.guest.apply(*karpenter_node("k", 8))
    exporter = serve("--stale-after", "3s", "--log-level", "debug")
    exporter.expect("cluster_vcpus", 20)

    world.set_credentials("c1", world.guest.kubeconfig("revoked-t0ken"))
    exporter.expect("exporter_watch_failing", 1, kind="Node", reason="unauthorized")
    world.set_credentials("c1", world.guest.kubeconfig(ADMIN_TOKEN))
    exporter.expect("cluster_vcpus", 8)

    world.management.delete(credentials)
    series = exporter.expect("cluster_vcpus", 20)
    for token in (ADMIN_TOKEN, "revoked-t0ken"):
        assert token not in exporter.log + series.text


def test_a_kubeconfig_that_would_run_a_program_takes_only_its_guest_down(world, serve, tmp_path):
    marker = tmp_path / "ran"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [str(marker)]}
    world.add_cluster("hostile", kubeconfig=kubeconfig_text({"server": world.guest.url}, {"exec": plugin}))
    world.add_cluster("honest")

    exporter = serve("--log-format", "json")

    assert exporter.scrape().by("name", "cluster_guest_up") == {"hostile": 0, "honest": 1}
    entries = map(json.loads, exporter.log.splitlines())
    [warning] = [entry for entry in entries if entry["level"] == "warning" and "ledger" not in entry]
    assert (warning["cluster"], "exec" in warning["message"]) == ("clusters/hostile", True)
    assert not marker.exists()


def test_templates_name_another_secret_and_address(world, serve):
    world.add_cluster("localhost", kubeconfig="not to be read")
    token = world.guest.account("reader", may_read("nodes", "nodeclaims"))
    elsewhere = world.guest.kubeconfig(token, server="https://127.0.0.1:1")
    world.management.apply(secret("reader", "clusters-localhost", kubeconfig=elsewhere))

    server = f"https://{{name}}:{world.guest.port}"
    exporter = serve("--guest-secret", "{control_plane_namespace}/reader", "--guest-server", server)

    assert exporter.scrape().value("cluster_guest_up") == 1


def test_it_only_reads_and_gets_secrets_by_name(world, start_exporter):
    world.add_cluster()
    with StandIn(world.management) as front:
        start_exporter("--kubeconfig", world.write_kubeconfig("front", ADMIN_TOKEN, front.url))
    assert {request.method for request in front.requests} == {"GET"}
    secrets = {request.path for request in front.requests if "secrets" in request.path}
    assert secrets == {"/api/v1/namespaces/clusters/secrets/c1-admin-kubeconfig"}


def test_the_users_own_kubeconfig_may_use_a_plugin_whose_token_is_renewed(world, start_exporter, tmp_path):
    answer = tmp_path / "answer.json"

    def issue(token):
        credential = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "status": {"token": token},
        }
        answer.write_text(json.dumps(credential))

    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": sys.executable,
        "args": ["-c", f"print(open({str(answer)!r}).read())"],
    }
    cluster = {
        "server": world.management.url,
        "certificate-authority": str(world.management.folder / "ca.pem"),
    }
    (tmp_path / "config").write_text(kubeconfig_text(cluster, {"exec": plugin}))
    issue("expired")
    exporter = start_exporter("--kubeconfig", tmp_path / "config", "--stale-after", "3s", wait=False)
    exporter.expect("exporter_watch_failing", 1, kind="HostedCluster", reason="unauthorized")

    issue(ADMIN_TOKEN)

    exporter.expect("exporter_management_up", 1)


def test_audit_finds_the_cluster_through_the_environment_and_names_a_refusal(world):
    assert (
        run_command("audit", env={"KUBECONFIG": f"/nowhere:{world.kubeconfig}"}).stdout
        == "No hosted clusters.\n"
    )

    powerless = world.write_kubeconfig("powerless", world.management.account("powerless", []))
    result = run_command("audit", "--kubeconfig", powerless)
    assert (result.returncode, result.stderr.count("\n"), "forbidden" in result.stderr) == (2, 1, True)
