"""What Machines add to the `fleet` benchmark's CPU and memory: `python -m tests.bench.machines`."""

import argparse
import base64
import contextlib
import json
import tempfile
from pathlib import Path

from tests.bench.fleet import add_cluster, at_rest, populate_guest, start
from tests.bench.measure import megabytes, show, timed_scrape
from tests.support.crds import crd
from tests.support.machines import aws_machine
from tests.support.world import World

CONDITIONS = "Available Ready UpToDate BootstrapConfigReady InfrastructureReady NodeHealthy NodeReady Paused"


def add_machines(world, clusters):
    """One Machine and one AWSMachine go through the API server, and their stored bytes are copied."""
    machine, details = aws_machine("worker-9", created_at=None)
    known = {
        "status": "True",
        "reason": "AsExpected",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }
    machine["status"]["conditions"] = [{"type": name, **known} for name in CONDITIONS.split()]
    details["spec"]["additionalTags"] = {f"example.test/tag-{n}": f"value-{n}" for n in range(12)}
    details["status"]["addresses"] = [{"type": "InternalIP", "address": f"10.0.0.{n}"} for n in range(4)]
    world.management.apply(crd("Machine"), crd("AWSMachine"), machine, details)
    for item in (machine, details):
        prefix = f"/management/{item['apiVersion'].partition('/')[0]}/{item['kind'].lower()}s"
        [stored] = world.etcd.call("kv/range", key=_encode(f"{prefix}/clusters-c1/worker-9"))["kvs"]
        text = base64.b64decode(stored["value"]).decode()
        show(f"kB of one {item['kind']}", f"{len(json.dumps(json.loads(text))) / 1000:.1f}")
        for number in range(clusters):
            namespace = f"tenant-{number}-main"
            own = text.replace("clusters-c1", namespace).replace("clusters/", f"tenant-{number}/")
            puts = [
                {
                    "key": _encode(f"{prefix}/{namespace}/{name}"),
                    "value": _encode(own.replace("worker-9", name)),
                }
                for name in (f"worker-{n}" for n in range(10))
            ]
            world.etcd.call("kv/txn", success=[{"requestPut": put} for put in puts])


def _encode(text):
    return base64.b64encode(text.encode()).decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=120, help="at rest")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, World(Path(name)) as world, contextlib.ExitStack() as stack:
        populate_guest(world.guest)
        add_machines(world, arguments.clusters)
        for number in range(arguments.clusters):
            add_cluster(world, number)
        for options, read in ((["--no-machines"], 0), ([], arguments.clusters)):
            print("With Machines" if read else "Without Machines")
            exporter, _ = start(stack, world, arguments.clusters, *options)
            assert timed_scrape(exporter)[1].count('witness="machines"} 1') == read
            at_rest(exporter, arguments.seconds)
            show("peak MB", f"{megabytes(exporter):.0f}")
            exporter.kill()


if __name__ == "__main__":
    main()
