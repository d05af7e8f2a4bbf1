"""Notices changes to the price file or to an account that would make sent units look unsent."""

from collections import defaultdict
from collections.abc import Mapping

from exporter.delivery.config import Outlet
from exporter.delivery.dues import Units
from exporter.invoicing.collection import balances
from exporter.ledger.amendments import Amendment
from exporter.ledger.outbox import INVOICE, Progress, Total, TotalKey
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.model.times import format_time
from exporter.usage.records import Records

_ADVICE = (
    "undo that, and add the change to its `deliver` as a second entry, `from` a month that has not begun"
)


def renaming_trouble(outlet: Outlet, since: str, totals: Mapping[TotalKey, Total]) -> str | None:
    """Say why delivery must stop if one account's `totals` went out under another destination or dimension."""
    definitions = {dimension.name: dimension.definition for dimension in outlet.dimensions}
    definitions = definitions or {INVOICE: INVOICE}
    changed = [
        key
        for key, total in totals.items()
        if total.sent
        and key.period >= since
        and (key.destination != outlet.name or definitions.get(key.dimension) != total.definition)
    ]
    if not changed:
        return None
    key = max(changed)
    return (
        f"{key.period} went to {key.destination} as {key.dimension} ({totals[key].definition}), which the price file "
        f"no longer says, and would be billed again; {_ADVICE}"
    )


def new_dimension_trouble(
    outlet: Outlet, period: Period, known: Mapping[str, Total], due: Units
) -> str | None:
    """Say why delivery must stop if a new dimension takes over usage that was sent under another."""
    for new in outlet.dimensions:
        if due[new.name] and known[new.name].definition != new.definition:
            for old in outlet.dimensions:
                if old.meter is new.meter and due[old.name] < min(known[old.name].sent, known[old.name].due):
                    return (
                        f"the new dimension {new.name} takes usage of {period} that went out as {old.name}, "
                        f"which would be billed again; {_ADVICE}"
                    )
    return None


class Reassignments:
    """Finds amendments that give an account time which another account has paid for.

    The account that paid gets its excess or its credit note only while it is in the price file.
    """

    def __init__(
        self, records: Records, left: Mapping[str, Progress], totals: Mapping[str, Mapping[TotalKey, Total]]
    ) -> None:
        self._paid = defaultdict[str, list[tuple[int, str, Span]]](list)  # by the receiving account
        amendments = (amendment for key in list(records.amendments) for amendment in records.in_force(key))
        for amendment in amendments if left else ():
            if amendment.account is not None:
                for other in sorted(records.accounts_of([amendment.cluster_id]) & left.keys()):
                    if time := _still_paid(amendment, left[other], totals[other]):
                        self._paid[amendment.account].append((amendment.id, other, time))

    def trouble(self, account: str, since: int) -> str | None:
        for number, other, time in self._paid.get(account, ()):
            if time.end > since:
                return (
                    f"amendment {number} gives it time that {other!r} has paid for. If they are one customer, revoke "
                    f"it and amend only from {format_time(time.end)}; if not, keep {other!r} in the price file"
                )
        return None


def _still_paid(amendment: Amendment, progress: Progress, totals: Mapping[TotalKey, Total]) -> Span | None:
    sent = [(key, Period.parse(key.period), total) for key, total in totals.items() if total.sent]
    if not sent:
        return None
    until = max(month.end if key.dimension == INVOICE else total.due_until for key, month, total in sent)
    has_excess = any(balance.excess for balance in balances(totals))
    if amendment.made_at < min(until, progress.planned_until) and not has_excess:
        return None  # Later deliveries took the amendment into account.
    start, end = (
        max(amendment.start_at, min(month.start for _, month, _ in sent)),
        min(amendment.until, until),
    )
    return Span(start, end) if start < end else None
