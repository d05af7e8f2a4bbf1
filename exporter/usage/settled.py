"""Decides when a sum may stand in for its intervals."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from exporter.ledger.amendments import Amendment
from exporter.ledger.tracks import Track
from exporter.metering.meters import PROVISIONED
from exporter.metering.states import StateSpan
from exporter.model.spans import Span
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life


def usable_sums(
    sums: Iterable[StateSpan],
    track: Track,
    life: Life,
    amendments: Sequence[Amendment],
    *,
    rivals: Sequence[Span],
    cuts: Collection[int],
    max_gap: int,
) -> Iterator[BilledSpan]:
    """Those that are just what resolving their intervals would give. In `rivals`, another track may win."""
    edges = {*cuts, *(each.meter_end for each in life.existences)}
    edges |= {moment for each in amendments for moment in (each.start_at, each.until)}
    changed = [*rivals, *(Span(each.start_at, each.until) for each in amendments if each.kind != "account")]
    for span in sums:
        start, end, state = span.start, span.end, span.state
        # A short span with no view of the Nodes, volumes or load balancers is estimated from its neighbours.
        may_be_bridged = span.seconds <= max_gap and not (
            state.nodes_were_compared and all(meter.is_known_in(state) for meter in PROVISIONED)
        )
        if (
            not may_be_bridged
            and any(each.start <= start and end <= each.end for each in life.existences)
            and not any(start < moment < end for moment in edges)
            and not any(other.overlaps(start, end) for other in changed)
            and not any(_overrides_later_record(each, span) for each in amendments)
        ):
            account = state.setting.account
            yield BilledSpan(start, end, state, account, "recorded", "measured", track.uid, track.of_format_1)


def _overrides_later_record(amendment: Amendment, span: StateSpan) -> bool:
    since = max(amendment.start_at, amendment.made_at)
    return amendment.account not in (None, span.state.setting.account) and span.overlaps(
        since, amendment.until
    )
