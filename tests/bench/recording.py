"""What recording showback adds at 200 pod events a second: `python -m tests.bench.recording`.

Two exporters, one of them with --no-showback, watch the same 500 clusters at the same time.
"""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path

from tests.bench.fleet import EVENTS_A_SECOND, SCRAPE_INTERVAL, add_cluster, pod_events, populate_guest, start
from tests.bench.measure import cpu_seconds, megabytes, show, timed_scrape
from tests.bench.population import realistic_pod
from tests.support import objects
from tests.support.world import World

CLUSTERS, SECONDS = 500, 120
EVENTS_OF_A_STEP = 2  # A pod is created and gets its status, or is marked for deletion and goes.


def start_and_end_pods(world, exporters):
    """Each step changes what a namespace holds, and every cluster sees it."""
    began, pause = time.monotonic(), EVENTS_OF_A_STEP * CLUSTERS / EVENTS_A_SECOND
    for step in itertools.takewhile(lambda step: step * pause < SECONDS, itertools.count()):
        pod = realistic_pod(f"job-{step // 2}", objects.of_deployment("batch"), step // 2)
        (world.guest.delete if step % 2 else world.guest.apply)(pod)
        for each in exporters if step * pause % SCRAPE_INTERVAL < pause else ():
            timed_scrape(each)
        time.sleep(max(began + (step + 1) * pause - time.monotonic(), 0))


def main():
    with tempfile.TemporaryDirectory() as name, World(Path(name)) as world, contextlib.ExitStack() as stack:
        populate_guest(world.guest)
        for number in range(CLUSTERS):
            add_cluster(world, number)
        exporters = [start(stack, world, CLUSTERS, *arguments)[0] for arguments in ([], ["--no-showback"])]
        time.sleep(30)
        events, before = pod_events(timed_scrape(exporters[0])[1]), list(map(cpu_seconds, exporters))
        start_and_end_pods(world, exporters)
        used = [cpu_seconds(each) - cpu for each, cpu in zip(exporters, before, strict=True)]
        show("pod events a second", f"{(pod_events(timed_scrape(exporters[0])[1]) - events) / SECONDS:.0f}")
        for label, (recording, plain) in (("CPU seconds", used), ("peak MB", map(megabytes, exporters))):
            show(
                f"{label}, with and without", f"{recording:.1f}, {plain:.1f}", f"{recording / plain - 1:+.0%}"
            )


if __name__ == "__main__":
    main()
