"""What greedy guests and stalled scrapers cost in memory: `python -m tests.bench.hostile`."""

import argparse
import contextlib
import socket
import tempfile
import time
from pathlib import Path

from tests.bench import fleet
from tests.bench.measure import megabytes, show, timed_scrape, values
from tests.support.exporter import Exporter
from tests.support.greedy import greedy_pod, list_pages
from tests.support.objects import karpenter_node
from tests.support.standin import StandIn
from tests.support.world import World


@contextlib.contextmanager
def serving(world, guests, pods):
    world.reset()
    world.guest.apply(*karpenter_node("k", 8))
    with StandIn(world.guest) as front:
        front.handlers["/pods"] = list_pages(greedy_pod, pods)
        for number in range(guests):
            world.add_cluster(f"greedy-{number}", kubeconfig=front.kubeconfig())
        with Exporter(world.folder, "--kubeconfig", world.kubeconfig, "--no-ledger") as exporter:
            yield exporter.wait_ready(timeout=300)


def greedy_guests(world, guests, pods):
    print(f"{guests} guests with {pods} pods that each ask for 30 resources with long names")
    with serving(world, guests, pods) as exporter:
        while True:
            text = timed_scrape(exporter)[1]
            dropped = len(values(text, "hypershift_exporter_workloads_dropped"))
            if (
                f'objects{{plane="guest",kind="Pod"}} {(guests - dropped) * pods}\n' in text
                or dropped == guests
            ):
                break
            time.sleep(2)
        show("peak MB", f"{megabytes(exporter):.0f}", "under 1 GiB")
        show("guests whose workloads are dropped", dropped)
        show("bills that are right", values(text, "hypershift_cluster_vcpus").count(8), f"all {guests}")


def stalled_scrapers(world, scrapers):
    with serving(world, guests=1, pods=1100) as exporter, contextlib.ExitStack() as connections:
        print(
            f"{scrapers} scrapers that stop reading {len(exporter.get('/metrics')) / 1e6:.0f} MB, one by one"
        )
        before = megabytes(exporter, "VmRSS")
        for _ in range(scrapers):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", exporter.port)))
            connection.sendall(b"GET /metrics HTTP/1.1\r\nHost: exporter\r\n\r\n")
            connection.recv(1)
        show("MB added", f"{megabytes(exporter, 'VmRSS') - before:.0f}")
        show("seconds for a scrape meanwhile", f"{timed_scrape(exporter)[0]:.2f}")


def among_ordinary_clusters(world, clusters, guests):
    world.reset()
    fleet.populate_guest(world.guest)
    for number in range(clusters):
        fleet.add_cluster(world, number)
    with StandIn(world.guest) as front, contextlib.ExitStack() as stack:
        exporter, _ = fleet.start(stack, world, clusters)
        text = timed_scrape(exporter)[1]
        show(
            "MB counted for their workloads",
            f"{sum(values(text, 'hypershift_exporter_guest_memory_bytes')) / 1e6:.0f}",
        )
        front.handlers["/pods"] = list_pages(greedy_pod, 90_000)
        for number in range(guests):
            world.add_cluster(f"greedy-{number}", kubeconfig=front.kubeconfig())
        while len(values(text, "hypershift_exporter_workloads_dropped")) < guests:
            time.sleep(5)
            text = timed_scrape(exporter)[1]
        show(f"peak MB after {guests} greedy guests have joined", f"{megabytes(exporter):.0f}", "under 1 GiB")
        show(
            "ordinary pods that are served",
            f"{sum(values(text, 'hypershift_workload_pods')):.0f}",
            f"all {clusters * fleet.PODS}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=90_000, help="of the one large guest")
    parser.add_argument("--guests", type=int, default=20, help="that each stay under their own limits")
    parser.add_argument("--clusters", type=int, default=500, help="ordinary ones, for the last case")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, World(Path(name), real_crds=False) as world:
        stalled_scrapers(world, 30)
        greedy_guests(world, 1, arguments.pods)
        greedy_guests(world, arguments.guests, 1500)
        among_ordinary_clusters(world, arguments.clusters, arguments.guests)


if __name__ == "__main__":
    main()
