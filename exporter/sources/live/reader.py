"""Start the right feed, at the right pace, for each store."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any

from attrs import evolve

from exporter.fleet.plane import Plane
from exporter.fleet.settings import Settings
from exporter.fleet.store import Store
from exporter.model.kinds import MACHINE_KINDS, SIZES_NAMESPACE, Kind
from exporter.sources.decode.codec import codecs
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.feed import Feed, FeedTiming, Selection
from exporter.sources.live.supervision import TidyTaskGroup
from exporter.sources.pacing import Gate, Turns

# The ledger commits only what these watches have confirmed, so they are short.
_ROSTER_WATCH_SECONDS = 2
# Load balancers commonly cut a connection that has been idle for 60 s.
_UNDER_IDLE_TIMEOUTS = 50
# To notice a lost watch and list again before the view is stale.
_TIME_TO_RECOVER = 20
_WORKLOAD_WATCHES_LONGER_BY = 10
# Four times the 5,000 Nodes that Kubernetes supports.
MAX_GUEST_NODES = 20_000
# That many ordinary Nodes fit, also while they are listed again.
MAX_GUEST_NODE_BYTES = 32 * 2**20


class Reader:
    """What the feeds of all API servers share."""

    def __init__(self, settings: Settings, *, once: bool) -> None:
        self.settings = settings
        self.turns = Turns()
        # Billing lists are small and urgent. Pod lists are large, and queue apart so as not to delay them.
        self.billing_gate = Gate(places=16, lease=1)
        self.longest_backoff = min(settings.stale_after / 3, 15)
        self._codecs = codecs(settings)

        stale_after = math.inf if once else settings.stale_after
        longest = max(settings.stale_after / 3, settings.stale_after - _TIME_TO_RECOVER)
        short = max(int(min(longest, _UNDER_IDLE_TIMEOUTS)), 1)
        billing = FeedTiming(
            gate=self.billing_gate,
            turns=self.turns,
            once=once,
            watch_seconds=short,
            short_watch_seconds=short,
            watch_grace=min(max(short / 3, 3), 10),
            trusted_for=stale_after,
            stale_after=stale_after,
            longest_backoff=self.longest_backoff,
            relist_after=900,
            probes=True,
        )
        # The roster has a gate of its own, where no guest can make it wait.
        roster = evolve(
            billing, gate=Gate(places=16, lease=1), watch_seconds=min(short, _ROSTER_WATCH_SECONDS)
        )
        # Renewing watches is most of the work at rest, and most watches are of workloads.
        long = short * _WORKLOAD_WATCHES_LONGER_BY
        self._workloads = evolve(
            billing,
            gate=Gate(places=4, lease=3),
            watch_seconds=long,
            trusted_for=stale_after + long,
            relist_after=6 * 3600,
            probes=False,
        )
        self._timings = dict.fromkeys((Kind.HostedCluster, Kind.NodePool), roster)
        self._timings |= dict.fromkeys((Kind.ConfigMap, Kind.Node, Kind.NodeClaim), billing)
        # Their first list is large, and no bill is made without it, so it waits for no guest.
        machines = evolve(billing, gate=Gate(places=4, lease=3), relist_after=3600)
        self._timings |= dict.fromkeys(MACHINE_KINDS, machines)

    def follow(
        self,
        api: Api,
        store: Store[Any],
        namespace: str = "",
        on_failure: Callable[[ApiError], object] | None = None,
    ) -> Coroutine[None, None, None]:
        timing = self._timings.get(store.kind, self._workloads)
        if store.kind is Kind.ConfigMap:
            selection = Selection(SIZES_NAMESPACE)
        elif store.origin.plane == "management":
            selection = Selection(namespace)
        elif timing is self._workloads:
            selection = Selection(max_objects=self.settings.max_guest_objects)
        else:
            selection = Selection(max_objects=MAX_GUEST_NODES, max_bytes=MAX_GUEST_NODE_BYTES)
        return Feed(api, store, self._codecs[store.kind], timing, selection, on_failure).run()

    async def follow_plane(
        self,
        api: Api,
        plane: Plane,
        namespace: str = "",
        on_failure: Callable[[ApiError], object] | None = None,
    ) -> None:
        """Follow the plane's stores, and those that it adds as pods turn out to need them, until cancelled."""
        async with TidyTaskGroup() as feeds:

            def start(store: Store[Any]) -> None:
                feeds.create_task(self.follow(api, store, namespace, on_failure))

            for store in plane.stores.values():
                start(store)
            plane.on_new_store = start
            try:
                await asyncio.Future()
            finally:
                plane.on_new_store = None
