"""When a cluster was one account's, and under which account's name that time was recorded."""

from collections.abc import Sequence

from exporter.metering.states import Provisioned
from exporter.model.machines import Machine
from exporter.model.spans import Span
from exporter.usage.billed import BilledSpan


class Tenure(Span, frozen=True, gc=False):
    recorded_as: str  # differs from the account that pays if an amendment moved this time
    is_own: bool
    is_amended: bool  # in its quantities
    has_bill: bool = True  # False where nothing was recorded, estimated or amended


def tenures_of(spans: Sequence[BilledSpan], account: str) -> list[Tenure]:
    """`spans` are those of all the accounts that paid for the cluster."""
    runs: list[tuple[int, tuple[str, bool, bool, bool]]] = []
    ends: list[int] = []
    for span in spans:
        recorded_as = span.state.setting.account if span.amendments else span.account
        facts = recorded_as, span.account == account, span.amended, _has_bill(span)
        if runs and ends[-1] == span.start and runs[-1][1] == facts:
            ends[-1] = span.end
        else:
            runs.append((span.start, facts))
            ends.append(span.end)
    return [Tenure(start, end, *facts) for (start, facts), end in zip(runs, ends, strict=True)]


def _has_bill(span: BilledSpan) -> bool:
    return span.source is not None or any(
        count and isinstance(item, Machine | Provisioned) for item, count in span.state.counts
    )
