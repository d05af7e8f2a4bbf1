"""Bills checked against Machines and EC2, through the real decoders."""

import math
import time

import pytest

from exporter.fleet.store import Failure
from exporter.model.kinds import Kind
from exporter.model.machines import Size
from exporter.model.times import format_time
from tests.support.fleets import FedFleet, altered
from tests.support.machines import (
    LONG_AGO,
    TYPE_LABEL,
    aws_machine,
    infrastructure,
    instance,
    list_instances,
    machine,
)
from tests.support.objects import hosted_cluster, node, node_claim, node_pool

HOUR = 3600
SPOT = {"karpenter.sh/capacity-type": "spot"}


def pool(replicas, wanted=3, **options):
    return altered(node_pool(replicas=replicas, **options), "spec.replicas", wanted)


def machines(count=3, **options):
    return [item for n in range(count) for item in aws_machine(f"w{n}", **options)]


def workers(count=3, cpu=4, **options):
    return [node(f"w{n}", cpu, pool="workers", **options) for n in range(count)]


def karpenter(name, cpu, size, **labels):
    labels = {TYPE_LABEL: size, **labels}
    return [node(name, cpu, labels=labels), node_claim(name, cpu, node=name, labels=labels)]


def fleet(*management, guest=(), **settings):
    has_cluster = any(item["kind"] == "HostedCluster" for item in management)
    return FedFleet([*([] if has_cluster else [hosted_cluster()]), *management], guest, **settings)


def billed(fed, after=0):
    fed.wall_time += after
    return next(fed.fleet.billed(time.monotonic()))


def says(fed, after=0):
    """The bill, what is unbilled, and the kinds of finding."""
    found = billed(fed, after)
    kinds = sorted(
        {finding.kind for finding in found.findings(fed.wall_time)} - {"stale_status", "guest_trouble"}
    )
    return found.bill.vcpus, found.bill.unbilled_vcpus, *kinds


def only_machine(fed, part=-1):
    [found] = billed(fed).bill.parts[part].machines
    return found


def lose_guest(fed):
    for store in (fed.guest.nodes, fed.guest.claims):
        store.fail(Failure("timeout", "away"), -math.inf)


def test_machines_without_nodes_are_unbilled_at_once():
    fed = fleet(pool(1), *machines(), guest=workers(1))
    assert says(fed) == (4, 8, "machine_without_node")
    series = fed.scrape()
    assert series.by("witness", "cluster_witness_up") == {"machines": 1, "guest": 1}
    assert series.value("cluster_unbilled_vcpus", component="nodepools") == 8


def test_a_new_machine_has_the_limit_to_join():
    fed = fleet(pool(0), *machines(1, joined=False, created_at=int(time.time()) - 60))
    assert [says(fed, HOUR - 120), says(fed, 120)] == [(0, 0, "transitional"), (0, 4, "machine_without_node")]


def test_a_machine_that_waited_for_capacity_has_the_limit_from_its_launch():
    waited, details = aws_machine("w0", joined=False)
    launched = {
        "type": "InfrastructureReady",
        "status": "True",
        "lastTransitionTime": format_time(int(time.time())),
    }
    assert says(fleet(pool(0), altered(waited, "status.conditions", [launched]), details)) == (
        0,
        0,
        "transitional",
    )


def test_a_stopped_machine_is_never_unbilled():
    fed = fleet(pool(0), *machines(2, state="stopped"), guest=workers(1, ready=False))
    assert says(fed)[:2] == says(fed, 5 * HOUR)[:2] == (0, 0)


def test_while_the_guest_is_away_a_pool_counts_its_machines_that_run_joined_and_stay():
    others = [
        *aws_machine("new", joined=False, created_at=int(time.time())),
        *aws_machine("stopped", state="stopped"),
        *aws_machine("leaving", deletionTimestamp=format_time(int(time.time()))),
    ]
    fed = fleet(pool(0), *machines(), *others, guest=None)
    assert (*says(fed), billed(fed).bill.reported_vcpus) == (12, None, "transitional", 0)
    assert not fed.scrape().select("cluster_unbilled_vcpus")
    assert says(fed, HOUR + 5)[:2] == (12, 8)
    assert fed.scrape().by("component", "cluster_unbilled_vcpus") == {"nodepools": 8}


