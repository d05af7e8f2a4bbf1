"""Bills made straight from records, with no objects to decode."""

from attrs import evolve

from exporter.counting.bill import GuestView, compute_bill
from exporter.counting.findings import explain_bill
from exporter.counting.sizes import Sizes
from exporter.model.clusters import HostedCluster, Node, NodeClaim, NodePool
from exporter.model.machines import Size

NOW = 3600
CLUSTER = HostedCluster("ns", "c", platform="AWS", region="eu-west-1")
SIZES = Sizes({"four": Size(4, 16384, 0), "gpu": Size(4, 32768, 1000), "bare": Size(4)})


def cluster(**fields):
    return evolve(CLUSTER, **fields)


def pool(replicas, size="four", **fields):
    return evolve(NodePool("ns", "p", "c", "AWS", size, replicas=replicas), **fields)


def agents(replicas, **fields):
    """A pool whose spec has no size."""
    return pool(replicas, None, platform="Agent", **fields)


def worker(name, vcpus=4, **fields):
    return Node(name, vcpus, "p", **fields)


def claim(name, vcpus):
    return NodeClaim(name, vcpus, name)


def bill(pools=(), nodes=None, claims=(), *, of=CLUSTER, sizes=SIZES, malformed=False, **options):
    return compute_bill(of, pools, GuestView(nodes, claims, malformed=malformed), sizes, **options)


def findings(pools=(), nodes=None, claims=(), *, of=CLUSTER, **options):
    return explain_bill(of, pools, bill(pools, nodes, claims, of=of, **options), NOW)


def blamed(found):
    """Each finding's kind and vCPUs, and each of its Nodes' share."""
    return [(each.kind, each.vcpus, {node.name: node.vcpus for node in each.node_details}) for each in found]
