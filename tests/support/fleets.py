"""A fleet in this process, fed with objects through the real decoders."""

import asyncio
import json
import time

from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.metrics.collector import Collector
from exporter.model.kinds import Kind
from exporter.sources.decode.codec import codecs
from exporter.sources.services.ec2 import packaged_sizes
from tests.support.exporter import Series
from tests.support.objects import hosted_cluster

SIZES = packaged_sizes()


class FedFleet:
    """One management cluster, and the guest of its first HostedCluster. `guest=None` is a guest that is down."""

    def __init__(self, management=None, guest=(), *, still_trying=False, **settings):
        self.wall_time = time.time()
        self.fleet = fleet = Fleet(Settings(**settings), SIZES, lambda: self.wall_time)
        self._codecs = codecs(fleet.settings)
        self._collector = Collector(fleet)
        self._management_plane = fleet.add_management_plane("")
        self.to_management(*(management or [hosted_cluster()]))
        self.guest = fleet.add_guest(fleet.own_clusters()[0])
        if not still_trying:
            self.guest.stop_waiting()
        self.to_guest(*guest or ())
        for store in (*fleet.management_stores(), *(() if guest is None else self.guest.stores())):
            store.confirm(time.monotonic(), 3600)

    def to_management(self, *objects, event="MODIFIED"):
        def store_of(kind):
            stores = {store.kind: store for store in self.fleet.management_stores()}
            return stores.get(kind) or self._management_plane.store(kind)

        for item in objects:
            self._send([item], event, store_of)
            self.fleet.machines.follow(self.fleet.own_clusters())
        for store in self.fleet.machines.stores.values():
            store.crd_absent = not store.version  # The first object stands for its CRD.
            store.confirm(time.monotonic(), 3600)

    def to_guest(self, *objects, event="MODIFIED"):
        self._send(objects, event, self.guest_store)

    def guest_store(self, kind):
        return {Kind.Node: self.guest.nodes, Kind.NodeClaim: self.guest.claims}.get(
            kind
        ) or self.guest.plane.store(kind)

    def relist_guest(self, kind, objects):
        page = self._codecs[kind].page(json.dumps({"metadata": {}, "items": list(objects)}).encode())
        self.guest_store(kind).replace({key: record for key, record, _ in page.entries if record is not None})

    def scrape(self):
        lines = asyncio.run(self._collector.collect())
        return Series(b"".join(block for blocks in lines.values() for block in blocks).decode())

    def _send(self, objects, event, store_of):
        for item in objects:
            kind = Kind[item["kind"]]
            key, record, _ = (
                self._codecs[kind].event(json.dumps({"type": event, "object": item}).encode()).entry
            )
            store_of(kind).put(key, None if event == "DELETED" else record)


def scrape(management=None, guest=(), **settings):
    return FedFleet(management, guest, **settings).scrape()


def altered(item, path, value):
    """A copy with the field at a dotted path replaced."""
    copy = parent = json.loads(json.dumps(item))
    *steps, last = path.split(".")
    for step in steps:
        parent = parent.setdefault(step, {})
    parent[last] = value
    return copy
