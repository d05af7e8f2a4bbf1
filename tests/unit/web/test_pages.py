"""What the pages say, in this process."""

import asyncio
import json
import re
from fractions import Fraction

import pytest
from aiohttp import web

from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.model.display import format_amount
from exporter.model.quantity import NANO
from exporter.model.shard import Shard
from exporter.service.money_series import Hourly
from exporter.service.watched_files import LoadFailure
from exporter.sources.dump.load import DEMO, load_dumps
from exporter.web.ledger_reader import LedgerReader
from exporter.web.live.pages import LivePages
from exporter.web.pages import Section
from exporter.web.request_queue import BusyError
from tests.support.fleets import SIZES, FedFleet, altered
from tests.support.objects import cluster_id, container, hosted_cluster, node, node_pool, pod
from tests.support.pages import BROWSER, site, visit
from tests.support.stored_ledgers import run
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, T0, Ledger, reading

C1 = "/clusters/clusters/c1"


@pytest.fixture(scope="module")
def demo():
    fleet = Fleet(Settings(), SIZES, lambda: None)
    load_dumps(fleet, [DEMO])
    return fleet


async def page_of(fleet, path="/", ledger=None, headers=BROWSER):
    async with site(LivePages(fleet, ledger).sections()) as client:
        return await visit(client, path, headers)


@pytest.fixture
def mixed():
    """One of each kind of trouble, whose names sort after that of a healthy cluster."""
    clusters = [hosted_cluster(name) for name in ("a-healthy", "over", "down", "tried", "twin-1")]
    clusters += [
        hosted_cluster("twin-2", id=cluster_id("twin-1")),
        altered(hosted_cluster("new"), "spec.clusterID", ""),
    ]
    fed = FedFleet([*clusters, node_pool("w", "over"), node_pool("x", "down"), node_pool("left", "gone")])
    for cluster in fed.fleet.own_clusters()[1:]:
        fed.guest = fed.fleet.add_guest(cluster)
        if cluster.name != "tried":
            fed.guest.stop_waiting()
        fed.to_guest(*[node("n", pool="w")] * (cluster.name == "over"))
        for store in () if cluster.name in ("down", "tried") else fed.guest.stores():
            store.confirm(float("inf"), 0)
    return fed.fleet


async def test_all_that_needs_attention_comes_first_with_a_reason_and_a_next_step(mixed):
    page = await page_of(mixed)
    expected = [
        ("left", "?", "Uncomputable .* HostedCluster gone does not exist. Delete"),
        ("new", "?", "Uncomputable It has no spec.clusterID"),
        ("down", "8", "Not checked .* are not known.* Check"),
        ("tried", "?", "Not checked Its guest is being tried"),
        ("over", "8", "Overbilled Pool w runs 4 vCPUs"),
        ("twin-1", "0", "Duplicate ID .* clusters/twin-2"),
        ("twin-2", "0", "Duplicate ID .* clusters/twin-1"),
        ("a-healthy", "0", "OK$"),
    ]
    for row, (name, billed, words) in zip(page.rows("clusters"), expected, strict=True):
        assert (row[0], row[2]) == (f"clusters/{name}", billed)
        assert re.match(words, row[-1]), row
    assert page.cards == {
        "Clusters": "7",
        "Need attention": "7",
        "Billed vCPUs": "≥ 16",
        "Unbilled vCPUs": "?",
    }
    assert (await page_of(mixed, "/?show=unchecked")).names("clusters") == ["clusters/down", "clusters/tried"]


async def test_the_cards_follow_the_search_and_are_exact_only_when_every_row_is(demo):
    whole, acme = await page_of(demo), await page_of(demo, "/?q=ACME+aws")
    assert (whole.cards["Billed vCPUs"], whole.cards["Unbilled vCPUs"]) == ("≥ 176", "≥ 16")
    assert list(acme.cards.values()) == ["2", "1", "148", "0"]
    assert 'z9.preview: "N"' in whole.rows("clusters")[0][-1]


@pytest.mark.parametrize(("sort", "billed"), [("billed", "12 16 36 112 ?"), ("-billed", "112 36 16 12 ?")])
async def test_unknown_figures_sort_last_either_way(demo, sort, billed):
    assert [row[2] for row in (await page_of(demo, f"/?sort={sort}")).rows("clusters")] == billed.split()


