"""The real decoders, fleet, tracker and ledger, against the truth of what ran."""

import math
import os
import time
from collections import Counter

import pytest

from exporter.fleet.store import Failure
from tests.simulation.tenant import TICK, VCPUS, Story
from tests.support.fleets import FedFleet
from tests.support.machines import list_instances
from tests.unit.ledger.helpers import T0, Ledger, Writer, snapshot

LIMIT, LENGTH, EC2_EVERY = 300, 6000, 60
SEEDS = range(int(os.environ.get("WITNESS_SEEDS", 4)))


class Exporter:
    def __init__(self, story, **settings):
        self._story, self._held = story, story.objects()
        self.fed = FedFleet(
            list(self._held[0].values()), self._held[1].values(), transition_limit=LIMIT, **settings
        )

    def look(self):
        story, fed, objects = self._story, self.fed, self._story.objects()
        fed.wall_time = story.now
        for held, now, send in zip(self._held, objects, (fed.to_management, fed.to_guest), strict=True):
            send(*(item for key, item in now.items() if held.get(key) != item))
            send(*(item for key, item in held.items() if key not in now), event="DELETED")
        self._held = objects
        for store in (fed.guest.nodes, fed.guest.claims):
            store.confirm(time.monotonic(), 3600)
            if story.is_away:
                store.fail(Failure("timeout", "away"), -math.inf)
        if (story.now - story.start) % EC2_EVERY == 0:
            listed, tags = story.instances()
            list_instances(fed, *listed, tags=tags)
        [billed] = fed.fleet.billed(time.monotonic())
        return billed


def play(story, ledger, **settings):
    """Yield each tick's bill, and record them all."""
    exporter, writer = Exporter(story, **settings), Writer(ledger)
    while story.now <= T0 + LENGTH:
        billed = exporter.look()
        writer.tracker.observe(snapshot(story.now, billed.reading))
        yield billed
        story.advance()
        if story.now == T0 + LENGTH - 600 and story.honest:
            story.tear_down()
    writer.commit(final=True)


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(str(tmp_path / "ledger.db"))
    yield ledger
    ledger.database.close()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("with_ec2", [False, True], ids=["pools by Machines", "Karpenter by EC2"])
def test_what_a_lying_tenant_runs_is_billed_or_in_an_episode(ledger, seed, with_ec2):
    story = Story(seed, T0, honest=False, karpenter=with_ec2)
    free, booted, paid = Counter(), set(), []
    for billed in play(story, ledger, ec2_inventory=with_ec2):
        now, bill = story.now, billed.bill
        running = {host.name: host for host in story.hosts if host.runs(now)}
        # A machine that has just stopped counts until a witness can know.
        lingering = [host for host in story.hosts if host.stops_at <= now < host.forgotten_at + EC2_EVERY]
        counted = bill.vcpus + (bill.unbilled_vcpus or 0)
        alive = [*running.values(), *lingering]
        pooled, others = (sum(VCPUS[h.size] for h in alive if h.in_pool is kind) for kind in (True, False))
        frozen = billed.cluster.autonode_vcpus or 0 if story.is_away else 0
        assert counted <= pooled + max(others, frozen), now - T0
        named = {s.key: s for s in bill.sightings if s.standing in ("billed", "unbilled")}
        assert counted >= sum(VCPUS[running[name].size] for name in named.keys() & running), now - T0
        # Its boot and its deletion may each take the limit, and all else together may take it once.
        booted |= named.keys() | {name for name, host in running.items() if now >= host.started_at + LIMIT}
        free.update(
            {name: TICK for name in booted & running.keys() - named.keys() if now < running[name].drains_at}
        )
        paid.append(counted)

    assert any(host.was_lied_about for host in story.hosts)
    assert max(free.values(), default=0) <= LIMIT + TICK
    cluster_id = billed.cluster.id
    ledger.amend(T0, T0 + LENGTH, id=cluster_id, kind="recover")
    in_ledger = sum(span.vcpu_seconds for span in ledger.intervals(cluster_id, end=T0 + LENGTH))
    assert in_ledger == sum(paid[:-1]) * TICK


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("with_ec2", [False, True])
def test_an_honest_tenant_raises_no_finding_and_pays_no_more(ledger, seed, with_ec2):
    story = Story(seed, T0, honest=True, karpenter=True)
    for billed in play(story, ledger, ec2_inventory=with_ec2):
        now = story.now
        kinds = {finding.kind for finding in billed.findings(now)}
        assert kinds <= {"transitional", *["stale_status"] * bool(story.deleting_at)}, now - T0
        # A pool's machine is paid for while it is in service, and Karpenter's while it has a Node.
        owed = (
            host
            for host in story.hosts
            if (host.is_ready(now) and now < host.drains_at if host.in_pool else host.has_node(now))
        )
        assert billed.bill.vcpus == sum(VCPUS[host.size] for host in owed), now - T0
    assert len(story.hosts) > 8
    assert not ledger.episodes(min_duration=0)
