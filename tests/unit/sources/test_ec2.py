import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from exporter.sources.services.ec2 import Ec2Sizes, packaged_sizes
from tests.support.ec2 import start_moto
from tests.support.fleets import FedFleet
from tests.support.objects import hosted_cluster, node_pool, size_config
from tests.support.processes import free_port

SCRIPT = Path(__file__).parents[3] / "scripts" / "update_instance_types.py"


async def test_ec2_is_retried_after_a_failure_and_asked_once_for_each_type(tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    pools = [node_pool("a", replicas=1), node_pool("b", size="z9.new", replicas=1)]
    fleet = FedFleet([hosted_cluster(), *pools, size_config({"z9.new": "100"})]).fleet
    ec2 = Ec2Sizes(fleet, "us-east-1")

    def sources():
        [billed] = fleet.billed(time.monotonic())
        assert billed.bill.vcpus == 104
        return [part.source.partition("size from ")[2] for part in billed.bill.parts[1:]]

    assert not await ec2.read_once()
    assert (sources(), fleet.read_counts.ec2_errors) == (
        ["EC2 table for m5.xlarge", "ConfigMap for z9.new"],
        1,
    )

    with start_moto(tmp_path, port):
        assert await ec2.read_once()
    assert sources() == ["EC2 API for m5.xlarge", "ConfigMap for z9.new"]
    assert await ec2.read_once(), "with the server gone, only remembered answers can succeed"


@pytest.mark.parametrize(
    ("name", "vcpus", "gibibytes", "gpus"),
    [
        ("m5.xlarge", 4, 16, 0),
        ("t3.nano", 2, 0.5, 0),
        ("p5.48xlarge", 192, 2048, 8),
        ("g6f.large", 2, 8, 0.125),
        ("i3.metal", 72, 512, 0),
        ("a1.medium", 1, 2, 0),
        ("p3.8xlarge", 32, 244, 4),
        ("g4ad.8xlarge", 32, 128, 2),
    ],
)
def test_the_packaged_table(name, vcpus, gibibytes, gpus):
    assert packaged_sizes()[name] == (vcpus, gibibytes * 1024, gpus * 1000)


def test_the_script_adds_to_the_table_and_keeps_retired_types(tmp_path):
    table, described = tmp_path / "table.json", tmp_path / "described.json"
    table.write_text('{"retired.large": [2, 1024, 0]}')
    described.write_text(
        json.dumps({"InstanceTypes": [{"InstanceType": "new.large", "VCpuInfo": {"DefaultVCpus": 8}}]})
    )
    subprocess.run([sys.executable, SCRIPT, described, "--table", table], check=True)
    assert json.loads(table.read_text()) == {"new.large": [8, None, 0], "retired.large": [2, 1024, 0]}
