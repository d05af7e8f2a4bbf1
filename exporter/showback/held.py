"""What was held in a cluster on one day, as far as one account may see it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from exporter.invoicing.detail import ClusterDetail, Day
from exporter.ledger.showback_days import ShowbackDays
from exporter.model.spans import DAY, Span, within
from exporter.showback.holdings.days import AccountSection, Block
from exporter.showback.holdings.keys import Part
from exporter.usage.query import Ownership

# Bills and pods are written apart, so either may be some seconds ahead. That is no reason to scale a team's sums,
# since they only divide the bill. The provider's sums are priced as they stand, so they must match its time exactly.
_MAX_LEAD = 60


class View(NamedTuple):
    """How much of the day was in view, from 0 to 1. Amended time is apart, since its bill is not what ran."""

    of_recorded: Fraction | int = 1
    of_amended: Fraction | int = 1
    recorded_part: Fraction | int = 1  # This fraction of the time in view was not amended.

    @property
    def is_whole(self) -> bool:
        return self.of_recorded == self.of_amended == 1


class Held(NamedTuple):
    blocks: Sequence[Block]
    seconds: int  # This part was in view for so many of the account's seconds on that day.
    view: View
    # These include time that had no bill. The other fields leave it out, except for the provider.
    with_time_without_bill: Sequence[Block]


def held_by_day(
    stored: ShowbackDays, cluster: ClusterDetail, parts: Collection[Part], *, for_provider: bool = False
) -> Iterator[tuple[Day, Mapping[Part, Held]]]:
    """A day's sums cannot be taken apart where an amendment has given part of their time to another account.

    They may then name either account's workloads, so neither sees them. The provider gets them in proportion.
    """
    rows = stored.of_cluster(cluster.id, parts, cluster.days[0].start, cluster.end)
    for day in cluster.days:
        ownerships = within(cluster.ownerships, day.start, day.start + DAY)
        yield day, {part: _held(rows.get((day.start, part), ()), ownerships, for_provider) for part in parts}


def _held(sections: Sequence[AccountSection], ownerships: Sequence[Ownership], for_provider: bool) -> Held:
    """Pods may be in view while the bill is not. That time's requests must not use up the rest of the day's bill."""
    held = _own(sections, ownerships, for_provider)
    billed = [each for each in ownerships if each.has_bill or not each.is_own]
    if for_provider or len(billed) == len(ownerships):
        return held
    return _own(sections, billed, for_provider)._replace(with_time_without_bill=held.blocks)


def _own(sections: Iterable[AccountSection], ownerships: Sequence[Ownership], for_provider: bool) -> Held:
    blocks, seconds, amended = list[Block](), 0, 0
    for section in sections:
        inside = others = inside_amended = 0
        for ownership in ownerships:
            if ownership.recorded_as == section.account:
                common = _seconds_in(section.covered, ownership)
                inside += common * ownership.is_own
                inside_amended += common * (ownership.is_own and ownership.is_amended)
                others += common * (not ownership.is_own)
        if inside and (for_provider or not others):
            seconds, amended, whole = seconds + inside, amended + inside_amended, section.seconds
            is_whole = whole - inside <= (0 if for_provider else _MAX_LEAD)
            blocks += (
                section.blocks if is_whole else (_part_of(each, inside, whole) for each in section.blocks)
            )
    all_own = sum([each.seconds for each in ownerships if each.is_own])
    if seconds == all_own and not amended:
        return Held(blocks, seconds, View(), blocks)
    all_amended, recorded = (
        sum([each.seconds for each in ownerships if each.is_own and each.is_amended]),
        seconds - amended,
    )
    view = View(
        _ratio(recorded, all_own - all_amended), _ratio(amended, all_amended), _ratio(recorded, seconds)
    )
    return Held(blocks, seconds, view, blocks)


def _ratio(part: int, whole: int) -> Fraction | int:
    return 1 if part == whole else Fraction(part, whole)


def _seconds_in(spans: Sequence[Span], window: Span) -> int:
    return sum([span.seconds for span in within(spans, window.start, window.end)])


def _part_of(block: Block, part: int, whole: int) -> Block:
    return replace(
        block,
        capacity={meter: amount * part // whole for meter, amount in block.capacity.items()},
        held={meter: [amount * part // whole for amount in column] for meter, column in block.held.items()},
    )
