"""`reserved` against an independent implementation."""

import random

import pytest

from tests.support.exporter import Series
from tests.support.objects import container, pod
from tests.support.processes import eventually
from tests.support.scheduler import Scheduler

AMOUNTS = {
    "cpu": ["1m", "100m", "250m", "1", "1500m", "3"],
    "memory": ["1Mi", "64Mi", "100M", "1.5Gi", "1e9"],
    "ephemeral-storage": ["1Gi", "500M"],
    "nvidia.com/mig-1g.5gb": ["1", "2"],
}


def generated_pod(number, rng):
    def requests():
        return {name: rng.choice(values) for name, values in AMOUNTS.items() if rng.random() < 0.6}

    apps = [container(f"app-{n}", requests()) for n in range(rng.randint(1, 3))]
    init = [container(f"init-{n}", requests(), sidecar=rng.random() < 0.4) for n in range(rng.randint(0, 4))]
    spec = {}
    if rng.random() < 0.2:
        spec["overhead"] = {"cpu": "250m", "memory": "120Mi"}
    if rng.random() < 0.2:
        spec["resources"] = {"requests": rng.choice([{"cpu": "32"}, {"cpu": "24", "memory": "64Gi"}])}
    phase = rng.choice(["Running"] * 8 + ["Pending", "Succeeded", "Failed"])
    return pod(f"pod-{number}", *apps, init=init, spec=spec, status={"phase": phase})


def test_reserved_equals_what_kube_scheduler_reports(world, serve):
    rng = random.Random(1)
    world.management.apply(*(generated_pod(number, rng) for number in range(300)))
    ours = serve().scrape().select("workload_resource_reserved")

    with Scheduler(world.management) as scheduler:
        eventually(lambda: scheduler.get("/readyz"))
        theirs = Series(scheduler.get("/metrics/resources").decode()).select("kube_pod_resource_request")

    expected = {(sample.labels["pod"], sample.labels["resource"]): sample.value for sample in theirs}
    assert len(expected) > 700
    assert {(s.labels["workload"], s.labels["resource"]): s.value for s in ours} == pytest.approx(
        expected, rel=1e-12
    )
