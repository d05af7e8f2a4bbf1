"""Side by side with kube-scheduler on the same pods: `python -m tests.bench.peer`."""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path

from tests.bench.measure import compile_exporter, cpu_seconds, megabytes, show, timed_scrape
from tests.bench.population import clone_pods
from tests.support.exporter import Exporter, Series
from tests.support.processes import eventually
from tests.support.scheduler import Scheduler
from tests.support.world import World

FIGURES = ("CPU seconds to the first complete scrape", "peak MB", "scrape seconds", "first scrape seconds")


def measure(process, path):
    with process:
        eventually(lambda: process.get("/readyz"), timeout=120, interval=0.25)
        first, text = timed_scrape(process, path)
        cpu = cpu_seconds(process)
        later = statistics.median(timed_scrape(process, path)[0] for _ in range(5))
        return (cpu, megabytes(process), later, first), text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    compile_exporter()
    with tempfile.TemporaryDirectory() as name, World(folder := Path(name)) as world:
        clone_pods(world, arguments.pods)
        pod = world.management.request("GET", "/api/v1/namespaces/default/pods/pod-000000")
        size = len(json.dumps(pod, separators=(",", ":")))
        print(f"{arguments.pods} pods of {size} bytes; medians of {arguments.rounds} rounds")
        theirs, ours = [], []
        for round_ in range(arguments.rounds):
            figures, their_text = measure(Scheduler(world.management), "/metrics/resources")
            theirs.append(figures)
            exporter = Exporter(folder, "--kubeconfig", world.kubeconfig, "--ledger", folder / f"{round_}.db")
            figures, our_text = measure(exporter, "/metrics")
            ours.append(figures)

    for place, label in enumerate(FIGURES):
        mine, peers = (statistics.median(figures[place] for figures in rounds) for rounds in (ours, theirs))
        show(label, f"{mine:.3g} / {peers:.3g}", f"ratio {mine / peers:.2f}")
    our_series, their_series = Series(our_text), Series(their_text)
    assert our_series.total("workload_pods") == arguments.pods
    for resource in ("cpu", "memory"):
        mine = our_series.total("workload_resource_reserved", resource=resource)
        peers = their_series.total("kube_pod_resource_request", resource=resource)
        assert math.isclose(mine, peers, rel_tol=1e-9), (mine, peers)
        show(f"total {resource}, the same in both", f"{mine:.9g}")


if __name__ == "__main__":
    main()
