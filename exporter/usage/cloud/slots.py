"""What the ledger has for one cluster in each slot, the time of one row of a cloud's bill. That is mostly an hour."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from attrs import Factory, define, frozen

from exporter.metering.meters import traits_of
from exporter.metering.states import UnbilledNode
from exporter.model.cloud_bill import CloudBill
from exporter.model.machines import Machine, MachineClass
from exporter.model.spans import DAY, HOUR, START, Span
from exporter.usage.attribution import Attribution, MachineTime, attribute, sighting_of
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.machines import cut_at_each
from exporter.usage.presence import Presences
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.rollups import by_hour


@frozen
class Grid:
    """The bill's time, cut as its longest rows cut it."""

    time: Span
    step: int

    @classmethod
    def of(cls, bill: CloudBill) -> "Grid":
        start, end = bill.covers.start, bill.covers.end
        time = Span(start - start % HOUR, end + -end % HOUR)
        longest = max((run.step for instance in bill.instances for run in instance.runs), default=HOUR)
        return cls(time, HOUR if longest <= HOUR else DAY if longest <= DAY else time.seconds)

    def index(self, moment: int) -> int:
        return (moment - self._origin) // self.step

    def slot(self, index: int) -> Span:
        start = self._origin + index * self.step
        return Span(max(start, self.time.start), min(start + self.step, self.time.end))

    @property
    def _origin(self) -> int:
        return self.time.start - (self.time.start % DAY if self.step == DAY else 0)


@define
class Slot:
    """What the ledger has in one slot. Amounts are vCPU-seconds unless they say otherwise."""

    compared: list[BilledSpan] = Factory(list)
    # By machine, like the next two.
    uses: defaultdict[str, list[MachineTime]] = Factory(lambda: defaultdict(list))
    in_episodes: Counter[str] = Factory(Counter)  # open or waived; under "" if the machine has no ID
    seconds_in_episodes: Counter[str] = Factory(Counter)  # of whole machines
    unnamed: int = 0  # billed for no machine with an ID

    def add(self, found: Attribution) -> None:
        span = found.span
        self.compared.append(span)
        self.unnamed += found.unnamed
        for use in found.uses:
            if use.sighting.provider_id:
                self.uses[use.key].append(use)
            else:
                self.unnamed += use.vcpu_seconds + use.forgiven
        has_episodes = traits_of(span.state).decisions
        for item, seconds in span.state.item_seconds(span.start, span.end) if has_episodes else ():
            if type(item) is UnbilledNode and item.decision != "recovered":
                key = sighting_of(item).key if item.provider_id else ""
                self.in_episodes[key] += item.machine.size.vcpus * seconds
                self.seconds_in_episodes[key] += seconds if item.machine.nodes else 0


def slots_of(records: Records, month: Window, cluster_id: str, grid: Grid) -> dict[int, Slot]:
    """Return the cluster's slots by index. A slot with no time that can be compared is left out."""
    slots = defaultdict[int, Slot](Slot)
    for timeline in timelines(records, month, cluster_ids=[cluster_id], grain="hour"):
        for presence in Presences(records, timeline, month).of(
            list(cut_at_each(HOUR, by_hour(timeline.spans)))
        ):
            span = presence.span
            is_free = span.amended and not span.state.vcpu_count
            if span.overlaps(grid.time.start, grid.time.end) and span.quality != "incomplete" and not is_free:
                slots[grid.index(span.start)].add(attribute(presence))
    for slot in slots.values():
        slot.compared.sort(key=START)
    return dict(slots)


def classes_in(slots: Iterable[Slot]) -> Iterator[tuple[str, MachineClass]]:
    """Each class that a machine had, with its key if it ran unbilled."""
    for item in {item for slot in slots for span in slot.compared for item, _ in span.state.counts}:
        if type(item) is Machine:
            yield "", item.machine_class
        elif type(item) is UnbilledNode:
            yield sighting_of(item).key, item.machine.machine_class
