"""Allocation labels, on the info metric and in `workloads`."""

import csv
import io
import json
import math
import time

import pytest
from click.testing import CliRunner
from structlog.testing import capture_logs

from exporter.cli.workloads import workloads
from exporter.errors import InputError
from exporter.fleet.store import Failure
from exporter.model.kinds import Kind
from tests.support import objects
from tests.support.dumps import write
from tests.support.fleets import FedFleet, scrape
from tests.support.objects import container, hosted_cluster, namespace, pod

LABELS = "workload_labels"


def replica(name, deployment, cpu="1", *, where="default", status=None, **labels):
    metadata = objects.of_deployment(deployment)
    metadata["labels"] |= labels
    return pod(name, container(requests={"cpu": cpu}), namespace=where, metadata=metadata, status=status)


def teams(fed):
    return fed.scrape().by("workload", LABELS), {
        sample.labels["workload"]: sample.labels["label_team"] for sample in fed.scrape().select(LABELS)
    }


GUEST = [
    namespace("default", team="shop"),
    replica("a", "own", team="data"),
    replica("a-old", "own", team="former", status=objects.evicted("")),
    replica("b", "inherits", "2"),
    replica("c1", "split", "4", team="data"),
    replica("c2", "split", "8"),
    replica("d", "nobodys", "16", where="other"),
    objects.volume_claim("volume", "1Gi"),
]


def test_each_workload_has_one_series_that_follows_its_namespace():
    fed = FedFleet(guest=GUEST, allocation_labels=("team",))
    expected = {"own": "data", "inherits": "shop", "split": "(mixed)", "nobodys": "", "volume": "shop"}
    assert teams(fed) == (dict.fromkeys(expected, 1), expected)

    fed.to_guest(namespace("default", team="data"), namespace("other", team="new"))
    assert teams(fed)[1] == dict.fromkeys(expected, "data") | {"nobodys": "new"}
    fed.to_guest(namespace("other"))
    assert teams(fed)[1]["nobodys"] == ""


def test_a_label_that_needs_an_unknown_namespace_is_unknown_and_not_absent():
    fed = FedFleet(guest=GUEST, allocation_labels=("team",))
    known = teams(fed)[1]
    fed.guest_store(Kind.Namespace).fail(Failure("forbidden", ""), -math.inf)
    assert teams(fed)[1] == dict.fromkeys(known, "(unknown)") | {"own": "data"}
    fed.guest_store(Kind.Namespace).confirm(time.monotonic(), 3600)
    assert teams(fed)[1] == known


def test_keys_become_label_names_and_values_stay_text():
    key = "example.com/cost-centre"
    series = scrape(guest=[replica("a", "web", **{key: 'x"\n'})], allocation_labels=(key,))
    assert series.by("label_example_com_cost_centre", LABELS) == {'x"\n': 1}
    assert not scrape(guest=GUEST).select(LABELS)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`workloads` on a dump with the guest `c1`, and the guest `dark` of which nothing is known."""
    no_services = {"apiVersion": "v1", "kind": "ServiceList", "items": []}
    many = [replica(f"p{number}", f"small-{number}", "10m", where="many") for number in range(50)]
    files = {"clusters.yaml": [hosted_cluster(), hosted_cluster("dark")]}
    write(tmp_path, files | {"hostedcluster-c1/all.yaml": [*GUEST, *many, no_services]})
    # The command would tie the logs to a stream that the runner closes.
    monkeypatch.setattr("exporter.cli.workloads.configure_logging", lambda *_: None)

    def invoke(*arguments):
        given = ["--from", str(tmp_path), "--workloads", "guests", *arguments]
        with capture_logs():
            result = CliRunner().invoke(workloads, given, catch_exceptions=False)
        return result.stdout if result.exit_code == 0 else result.stderr

    return invoke


def test_groups_by_label_are_exact_by_pod(run):
    groups = json.loads(run("--by", "label:team", "--format", "json"))["groups"]
    assert {g["label:team"]: g["requests"]["cpu"] for g in groups} == {"": 16.5, "shop": 10, "data": 5}


@pytest.mark.parametrize("by", [(), ("--by", "namespace"), ("--by", "cluster,namespace,label:team")])
def test_the_top_rows_and_the_rest_add_up_to_the_total(run, by):
    answer = json.loads(run(*by, "--top", "2", "--format", "json"))
    rows, total = [*answer["groups" if by else "workloads"], answer["rest"]], answer["total"]
    assert total["requests"] == {"cpu": 31.5, "requests.storage": 2**30}
    for resource, amount in total["requests"].items():
        assert sum(row["requests"].get(resource, 0) for row in rows) == amount
    assert (len(rows), sum(row["pods"]["ready"] for row in rows), total["complete"]) == (3, 55, False)


def test_a_table_is_short_and_says_what_its_total_lacks(run):
    text = run().splitlines()
    assert [line.split()[:3] for line in text[42:44]] == [["15", "more", "14/14"], ["Total,", "at", "least"]]
    assert text[-1] == "Unknown: the pods, persistentvolumeclaims, services of dark."
    assert run("--cluster", "c1", "--top", "all").splitlines()[2 + 55].split()[:3] == [
        "Total",
        "55/55",
        "31.5",
    ]


def test_what_is_wholly_unknown_is_not_zero(run):
    assert run("--cluster", "dark").startswith("No workloads are known.")
    total = json.loads(run("--cluster", "dark", "--format", "json"))["total"]
    assert (total["complete"], total["pods"], total["requests"]) == (False, None, {})
    [row] = csv.DictReader(io.StringIO(run("--cluster", "dark", "--format", "csv", "--total")))
    assert (row["pods_ready"], row["requests_cpu"], "dark" in row["note"]) == ("", "", True)


def test_a_csv_gains_rows_and_last_columns_only_on_request(run):
    header, *rows = run("--format", "csv").splitlines()
    assert header.startswith(
        "plane,id,cluster_name,namespace,kind,name,pods_ready,pods_unready,pods_unscheduled,trouble,requests_cpu,"
    )
    assert (len(rows), header.endswith(",reserved_requests.storage")) == (55, True)
    text = run("--format", "csv", "--top", "1", "--total", "--allocation-label", "team")
    assert text.splitlines()[0] == f"{header},label:team,row,note"
    figures = [(row["row"], row["requests_cpu"]) for row in csv.DictReader(io.StringIO(text))]
    assert figures == [("workload", "16"), ("rest", "15.5"), ("total", "31.5")]


def test_bad_options_are_explained(run):
    assert "not cluster, namespace or label:KEY" in run("--by", "team")
    assert "not a label's key" in run("--by", "label:")
    assert "from 1 up" in run("--top", "0")
    with pytest.raises(InputError, match="rules out --by"):
        run("--by", "namespace", "--trouble")
    with pytest.raises(InputError, match="would both be label_a_b"):
        run("--allocation-label", "a.b", "--allocation-label", "a-b")


def test_namespaces_in_a_dump_are_passed_over_unless_labels_are_read(run, tmp_path):
    before = run("--format", "json")
    broken = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: [\n"
    write(tmp_path, {"hostedcluster-gone/ns.yaml": [namespace("a")], "namespaces/a/a.yaml": broken})
    assert run("--format", "json") == before
    with pytest.raises(InputError, match=r"a\.yaml"):
        run("--by", "label:team")
