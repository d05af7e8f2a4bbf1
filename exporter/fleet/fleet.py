"""The inventory with the bills that follow from it. Scrapes, pages and metering read here."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence

import structlog
from attrs import evolve

from exporter.counting.bill import Bill, GuestView, compute_bill
from exporter.faults import log_fault
from exporter.fleet.billed import BilledCluster
from exporter.fleet.inventory import Inventory, Roster
from exporter.fleet.plane import WallClock
from exporter.fleet.settings import Settings
from exporter.metering.observations import Reading
from exporter.metering.readings import Provisions, reading_of
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.model.clusters import OWN_FAULT, HostedCluster, NodePool
from exporter.model.machines import Size
from exporter.time_slices import TimeSlicer

log = structlog.get_logger()


class Fleet(Inventory):
    """`now` is on the monotonic clock throughout."""

    def __init__(self, settings: Settings, size_table: Mapping[str, Size], wall_clock: WallClock) -> None:
        super().__init__(settings, size_table, wall_clock)
        self._billed: dict[str, tuple[Hashable, BilledCluster]] = {}

    def billed(self, now: float) -> Iterator[BilledCluster]:
        """The clusters whose bill is complete, since a partial sum would be a wrong one. A caller may pause."""
        if not self.listed:
            return
        roster = self.roster
        for key in self._billed.keys() - self._own_roster().keys:
            del self._billed[key]
        for cluster in self.own_clusters():
            if self._guest_tried(cluster):
                yield self._cached_bill(cluster, roster, now)

    def last_billed(self) -> list[BilledCluster]:
        """As `billed` last gave them, without looking for changes again."""
        return [billed for key, (_, billed) in self._billed.items() if billed.guest is self.guests.get(key)]

    async def snapshot(self) -> Snapshot | None:
        """What the ledger needs, once there is a complete view."""
        confirmed_at, present = self.confirmed_at, self._own_roster().keys
        if not self.listed or confirmed_at is None or self.management_id is None:
            return None
        now, wall = time.monotonic(), time.time()
        return Snapshot(
            at=wall,
            monotonic=now,
            unconfirmed_for=max(now - confirmed_at, 0),
            coverage=Coverage(self.management_id, self.settings.namespaces, self.settings.shard),
            readings=tuple([billed.reading async for billed in TimeSlicer().over(self.billed(now))]),
            present_uids=present,
        )

    def _cached_bill(self, cluster: HostedCluster, roster: Roster, now: float) -> BilledCluster:
        guest = self.guests.get(cluster.key)
        pools, twins = roster.pools_of(cluster), roster.sharing_id_with(cluster)
        paused = cluster.paused_until > (self._wall_clock() or 0)
        inputs = (cluster, pools, twins, paused, self.sizes, guest, guest and guest.revision(now))
        earlier_inputs, earlier = self._billed.get(cluster.key, (None, None))
        if earlier and earlier_inputs == inputs:
            return earlier

        if twins and not (earlier and earlier.shares_id_with):
            log.warning("HostedClusters share an ID", id=cluster.id, cluster=cluster.key, others=twins)
        try:
            view, provisions = (guest.view(now), guest.provisions(now)) if guest else (GuestView(), {})
            bill, reading = self._bill(cluster, pools, view, provisions, paused)
        except Exception as error:
            # A fault of ours that one cluster provokes must not stop the others' bills.
            log_fault(error, cluster=cluster.full_name)
            cluster = evolve(cluster, problem=f"{OWN_FAULT} ({type(error).__name__})")
            bill, reading = self._bill(cluster, (), GuestView(), {}, paused)
        if earlier and earlier.reading == reading:
            reading = earlier.reading
        billed = BilledCluster(cluster, pools, bill, reading, guest, twins)
        self._billed[cluster.key] = inputs, billed
        return billed

    def _bill(
        self,
        cluster: HostedCluster,
        pools: Sequence[NodePool],
        view: GuestView,
        provisions: Provisions,
        paused: bool,
    ) -> tuple[Bill, Reading]:
        settings = self.settings
        count_status = settings.count_status or not settings.read_guests
        bill = compute_bill(
            cluster, pools, view, self.sizes, count_status=count_status, meter_labels=settings.meter_labels
        )
        return bill, reading_of(
            cluster,
            bill,
            self.sizes,
            provisions,
            paused=paused,
            count_status=count_status,
            has_account_label=bool(settings.account_label),
        )