@pytest.mark.parametrize("restored", [[], [altered(machine("w0"), "status", {})]])
def test_a_restored_pool_is_unknown_until_its_machines_have_their_status(restored):
    found = billed(fleet(altered(pool(0), "status", {}), *aws_machine("w1"), *restored, guest=None))
    assert (found.bill.vcpus, found.reading.known) == (0, False)


def test_without_guests_machines_still_give_findings():
    fed = fleet(pool(1), *machines(), guest=None, read_guests=False)
    assert says(fed) == (4, 8, "unbilled")


def test_without_guests_a_reboot_is_transitional():
    rebooting, details = aws_machine("w0")
    down = {"type": "Available", "status": "False", "lastTransitionTime": format_time(int(time.time()))}
    rest = [item for name in ("w1", "w2") for item in aws_machine(name, created_at=LONG_AGO + 5)]
    fed = fleet(
        pool(2),
        altered(rebooting, "status.conditions", [down]),
        details,
        *rest,
        guest=None,
        read_guests=False,
    )
    assert [says(fed)[:2], says(fed, HOUR + 5)[:2]] == [(8, None), (8, 4)]


def test_a_node_belongs_to_the_pool_of_its_machine():
    assert says(fleet(pool(3), *machines(), guest=[*workers(2), node("w2")])) == (12, 0)
    claimed = [*workers(), node_claim("c", 1, node="w2")]
    assert says(fleet(pool(3), *machines(), guest=claimed)) == (12, 0, "contradiction")


def test_a_node_that_has_no_provider_id_yet_is_known_by_its_name():
    assert says(fleet(pool(1), *machines(1), guest=[altered(node("w0"), "spec.providerID", "")])) == (4, 0)


def test_one_malformed_machine_spoils_only_its_own_clusters_witness():
    bad = altered(machine("w0"), "spec.providerID", 5)
    assert billed(fleet(pool(3), bad, guest=workers())).bill.witnesses == ("guest",)
    foreign = altered(bad, "metadata.namespace", "clusters-other")
    assert billed(fleet(pool(3), foreign, guest=workers())).bill.witnesses == ("machines", "guest")


def test_machines_give_the_size_and_class_of_a_pool_that_changes_its_type():
    changing = altered(pool(2, size="m5.4xlarge"), "spec.management.upgradeType", "InPlace")
    mixed = [*aws_machine("w0", spec={"spotMarketOptions": {}}), *aws_machine("w1", "m5.4xlarge")]
    [_, part] = billed(fleet(changing, *mixed, guest=workers(2, cpu=1))).bill.parts
    found = {
        (m.machine_class.instance_type, m.machine_class.capacity_type, m.size.vcpus) for m in part.machines
    }
    assert found == {("m5.xlarge", "spot", 4), ("m5.4xlarge", "on-demand", 16)}


def vm(**domain):
    return {"virtualMachineTemplate": {"spec": {"template": {"spec": {"domain": domain}}}}}


A10 = {"hostDevices": [{"name": "d", "deviceName": "nvidia.com/GA102GL_A10"}] * 2}


@pytest.mark.parametrize(
    ("platform", "spec", "size", "capacity_type"),
    [
        ("Azure", {"vmSize": "Standard_D32s_v5", "spotVMOptions": {}}, (32, 0), "spot"),
        (
            "GCP",
            {"instanceType": "n1-standard-8", "guestAccelerators": [{"count": 2}]},
            (8, 2000),
            "on-demand",
        ),
        ("GCP", {"instanceType": "n2-standard-4", "provisioningModel": "Spot"}, (4, 0), "spot"),
        ("KubeVirt", vm(cpu={"cores": 6}, devices=A10), (6, 2000), ""),
        ("KubeVirt", vm(resources={"requests": {"cpu": "12", "memory": "1Gi"}}), (12, 0), ""),
    ],
)
def test_each_platforms_infrastructure_object(platform, spec, size, capacity_type):
    kind = {"KubeVirt": "KubevirtMachine"}.get(platform, f"{platform}Machine")
    objects = (
        pool(0, platform={"type": platform}),
        machine("w0", kind=kind),
        infrastructure("w0", kind, **spec),
    )
    found = only_machine(fleet(hosted_cluster(platform=platform), *objects, guest=None))
    assert ((found.size.vcpus, found.size.milli_gpus), found.machine_class.capacity_type) == (
        size,
        capacity_type,
    )


