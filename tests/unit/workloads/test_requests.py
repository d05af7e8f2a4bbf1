import pytest

from tests.support.fleets import scrape
from tests.support.objects import container, evicted, pod, service, volume_claim

ANNOTATION = "workload.cozystack.io/resources"


def cpu(amount, name="app", **options):
    return container(name, {"cpu": amount}, **options)


def resizing(spec, allocated, actual=None, reason=None):
    status = {"name": "app", "allocatedResources": {"cpu": allocated}}
    if actual:
        status["resources"] = {"requests": {"cpu": actual}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    return pod("p", cpu(spec), status={"containerStatuses": [status], "conditions": conditions})


@pytest.mark.parametrize(
    ("example", "requests", "reserved"),
    [
        (pod("p", cpu("1")), 1, 1),
        (pod("p", cpu("100m"), init=[cpu("2", "init")]), 0.1, 2),
        (pod("p", cpu("100m"), init=[cpu("100m", "side", sidecar=True), cpu("200m", "init")]), 0.2, 0.3),
        (pod("p", cpu("100m"), init=[cpu("200m", "init"), cpu("100m", "side", sidecar=True)]), 0.2, 0.2),
        (pod("p", cpu("1"), init=[cpu("1", "side", sidecar=True)], spec={"overhead": {"cpu": "1"}}), 3, 3),
        (resizing("8", "2", reason="Infeasible"), 2, 2),
        (resizing("8", "2", reason="Deferred"), 8, 8),
        (resizing("1", "2", "3"), 3, 3),
        (pod("p", cpu("1"), spec={"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}), 5, 5),
        (pod("p", cpu("1", limits={"cpu": "8"})), 1, 1),
        (pod("p", container(limits={"cpu": "8"})), None, None),
        (pod("p", cpu("1"), spec={"ephemeralContainers": [cpu("4", "debug")]}), 1, 1),
        (pod("p", cpu("1"), node=None), None, None),
        (pod("p", cpu("1"), status={"phase": "Succeeded"}), None, None),
        (
            pod(
                "p",
                cpu("1"),
                status={"phase": "Pending"},
                metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"},
            ),
            1,
            1,
        ),
        (pod("p", cpu("100m"), cpu("200m", "b")), 0.3, 0.3),
    ],
)
def test_what_a_pod_holds(example, requests, reserved):
    series = scrape(guest=[example])
    assert series.value("workload_resource_requests", resource="cpu") == requests
    assert series.value("workload_resource_reserved", resource="cpu") == reserved


def test_pod_level_requests_replace_only_cpu_memory_and_hugepages():
    own = {"cpu": "1", "memory": "1Ki", "example.test/fpga": "1"}
    example = pod(
        "p", container("a", own), spec={"resources": {"requests": {"cpu": "2", "example.test/fpga": "9"}}}
    )
    held = scrape(guest=[example]).by("resource", "workload_resource_requests")
    assert held == {"cpu": 2, "memory": 1024, "example.test/fpga": 1}


@pytest.mark.parametrize(
    ("wanted", "allocated", "enacted", "reason", "held"),
    [
        ("64", "1", "1", "Infeasible", 1),
        ("64", "1", "2", "Infeasible", 2),
        ("64", "1", "1", "Deferred", 64),
        ("1", "1", "4", None, 4),
        ("1", "3", "2", None, 3),
    ],
)
def test_a_pod_level_resize(wanted, allocated, enacted, reason, held):
    status = {
        "allocatedResources": {"cpu": allocated, "memory": "4Ki"},
        "resources": {"requests": {"cpu": enacted}},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else [],
    }
    example = pod(
        "p",
        container("a", {"cpu": "500m", "memory": "1Ki"}),
        init=[container("setup", {"memory": "4Ki"})],
        spec={"resources": {"requests": {"cpu": wanted}}},
        status=status,
    )
    series = scrape(guest=[example])
    assert series.by("resource", "workload_resource_requests") == {"cpu": held, "memory": 1024}
    assert series.by("resource", "workload_resource_reserved") == {"cpu": held, "memory": 4096}


def test_pod_states():
    pods = [
        pod("a"),
        pod("b", status={"conditions": []}),
        pod("c", node=None),
        pod("d", status={"phase": "Failed"}),
    ]
    found = {(s.labels["workload"], s.labels["state"]) for s in scrape(guest=pods).select("workload_pods")}
    assert found == {("a", "ready"), ("b", "unready"), ("c", "unscheduled")}


@pytest.mark.parametrize(
    ("enabled", "text", "held", "bad"),
    [
        (True, '{"cpu": "4", "gpu": 1}', {"cpu": 4, "memory": 1024, "gpu": 1}, 0),
        (False, '{"cpu": "4"}', {"cpu": 1, "memory": 1024}, 0),
        (True, '{"memory": "2Ki", "cpu": "-4"}', {"cpu": 1, "memory": 1024}, 1),
        (True, "cpu: 4", {"cpu": 1, "memory": 1024}, 1),
        (True, "[" * 100_000, {"cpu": 1, "memory": 1024}, 1),
    ],
    ids=["valid", "off", "negative", "not-json", "deep"],
)
def test_the_resource_annotation(enabled, text, held, bad):
    example = pod(
        "p", container("a", {"cpu": "1", "memory": "1Ki"}), metadata={"annotations": {ANNOTATION: text}}
    )
    series = scrape(guest=[example], resource_annotation=ANNOTATION if enabled else None)
    assert series.by("resource", "workload_resource_requests") == held
    assert series.total("exporter_bad_annotations_total") == bad


@pytest.mark.parametrize(
    ("example", "held"),
    [
        (volume_claim("a", "1Ki", "gp3"), {"gp3.storageclass.storage.k8s.io/requests.storage": 1024}),
        (volume_claim("a", "1Ki"), {"requests.storage": 1024}),
        (volume_claim("a", "1Ki", ""), {"requests.storage": 1024}),
        (volume_claim("a", "1Ki", phase="Pending"), {}),
        (service("a", ips=["192.0.2.1"]), {"services.loadbalancers": 1}),
        (service("a", type="ClusterIP"), {}),
        *(
            (
                service(
                    "a",
                    ips=["192.0.2.1", "2001:db8::1"],
                    annotations={f"{domain}/ip-allocated-from-pool": "p"},
                ),
                {"services.loadbalancers": 1, "p.ipaddresspool.metallb.io/requests.ipaddresses": 2},
            )
            for domain in ("metallb.io", "metallb.universe.tf")
        ),
    ],
)
def test_volumes_and_addresses(example, held):
    series = scrape(guest=[example])
    assert (
        series.by("resource", "workload_resource_requests", workload_kind=example["kind"], workload="a")
        == held
    )
    assert not series.select("workload_resource_reserved")


@pytest.mark.parametrize(
    ("message", "counted"),
    [
        ("The node was low on resource: inodes. ", {"inodes": 1}),
        (
            "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi.",
            {"ephemeral-storage": 1},
        ),
        ("The node was low on resource: memory.", {"memory": 1}),
        ("The node was low on resource: pids", {"pids": 1}),
        ("The node was low on resource: memory-bandwidth.", {"other": 1}),
        ("Usage of EmptyDir volume exceeds the limit", {"other": 1}),
        ("", {"other": 1}),
        ("The node had condition: [DiskPressure]. ", {}),
        ("Pod was rejected: The node had condition: [DiskPressure]. ", {}),
        ('Container app exceeded its local ephemeral storage limit "1Gi". ', {"ephemeral-storage": 1}),
        (
            "Pod ephemeral local storage usage exceeds the total limit of containers 2Gi. ",
            {"ephemeral-storage": 1},
        ),
        ('Usage of EmptyDir volume "memory" exceeds the limit "64Mi". ', {"ephemeral-storage": 1}),
    ],
)
def test_evicted_pods_by_cause(message, counted):
    assert (
        scrape(guest=[pod("p", status=evicted(message))]).by("resource", "workload_evicted_pods") == counted
    )
