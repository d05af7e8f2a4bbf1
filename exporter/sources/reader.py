"""Start the right feed, at the right pace, for each store."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any

from exporter.fleet.plane import Plane
from exporter.fleet.settings import Settings
from exporter.fleet.store import Store
from exporter.model.kinds import SIZES_NAME, SIZES_NAMESPACE, Kind
from exporter.sources.api import Api, ApiError
from exporter.sources.decode.codec import codecs
from exporter.sources.feed import Feed, Pace, Selection
from exporter.sources.pacing import Gate, Turns

# The ledger commits only what these watches have confirmed, so they are short.
_ROSTER_WATCH_SECONDS = 2
# Load balancers commonly cut a connection that has been idle for 60 s.
_LONGEST_WATCH_SECONDS = 50
# Four times the 5,000 Nodes that Kubernetes supports.
MAX_GUEST_NODES = 20_000


class Reader:
    """What the feeds of all API servers share."""

    def __init__(self, settings: Settings, *, once: bool) -> None:
        self.settings = settings
        self.once = once
        self.turns = Turns()
        # Billing lists are small and urgent. Pod lists are large, and queue apart so as not to delay them.
        self.billing_gate = Gate(places=16, lease=1)
        workload_gate = Gate(places=4, lease=3)
        self.longest_backoff = min(settings.stale_after / 3, 15)
        self._codecs = codecs(settings)

        def pace(gate: Gate, watch_seconds: float, extra_trust: float, relist_after: float) -> Pace:
            return Pace(
                gate=gate,
                turns=self.turns,
                watch_seconds=None if once else max(int(min(watch_seconds, _LONGEST_WATCH_SECONDS)), 1),
                trusted_for=math.inf if once else settings.stale_after + extra_trust,
                longest_backoff=self.longest_backoff,
                relist_after=relist_after,
                probes=gate is not workload_gate,
            )

        # A third of the time to staleness leaves room for one lost watch and the list that follows it.
        third = settings.stale_after / 3
        # The roster has a gate of its own, where no guest can make it wait.
        roster = pace(Gate(places=16, lease=1), min(third, _ROSTER_WATCH_SECONDS), 0, relist_after=900)
        billing = pace(self.billing_gate, third, 0, relist_after=900)
        slow_watch = min(settings.stale_after, _LONGEST_WATCH_SECONDS)
        self._workloads = pace(workload_gate, slow_watch, slow_watch, relist_after=6 * 3600)
        self._paces = dict.fromkeys((Kind.HostedCluster, Kind.NodePool), roster)
        self._paces |= dict.fromkeys((Kind.ConfigMap, Kind.Node, Kind.NodeClaim), billing)

    def follow(
        self,
        api: Api,
        store: Store[Any],
        namespace: str = "",
        on_failure: Callable[[ApiError], object] | None = None,
    ) -> Coroutine[None, None, None]:
        pace = self._paces.get(store.kind, self._workloads)
        if store.kind is Kind.ConfigMap:
            selection = Selection(SIZES_NAMESPACE, {"fieldSelector": f"metadata.name={SIZES_NAME}"})
        elif store.origin.plane == "management":
            selection = Selection(namespace)
        else:
            most = self.settings.max_guest_objects if pace is self._workloads else MAX_GUEST_NODES
            selection = Selection(max_objects=most)
        return Feed(api, store, self._codecs[store.kind], pace, selection, on_failure).run()

    async def follow_plane(self, api: Api, plane: Plane, namespace: str = "") -> None:
        """Follow the plane's stores, and those that it adds as pods turn out to need them, until cancelled."""
        async with asyncio.TaskGroup() as feeds:

            def start(store: Store[Any]) -> None:
                feeds.create_task(self.follow(api, store, namespace))

            for store in plane.stores.values():
                start(store)
            plane.on_new_store = start
            try:
                await asyncio.Future()
            finally:
                plane.on_new_store = None
