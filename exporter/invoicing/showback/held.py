"""What was held in a cluster on one day, as far as one account may see it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from exporter.invoicing.detail import ClusterDetail, Day
from exporter.ledger.showback_days import ShowbackDays
from exporter.metering.holdings.days import Block, Section
from exporter.metering.holdings.keys import Part
from exporter.model.spans import DAY, within


class Held(NamedTuple):
    blocks: Sequence[Block]
    seconds: int  # of the account's time on that day, those in which this part was in view


def held_by_day(
    stored: ShowbackDays, cluster: ClusterDetail, parts: Collection[Part], other_accounts: Collection[str]
) -> Iterator[tuple[Day, Mapping[Part, Held]]]:
    """`other_accounts` are those that pay for the same cluster at another time of the month."""
    rows = stored.of_cluster(cluster.id, parts, cluster.days[0].start, cluster.end)
    for day in cluster.days:
        yield (
            day,
            {part: _own(rows.get((day.start, part), ()), cluster, day, other_accounts) for part in parts},
        )


def _own(
    sections: Iterable[Section], cluster: ClusterDetail, day: Day, other_accounts: Collection[str]
) -> Held:
    """An amendment may have moved time between accounts, so a section's own account does not settle whose it is."""
    blocks, seconds = list[Block](), 0
    for section in sections:
        if section.account in other_accounts and day.seconds < DAY:
            continue
        inside = sum(span.seconds for span in within(section.covered, cluster.start, cluster.end))
        inside = min(inside, day.seconds - seconds)
        seconds += inside
        if other_accounts and inside < section.seconds:
            blocks += (_part_of(block, inside, section.seconds) for block in section.blocks if inside)
        else:
            blocks += section.blocks
    return Held(blocks, seconds)


def _part_of(block: Block, part: int, whole: int) -> Block:
    return replace(
        block,
        capacity={meter: amount * part // whole for meter, amount in block.capacity.items()},
        held={meter: [amount * part // whole for amount in column] for meter, column in block.held.items()},
    )
