import asyncio
import re
from pathlib import Path

from exporter.metrics import families
from exporter.metrics.collector import Collector, Half
from exporter.metrics.exposition import Exposition
from tests.support.event_loop import let_tasks_run
from tests.support.fleets import FedFleet
from tests.support.objects import pod

DOCS = Path(__file__).parents[3] / "docs" / "metrics.md"
SUBJECTS = {
    "Clusters": families.CLUSTER,
    "NodePools": families.NODEPOOL,
    "Accounts": families.ACCOUNT,
    "Delivery": (),
    "Workloads": families.WORKLOAD,
    "Nodes": families.NODE,
    "The exporter": (),
}


def test_the_docs_list_every_family_with_its_labels():
    documented = {}
    for section in DOCS.read_text().split("\n## ")[1:]:
        title, _, body = section.partition("\n")
        for name, labels in re.findall(r"^\| `(hypershift_\w+)` \|([^|]*)\|", body, re.MULTILINE):
            assert all(f"`{label}`" in body.partition("|")[0] for label in SUBJECTS[title]), title
            documented[name] = (*SUBJECTS[title], *re.findall(r"`(\w+)`", labels))
    assert documented == {family.name: family.subject + family.more for family in families.ALL}


class SlowCollector:
    collections = 0

    async def collect(self, _halves):
        self.collections += 1
        await asyncio.sleep(0.01)
        return {families.TASKS: [b"hypershift_exporter_tasks %d\n" % self.collections]}


async def test_overlapping_scrapes_share_their_work_and_the_next_is_fresh():
    collector = SlowCollector()
    exposition = Exposition(collector)
    abandoned = asyncio.create_task(exposition.scrape("", ""))
    await asyncio.sleep(0)
    abandoned.cancel()

    first, second, zipped = await asyncio.gather(
        *(exposition.scrape("", encoding) for encoding in ("", "", "gzip"))
    )

    assert (first is second, zipped.gzipped, collector.collections) == (True, True, 1)
    assert b"hypershift_exporter_tasks 2\n" in (await exposition.scrape("", "")).blocks


async def test_the_bills_wait_for_no_scrape_of_workloads_and_do_not_grow_with_them(monkeypatch):
    fed = FedFleet()
    collector = Collector(fed.fleet)

    async def count(half):
        return sum(b"".join(blocks).count(b"\n") for blocks in (await collector.collect(half)).values())

    fed.to_guest(pod("first"))
    billing, workloads = await count(Half.BILLING), await count(Half.WORKLOADS)
    fed.to_guest(*(pod(f"pod-{number}", namespace=f"team-{number}") for number in range(49)))
    assert (await count(Half.WORKLOADS), await count(Half.BILLING)) == (50 * workloads, billing)
    assert workloads > 0

    monkeypatch.setattr(collector, "_refresh_nodes", lambda _slicer: asyncio.Future())
    stuck = asyncio.create_task(collector.collect(Half.BOTH))
    await let_tasks_run()
    assert await asyncio.wait_for(count(Half.BILLING), 30) == billing
    stuck.cancel()
