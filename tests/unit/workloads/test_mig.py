import pytest

from tests.support.fleets import scrape
from tests.support.objects import container, pod

NVIDIA, INSTASLICE, DAS = "nvidia.com/mig-", "instaslice.redhat.com/mig-", "mig.das.com/"


def asking(resource, count=1, name="app", **options):
    return container(name, {resource: str(count)}, **options)


def test_three_spellings_are_one_profile_in_every_container():
    example = pod(
        "p",
        container("first"),
        asking(f"{NVIDIA}1g.5gb", name="a"),
        asking(f"{DAS}1g.5gb", name="b"),
        init=[asking(f"{INSTASLICE}1g.5gb", name="c", sidecar=True)],
    )
    assert scrape(guest=[example]).by("profile", "workload_mig_instances") == {"1g.5gb": 3}


@pytest.mark.parametrize("resource", [f"{NVIDIA}1g.5gb.me", f"{DAS}1g.5gb-plus-me", f"{INSTASLICE}1g.5gb+me"])
def test_media_extensions(resource):
    assert scrape(guest=[pod("p", asking(resource))]).by("profile", "workload_mig_instances") == {
        "1g.5gb+me": 1
    }


def test_an_init_container_reuses_a_slice_of_another_spelling():
    example = pod("p", asking(f"{DAS}3g.20gb"), init=[asking(f"{NVIDIA}3g.20gb", 2, "init")])
    series = scrape(guest=[example])
    assert (series.value("workload_mig_instances"), series.value("workload_mig_compute_slices")) == (2, 6)


@pytest.mark.parametrize(
    ("example", "unmapped"),
    [
        (
            pod(
                "p",
                asking(f"{DAS}1g.5gb"),
                asking(f"{NVIDIA}1g.5gb", name="b"),
                init=[asking(f"{NVIDIA}1g.5gb", name="i")],
            ),
            2,
        ),
        (pod("p", asking(f"{INSTASLICE}1g.5gb"), asking(f"{NVIDIA}1g.5gb", name="b"), node=None), 1),
        (pod("p", asking(f"{NVIDIA}1g.5gb"), asking(f"{NVIDIA}1g.5gb", name="b")), 0),
        (
            pod(
                "p",
                asking(f"{DAS}1g.5gb"),
                spec={"ephemeralContainers": [asking(f"{NVIDIA}1g.5gb", name="e")]},
            ),
            0,
        ),
        (pod("p", asking("nvidia.com/gpu")), None),
    ],
)
def test_containers_that_the_webhook_skipped(example, unmapped):
    assert scrape(guest=[example]).value("workload_mig_unmapped_containers") == unmapped


def test_an_unscheduled_pod_holds_no_slice():
    assert not scrape(guest=[pod("p", asking(f"{DAS}1g.5gb"), node=None)]).select("workload_mig_instances")
