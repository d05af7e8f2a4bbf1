"""What was held in a cluster on one day, as far as one account may see it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from exporter.invoicing.detail import ClusterDetail
from exporter.ledger.showback_days import ShowbackDays
from exporter.model.spans import DAY, Span, within
from exporter.showback.holdings.days import AccountSection, Block
from exporter.showback.holdings.journal import Part
from exporter.usage.query import AccountSpan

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


ALL_IN_VIEW = View()


class Held(NamedTuple):
    blocks: Sequence[Block]
    seconds: int  # This part was in view for so many of the account's seconds on that day.
    view: View
    # These include time that had no bill. The other fields leave it out, except for the provider.
    with_time_without_bill: Sequence[Block]
    is_ordinary: bool = False  # All was in view and billed as recorded, and each class has one block.


def held_by_day(
    stored: ShowbackDays, cluster: ClusterDetail, part: Part, *, for_provider: bool = False
) -> list[Held]:
    """What the part held on each day of the cluster's detail.

    A day's sums cannot be taken apart where an amendment has given part of their time to another account. They may
    then name either account's workloads, so neither sees them. The provider gets them in proportion.
    """
    days, found = stored.of_cluster(cluster.id, part, cluster.days[0].start, cluster.end), []
    for day in cluster.days:
        ownerships = within(cluster.ownerships, day.start, day.start + DAY)
        found.append(_held(days.get(day.start, ()), ownerships, for_provider))
    return found


def _held(sections: Sequence[AccountSection], ownerships: Sequence[AccountSpan], for_provider: bool) -> Held:
    if len(sections) == len(ownerships) == 1 and len(sections[0].covered) == 1:
        section, time = sections[0], sections[0].covered[0]
        if ownerships[0] == AccountSpan(time.start, time.end, section.account, is_own=True, is_amended=False):
            return Held(section.blocks, time.seconds, ALL_IN_VIEW, section.blocks, True)
    held = _own(sections, ownerships, for_provider)
    # Pods may be in view while the bill is not. That time's requests must not use up the rest of the day's bill.
    billed = [ownership for ownership in ownerships if ownership.has_bill or not ownership.is_own]
    if for_provider or len(billed) == len(ownerships):
        return held
    return _own(sections, billed, for_provider)._replace(with_time_without_bill=held.blocks)


def _own(sections: Iterable[AccountSection], ownerships: Sequence[AccountSpan], for_provider: bool) -> Held:
    """The blocks that the account may see, scaled down to its own time."""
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
                section.blocks if is_whole else (block.scaled(inside, whole) for block in section.blocks)
            )
    own = [ownership for ownership in ownerships if ownership.is_own]
    all_own = sum([ownership.seconds for ownership in own])
    if seconds == all_own and not amended:
        return Held(blocks, seconds, ALL_IN_VIEW, blocks)
    all_amended = sum([ownership.seconds for ownership in own if ownership.is_amended])
    recorded = seconds - amended
    view = View(
        _ratio(recorded, all_own - all_amended), _ratio(amended, all_amended), _ratio(recorded, seconds)
    )
    return Held(blocks, seconds, view, blocks)


def _ratio(part: int, whole: int) -> Fraction | int:
    return 1 if part == whole else Fraction(part, whole)


def _seconds_in(spans: Sequence[Span], window: Span) -> int:
    return sum([span.seconds for span in within(spans, window.start, window.end)])
