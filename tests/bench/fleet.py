"""Hundreds of hosted clusters on one guest API server: `python -m tests.bench.fleet`."""

import argparse
import contextlib
import itertools
import re
import statistics
import tempfile
import threading
import time
from pathlib import Path

from tests.bench.measure import compile_exporter, cpu_seconds, megabytes, show, timed_scrape, values
from tests.bench.population import realistic_pod
from tests.support import objects
from tests.support.exporter import Exporter
from tests.support.processes import eventually
from tests.support.world import World

PODS, EVENTS_A_SECOND, SCRAPE_INTERVAL = 300, 200, 30
BILL = 10 * 4 + 10 * 8


def guest_pod(number, generation=0, *, ready=True):
    """Ten for each Deployment, and one of a CronJob, which makes the exporter watch Jobs too."""
    owner = (
        objects.of_deployment(f"app-{number // 10}-{generation}")
        if number
        else objects.owned_by("Job", "backup-1")
    )
    return realistic_pod(f"pod-{number}-{generation}", owner, number // 10, ready=ready)


def populate_guest(guest):
    guest.apply(
        *map(guest_pod, range(PODS)), objects.job("backup-1", metadata=objects.owned_by("CronJob", "backup"))
    )
    for number in range(10):
        guest.apply(
            objects.node(f"worker-{number}", pool="workers"), *objects.karpenter_node(f"auto-{number}", 8)
        )


def add_cluster(world, number, generation=0):
    namespace = f"tenant-{number}"
    world.management.apply(objects.node_pool(cluster="main", namespace=namespace, replicas=10))
    world.add_cluster("main", namespace, karpenter=True, id=objects.cluster_id(f"{number}-{generation}"))


def await_complete(exporter, clusters):
    def complete():
        text = timed_scrape(exporter)[1]
        assert sum(values(text, "hypershift_workload_pods")) == clusters * PODS
        assert values(text, "hypershift_cluster_vcpus") == [BILL] * clusters
        return text

    return eventually(complete, timeout=300, interval=2)


def start(stack, world, clusters, *arguments):
    compile_exporter()
    began = time.monotonic()
    ledger = tempfile.mkdtemp(dir=world.folder) + "/ledger.db"
    exporter = stack.enter_context(
        Exporter(world.folder, "--kubeconfig", world.kubeconfig, "--ledger", ledger, *arguments)
    )
    text = await_complete(exporter.wait_ready(timeout=300), clusters)
    seconds = time.monotonic() - began
    print(f"{clusters} clusters, {text.count(chr(10))} lines, {len(text) / 1e6:.0f} MB a scrape")
    show("seconds until complete", f"{seconds:.1f}")
    show("CPU seconds until then", f"{cpu_seconds(exporter):.1f}")
    show("peak MB until then", f"{megabytes(exporter):.0f}")
    show("longest hold of the event loop until then", longest_lag("", text))
    return exporter, seconds


def longest_lag(before, after):
    """The histogram's lowest bucket that holds every observation between two scrapes."""

    def buckets(text):
        return {
            bound: float(count) for bound, count in re.findall(r'lag_seconds_bucket\{le="(.+)"\} (\S+)', text)
        }

    earlier = buckets(before)
    added = {bound: count - earlier.get(bound, 0) for bound, count in buckets(after).items()}
    return next(f"<= {bound} s" for bound, count in added.items() if count == added["+Inf"])


def pod_events(text):
    return sum(map(float, re.findall(r'events_total\{plane="guest",kind="Pod"\} (\S+)', text)))


def at_rest(exporter, seconds):
    time.sleep(40)  # the first watches are shorter than the rest
    cpu, began = cpu_seconds(exporter), time.monotonic()
    for _ in range(seconds // SCRAPE_INTERVAL):
        timed_scrape(exporter)
        time.sleep(SCRAPE_INTERVAL)
    share = (cpu_seconds(exporter) - cpu) / (time.monotonic() - began)
    show(f"share of a core at rest, scraped every {SCRAPE_INTERVAL} s", f"{share:.1%}")
    return share


def for_each_event(world, exporter, share_at_rest):
    """Thirty pods start and end in every cluster. Each is the only one of its Deployment, which is the dearest case."""
    events, cpu, began = pod_events(timed_scrape(exporter)[1]), cpu_seconds(exporter), time.monotonic()
    for number in range(30):
        pod = realistic_pod(f"job-{number}", objects.of_deployment("batch"), number)
        for change in (world.guest.apply, world.guest.delete):
            change(pod)
            time.sleep(0.4)
    time.sleep(2)
    used = cpu_seconds(exporter) - cpu - share_at_rest * (time.monotonic() - began)
    events = pod_events(timed_scrape(exporter)[1]) - events
    show(f"CPU microseconds for each of {events:.0f} pod events", f"{used / events * 1e6:.0f}")


def under_load(world, exporter, clusters, seconds):
    stop = threading.Event()

    def flip_pods():
        # Every cluster sees each change of the shared guest, so the events come in bursts of that size.
        began = time.monotonic()
        for step in itertools.count():
            if stop.wait(began + step * clusters / EVENTS_A_SECOND - time.monotonic()):
                return
            world.guest.apply(guest_pod(step * 7 % PODS, ready=step // PODS % 2 == 1))

    before, cpu, began = timed_scrape(exporter)[1], cpu_seconds(exporter), time.monotonic()
    flipper = threading.Thread(target=flip_pods)
    flipper.start()
    scrapes, delays = [], []
    for size in itertools.cycle([16, 8]):
        for _ in range(10):
            time.sleep(0.5)
            scrapes.append(timed_scrape(exporter)[0])
        changed_at = time.monotonic()
        world.guest.apply(objects.node_claim("claim-auto-0", size, node="auto-0"))
        while True:
            asked_at = time.monotonic()
            duration, text = timed_scrape(exporter)
            scrapes.append(duration)
            if set(values(text, "hypershift_cluster_vcpus")) == {BILL - 8 + size}:
                break
        delays.append(asked_at + duration - changed_at)
        if size == 8 and time.monotonic() - began > seconds:
            break
    stop.set()
    flipper.join()

    elapsed, after = time.monotonic() - began, timed_scrape(exporter)[1]
    show("pod events a second", f"{(pod_events(after) - pod_events(before)) / elapsed:.0f}")
    p99 = statistics.quantiles(scrapes, n=100, method="inclusive")[98]
    show(
        f"scrape seconds, median and p99 of {len(scrapes)}",
        f"{statistics.median(scrapes):.2f}, {p99:.2f}",
    )
    show(
        f"seconds until a NodeClaim is in all bills, worst of {len(delays)}",
        f"{max(delays):.2f}",
    )
    show("longest hold of the event loop", longest_lag(before, after))
    show("share of a core, with that many scrapes", f"{(cpu_seconds(exporter) - cpu) / elapsed:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=120, help="at rest, and again under load")
    arguments = parser.parse_args()
    clusters, tenth = arguments.clusters, arguments.clusters // 10
    with tempfile.TemporaryDirectory() as name, World(Path(name)) as world, contextlib.ExitStack() as stack:
        populate_guest(world.guest)
        for number in range(tenth):
            add_cluster(world, number)
        exporter, small_seconds = start(stack, world, tenth)
        small_peak = megabytes(exporter)
        exporter.kill()
        for number in range(tenth, clusters):
            add_cluster(world, number)
        exporter, seconds = start(stack, world, clusters)
        growth = f"{seconds / small_seconds:.1f}, {megabytes(exporter) / small_peak:.1f}"
        show("growth of time and memory for ten times the clusters", growth)
        for_each_event(world, exporter, at_rest(exporter, arguments.seconds))
        under_load(world, exporter, clusters, arguments.seconds)
        show("peak MB of the whole run", f"{megabytes(exporter):.0f}")
        show("failed reads", sum(values(timed_scrape(exporter)[1], "hypershift_exporter_watch_errors_total")))


if __name__ == "__main__":
    main()
