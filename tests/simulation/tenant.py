"""A cluster whose machines come and go, the controllers that report on them, and a tenant who may lie."""

import random
from dataclasses import dataclass, field

from exporter.model.times import format_time
from tests.support.fleets import altered
from tests.support.machines import TYPE_LABEL, aws_machine, instance
from tests.support.objects import POOL_LABEL, hosted_cluster, node, node_claim, node_pool

TICK = 10
VCPUS = {"m5.large": 2, "m5.xlarge": 4, "m5.4xlarge": 16, "m5.24xlarge": 96}
# Each of these is shorter than the transition limit, and two together may be longer.
LONGEST_STEP = 200
LIES = ("delete node", "delete claim", "cordon", "not ready", "shrink", "relabel", "untag", "fake claim")


@dataclass
class Host:
    name: str
    size: str
    in_pool: bool
    started_at: int
    joins_at: int
    drains_at: float = float("inf")
    stops_at: float = float("inf")
    loses_node_at: float = float("inf")
    forgotten_at: float = float("inf")  # by its controller
    lies: set[str] = field(default_factory=set)
    was_lied_about: bool = False

    def runs(self, now):
        return now < self.stops_at

    def has_node(self, now):
        return self.joins_at <= now < self.loses_node_at and "delete node" not in self.lies

    def is_ready(self, now):
        return self.has_node(now) and self.runs(now) and "not ready" not in self.lies


class Story:
    def __init__(self, seed, start, *, honest, karpenter):
        self.chance, self.now, self.honest, self.karpenter = random.Random(seed), start, honest, karpenter
        self.start, self.hosts, self.size = start, [], "m5.xlarge"
        self.away_until, self.deleting_at, self._autonode = 0, None, 0
        for in_pool in (True, True, True, *[False] * 2 * karpenter):
            self._launch(in_pool)

    @property
    def is_away(self):
        return self.now < self.away_until

    def advance(self):
        self.now += TICK
        chance, now = self.chance, self.now
        serving = [host for host in self.hosts if host.joins_at <= now < min(host.drains_at, host.stops_at)]
        if self.deleting_at or not serving:
            return
        host, dice = chance.choice(serving), chance.random()
        if dice < 0.015 and not self.is_away:  # an upgrade or a consolidation, perhaps to another type
            self.size = chance.choice(["m5.xlarge", "m5.4xlarge"]) if host.in_pool else self.size
            self._retire(host, self._launch(host.in_pool).joins_at)
        elif dice < 0.02 and not self.is_away:  # A spot interruption, which the Machine shows last.
            host.stops_at, host.loses_node_at = now, now + 3 * TICK
            host.forgotten_at = now + (self._step() if host.in_pool else 0) + 4 * TICK
            self._launch(host.in_pool)
        elif self.honest:
            return
        elif dice < 0.05:
            host.lies ^= {chance.choice(LIES)}
            host.was_lied_about = True
        elif dice < 0.06:
            host.lies.clear()
        elif dice < 0.064 and not self.is_away:
            for host in self.hosts:  # Status would keep counting such a claim, and so cost the tenant more.
                host.lies.discard("fake claim")
            self.objects()
            self.away_until = now + chance.randrange(TICK, 1500, TICK)

    def tear_down(self):
        self.deleting_at = self.now
        for host in self.hosts:
            if host.forgotten_at == float("inf"):
                self._retire(host, max(self.now, host.joins_at + TICK))

    def objects(self):
        """Those of the management cluster, and those of the guest, each by kind and name."""
        now, management, guest = self.now, [], []
        hosts = [host for host in self.hosts if now < host.forgotten_at]
        for host in hosts:
            management += self._machine(host) if host.in_pool else ()
            guest += self._in_guest(host)
        pooled = [host for host in hosts if host.in_pool and now < host.drains_at]
        ready = 0 if self.is_away else sum(host.is_ready(now) for host in pooled)
        if not (self.is_away or self.deleting_at):
            nodes = {item["spec"]["providerID"] for item in guest if item["kind"] == "Node"}
            claims = [item["status"] for item in guest if item["kind"] == "NodeClaim"]
            self._autonode = sum(int(c["capacity"]["cpu"]) for c in claims if c["providerID"] in nodes)
        deleted = {"deletionTimestamp": format_time(self.deleting_at)} if self.deleting_at else {}
        pool = altered(node_pool(replicas=ready, size=self.size, **deleted), "spec.replicas", 3)
        cluster = hosted_cluster(
            karpenter=self.karpenter,
            status_vcpus=self._autonode if self.karpenter else None,
            creationTimestamp=format_time(self.start),
            **deleted,
        )
        return [
            {(item["kind"], item["metadata"]["name"]): item for item in items}
            for items in ([cluster, pool, *management], guest)
        ]

    def instances(self):
        """What EC2 lists, and the tags."""
        now = self.now
        listed = [instance(h.name, h.size, running=h.runs(now), started_at=h.started_at) for h in self.hosts]
        return listed, {host.name: ["c1-infra"] for host in self.hosts if "untag" not in host.lies}

    def _step(self):
        return self.chance.randrange(TICK, LONGEST_STEP, TICK)

    def _launch(self, in_pool):
        size = self.size if in_pool else self.chance.choice(list(VCPUS))
        self.hosts.append(Host(f"i-{len(self.hosts)}", size, in_pool, self.now, self.now + self._step()))
        return self.hosts[-1]

    def _retire(self, host, at):
        host.drains_at, host.stops_at = at, at + self._step()
        host.loses_node_at = host.forgotten_at = host.stops_at + TICK

    def _machine(self, host):
        now = self.now
        deleted = {"deletionTimestamp": format_time(host.drains_at)} if now >= host.drains_at else {}
        state = "shutting-down" if deleted and not host.runs(now) else "running"
        return aws_machine(
            host.name, host.size, state, joined=now >= host.joins_at, created_at=host.started_at, **deleted
        )

    def _in_guest(self, host):
        now, lies = self.now, host.lies
        cpu = 1 if "shrink" in lies else VCPUS[host.size]
        labels = {TYPE_LABEL: "m5.large" if "relabel" in lies else host.size}
        if host.has_node(now):
            pool = {POOL_LABEL: "workers"} if host.in_pool and "relabel" not in lies else {}
            is_cordoned = "cordon" in lies or now >= host.drains_at
            yield node(host.name, cpu, ready=host.is_ready(now), cordoned=is_cordoned, labels=labels | pool)
        if "fake claim" in lies if host.in_pool else "delete claim" not in lies:
            yield node_claim(host.name, cpu, node=host.name, labels=labels)
