"""Memory while a tenth of 500 clusters is replaced every half minute: `python -m tests.bench.soak`."""

import argparse
import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from tests.bench.fleet import add_cluster, await_complete, guest_pod, populate_guest, start
from tests.bench.measure import megabytes, show, values
from tests.support import objects
from tests.support.world import World

ROUND_SECONDS = 30


def replace_a_tenth(world, clusters, generation):
    """One Deployment is replaced too, in every cluster."""
    world.guest.delete(*(guest_pod(number, generation - 1) for number in range(10, 20)))
    world.guest.apply(*(guest_pod(number, generation) for number in range(10, 20)))
    for number in range(generation % 10, clusters, 10):
        world.management.delete(objects.hosted_cluster("main", f"tenant-{number}"))
        add_cluster(world, number, generation)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--minutes", type=int, default=30)
    arguments = parser.parse_args()
    clusters = arguments.clusters
    with tempfile.TemporaryDirectory() as name, World(Path(name)) as world, contextlib.ExitStack() as stack:
        populate_guest(world.guest)
        for number in range(clusters):
            add_cluster(world, number)
        exporter, _ = start(stack, world, clusters)
        began = time.monotonic()
        for generation in itertools.count(1):
            replace_a_tenth(world, clusters, generation)
            text = await_complete(exporter, clusters)
            minutes = (time.monotonic() - began) / 60
            if generation == 1 or generation % 5 == 0 or minutes >= arguments.minutes:
                [tasks], [files] = values(text, "hypershift_exporter_tasks"), values(text, "process_open_fds")
                label = (
                    f"MB, tasks, descriptors at minute {minutes:.0f}, {generation * clusters // 10} replaced"
                )
                show(label, f"{megabytes(exporter, 'VmRSS'):.0f}, {tasks:.0f}, {files:.0f}")
            if minutes >= arguments.minutes:
                break
            time.sleep(max(began + generation * ROUND_SECONDS - time.monotonic(), 0))
        show("peak MB of the whole run", f"{megabytes(exporter):.0f}")


if __name__ == "__main__":
    main()
