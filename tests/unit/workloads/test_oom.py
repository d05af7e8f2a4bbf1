import time

import pytest

from exporter.model.kinds import Kind
from exporter.model.times import format_time
from tests.support.fleets import FedFleet, scrape
from tests.support.objects import container, job, of_deployment, oom_status, owned_by, pod

MI = 2**20
NOW = time.time()


def killed(name="p", run=1, ago=60, requests=None, limits=None, metadata=None, **status):
    statuses = [oom_status("app", format_time(NOW - ago), run=run, **status)]
    app = container("app", requests, limits)
    return pod(name, app, metadata=metadata or of_deployment("web"), status={"containerStatuses": statuses})


def kills(fed):
    return fed.scrape().by("workload", "workload_oom_kills_total")


@pytest.mark.parametrize(
    ("requests", "limits", "recommended"),
    [
        ({"memory": "1Mi"}, {"memory": "20Mi"}, 120 * MI),
        ({"memory": "1000Mi"}, None, 1200 * MI),
        (None, {"memory": "500Mi"}, 600 * MI),
        (None, None, None),
    ],
)
def test_the_recommendation_needs_no_usage_sample(requests, limits, recommended):
    series = scrape(guest=[killed(requests=requests, limits=limits)])
    assert series.value("workload_oom_kills_total", workload_container="app") == 1
    assert series.value("workload_memory_recommendation_bytes") == recommended


def test_a_kill_counts_once_through_repeats_moves_and_relists():
    fed = FedFleet(guest=[killed(field="state")])
    fed.to_guest(killed(field="state"), killed(), pod("p", metadata=of_deployment("web")), killed())
    fed.relist_guest(Kind.Pod, [])
    fed.relist_guest(Kind.Pod, [killed()])
    assert kills(fed) == {"web": 1}

    fed.to_guest(killed(run=2, ago=30))
    assert kills(fed) == {"web": 2}


def test_the_base_is_what_the_container_had_when_it_died():
    fed = FedFleet(guest=[killed(limits={"memory": "20Mi"})])
    fed.to_guest(killed(limits={"memory": "4Gi"}))
    assert fed.scrape().value("workload_memory_recommendation_bytes") == 120 * MI


def test_exit_code_137_alone_is_no_kill():
    assert kills(FedFleet(guest=[killed(reason="Error")])) == {}


def test_init_containers_count():
    status = {
        "phase": "Failed",
        "initContainerStatuses": [oom_status("setup", format_time(NOW), field="state")],
    }
    series = scrape(guest=[pod("p", init=[container("setup")], status=status)])
    assert series.by("workload_container", "workload_oom_kills_total") == {"setup": 1}


def test_the_series_outlive_the_pod_for_a_day():
    fed = FedFleet(guest=[killed(), killed("old", ago=25 * 3600)])
    fed.to_guest(killed(), event="DELETED")
    for hours, expected in ((23, {"web": 1}), (24, {})):
        fed.wall_time = NOW + hours * 3600
        fed.guest.plane.expire()
        assert kills(fed) == expected


def test_kills_follow_a_job_to_its_cronjob_and_stay_there():
    owner = job("nightly-1", metadata=owned_by("CronJob", "nightly"))
    victim = killed(metadata=owned_by("Job", "nightly-1"))
    fed = FedFleet(guest=[victim])
    assert kills(fed) == {"nightly-1": 1}
    fed.to_guest(owner)
    assert kills(fed) == {"nightly": 1}
    fed.to_guest(owner, victim, event="DELETED")
    assert kills(fed) == {"nightly": 1}
