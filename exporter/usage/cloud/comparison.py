"""Compares one cluster's instances with what it was billed, slot by slot, in vCPU-seconds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from attrs import Factory, define, frozen
from msgspec.structs import replace

from exporter.ledger.findings import CloudFinding
from exporter.model.cloud_bill import CloudBill, CloudInstance
from exporter.model.machines import Machine, MachineClass, Size
from exporter.model.spans import START, Span, coalesce, union, within
from exporter.model.witnesses import Sighting
from exporter.usage.billed import Window
from exporter.usage.cloud.owners import Owners, is_on_aws, owners_of, without
from exporter.usage.cloud.slots import Grid, Slot, classes_in, slots_of
from exporter.usage.records import Records

Verdict = Literal["matched", "unbilled", "not_in_cloud_bill", "foreign"]
TOLERANCE = 15 * 60  # for each start: a machine boots before it is billed, and drains after
_SHORTEST_STOP = 60


@frozen
class Export:
    """A cloud's bill, with what it takes to compare it."""

    month: Window
    bill: CloudBill
    sizes: Mapping[str, Size]  # by instance type
    grid: Grid
    owners: Owners

    @classmethod
    def of(cls, records: Records, month: Window, bill: CloudBill, sizes: Mapping[str, Size]) -> "Export":
        return cls(month, bill, sizes, Grid.of(bill), owners_of(records, Span(month.start, month.end), bill))

    def size_of(self, cluster_id: str, instance_id: str, instance_type: str) -> Size | None:
        """An instance's size from the table of types, or else as it was sighted."""
        seen = self.owners.sightings.get((cluster_id, instance_id))
        is_as_seen = seen and instance_type in ("", seen.instance_type)
        return self.sizes.get(instance_type) or (
            Size(seen.vcpus) if seen and is_as_seen and seen.vcpus else None
        )


@define
class Compared:
    """The result for one instance. Seconds count only in time that both the bill and the ledger cover."""

    instance_id: str
    instance_type: str
    vcpus: int | None
    verdict: Verdict = "matched"
    cloud_seconds: int = 0
    billed_seconds: int = 0
    uncompared_seconds: int = 0
    unbilled_vcpu_seconds: int | None = 0  # None if its size is unknown
    unbilled: list[tuple[str, CloudFinding]] = Factory(list)  # each with the account that would pay
    new: list[CloudFinding] = Factory(list)  # the part of `unbilled` that is in no episode


@define
class _Cell:
    """One instance in one slot. Amounts are vCPU-seconds unless they say otherwise."""

    instance_type: str
    size: Size | None
    is_edge: bool  # it starts or stops here
    seconds: int  # the least that it ran in the compared time
    cloud: int
    billed: int
    billed_seconds: int
    gap: int  # neither billed nor in an episode, by name
    netted: int = 0  # the part of the gap that the unnamed remainder pays for

    @property
    def vcpus(self) -> int:
        return self.size.vcpus if self.size else 1


def compare(records: Records, export: Export, cluster_id: str) -> list[Compared]:
    slots = slots_of(records, export.month, cluster_id, export.grid)
    comparison = _Comparison(export, cluster_id, slots, records.findings(cluster_id))
    return [*comparison.instances(), *comparison.lacking()]


