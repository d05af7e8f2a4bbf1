"""`audit`, `workloads` and refusals, through the real command."""

import csv
import io
import json
import socket

import pytest

from exporter import __version__
from tests.support.kube import kubeconfig_text
from tests.support.objects import hosted_cluster, node_pool, pod
from tests.support.processes import free_port, run_command


def dump(tmp_path, *objects):
    (tmp_path / "dump.json").write_text(json.dumps(objects))
    return "--from", tmp_path / "dump.json"


def test_audit_names_each_cause_in_the_demo():
    result = run_command("audit", "--demo")
    assert (result.returncode, result.stderr) == (1, "")
    for cause in (
        "(16 vCPUs): Node ip-10-2-9-99",
        "pool globex-lab-preview has no size",
        "is 8, but live NodeClaims add up to 104",
    ):
        assert cause in result.stdout


def test_counting_status_shows_what_the_operator_misses():
    result = run_command(
        "audit",
        "--demo",
        "--namespace",
        "acme",
        "--format",
        "json",
        env={"HYPERSHIFT_EXPORTER_COUNT": "status"},
    )
    clusters = json.loads(result.stdout)["clusters"]
    assert [(c["name"], c["vcpus"], c["unbilled_vcpus"]) for c in clusters] == [
        ("acme-ml", 16, 96),
        ("acme-prod", 36, 0),
    ]
    assert run_command("audit", "--demo", "--namespace", "acme").returncode == 0


def test_without_a_guest_unbilled_is_unknown_and_names_stay_text(tmp_path):
    source = dump(tmp_path, hosted_cluster("=cmd|[red]\x1b[2J", status_vcpus=4))
    assert (
        json.loads(run_command("audit", *source, "--format", "json").stdout)["clusters"][0]["unbilled_vcpus"]
        is None
    )
    [row] = csv.DictReader(io.StringIO(run_command("audit", *source, "--format", "csv").stdout))
    assert (row["name"][:2], row["vcpus"], row["unbilled_vcpus"]) == ("'=", "4", "")
    assert r"=cmd|[red]\x1b[2J" in run_command("audit", *source).stdout


def test_workers_of_a_cluster_without_an_id_fail_the_audit(tmp_path):
    cluster = hosted_cluster()
    del cluster["spec"]["clusterID"]
    result = run_command("audit", *dump(tmp_path, cluster, node_pool()))
    assert (result.returncode, "no spec.clusterID" in result.stderr) == (1, True)


def test_workloads_shows_each_kind_of_trouble():
    table = run_command("workloads", "--demo", "--trouble").stdout
    assert len(table.splitlines()) == 2 + 4
    for trouble in ("OOM-killed 1x, try 120Mi", "2 evicted (inodes)", "1 MIG container(s) skipped"):
        assert trouble in table


def test_workloads_filters_and_sorts():
    filters = ("--cluster", "acme-prod", "--workload-namespace", "shop", "--sort", "memory")
    rows = json.loads(run_command("workloads", "--demo", *filters, "--format", "json").stdout)["workloads"]
    assert [row["name"] for row in rows[:3]] == ["postgres", "storefront", "invoices"]
    assert rows[1]["requests"] == {"cpu": 6.3, "memory": 3 * (4096 + 128) * 2**20}
    lines = list(
        csv.DictReader(io.StringIO(run_command("workloads", "--demo", *filters, "--format", "csv").stdout))
    )
    assert (len(lines), lines[1]["requests_cpu"], lines[1]["pods_ready"]) == (len(rows), "6.3", "3")


def test_the_total_counts_pods_that_run_in_kubevirt_vms_once():
    def listed(*arguments):
        return run_command("workloads", "--demo", "--cluster", "initech-virt", *arguments).stdout

    # The guest's pods request 2 CPUs, the control plane 1, and each of three VMs 0.4.
    for arguments in ((), ("--by", "namespace")):
        total = json.loads(listed("--format", "json", *arguments))["total"]
        planes = {name: plane["requests"]["cpu"] for name, plane in total["planes"].items()}
        assert (total["requests"]["cpu"], planes) == (3, {"guest": 2, "management": 2.2})
        assert total["vms_left_out"] == 3
    assert "Not in the total: 3 KubeVirt VMs" in listed()
    assert "Not in the total: 3 KubeVirt VMs" in listed("--format", "csv", "--total")

    total = json.loads(listed("--format", "json", "--workloads", "management"))["total"]
    assert (total["requests"]["cpu"], total["vms_left_out"]) == (2.2, 0)


