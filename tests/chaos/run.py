"""A seeded chaos run: `python -m tests.chaos.run --faults 200 --seed 1`."""

import argparse
import contextlib
import http.client
import json
import random
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import ClassVar

from tests.chaos import faults, oracle
from tests.chaos.churn import SECRET, Churn
from tests.support import objects
from tests.support.exporter import Exporter
from tests.support.kube import may_read
from tests.support.postgres import Postgres
from tests.support.processes import eventually, run_command
from tests.support.proxy import FaultyProxy
from tests.support.recorded import known_intervals, observed_intervals
from tests.support.world import World

# A busy machine delays what a watch delivers just before it is confirmed.
SLACK = 1
SNAPSHOT_EVERY = 1
LONGEST_LAPSE = 15  # of the management watches, which the ledger still records as seen
MORE_TRUSTED = [{"joined": True, "seeded_by_claims": seeded} for seeded in (False, True)]


class Scene:
    RESOURCES: ClassVar = {
        "management": ["hostedclusters", "nodepools", "configmaps", "secrets", "machines", "awsmachines"],
        "guest": ["nodes", "nodeclaims", "pods"],
    }
    stale_after = 3

    def __init__(self, stack, folder, seed):
        self.rng = random.Random(seed)
        self.world = world = stack.enter_context(World(folder))
        self.postgres = stack.enter_context(Postgres())
        self.ledger = self.postgres.fresh_database()
        self.proxies = [
            stack.enter_context(FaultyProxy(server.port)) for server in (world.management, world.guest)
        ]
        self.history = oracle.History(world)
        self.history.record(oracle.PATHS, time.monotonic())
        self.churn = Churn(world, self.history, self.rng)
        self.churn.populate()
        self.issue_guest_credentials()
        kubeconfig = world.write_kubeconfig("reader", self.grant("management"), self.proxies[0].url)
        options = ["--guest-secret", SECRET, "--stale-after", f"{self.stale_after}s", "--workloads", "guests"]
        self.exporter = stack.enter_context(
            Exporter(folder, "--kubeconfig", kubeconfig, "--ledger", self.ledger, *options)
        )
        self.wall_clock_offset = time.time() - time.monotonic()
        self.samples = []
        self.verdicts = Counter()

    def grant(self, server, without=None):
        resources = [*self.RESOURCES[server], "services", "persistentvolumeclaims"]
        rules = may_read(*(name for name in resources if name != without), verbs=["get", "list", "watch"])
        return getattr(self.world, server).account("reader", rules)

    def issue_guest_credentials(self):
        kubeconfig = self.world.guest.kubeconfig(self.grant("guest"), server=self.proxies[1].url)
        self.world.management.apply(objects.secret(SECRET, "clusters", kubeconfig=kubeconfig))

    def wait_for_servers(self):
        self.world.management.wait_ready()
        self.world.guest.wait_ready()
        eventually(lambda: [oracle.fresh_list(self.world, kind) for kind in oracle.PATHS], timeout=90)

    def wait_until_crd_is_gone(self):
        eventually(
            lambda: not self.world.guest.items("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
        )

    def watch(self, stop):
        while not stop.wait(0.25):
            with contextlib.suppress(
                OSError, http.client.HTTPException
            ):  # the exporter itself may be the victim
                start = time.monotonic()
                series = self.exporter.scrape()
                self.samples.append((start, time.monotonic(), series))

    def await_convergence(self):
        now = {kind: oracle.fresh_list(self.world, kind) for kind in oracle.PATHS}
        bills = {
            c["metadata"]["name"]: oracle.bill(c, now["pools"], now["nodes"], now["claims"])
            for c in now["clusters"]
        }

        def converged():
            series = self.exporter.scrape()
            assert series.by("name", "cluster_vcpus") == bills, (series.by("name", "cluster_vcpus"), bills)
            assert (
                series.by("name", "cluster_karpenter_seed_source", source="nodeclaims").keys() == bills.keys()
            )
            assert series.value("exporter_management_up") == series.value("exporter_ledger_up") == 1
            assert not series.select("exporter_watch_failing"), series.select("exporter_watch_failing")
            for name in bills:
                cpu = series.by("workload", "workload_resource_requests", cluster_name=name)
                assert cpu == oracle.cpu_by_deployment(now["pods"]), (name, cpu)

        eventually(converged, timeout=90, interval=0.25)

    def judge_samples(self):
        """A bill that is not marked stale must follow from states no older than --stale-after."""
        while self.samples:
            start, end, series = self.samples.pop(0)
            for name, value in series.by("name", "cluster_vcpus").items():
                if not series.value("exporter_management_up"):
                    self.verdicts["marked stale"] += 1
                    continue
                seeded = bool(series.select("cluster_karpenter_seed_source", name=name, source="nodeclaims"))
                joined = bool(series.value("cluster_guest_up", name=name))
                permitted = self.history.permitted_bills(
                    name, start - self.stale_after - SLACK, end, joined=joined, seeded_by_claims=seeded
                )
                assert value in permitted, f"{name} was billed {value}, not one of {permitted}\n{series.text}"
                self.verdicts["right" if seeded else "right, fallen back"] += 1

    def judge_ledger(self):
        """Each recorded second must follow from the states of its time, by the source that it names."""
        for (cluster_id, source), intervals in known_intervals(self.ledger).items():
            name = self.history.name_of(cluster_id)
            view = {"joined": source != "status", "seeded_by_claims": source == "measured"}
            for interval in intervals:
                bills = [self._bills_in(second, name, view, interval) for second in range(*interval[:2])]
                where = f"{name} was recorded by {source} as {interval}, where its seconds permit {bills}"
                if interval.is_average:
                    assert sum(map(min, bills)) <= interval.vcpus * len(bills) <= sum(map(max, bills)), where
                else:
                    assert all(interval.vcpus in permitted for permitted in bills), where
                self.verdicts["recorded in averages" if interval.is_average else "recorded right"] += len(
                    bills
                )

    def _bills_in(self, second, name, view, interval):
        # The ledger rounds to seconds, and a snapshot stands until the next.
        moment = second - self.wall_clock_offset
        window = moment - self.stale_after - SLACK - SNAPSHOT_EVERY, moment + 1 + SLACK
        lapse = {"management_start": window[0] + self.stale_after - LONGEST_LAPSE}
        # The average of a guest that comes and goes carries the least trusted of its sources.
        views = [view, *(MORE_TRUSTED if interval.is_average and not view["seeded_by_claims"] else ())]
        return set().union(*(self.history.permitted_bills(name, *window, **each, **lapse) for each in views))

    def judge_report(self):
        """What `usage` calls observed must be the sum of the intervals that were judged."""
        due = {
            cluster_id: sum((end - start) * vcpus for start, end, vcpus in intervals)
            for cluster_id, intervals in observed_intervals(self.ledger).items()
        }
        window = ["--start", "2020-01-01", "--end", "2100-01-01"]
        usage = run_command(
            "usage", "--ledger", self.ledger, *window, "--by", "cluster,quality", "--format", "json"
        )
        assert usage.returncode == 0, usage.stderr
        rows = json.loads(usage.stdout)["rows"]
        assert {row["cluster"]: row["seconds"] for row in rows if row["quality"] == "observed"} == due


def run(folder, seed, count, report=print):
    """Return how the sampled bills and the recorded seconds were judged. Each round of faults has every kind once."""
    with contextlib.ExitStack() as stack:
        scene = Scene(stack, folder, seed)
        stop = threading.Event()
        watcher = threading.Thread(target=scene.watch, args=[stop])
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(stop.set)
        scene.await_convergence()
        upcoming = []
        for number in range(1, count + 1):
            upcoming = upcoming or scene.rng.sample(faults.ALL, len(faults.ALL))
            fault = upcoming.pop()
            fault(scene)
            mended_at = time.monotonic()
            scene.await_convergence()
            report(f"{number:4} {fault.__name__:26} converged in {time.monotonic() - mended_at:4.1f} s")
            scene.judge_samples()

        assert scene.exporter.terminate() == 0
        assert "Traceback" not in scene.exporter.log, scene.exporter.log
        scene.judge_ledger()
        scene.judge_report()
        verified = run_command("ledger", "verify", "--ledger", scene.ledger)
        assert verified.returncode == 0, verified.stdout + verified.stderr
        return scene.verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"seed {arguments.seed}; logs in {folder}")
    verdicts = run(folder, arguments.seed, arguments.faults, lambda line: print(line, flush=True))
    print(f"{arguments.faults} faults survived. Bills sampled and seconds recorded: {dict(verdicts)}")


if __name__ == "__main__":
    main()
