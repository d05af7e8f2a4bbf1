"""An independent count from raw lists. It shares no code with the exporter."""

import itertools
import math
import time
from collections import Counter

from tests.support.kube import KubeError
from tests.support.objects import POOL_LABEL

SIZES = {"m5.large": 2, "m5.xlarge": 4, "m5.2xlarge": 8}
PATHS = {
    "clusters": ("management", "/apis/hypershift.openshift.io/v1beta1/hostedclusters"),
    "pools": ("management", "/apis/hypershift.openshift.io/v1beta1/nodepools"),
    "nodes": ("guest", "/api/v1/nodes"),
    "claims": ("guest", "/apis/karpenter.sh/v1/nodeclaims"),
    "pods": ("guest", "/api/v1/pods"),
}


def fresh_list(world, kind):
    server, path = PATHS[kind]
    try:
        return getattr(world, server).items(path)
    except KubeError as error:
        if (kind, error.status) != ("claims", 404):
            raise
        return []


def bill(cluster, pools, nodes, claims):
    """`nodes` or `claims` is None where the exporter says that it has fallen back to status."""
    cpu_by_node = {
        claim["status"]["nodeName"]: int(claim["status"]["capacity"]["cpu"])
        for claim in claims or ()
        if "nodeName" in claim.get("status", {})
    }
    if nodes is None or claims is None:
        total = cluster.get("status", {}).get("autoNode", {}).get("vcpus", 0)
    else:
        total = sum(cpu_by_node.get(node["metadata"]["name"], 0) for node in nodes)
    for pool in pools:
        if pool["spec"]["clusterName"] == cluster["metadata"]["name"]:
            serving = [
                node
                for node in nodes or ()
                if node["metadata"].get("labels", {}).get(POOL_LABEL) == pool["metadata"]["name"]
                and node["status"]["conditions"][0]["status"] == "True"
                and not node["spec"].get("unschedulable")
            ]
            count = max(pool.get("status", {}).get("replicas", 0), len(serving))
            total += count * SIZES[pool["spec"]["platform"]["aws"]["instanceType"]]
    return total


def cpu_by_deployment(pods):
    totals = Counter()
    for pod in pods:
        deployment = pod["metadata"]["ownerReferences"][0]["name"].rpartition("-")[0]
        totals[deployment] += int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
    return dict(totals)


class History:
    """Every state that each kind has been in, and from when until when at most."""

    def __init__(self, world):
        self._world = world
        self._states = {kind: [] for kind in PATHS}

    def current(self, kind):
        return self._states[kind][-1]["items"]

    def record(self, kinds, since, passed_through=()):
        """Note the result of a change that began at `since`, and any states that it may have passed through."""
        for kind in kinds:
            items, now = fresh_list(self._world, kind), time.monotonic()
            states = self._states[kind]
            if states:
                states[-1]["until"] = now
            states += [{"items": between, "from": since, "until": now} for between in passed_through]
            states.append({"items": items, "from": since, "until": math.inf})

    def permitted_bills(self, name, start, end, *, joined, seeded_by_claims, management_start=None):
        """The bills that follow from any states between the two times; each kind is watched on its own."""

        def states(kind):
            since = management_start if management_start and PATHS[kind][0] == "management" else start
            return [
                state["items"]
                for state in self._states[kind]
                if state["from"] <= end and state["until"] >= since
            ]

        clusters = [
            item for items in states("clusters") for item in items if item["metadata"]["name"] == name
        ]
        nodes = states("nodes") if joined else [None]
        claims = states("claims") if seeded_by_claims else [None]
        return {bill(*inputs) for inputs in itertools.product(clusters, states("pools"), nodes, claims)}

    def name_of(self, cluster_id):
        clusters = (item for state in self._states["clusters"] for item in state["items"])
        return next(item["metadata"]["name"] for item in clusters if item["spec"]["clusterID"] == cluster_id)
