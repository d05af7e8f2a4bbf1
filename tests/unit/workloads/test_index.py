import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.model.kinds import HOLDER_KINDS, Kind
from tests.support import objects
from tests.support.fleets import FedFleet, scrape
from tests.support.objects import container, hosted_cluster, job, of_deployment, owned_by, pod, volume_claim


def owner(kind, name, parent_kind, parent):
    return {"kind": kind, "metadata": {"name": name, "namespace": "default", **owned_by(parent_kind, parent)}}


def workloads(series):
    return sorted((s.labels["workload_kind"], s.labels["workload"]) for s in series.select("workload_pods"))


@pytest.mark.parametrize(
    ("metadata", "owners", "workload"),
    [
        (of_deployment("web"), [], ("Deployment", "web")),
        (
            owned_by("ReplicaSet", "web-7") | {"labels": {"rollouts-pod-template-hash": "7"}},
            [],
            ("Rollout", "web"),
        ),
        (
            owned_by("ReplicaSet", "web-7") | {"labels": {"pod-template-hash": "8"}},
            [],
            ("ReplicaSet", "web-7"),
        ),
        (owned_by("ReplicaSet", "r"), [owner("ReplicaSet", "r", "Custom", "x")], ("Custom", "x")),
        (
            owned_by("ReplicationController", "web-1"),
            [owner("ReplicationController", "web-1", "DeploymentConfig", "web")],
            ("DeploymentConfig", "web"),
        ),
        (owned_by("Job", "backup-29460960"), [job("backup-29460960")], ("Job", "backup-29460960")),
        (owned_by("Job", "manual"), [owner("Job", "manual", "CronJob", "backup")], ("CronJob", "backup")),
        (
            owned_by("VirtualMachineInstance", "vm"),
            [objects.virtual_machine_instance("vm")],
            ("VirtualMachine", "vm"),
        ),
        (owned_by("StatefulSet", "db"), [], ("StatefulSet", "db")),
        (owned_by("Node", "node-1"), [], ("Pod", "p")),
        ({"ownerReferences": [{"kind": "ConfigMap", "name": "not-a-controller"}]}, [], ("Pod", "p")),
    ],
)
def test_a_pod_lands_on_its_top_controller(metadata, owners, workload):
    assert workloads(scrape(guest=[pod("p", metadata=metadata), *owners])) == [workload]


def test_owner_kinds_are_read_only_once_a_pod_needs_them():
    fed = FedFleet(guest=[pod("a", metadata=of_deployment("web"))])
    assert fed.guest.plane.stores.keys() == set(HOLDER_KINDS)
    fed.to_guest(pod("b", metadata=owned_by("Job", "j")))
    assert Kind.Job in fed.guest.plane.stores


def test_control_plane_pods_follow_their_cluster_as_it_comes_and_goes():
    dotted = hosted_cluster("prod.eu")
    fed = FedFleet([hosted_cluster(), pod("etcd", namespace="clusters-prod-eu")])
    for event, name in (("DELETED", ""), ("ADDED", "prod.eu"), ("DELETED", "")):
        fed.to_management(dotted, event=event)
        assert fed.scrape().by("cluster_name", "workload_pods", plane="management") == {name: 1}


def test_a_stale_kind_loses_its_own_series_only():
    fed = FedFleet(guest=[pod("pvc-a", container("c", {"cpu": "1"})), volume_claim("a", "1")])
    assert fed.scrape().by("workload", "workload_resource_requests") == {"pvc-a": 1, "a": 1}
    fed.guest_store(Kind.Pod).confirm(time.monotonic() - 61, 60)
    assert fed.scrape().by("workload", "workload_resource_requests") == {"a": 1}


def test_a_guest_past_the_series_limit_loses_its_workloads_but_not_its_bill():
    series = scrape(
        guest=[*(pod(f"p{n}") for n in range(6)), *objects.karpenter_node("k")], max_guest_series=5
    )
    assert not series.select("workload_pods")
    assert (
        series.value("exporter_series_limit_exceeded", cluster_name="c1"),
        series.value("cluster_vcpus"),
    ) == (1, 4)


def test_any_text_survives_as_a_label():
    name = 'a"b\\c\nd}é😀'
    assert workloads(scrape(guest=[pod("p", metadata=owned_by(name, name))])) == [(name, name)]


names = st.sampled_from("abc")
amounts = st.sampled_from(["100m", "1", "2500m", "broken"])
any_object = st.one_of(
    st.builds(
        lambda name, cpu, metadata, node: pod(
            name, container("c", {"cpu": cpu}), metadata=metadata, node=node
        ),
        names,
        amounts,
        st.none() | st.builds(of_deployment, names) | st.builds(owned_by, st.just("Job"), names),
        st.sampled_from(["n", None]),
    ),
    st.builds(
        job, names, metadata=st.none() | st.builds(owned_by, st.sampled_from(["CronJob", "Job"]), names)
    ),
    st.builds(volume_claim, names, amounts),
    st.builds(objects.node, names, amounts, pool=st.sampled_from([None, "workers"]), ready=st.booleans()),
    st.builds(objects.node_claim, names, amounts, node=names),
)


@given(
    st.lists(
        st.tuples(any_object, st.sampled_from(["MODIFIED", "MODIFIED", "DELETED"]), st.booleans()),
        max_size=25,
    )
)
def test_any_order_of_events_gives_the_totals_of_a_fresh_list(events):
    def fleet_lines(series):
        return sorted(
            line for line in series.text.splitlines() if not line.startswith("hypershift_exporter_")
        )

    management = [hosted_cluster(), objects.node_pool(replicas=1)]
    fed, final = FedFleet(management), {}
    for item, event, scraped in events:
        fed.to_guest(item, event=event)
        final[item["kind"], item["metadata"]["name"]] = None if event == "DELETED" else item
        if scraped:
            fed.scrape()
    assert fleet_lines(fed.scrape()) == fleet_lines(scrape(management, list(filter(None, final.values()))))
