"""What is billed, once all is recovered, for three hours between two known ones."""

import pytest

from tests.support.machines import instance, list_instances
from tests.support.objects import cluster_id, hosted_cluster
from tests.unit.counting.test_witnesses import billed, fleet, karpenter, machines, pool, workers
from tests.unit.ledger.helpers import HOUR, T0

LARGE = karpenter("k", 96, "m5.24xlarge")


def reading(*management, status=None, guest=None, instances=None, **settings):
    cluster = hosted_cluster(karpenter=True, status_vcpus=status)
    fed = fleet(cluster, *management, guest=guest, ec2_inventory=instances is not None, **settings)
    list_instances(fed, *instances or ())
    return billed(fed).reading


def whole():
    return reading(pool(3), *machines(), guest=workers())


@pytest.mark.parametrize(
    ("before", "meanwhile", "after", "vcpus"),
    [
        pytest.param(
            lambda: reading(status=96, guest=LARGE, count_status=True),
            lambda: reading(guest=LARGE, count_status=True),
            None,
            96,
            id="the seed that is estimated is not recovered too",
        ),
        pytest.param(
            lambda: reading(guest=LARGE),
            lambda: reading(instances=[instance("k", "m5.24xlarge"), instance("new", "m5.4xlarge")]),
            None,
            112,
            id="an instance that runs only while the guest is away",
        ),
        pytest.param(
            whole,
            lambda: reading(pool(0, 0), *machines(1, state="terminated")),
            None,
            0,
            id="Machines that are gone",
        ),
        pytest.param(
            whole,
            lambda: reading(pool(0), *machines(1), status=0),
            None,
            12,
            id="a restore has brought back one Machine",
        ),
        pytest.param(
            whole,
            None,
            lambda: reading(pool(1), *machines(), guest=workers(1)),
            12,
            id="Nodes are deleted in an outage",
        ),
    ],
)
def test_each_vcpu_is_billed_once(ledger, before, meanwhile, after, vcpus):
    ledger.write(before(), T0, T0 + HOUR)
    if meanwhile:
        ledger.write(meanwhile(), T0 + HOUR, T0 + 4 * HOUR)
    ledger.write((after or before)(), T0 + 4 * HOUR, T0 + 5 * HOUR)
    ledger.amend(T0, T0 + 5 * HOUR, id=cluster_id("c1"), kind="recover")
    spans = ledger.intervals(cluster_id("c1"), start=T0 + HOUR, end=T0 + 4 * HOUR)
    assert sum(span.vcpu_seconds for span in spans) == vcpus * 3 * HOUR