async def test_clusters_that_are_unchecked_by_choice_need_no_attention():
    page = await page_of(FedFleet(guest=None, read_guests=False).fleet)
    assert (page.cards["Need attention"], page.rows("clusters")[0][-2:]) == ("0", ["?", "Guest not read"])


async def test_workloads_have_the_commands_figures_and_order(demo):
    def amount(workload, resource):
        requests = workload["requests"]
        return format_amount(resource, round(requests[resource] * NANO)) if resource in requests else ""

    listing = json.loads(await asyncio.to_thread(run, "workloads", "--demo", "--format", "json"))
    page = await page_of(demo, "/workloads")
    workloads, rows = listing["workloads"], page.rows("workloads")
    assert [page.cards[label] for label in ("Pods", "CPU requested", "Memory requested")] == [
        str(sum(listing["total"]["pods"].values())),
        *(amount(listing["total"], resource) for resource in ("cpu", "memory")),
    ]
    assert [[row[0], row[1].rpartition("/")[2], row[3], row[4]] for row in rows] == [
        [
            f"{w['namespace']}/{w['name']} {w['kind']} · {w['plane']}",
            w["cluster_name"],
            amount(w, "cpu"),
            amount(w, "memory"),
        ]
        for w in workloads
    ]


async def test_a_clusters_page_has_its_control_plane_and_its_unscheduled_pods(demo):
    virt = await page_of(demo, "/clusters/initech/initech-virt?workloads_show=management")
    assert [row[0].split()[1] for row in virt.rows("workloads")].count("VirtualMachine") == 3
    assert all(name.startswith("initech-initech-virt/") for name in virt.names("workloads"))
    [killed] = (await page_of(demo, "/workloads?show=trouble&q=kube-apiserver")).rows("workloads")
    assert "OOM-killed" in killed[-1]
    [waiting] = (await page_of(demo, "/clusters/acme/acme-ml?workloads_show=unscheduled")).rows("workloads")
    assert (waiting[1], "unscheduled" in waiting[-1]) == ("0/1", True)


async def test_every_workload_is_on_one_page_and_any_resource_sorts(monkeypatch):
    monkeypatch.setattr("exporter.web.table._RUN", 7)
    pods = [
        pod(f"p{n}", container(requests={"cpu": str(n % 5), "x.test/card": str(n + 1)})) for n in range(60)
    ]
    fleet, found = FedFleet(guest=pods).fleet, []
    for number in (1, 2, 99):
        page = await page_of(fleet, f"{C1}?workloads_sort=-requests:x.test/card&workloads_page={number}")
        found += page.names("workloads")
    assert found == [f"default/p{n}" for n in reversed(range(60))]
    assert "51\N{EN DASH}60 of 60" in page.text


@pytest.mark.parametrize("path", [C1, "/workloads"])
async def test_unknown_workloads_are_said_to_be_missing(path):
    assert "The guest c1: its pods are not known" in (await page_of(FedFleet(guest=None).fleet, path)).text


async def test_no_trouble_among_unknown_workloads_is_not_zero(demo):
    assert (await page_of(FedFleet(guest=None).fleet, "/workloads")).cards["In trouble"] == "?"
    assert (await page_of(demo, "/workloads")).cards["In trouble"] == "4"


@pytest.mark.parametrize("path", ["/", "/clusters/acme/acme-ml"])
async def test_pages_with_hourly_charges_say_when_the_price_file_is_not_in_force(demo, path):
    hourly = Hourly(Fraction(2), Fraction(1), "USD", LoadFailure("line 3 has a typo", keeps_earlier=True))
    async with site(LivePages(demo, None, lambda _: hourly).sections()) as client:
        assert "The earlier prices stay in force. Line 3 has a typo" in (await visit(client, path)).text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/clusters/clusters/tried", 503, "exists, but its guest is being tried"),
        ("/clusters/clusters/new", 404, "exists, but it has no spec.clusterID"),
        ("/clusters/clusters/%7Bnone%7D", 404, "no HostedCluster clusters/{none}"),
        ("/a/b/c/d", 404, "no page at this address"),
        ("/?sort=<b>", 400, "parameter sort is wrong: '<b>' is not one of name, -name"),
        ("/?page=0", 400, "parameter page is wrong"),
        ("/clusters/clusters/over?period=13", 400, "'13' is not a month"),
        ("/clusters/clusters/over?by=colour", 400, "parameter by is wrong"),
    ],
)
async def test_an_error_names_its_cause_and_has_a_way_back(mixed, path, status, words):
    page, plain = await page_of(mixed, path), await page_of(mixed, path, headers={})
    assert (page.status, plain.status, "Retry-After" in plain.headers) == (status, status, status == 503)
    assert words in page.text
    assert (words in plain.html, plain.headers["Content-Type"]) == (True, "text/plain; charset=utf-8")
    assert f'href="{"../" * (path.count("/") - 1) or "./"}">Back to the start' in page.html
    assert "unsafe" not in page.headers["Content-Security-Policy"]


