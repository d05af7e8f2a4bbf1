"""Random changes to the fleet, one request at a time, so that the history misses no state."""

import itertools
import time

from tests.chaos.oracle import SIZES
from tests.support import objects
from tests.support.fleets import altered

SECRET = "reader"
NAMES = ("a", "b", "c")


class Churn:
    def __init__(self, world, history, rng):
        self._world = world
        self._history = history
        self._rng = rng
        self._generations = itertools.count()

    def populate(self):
        for name in NAMES:
            self._put_cluster(name)
        self.change(20)

    def change(self, count=3, *, management=True, guest=True, claims=True):
        changes = [self._cluster, self._pool, self._pool] * management
        changes += [self._node, self._node, self._pod] * guest + [self._claim] * 2 * (guest and claims)
        for _ in range(count if changes else 0):
            self._rng.choice(changes)()

    def _cluster(self):
        name = self._rng.choice(NAMES)
        existing = self._find("clusters", name)
        if not existing:
            self._put_cluster(name)
        elif len(self._history.current("clusters")) > 1 and self._rng.random() < 0.3:
            self._step("clusters", self._world.management.delete, existing)
        else:
            self._put_cluster(name, existing["spec"]["clusterID"])

    def _put_cluster(self, name, identity=None):
        # Pool nodes never have a claim here, and Karpenter is always on, which keeps the oracle short.
        identity = identity or objects.cluster_id(f"{name}-{next(self._generations)}")
        cluster = objects.hosted_cluster(
            name, id=identity, karpenter=True, status_vcpus=self._rng.randrange(100, 200)
        )
        self._put("clusters", self._world.management, cluster)

    def _pool(self):
        rng, cluster = self._rng, self._rng.choice(NAMES)
        pool = objects.node_pool(
            f"pool-{cluster}", cluster, replicas=rng.randrange(3), size=rng.choice(list(SIZES))
        )
        self._put_or_delete("pools", self._world.management, pool)

    def _node(self):
        rng = self._rng
        name = rng.choice(["k0", "k1", "k2", "k3", "w0", "w1", "w2", "w3"])
        pool = f"pool-{rng.choice(NAMES)}" if name.startswith("w") else None
        node = objects.node(name, 4, pool=pool, ready=rng.random() < 0.8, cordoned=rng.random() < 0.2)
        self._put_or_delete("nodes", self._world.guest, node)

    def _claim(self):
        name = f"k{self._rng.randrange(4)}"
        self._put_or_delete(
            "claims", self._world.guest, objects.node_claim(name, self._rng.randrange(1, 17), node=name)
        )

    def _pod(self):
        rng = self._rng
        app = objects.container("app", {"cpu": str(rng.randrange(1, 9))})
        pod = objects.pod(
            f"p{rng.randrange(8)}", app, metadata=objects.of_deployment(rng.choice(["web", "db"]))
        )
        guest = self._world.guest
        self._step("pods", guest.delete if self._find("pods", pod["metadata"]["name"]) else guest.apply, pod)

    def _put_or_delete(self, kind, server, item):
        if self._rng.random() < 0.25:
            self._step(kind, server.delete, item)
        else:
            self._put(kind, server, item)

    def _put(self, kind, server, item):
        # `apply` writes the object and then its status, so the state between the two is made first.
        before = (self._find(kind, item["metadata"]["name"]) or {}).get("status")
        if before or kind == "nodes":
            self._step(kind, server.apply, altered(item, "status", before or item["status"]))
        else:
            self._step(kind, server.apply, {key: value for key, value in item.items() if key != "status"})
        self._step(kind, server.apply, item)

    def _step(self, kind, request, item):
        since = time.monotonic()
        request(item)
        self._history.record([kind], since)

    def _find(self, kind, name):
        return next((item for item in self._history.current(kind) if item["metadata"]["name"] == name), None)
