"""One mixed cluster from creation to teardown, in the order in which HyperShift's controllers act."""

from tests.support.fleets import altered
from tests.support.objects import hosted_cluster, karpenter_node, node, node_claim, node_pool
from tests.support.processes import eventually

HELD = {"finalizers": ["hypershift.openshift.io/finalizer"]}


def pool(name, replicas, size, *, updating):
    condition = {"type": "UpdatingPlatformMachineTemplate", "status": str(updating)}
    condition["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    return altered(node_pool(name, replicas=replicas, size=size, **HELD), "status.conditions", [condition])


def test_a_mixed_cluster_is_billed_rightly_through_its_whole_life(world, serve):
    management, guest = world.management, world.guest
    cluster = hosted_cluster(karpenter=True, **HELD)
    management.apply(cluster, pool("workers", 0, "m5.xlarge", updating=True))
    exporter = serve("--stale-after", "3s")

    def expect(vcpus, *, reported, transitional=0, guest_up=1):
        def check():
            series = exporter.scrape()
            names = ("vcpus", "reported_vcpus", "transitional_vcpus", "unbilled_vcpus", "guest_up")
            found = [series.total(f"cluster_{name}") for name in names]
            assert found == [vcpus, reported, transitional, 0, guest_up]

        eventually(check)

    def report_karpenter(vcpus):
        management.apply(hosted_cluster(karpenter=True, status_vcpus=vcpus, **HELD))

    # Creation: the control plane comes first, Nodes turn Ready one by one, and status follows them.
    expect(0, reported=0, guest_up=0)
    world.set_credentials("c1", guest.kubeconfig())
    guest.apply(node("w1", pool="workers"), node("w2", pool="workers", ready=False))
    expect(4, reported=0, transitional=4)
    guest.apply(node("w2", pool="workers"), node("i1", pool="infra"))
    management.apply(
        pool("workers", 2, "m5.xlarge", updating=False), pool("infra", 1, "m5.xlarge", updating=False)
    )
    expect(12, reported=12)

    # Karpenter launches a machine, whose Node registers before the claim learns its name.
    launched = altered(node_claim("claim-k1", 16, node="k1"), "status.nodeName", "")
    guest.apply(launched, node("k1", 16))
    expect(28, reported=12)
    small = [*karpenter_node("k1", 16), *karpenter_node("k2", 16)]
    guest.apply(*small)
    report_karpenter(32)
    expect(44, reported=44)

    # An upgrade to a larger type: the spec is ahead of the Nodes, and each old one is drained after a surge.
    management.apply(pool("workers", 2, "m5.2xlarge", updating=True))
    expect(44, reported=52)
    guest.apply(node("w3", 8, pool="workers"), node("w1", pool="workers", cordoned=True))
    expect(48, reported=52, transitional=4)
    guest.delete(node("w1"), node("w2"))
    expect(52, reported=52)
    guest.apply(node("w4", 8, pool="workers"))
    management.apply(pool("workers", 2, "m5.2xlarge", updating=False))
    expect(52, reported=52)

    # Consolidation. A pool's new machine then gets the address, and so the name, that a dying claim still holds.
    guest.apply(*karpenter_node("k3", 24))
    guest.delete(*small[:3])
    guest.apply(node("k2", pool="infra", provider_id="aws:///i-new"))
    expect(48, reported=52)
    guest.delete(small[3])
    management.apply(pool("infra", 2, "m5.xlarge", updating=False))
    report_karpenter(24)
    expect(48, reported=48)

    # A pool is deleted. Its status stays at 2 while its Nodes go.
    management.delete(node_pool("infra"))
    guest.apply(node("i1", pool="infra", cordoned=True))
    guest.delete(node("k2"))
    expect(44, reported=48)
    guest.delete(node("i1"))
    expect(40, reported=48)
    management.patch(node_pool("infra"), {"metadata": {"finalizers": None}})
    expect(40, reported=40)

    # Teardown: Karpenter's machines, then the pools, then the control plane. Status stays at 24 throughout.
    management.delete(cluster)
    guest.delete(*karpenter_node("k3", 24))
    expect(16, reported=40)
    management.delete(node_pool("workers"))
    guest.delete(node("w3"), node("w4"))
    expect(0, reported=40)
    management.patch(node_pool("workers"), {"metadata": {"finalizers": None}})
    management.delete({"apiVersion": "v1", "kind": "Secret", "metadata": _secret_of(cluster)})
    expect(0, reported=24, guest_up=0)
    management.patch(cluster, {"metadata": {"finalizers": None}})
    exporter.expect("cluster_vcpus", None)


def _secret_of(cluster):
    return {"name": cluster["status"]["kubeconfig"]["name"], "namespace": cluster["metadata"]["namespace"]}