async def test_a_cluster_of_another_shard_names_that_shard():
    own, other = (
        next(name for name in "abcdefghij" if Shard(index, 2).owns(cluster_id(name))) for index in (0, 1)
    )
    fleet = FedFleet([hosted_cluster(own), hosted_cluster(other)], shard=Shard(0, 2)).fleet
    page = await page_of(fleet, f"/clusters/clusters/{other}")
    assert (page.status, "belongs to shard 1/2, and this is shard 0/2" in page.text) == (404, True)


async def test_failures_of_any_section_are_explained_and_a_bugs_message_is_not():
    async def fail(request):
        raise InputError("no such account") if request.query else KeyError("s3cret")

    async with site([Section([web.get("/api/v1/x", fail), web.get("/x", fail)])]) as client:
        refused, broken = await visit(client, "/api/v1/x?account=a"), await visit(client, "/x")
        wrong_method = await client.post("/x")
    assert (refused.status, json.loads(refused.html)["error"]) == (400, "no such account")
    assert (broken.status, "KeyError" in broken.text, "s3cret" in broken.html) == (500, True, False)
    assert (wrong_method.status, wrong_method.headers["Allow"]) == (405, "GET,HEAD")


async def test_a_month_says_how_sure_it_is(tmp_path):
    ledger, id = Ledger(str(tmp_path / "ledger.db")), cluster_id("c1")
    ledger.write(reading(8, id=id), T0, T0 + DAY)
    ledger.amend(T0, T0 + HOUR, vcpus=10, id=id)
    page = await page_of(FedFleet().fleet, f"{C1}?period={APRIL}", LedgerReader(ledger.location))
    assert page.cards["vCPU-hours, Apr 2025"] == "≥ 194"
    assert "23 h observed 1 h amended 696 h incomplete" in page.text
    assert page.rows("changes") == [
        ["2 Apr 00:00", "?", "", "incomplete"],
        [
            "1 Apr 01:00",
            "8",
            "\N{MINUS SIGN}2",
            "(no class) 10 → 0 · workers 0 → 8 · Observed, after amended time",
        ],
        ["1 Apr 00:00", "10", "", "amended Start of the month"],
    ]


async def test_a_busy_ledger_gives_503_with_the_live_figures_still_in_it(demo):
    class Busy:
        async def read(self, *_, **__):
            raise BusyError("readers of the ledger")

    page = await page_of(demo, "/clusters/acme/acme-ml", Busy())
    assert (page.status, page.headers["Retry-After"]) == (503, "5")
    assert list(page.cards.values()) == ["112", "112", "0", "?"]


async def test_a_search_finds_a_clusters_workloads_by_its_namespace_or_id(demo):
    [cluster] = (each for each in demo.own_clusters() if each.name == "acme-prod")
    by_name, by_id = [await page_of(demo, f"/workloads?q={text}") for text in ("acme/acme-prod", cluster.id)]
    assert {row[1] for row in by_id.rows("workloads")} == {"acme/acme-prod"}
    assert by_name.rows("workloads") == by_id.rows("workloads")


async def test_an_exact_match_comes_first_and_a_filter_says_what_it_hides():
    fleet = FedFleet([hosted_cluster(name) for name in ("a-prod", "b-prod", "prod")]).fleet
    assert (await page_of(fleet, "/?q=prod")).names("clusters")[0] == "clusters/prod"
    assert "The filter hides 3 more" in (await page_of(fleet, "/?q=prod&show=overbilled")).text


async def test_a_finding_can_show_all_its_nodes():
    fed = FedFleet([hosted_cluster()])
    fed.to_guest(*(node(f"stray-{number}") for number in range(7)))
    page = await page_of(fed.fleet, C1)
    assert [number for number in range(7) if f"stray-{number}" not in page.text] == []


async def test_a_misspelt_parameter_is_refused(demo):
    page = await page_of(demo, "/?perod=2026-11")
    assert (page.status, "Did you mean period?" in page.text) == (400, True)
