"""The inventory with the bills that follow from it. Scrapes, pages and metering read here."""

import time
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain

import structlog
from attrs import evolve

from exporter.counting.bill import Bill, GuestView, compute_bill
from exporter.counting.transitions import Memory
from exporter.counting.workers import Witnesses
from exporter.faults import log_fault
from exporter.fleet.billed import BilledCluster
from exporter.fleet.inventory import Inventory, Roster
from exporter.fleet.plane import WallClock
from exporter.fleet.settings import Settings
from exporter.metering.observations import Reading
from exporter.metering.readings import Provisions, reading_of
from exporter.metering.snapshots import Coverage, Snapshot
from exporter.model.clusters import OWN_FAULT, HostedCluster, Node, NodeClaim, NodePool
from exporter.model.machines import Size
from exporter.model.witnesses import Sighting, Witness, machine_key
from exporter.time_slices import TimeSlicer

log = structlog.get_logger()

Marks = Mapping[str, Iterable[tuple[int, Sighting, bool]]]  # by HostedCluster.key


class Fleet(Inventory):
    """The inventory with its bills. `now` is on the monotonic clock throughout."""

    def __init__(self, settings: Settings, size_table: Mapping[str, Size], wall_clock: WallClock) -> None:
        super().__init__(settings, size_table, wall_clock)
        self._billed: dict[str, tuple[Hashable, BilledCluster]] = {}
        self._memories: dict[str, Memory] = {}  # by HostedCluster.key
        self._recalled: Marks = {}

    def recall(self, marks: Marks) -> None:
        """Take up what the ledger knows of each HostedCluster's machines. Every bill is then made afresh."""
        self._recalled, self._memories, self._billed = marks, {}, {}

    def billed(self, now: float) -> Iterator[BilledCluster]:
        """Yield each cluster whose witnesses have been tried, with its bill. The caller may pause between them."""
        if not self.listed:
            return
        roster = self.roster
        for key in self._memories.keys() - self._own_roster().keys:
            del self._memories[key]
            self._billed.pop(key, None)
        for cluster in self.own_clusters():
            if cluster.key in self._billed or (self._witnesses_tried(cluster) and self.cloud.tried(cluster)):
                yield self._cached_bill(cluster, roster, now)

    def last_billed(self) -> list[BilledCluster]:
        """The clusters as `billed` last gave them, without looking for changes."""
        return [billed for key, (_, billed) in self._billed.items() if billed.guest is self.guests.get(key)]

    async def snapshot(self) -> Snapshot | None:
        """What the ledger needs, once there is a complete view."""
        confirmed_at, present = self.confirmed_at, self._own_roster().keys
        if not self.listed or confirmed_at is None or self.management_id is None:
            return None
        now, wall = time.monotonic(), time.time()
        clusters = [billed async for billed in TimeSlicer().over(self.billed(now))]
        return Snapshot(
            at=wall,
            monotonic=now,
            unconfirmed_for=max(now - confirmed_at, 0),
            coverage=Coverage(self.management_id, self.settings.namespaces, self.settings.shard),
            readings=tuple([billed.reading for billed in clusters]),
            present_uids=present,
            sightings={billed.reading.cluster.uid: billed.bill.sightings for billed in clusters},
        )

    def _cached_bill(self, cluster: HostedCluster, roster: Roster, now: float) -> BilledCluster:
        guest = self.guests.get(cluster.key)
        pools, twins = roster.pools_of(cluster), roster.sharing_id_with(cluster)
        wall = self._wall_clock()
        paused = cluster.paused_until > (wall or 0)
        wall = wall or (guest and guest.dumped_at) or self.dumped_at or time.time()
        witnesses = (
            guest and guest.revision(now),
            self.machines.revision(cluster, now),
            self.cloud.revision(cluster, now),
        )
        inputs = (cluster, pools, twins, paused, self.sizes, guest, witnesses)
        earlier_inputs, earlier = self._billed.get(cluster.key, (None, None))
        if earlier and earlier_inputs == inputs and wall < earlier.bill.changes_at:
            return earlier

        if twins and not (earlier and earlier.shares_id_with):
            log.warning("HostedClusters share an ID", id=cluster.id, cluster=cluster.key, others=twins)
        try:
            view, provisions = (guest.view(now), guest.provisions(now)) if guest else (GuestView(), {})
            bill, reading = self._bill(
                cluster, pools, view, self._witnesses(cluster, view, now), provisions, paused, wall
            )
        except Exception as error:
            # A fault of ours that one cluster provokes must not stop the others' bills.
            log_fault(error, cluster=cluster.full_name)
            cluster = evolve(cluster, problem=f"{OWN_FAULT} ({type(error).__name__})")
            bill, reading = self._bill(cluster, (), GuestView(), Witnesses(), {}, paused, wall)
        if earlier and earlier.reading == reading:
            reading = earlier.reading
        if earlier and earlier.bill.sightings == bill.sightings:
            bill = evolve(bill, sightings=earlier.bill.sightings)
        asked: dict[Witness, object] = {
            "cloud": self.cloud.place_of(cluster),
            "machines": self.machines.sources_of(cluster),
            "guest": self.settings.read_guests,
        }
        billed = BilledCluster(
            cluster,
            pools,
            bill,
            reading,
            guest,
            twins,
            tuple(witness for witness, is_asked in asked.items() if is_asked),
            self.cloud.trouble(cluster, now),
            None if self._wall_clock() else wall,
        )
        self._billed[cluster.key] = inputs, billed
        return billed

    def _memory(self, key: str) -> Memory:
        if key not in self._memories:
            self._memories[key] = Memory(self.settings.transition_limit)
            self._memories[key].recall(self._recalled.get(key, ()))
            if len(self._memories) >= len(self.own_clusters()):
                self._recalled = {}  # The rest are other shards'.
        return self._memories[key]

    def _witnesses(self, cluster: HostedCluster, view: GuestView, now: float) -> Witnesses:
        machines, pasts = self.machines.view(cluster, now), self._memory(cluster.key).machines
        in_guest: tuple[Node | NodeClaim, ...] = (*(view.nodes or ()), *(view.claims or ()))
        cloud = self.cloud.view(
            cluster,
            now,
            by_machines=(machine_key(machine.provider_id) for machine in machines or ()),
            remembered=(key for key, past in pasts.items() if past.last.witness != "guest"),
            by_guest=chain(pasts, (machine_key(record.provider_id) for record in in_guest)),
        )
        return Witnesses(machines, *(cloud or ()))

    def _bill(
        self,
        cluster: HostedCluster,
        pools: Sequence[NodePool],
        view: GuestView,
        witnesses: Witnesses,
        provisions: Provisions,
        paused: bool,
        wall: float,
    ) -> tuple[Bill, Reading]:
        settings = self.settings
        count_status = settings.count_status or not settings.read_guests
        bill = compute_bill(
            cluster,
            pools,
            view,
            self.sizes,
            witnesses,
            self._memory(cluster.key),
            wall,
            count_status=count_status,
            meter_labels=settings.meter_labels,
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