def test_workloads_says_whose_pods_it_could_not_see(tmp_path):
    result = run_command("workloads", *dump(tmp_path, hosted_cluster(), pod("p")), "--format", "json")
    assert "Pod" in json.loads(result.stdout)["unknown"][1]["kinds"]
    assert "workloads are unknown" in result.stderr


def test_version_and_help():
    assert run_command("--version").stdout == f"hypershift-exporter {__version__}\n"
    assert "audit --demo" in run_command("--help").stdout


def assert_refused(result, cause):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("audit", "no kubeconfig at"),
        ("audit --from /no/such/dump", "/no/such/dump: No such file"),
        ("audit --demo --from x", "choose one source"),
        ("audit --demo --guest-secret {nmae}", "{namespace}"),
        ("audit --demo --guest-server http://{name}", "https"),
        ("audit --demo --namespace a,b", "repeat the option"),
        ("workloads --demo --cluster nobody", "'nobody'"),
        ("workloads --demo --sort gpu", "mig.das.com/3g.20gb"),
        ("serve --demo --listen 8080", "HOST:PORT"),
        ("serve --demo --shard 2/2", "counts from 0"),
        ("serve --demo --stale-after 60", "like 30s"),
        ("serve --demo --tls-cert a.pem", "--tls-key is missing"),
        ("serve --demo --tls-cert /dev/null --tls-key /dev/null", "not a certificate"),
        ("serve --demo --auth-token-file /dev/null", "must hold a token"),
        ("console --demo --auth-token-file /dev/null", "must hold a token"),
        ("serve --kubeconfig absent --no-ledger --listen :8080", "would see every account"),
        ("console --ledger /dev/null --prices absent --listen :8080", "would see every account"),
        ("console --demo --prices /dev/null", "is empty"),
        ("serve --demo --eviction-soft nodefs.inodesFree<5%", "no grace period"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(arguments, cause):
    assert_refused(run_command(*arguments.split()), cause)


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert_refused(
            run_command("serve", "--demo", "--listen", address), f"{address}: Address already in use"
        )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text, "cannot list hostedclusters at https://127.0.0.1"),
        (lambda text: text.replace("s3cret", "s3cret: ["), "not valid YAML at line"),
        (lambda text: text.replace("  user:\n", "  usr:\n"), "Expected key user"),
        (lambda text: text.replace("current-context: test", "current-context: gone"), "gone"),
        (lambda _: "s3cret", "not a kubeconfig"),
    ],
)
def test_an_unreachable_cluster_or_a_broken_kubeconfig(tmp_path, edit, cause):
    text = kubeconfig_text({"server": f"https://127.0.0.1:{free_port()}"}, {"token": "s3cret"})
    (tmp_path / "config").write_text(edit(text))
    result = run_command("audit", "--kubeconfig", tmp_path / "config")
    assert_refused(result, cause)
    assert "s3cret" not in result.stderr


def test_the_demo_never_writes_into_a_ledger_named_by_the_environment(start_exporter, tmp_path, monkeypatch):
    monkeypatch.setenv("HYPERSHIFT_EXPORTER_LEDGER", str(tmp_path / "real.db"))
    assert start_exporter("--demo").terminate() == 0
    assert not (tmp_path / "real.db").exists()


def test_audit_names_a_pool_whose_cluster_is_missing_in_any_locale(tmp_path):
    source = dump(tmp_path, hosted_cluster("caf\u00e9"), node_pool())
    result = run_command("audit", *source, env={"PYTHONIOENCODING": "ascii"})
    assert r"caf\xe9" in result.stdout
    assert "clusters/workers" in result.stderr
