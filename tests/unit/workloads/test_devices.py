"""ResourceClaims as workloads."""

import pytest

from exporter.model.clusters import NOT_SHARED
from exporter.model.kinds import Kind
from exporter.model.workloads import Holding, Placed
from exporter.workloads.gpu_shares import share_of_device
from exporter.workloads.mig import profile_of_device
from tests.support.fleets import FedFleet, scrape
from tests.support.objects import pod, resource_claim, using_claim

REQUESTS = "workload_resource_requests"
GPUS = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"
EXTENDED = {"annotations": {"resource.kubernetes.io/extended-resource-claim": "true"}}


def stored(claim, **settings):
    return FedFleet(guest=[claim], **settings).guest_store(Kind.ResourceClaim).records["default/c"]


@pytest.mark.parametrize(
    ("claim", "held"),
    [
        (resource_claim("c"), {}),
        (resource_claim("c", "gpu-0", "gpu-1"), {GPUS: 2}),
        (resource_claim("c", "gpu-0", {"device": "gpu-0", "pool": "another"}), {GPUS: 2}),
        (resource_claim("c", {"device": "gpu-0", "adminAccess": True}), {}),
        (resource_claim("c", *({"device": "gpu-0", "shareID": share} for share in "ab")), {GPUS: 1}),
        (
            resource_claim("c", "gpu-0", requests=[{"name": "gpu", "deviceClassName": "gpu.nvidia.com"}]),
            {GPUS: 1},
        ),
    ],
    ids=["unallocated", "two", "two pools", "admin access", "two shares of one", "v1beta1"],
)
def test_what_a_claim_holds(claim, held):
    assert scrape(guest=[claim]).by("resource", REQUESTS, workload_kind="ResourceClaim") == held


def test_a_device_of_no_request_makes_the_claim_malformed():
    series = scrape(guest=[resource_claim("c", "gpu-0", {"device": "gpu-1", "request": "other"})])
    assert (series.select(REQUESTS), series.value("exporter_objects_skipped_total")) == ([], 1)


@pytest.mark.parametrize(
    ("name", "sevenths"),
    [
        ("gpu-3", 7),
        ("gpu-0-mig-3g20gb-9-4", 3),
        ("gpu-0-mig-1g24gb-me-20-5", 1),
        ("gpu-0-mig-19-6-1", 1),
        ("gpu-0-mig-15-2-2", 1),
        ("gpu-0-mig-14-0-2", 2),
        ("gpu-0-mig-9-4-4", 3),
        ("gpu-0-mig-5-0-4", 4),
        ("gpu-0-mig-0-0-8", 7),
        ("gpu-0-mig-x", 1),
    ],
)
def test_a_mig_device_is_its_sevenths_of_a_card(name, sevenths):
    assert share_of_device(profile_of_device(name), NOT_SHARED, "") * 7 == sevenths


def test_showback_gets_the_node_of_a_claim_with_gpus():
    claim = resource_claim("c", "gpu-0", "gpu-1-mig-2g10gb-14-0", {"device": "eth1", "driver": "dra.net"})
    placed = stored(claim, records_showback=True)
    assert placed == Placed(stored(claim), "node-1")
    assert placed.record.gpus == ("", "2g.10gb")
    assert stored(resource_claim("c", "gpu-0", node=None), records_showback=True).node == ""


@pytest.mark.parametrize(
    "claim",
    [
        resource_claim("c", {"device": "eth1", "driver": "dra.net"}),
        resource_claim("c", "gpu-0", metadata=EXTENDED),
    ],
    ids=["no GPU", "the pod requests it"],
)
def test_other_claims_give_showback_no_gpus(claim):
    record = stored(claim, records_showback=True)
    assert (type(record), record.gpus) == (Holding, ())


def test_claims_are_wanted_while_an_unfinished_pod_refers_to_one():
    named = pod("a", spec=using_claim("c"), node=None)
    implied = pod("b", status={"extendedResourceClaimStatus": {"resourceClaimName": "c"}})
    fed = FedFleet(guest=[pod("plain"), pod("done", spec=using_claim("c"), status={"phase": "Succeeded"})])
    wanted = [fed.guest_store(Kind.ResourceClaim).wanted]
    for item, event in ((named, "ADDED"), (implied, "ADDED"), (named, "DELETED"), (implied, "DELETED")):
        fed.to_guest(item, event=event)
        wanted.append(fed.guest_store(Kind.ResourceClaim).wanted)
    assert wanted == [False, True, True, True, False]