class _Comparison:
    def __init__(
        self, export: Export, cluster_id: str, slots: Mapping[int, Slot], recorded: Sequence[CloudFinding]
    ) -> None:
        self._export, self._cluster_id, self._slots = export, cluster_id, slots
        self._classes = set(classes_in(slots.values()))
        self._recorded = defaultdict[str, list[Span]](list)
        for finding in recorded:
            self._recorded[finding.instance_id].append(finding)
        self._billed_seconds = Counter[str]()
        self._sighted: dict[str, Sighting] = {}
        for slot in slots.values():
            for key, uses in slot.uses.items():
                for use in uses:
                    if use.billed_seconds:
                        self._billed_seconds[key] += use.billed_seconds
                        self._sighted[key] = use.sighting

    def instances(self) -> Iterator[Compared]:
        own = self._export.owners.instances.get(self._cluster_id, ())
        ran = {instance.instance_id: _by_slot(instance, self._export.grid) for instance in own}
        cells = {
            key: {
                index: self._cell(key, index, types)
                for index, types in by_index.items()
                if index in self._slots
            }
            for key, by_index in ran.items()
        }
        by_slot = defaultdict[int, list[_Cell]](list)
        # An instance that was never sighted is the likeliest to be unbilled, so it is netted last.
        for key in sorted(cells, key=lambda key: (self._sighting(key) is None, key)):
            for index, cell in cells[key].items():
                by_slot[index].append(cell)
        for index, slot_cells in by_slot.items():
            _net(self._slots[index], slot_cells)
        yield from (self._judged(key, ran[key], cells[key]) for key in ran if ran[key])

    def lacking(self) -> Iterator[Compared]:
        for key, sighting in self._sighted.items():
            if is_on_aws(sighting) and key not in self._export.owners.in_bill:
                seconds = self._billed_seconds[key]
                yield Compared(key, sighting.instance_type, sighting.vcpus, "not_in_cloud_bill", 0, seconds)

    def _sighting(self, key: str) -> Sighting | None:
        return self._export.owners.sightings.get((self._cluster_id, key))

    def _cell(self, key: str, index: int, types: Mapping[str, int]) -> _Cell:
        slot, length = self._slots[index], self._export.grid.slot(index).seconds
        sizes = {name: self._export.size_of(self._cluster_id, key, name) for name in types}
        ran = sum(types.values())
        # A row does not say when in its time the instance ran, so as much as fits goes to the uncompared part.
        seconds = max(min(ran, length) - length + sum(span.seconds for span in slot.compared), 0)
        cloud = (
            sum((size.vcpus if size else 1) * types[name] for name, size in sizes.items()) * seconds // ran
        )
        name, uses = max(types, key=types.__getitem__), slot.uses.get(key, ())
        billed = sum(use.vcpu_seconds + use.forgiven for use in uses)
        billed_seconds = sum(use.billed_seconds + use.forgiven // (use.sighting.vcpus or 1) for use in uses)
        in_episodes = slot.in_episodes[key]
        if sizes[name] is None:  # It is compared in plain seconds.
            billed, in_episodes = billed_seconds, slot.seconds_in_episodes[key]
        gap = max(cloud - billed - in_episodes, 0)
        return _Cell(name, sizes[name], ran < length, seconds, cloud, billed, billed_seconds, gap)

    def _judged(self, key: str, ran: Mapping[int, Mapping[str, int]], cells: Mapping[int, _Cell]) -> Compared:
        seconds, types = {index: sum(by_type.values()) for index, by_type in ran.items()}, Counter[str]()
        for by_type in ran.values():
            types.update(by_type)
        [(name, _)], seen = types.most_common(1), self._sighting(key)
        size = self._export.size_of(self._cluster_id, key, name)
        found = Compared(key, name or (seen.instance_type if seen else ""), size.vcpus if size else None)
        found.cloud_seconds = sum(cell.seconds for cell in cells.values())
        found.uncompared_seconds = types.total() - found.cloud_seconds
        found.billed_seconds = self._billed_seconds[key] + sum(
            min(cell.netted // cell.vcpus, max(cell.seconds - cell.billed_seconds, 0))
            for cell in cells.values()
        )
        tolerance = TOLERANCE * _starts(seconds, self._export.grid)
        short = {index: max(cell.cloud - cell.billed - cell.netted, 0) for index, cell in cells.items()}
        if sum(short.values()) > tolerance * (found.vcpus or 1):
            found.verdict = "unbilled"
            if all(cells[index].size for index, amount in short.items() if amount):
                found.unbilled_vcpu_seconds = sum(short.values())
                is_new = sum(cell.gap for cell in cells.values()) > tolerance * (found.vcpus or 1)
                self._place(found, cells, short, seconds, is_new=is_new)
            else:
                found.unbilled_vcpu_seconds = None
        elif found.billed_seconds > types.total() + tolerance:
            found.verdict = "not_in_cloud_bill"
        return found

    def _place(
        self,
        found: Compared,
        cells: Mapping[int, _Cell],
        short: Mapping[int, int],
        ran: Mapping[int, int],
        *,
        is_new: bool,
    ) -> None:
        key, new = found.instance_id, defaultdict[Machine, list[CloudFinding]](list)
        classes = {
            name: self._class_of(key, name) for name in {cell.instance_type for cell in cells.values()}
        }
        for index, cell in sorted(cells.items()):
            if not (short[index] and cell.size):
                continue
            slot, uses = self._slots[index], self._slots[index].uses.get(key, ())
            setting = slot.compared[0].state.setting
            of_class = replace(classes[cell.instance_type], platform="AWS", region=setting.region)
            place = _Placing(key, Machine(of_class, cell.size), union(slot.compared), index - 1 not in ran)
            unpaid = max(cell.seconds - cell.billed_seconds, 0)
            billed = [Span(use.start, use.end) for use in uses if use.billed_seconds]
            for finding in place.findings(short[index], unpaid, cell.seconds, billed):
                found.unbilled += [
                    (span.account, replace(finding, start=span.start, end=span.end))
                    for span in within(slot.compared, finding.start, finding.end)
                ]
            if is_new:
                taken = [Span(use.start, use.end) for use in uses if use.sighting.standing == "unbilled"]
                unseen = max(unpaid - slot.seconds_in_episodes[key], 0)
                for finding in place.findings(
                    cell.gap, unseen, cell.seconds, billed + taken + self._recorded[key]
                ):
                    new[finding.machine].append(finding)
        found.new = [
            finding
            for findings in new.values()
            for finding in coalesce(sorted(findings, key=START), lambda _: True)
        ]

    def _class_of(self, key: str, instance_type: str) -> MachineClass:
        """The ledger's class for the instance, or for all like it, so that a pool's exemption or price holds."""
        seen = self._sighting(key)
        instance_type = instance_type or (seen.instance_type if seen else "")
        fitting = {known for known_key, known in self._classes if known_key == key}
        if seen and not fitting:
            place = seen.component, seen.pool
            alike = {known for _, known in self._classes if (known.component, known.pool) == place}
            fitting = {known for known in alike if known.instance_type == seen.instance_type}
        if len(fitting) != 1:
            fitting = {MachineClass(seen.component, seen.pool) if seen else MachineClass()}
        return replace(fitting.pop(), instance_type=instance_type)


@frozen
class _Placing:
    """Places a shortfall within its slot. The amount is exact or rounded down, and the time is a good guess."""

    instance_id: str
    machine: Machine
    compared: Sequence[Span]
    is_first: bool  # the instance's first slot, so it ran at the end

    def findings(self, amount: int, unpaid: int, ran: int, taken: Sequence[Span]) -> Iterator[CloudFinding]:
        """Yield the whole machine for up to `unpaid` seconds, and the rest as the vCPUs that its bill lacked."""
        vcpus = self.machine.size.vcpus
        whole = min(unpaid, amount // vcpus)
        yield from self._fill(self.machine, whole, union(taken))
        rest = amount - whole * vcpus
        if ran > whole and rest >= vcpus:
            lacking = -(-rest // (ran - whole))
            part = replace(self.machine, size=Size(lacking, 0, 0), nodes=0)
            yield from self._fill(part, rest // lacking, ())

    def _fill(self, machine: Machine, seconds: int, taken: Sequence[Span]) -> Iterator[CloudFinding]:
        free = without(self.compared, taken)
        others = [part for time in self.compared for part in within(taken, time.start, time.end)]
        for time in [*free[::-1], *others[::-1]] if self.is_first else [*free, *others]:
            if length := min(seconds, time.seconds):
                start = time.end - length if self.is_first else time.start
                yield CloudFinding(start, start + length, self.instance_id, machine)
                seconds -= length


def _by_slot(instance: CloudInstance, grid: Grid) -> dict[int, Counter[str]]:
    """The seconds that the instance ran, by slot and type."""
    found = defaultdict[int, Counter[str]](Counter)
    for run in instance.runs:
        for index in range(grid.index(run.start), grid.index(run.end - 1) + 1):
            slot = grid.slot(index)
            if (
                seconds := run.used * (min(run.end, slot.end) - max(run.start, slot.start)) // run.seconds
            ) > 0:
                found[index][run.instance_type] += seconds
    return dict(found)


def _net(slot: Slot, cells: Sequence[_Cell]) -> None:
    """Reduce the cells' gaps by the slot's billed usage and episodes that name no machine."""
    unnamed, in_episodes = slot.unnamed, slot.in_episodes[""]
    # Boot minutes are netted last, so that what is left over falls where it is tolerated.
    for spared in (TOLERANCE, 0):
        for cell in cells:
            paid = min(max(cell.gap - cell.is_edge * spared * cell.vcpus, 0), unnamed)
            cell.gap, cell.netted, unnamed = cell.gap - paid, cell.netted + paid, unnamed - paid
    for cell in cells:
        known = min(cell.gap, in_episodes)
        cell.gap, in_episodes = cell.gap - known, in_episodes - known


def _starts(seconds: Mapping[int, int], grid: Grid) -> int:
    """The fewest starts that explain the rows. One stop and start can leave two slots in a row partly used."""
    inner = [index for index in seconds if index - 1 in seconds and index + 1 in seconds]
    broken = sum(seconds[index] <= grid.slot(index).seconds - _SHORTEST_STOP for index in inner)
    return sum(index - 1 not in seconds for index in seconds) + -(-broken // 2)
