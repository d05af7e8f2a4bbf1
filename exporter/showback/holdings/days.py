"""One day's sums of what was held in one part of a cluster, as the ledger stores them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from exporter.model.machines import MachineClass
from exporter.model.spans import DAY, Span, midnight, uncovered, union
from exporter.showback.holdings.journal import CAPACITY, FOLDED, HeldSpan, Holder, Key

# Tenants choose namespaces, labels and Karpenter's classes. Past these limits the sums stay, and the names go.
MAX_HOLDERS = 5000  # a holder counts once for each class on which it holds something
MAX_CLASSES = 500
_HOLDERS = msgspec.msgpack.Decoder(list[Holder])
_MAX_SUM = 2**63 - 1


class Block(Struct, frozen=True, array_like=True, gc=False):
    """What was held on one class of machine. It is in columns, as a large fleet's month has a million holders."""

    machine_class: MachineClass
    capacity: Mapping[str, int]  # by meter, in seconds of its `request_scale`
    names: bytes  # the holders, in order; they stay encoded, since most days have those of the day before
    held: Mapping[str, Sequence[int]]  # as `capacity`, for each holder

    @property
    def holders(self) -> Sequence[Holder]:
        return holders_in(self.names)

    def scaled(self, part: int, whole: int) -> "Block":
        capacity = {meter: amount * part // whole for meter, amount in self.capacity.items()}
        held = {meter: [amount * part // whole for amount in column] for meter, column in self.held.items()}
        return Block(self.machine_class, capacity, self.names, held)


class AccountSection(Struct, frozen=True, array_like=True, gc=False):
    """What was held while the cluster was one account's. No other account may see it."""

    account: str
    covered: Sequence[Span]
    blocks: Sequence[Block]

    @property
    def seconds(self) -> int:
        return sum(span.seconds for span in self.covered)

    def sums(self) -> Iterator[tuple[Key, int]]:
        for block in self.blocks:
            for meter, amount in block.capacity.items():
                yield (block.machine_class, CAPACITY, meter), amount
            for meter, column in block.held.items():
                for holder, amount in zip(block.holders, column, strict=True):
                    yield (block.machine_class, holder, meter), amount


def holders_in(names: bytes) -> Sequence[Holder]:
    return _HOLDERS.decode(names)


def days_of(span: Span) -> range:
    return range(midnight(span.start), span.end, DAY)


def covered_by(sections: Sequence[AccountSection]) -> list[Span]:
    return union(span for section in sections for span in section.covered)


def with_span(sections: Sequence[AccountSection], day: int, span: HeldSpan) -> Sequence[AccountSection]:
    """The sections, plus the span's seconds on that day that they do not cover yet."""
    for start, end in uncovered(covered_by(sections), max(span.start, day), min(span.end, day + DAY)):
        sections = _added(sections, span.subject.account, [Span(start, end)], span.sums(start, end))
    return sections


def merged(target: Sequence[AccountSection], source: Sequence[AccountSection]) -> Sequence[AccountSection]:
    """The sum of both. If they overlap in time, the side that covers more, since sums cannot be taken apart."""
    own, other = (sum(section.seconds for section in sections) for sections in (target, source))
    if sum(span.seconds for span in covered_by([*target, *source])) < own + other:
        return source if other > own else target
    for section in source:
        target = _added(target, section.account, section.covered, dict(section.sums()))
    return target


def _added(
    sections: Sequence[AccountSection], account: str, covered: Sequence[Span], sums: Mapping[Key, int]
) -> list[AccountSection]:
    old = next(
        (section for section in sections if section.account == account), AccountSection(account, (), ())
    )
    others = [section for section in sections if section is not old]
    table = _Table(
        MAX_HOLDERS - sum(len(block.holders) for section in others for block in section.blocks), old.blocks
    )
    # The largest first, so that it is the smallest that lose their names.
    for key in sorted(sums, key=sums.__getitem__, reverse=True):
        if sums[key] > 0:
            table.add(key, sums[key])
    return [*others, AccountSection(account, union([*old.covered, *covered]), table.blocks())]


class _Table:
    def __init__(self, room: int, blocks: Sequence[Block]) -> None:
        self._room = room
        self._classes: defaultdict[MachineClass, dict[Holder, dict[str, int]]] = defaultdict(dict)
        for block in blocks:
            rows = self._classes[block.machine_class]
            rows[CAPACITY] = dict(block.capacity)
            for holder, *amounts in zip(block.holders, *block.held.values(), strict=True):
                rows[holder] = dict(zip(block.held, amounts, strict=True))
            self._room -= len(rows) - 1

    def add(self, key: Key, amount: int) -> None:
        machine_class, holder, meter = key
        if machine_class not in self._classes and len(self._classes) >= MAX_CLASSES:
            machine_class = MachineClass()
        rows = self._classes[machine_class]
        if holder not in rows and holder != CAPACITY:
            holder = holder if self._room > 0 else FOLDED
            self._room -= holder not in rows
        row = rows.setdefault(holder, {})
        row[meter] = min(row.get(meter, 0) + amount, _MAX_SUM)

    def blocks(self) -> list[Block]:
        blocks = []
        for machine_class, rows in self._classes.items():
            capacity = rows.pop(CAPACITY, {})
            holders, meters = sorted(rows), sorted({meter for row in rows.values() for meter in row})
            held = {meter: [rows[holder].get(meter, 0) for holder in holders] for meter in meters}
            blocks.append(Block(machine_class, capacity, msgspec.msgpack.encode(holders), held))
        return blocks