def test_a_machine_with_no_size_anywhere_is_unbilled_by_an_unknown_amount():
    objects = pool(0, platform={"type": "Agent"}), machine("w0", kind="AgentMachine")
    fed = fleet(hosted_cluster(platform="Agent"), *objects)
    assert says(fed) == (0, None, "machine_without_node")
    assert fed.scrape().value("cluster_unbilled_vcpus", component="nodepools") is None


@pytest.mark.parametrize(
    "unapplied",
    [
        {"spec.pausedUntil": "true"},
        {"metadata.generation": 3, "status.conditions": [{"type": "Ready", "observedGeneration": 2}]},
    ],
)
def test_a_pool_whose_spec_has_not_been_acted_on_is_sized_and_classed_by_its_nodes(unapplied):
    edited = altered(pool(3, size="m5.4xlarge"), "spec.platform.aws.placement", {"marketType": "Spot"})
    for path, value in unapplied.items():
        edited = altered(edited, path, value)
    guest = workers(labels={TYPE_LABEL: "m5.xlarge"})
    seen_before = fleet(pool(3), guest=guest)
    billed(seen_before)
    seen_before.to_management(edited)
    for fed, capacity_type in ((fleet(edited, guest=guest), ""), (seen_before, "on-demand")):
        found = only_machine(fed)
        assert (says(fed)[0], found.size) == (12, Size(4, 16384, 0))
        assert (found.machine_class.instance_type, found.machine_class.capacity_type) == (
            "m5.xlarge",
            capacity_type,
        )


def test_a_gcp_spot_pool_is_spot_and_aws_pools_have_an_image_type_and_a_tenancy():
    gcp = {"type": "GCP", "gcp": {"machineType": "n2-standard-8", "provisioningModel": "Preemptible"}}
    found = only_machine(fleet(hosted_cluster(platform="GCP"), pool(1, platform=gcp), guest=None))
    assert (found.size.vcpus, found.machine_class.capacity_type) == (8, "spot")
    windows = altered(pool(1), "spec.platform.aws.imageType", "Windows")
    for spec, expected in (
        (pool(1), "Linux default"),
        (altered(windows, "spec.platform.aws.placement.tenancy", "host"), "Windows host"),
    ):
        found = only_machine(fleet(spec, guest=None)).machine_class
        assert f"{found.image_type} {found.tenancy}" == expected


def test_a_cordoned_orphan_is_unbilled_at_once():
    assert says(fleet(guest=[node("k", 96, cordoned=True)])) == (0, 96, "unbilled")


def test_transitional_time_adds_up_until_a_machine_has_been_billed_for_a_day():
    fed = fleet(pool(1, 1), guest=workers(1))

    def spend(seconds, *, ready):
        fed.to_management(pool(int(ready), 1))
        fed.to_guest(*workers(1, ready=ready))
        billed(fed)
        return says(fed, seconds)[1]

    steps = [
        (10, True),
        (2000, False),
        (10, True),
        (1500, False),
        (200, False),
        (24 * HOUR, True),
        (3000, False),
    ]
    assert [spend(seconds, ready=ready) for seconds, ready in steps] == [0, 0, 0, 0, 4, 0, 0]


@pytest.mark.parametrize(("ago", "unbilled"), [(HOUR - 60, 0), (HOUR + 60, 4)])
def test_a_single_look_takes_the_start_of_a_transition_from_the_objects(ago, unbilled):
    since = format_time(int(time.time()) - ago)
    down = altered(
        workers(1)[0],
        "status.conditions",
        [{"type": "Ready", "status": "Unknown", "lastTransitionTime": since}],
    )
    assert says(fleet(pool(0), guest=[down]))[1] == unbilled
    assert says(fleet(pool(0, deletionTimestamp=since), guest=workers(1, cordoned=True)))[1] == unbilled


def test_a_restart_forgives_no_transitional_time():
    before = fleet(pool(0), guest=workers(1, ready=False))
    marks = [(int(before.wall_time), sighting, True) for sighting in billed(before).bill.sightings]
    after = fleet(pool(0), guest=workers(1, ready=False))
    after.fleet.recall({billed(after).cluster.key: marks})
    assert [says(after, HOUR - 60)[1], says(after, 120)[1]] == [0, 4]


def test_two_ready_nodes_of_one_provider_id_are_two_machines_after_the_limit():
    fed = fleet(pool(1), guest=workers(2, provider_id="i-1"))
    assert [says(fed), says(fed, HOUR + 1), says(fed, 1)] == [
        (4, 0, "duplicate_node"),
        *[(4, 4, "unbilled")] * 2,
    ]


