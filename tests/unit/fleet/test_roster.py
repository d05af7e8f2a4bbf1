"""A roster that follows changes equals one that is made anew."""

import asyncio
import random

from exporter.fleet.inventory import Roster
from exporter.model.shard import Shard
from tests.support import objects
from tests.support.fleets import FedFleet, altered

SHARD = Shard(0, 2)
OWN, OTHERS = ([id for id in map(str, range(9)) if SHARD.owns(id) is wanted] for wanted in (True, False))


def any_object(chance):
    name, namespace = chance.choice(["a", "b", "b-c", "c"]), chance.choice(["x", "x-b"])
    if chance.random() < 0.5:
        size, cluster = chance.choice(["m5.large"] * 5 + ["m5.xlarge"]), chance.choice([name] * 5 + ["a"])
        return objects.node_pool(name, cluster, namespace, replicas=chance.randrange(9), size=size)
    cluster = objects.hosted_cluster(name, namespace, status_vcpus=chance.randrange(9), karpenter=True)
    usual = {"a": OWN[0], "b": OTHERS[0], "b-c": OWN[0], "c": ""}[name]
    return altered(cluster, "spec.clusterID", chance.choice([usual] * 9 + [OWN[1], OTHERS[1]]))


def test_any_sequence_of_changes():
    chance, fed = random.Random(1), FedFleet([objects.hosted_cluster(id=OWN[0])], shard=SHARD)
    fleet = fed.fleet
    for _ in range(1000):
        fed.to_management(any_object(chance), event="DELETED" if chance.random() < 0.1 else "MODIFIED")
        fresh = Roster(fleet.cluster_stores[""].readable(), fleet.pool_stores[""].readable())
        assert vars(fleet.roster) == vars(fresh)
        assert fleet.own_clusters() == [each for each in fresh.clusters if each.id in OWN]
        assert fleet.without_id() == [each for each in fresh.clusters if not each.id]


def test_a_cluster_whose_new_id_is_another_shards_has_left_this_one():
    fed = FedFleet([objects.hosted_cluster(id=OWN[0])], shard=SHARD)
    fed.fleet.management_id = "east"
    assert len(asyncio.run(fed.fleet.snapshot()).present_uids) == 1
    fed.to_management(objects.hosted_cluster(id=OTHERS[0]))
    assert asyncio.run(fed.fleet.snapshot()).present_uids == set()
