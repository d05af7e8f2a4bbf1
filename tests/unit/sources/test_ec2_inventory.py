import time

import pytest
import requests

from exporter.sources.services import ec2_inventory
from exporter.sources.services.ec2_inventory import Ec2Inventory
from tests.support.ec2 import Ec2, start_moto
from tests.support.fleets import FedFleet, altered
from tests.support.objects import hosted_cluster
from tests.support.processes import free_port

ROLE = "arn:aws:iam::{aws_account}:role/auditor"


@pytest.fixture(scope="module")
def moto_port(tmp_path_factory):
    with start_moto(tmp_path_factory.mktemp("moto"), port := free_port()):
        yield port


@pytest.fixture
def ec2(moto_port, monkeypatch):
    with Ec2(moto_port) as front:
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        for name, value in front.environment.items():
            monkeypatch.setenv(name, value)
        yield front
    requests.post(f"http://127.0.0.1:{moto_port}/moto-api/reset")


def cluster(name, region="us-east-1", account="123456789012"):
    placed = altered(hosted_cluster(name), "spec.platform.aws.region", region)
    return altered(
        placed, "spec.platform.aws.rolesRef.nodePoolManagementARN", f"arn:aws:iam::{account}:role/r"
    )


async def audit(*clusters, role=None):
    """By cluster: what runs unbilled two hours on, or why EC2 was not read."""
    fed = FedFleet(clusters, None, ec2_inventory=True, ec2_role=role, read_guests=False)
    await Ec2Inventory(fed.fleet).read_once()
    fed.wall_time += 7200
    return {
        b.cluster.name: b.cloud_trouble or b.bill.unbilled_vcpus for b in fed.fleet.billed(time.monotonic())
    }


async def test_one_paged_list_serves_every_cluster_of_a_region_and_a_throttled_page_is_asked_for_again(
    ec2, monkeypatch
):
    monkeypatch.setattr(ec2_inventory, "_PAGE_SIZE", 5)
    ids = [ec2.launch(f"c{n % 3}") for n in range(7)]
    ec2.launch("foreign")
    ec2.client().stop_instances(InstanceIds=ids[-1:])
    ec2.refuse = lambda *_: "RequestLimitExceeded" if len(ec2.calls) == 2 else None
    assert await audit(*(cluster(f"c{n}") for n in range(4))) == {"c0": 8, "c1": 8, "c2": 8, "c3": None}
    assert ec2.calls == [("DescribeInstances", "us-east-1")] * 3


async def test_a_region_or_an_account_fails_alone_and_no_secret_is_told(ec2, capsys):
    ec2.launch("a", "m5.4xlarge", account="111111111111")
    ec2.refuse = lambda action, region, body: (
        "AccessDenied"
        if "222222222222" in body or (action, region) == ("DescribeInstances", "eu-west-1")
        else None
    )
    clusters = (
        cluster("a", account="111111111111"),
        cluster("b", account="222222222222"),
        cluster("c", "eu-west-1"),
    )
    denied = "EC2 cannot be listed: AccessDenied"
    assert await audit(*clusters, role=ROLE) == {"a": 16, "b": denied, "c": denied}
    assert "s3cr3t" not in "".join(capsys.readouterr())


async def test_a_list_that_fails_half_way_is_unknown_and_not_short(ec2, monkeypatch):
    monkeypatch.setattr(ec2_inventory, "_PAGE_SIZE", 5)
    for _ in range(6):
        ec2.launch("a")
    ec2.refuse = lambda _action, _region, body: "UnauthorizedOperation" if "NextToken" in body else None
    assert await audit(cluster("a")) == {"a": "EC2 cannot be listed: UnauthorizedOperation"}


async def test_another_accounts_list_does_not_pass_for_a_clean_bill(ec2):
    found = await audit(cluster("a"), cluster("b", account="222222222222"))
    assert found == {"a": None, "b": "the credentials are not for its account, 222222222222; give --ec2-role"}