def test_a_machine_is_at_least_as_large_as_its_type():
    assert says(fleet(guest=karpenter("k", 1, "m5.24xlarge"))) == (96, 0, "contradiction")
    azure = pool(3, platform={"type": "Azure", "azure": {"vmSize": "Standard_D32s_v5"}})
    fed = fleet(hosted_cluster(platform="Azure"), azure, guest=workers(cpu=1))
    assert (*says(fed), fed.scrape().value("cluster_contradictions")) == (96, 0, "contradiction", 3)


def test_a_node_without_hyper_threading_is_no_contradiction():
    assert says(fleet(pool(3), *machines(), guest=workers(cpu=2))) == (12, 0, "overbilled")


def test_a_dimension_on_which_a_claim_and_its_node_disagree_is_empty():
    honest = karpenter("k", 4, "m5.xlarge", **{"karpenter.sh/capacity-type": "on-demand"})
    fed = fleet(guest=[honest[0], karpenter("k", 4, "m5.xlarge", **SPOT)[1]])
    assert (says(fed), only_machine(fed).machine_class.capacity_type) == ((4, 0, "contradiction"), "")


def on_ec2(*management, guest=(), **settings):
    return fleet(*management, guest=guest, ec2_inventory=True, **settings)


def test_ec2_gives_the_size_and_class():
    fed = on_ec2(guest=karpenter("k", 2, "m5.large", **SPOT))
    list_instances(fed, instance("k", "m5.24xlarge"))
    found = only_machine(fed).machine_class
    assert (*says(fed), found.instance_type, found.capacity_type) == (
        96,
        0,
        "contradiction",
        "m5.24xlarge",
        "on-demand",
    )


def test_only_a_later_list_shows_that_an_instance_has_outlived_its_node_and_its_tag():
    objects = karpenter("k", 4, "m5.xlarge")
    fed = on_ec2(guest=objects)
    list_instances(fed, instance("k"))
    billed(fed, 5)
    fed.to_guest(*objects, event="DELETED")
    assert says(fed, 5) == says(fed, 5) == (0, 0, "transitional")
    list_instances(fed, instance("k"), tags={})
    assert says(fed, 5) == (0, 4, "machine_without_node")


def test_without_machines_an_instance_that_status_still_counts_is_not_unbilled_too():
    fed = on_ec2(pool(3), guest=workers(2))
    list_instances(fed, *(instance(f"w{n}") for n in range(3)))
    assert says(fed) == (12, 0)


def test_a_tenant_cannot_take_or_pass_on_an_instance():
    fed = on_ec2(hosted_cluster(), hosted_cluster("c2"), guest=karpenter("theirs", 2, "m5.large"))
    fed.fleet.add_guest(fed.fleet.own_clusters()[1]).stop_waiting()
    listed = instance("theirs", "m5.24xlarge"), instance("ours")

    def known():
        clusters = fed.fleet.billed(time.monotonic())
        return [{s.key for s in cluster.bill.sightings if s.witness == "cloud"} for cluster in clusters]

    fed.to_management(altered(machine("elsewhere"), "metadata.namespace", "other"))
    list_instances(fed, *listed, tags={"theirs": ["c2-infra"], "ours": ["c1-infra"]})
    assert known() == [{"ours"}, {"theirs"}]
    list_instances(fed, *listed, tags={"ours": ["c2-infra"]})
    assert known() == [{"ours"}, {"theirs"}]


def test_while_the_guest_is_away_karpenters_instances_stay_billed_whatever_status_says():
    fed = on_ec2(hosted_cluster(karpenter=True, status_vcpus=4), guest=karpenter("k", 96, "m5.24xlarge"))
    list_instances(fed, instance("k", "m5.24xlarge"))
    billed(fed)
    lose_guest(fed)
    assert says(fed, 10) == (96, None)
    list_instances(fed, instance("k", "m5.24xlarge", running=False))
    assert says(fed, 10) == (4, None)


def test_machines_are_read_only_for_the_platforms_in_use():
    assert {kind for _, kind in fleet().fleet.machines.stores} == {Kind.Machine, Kind.AWSMachine}
    assert not fleet(hosted_cluster(platform="None")).fleet.machines.stores
    assert fleet(read_machines=False).scrape().by("witness", "cluster_witness_up") == {"guest": 1}
