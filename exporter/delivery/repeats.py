"""Notices a change of the price file or of an account after which sent units would be taken for unsent."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from exporter.delivery.dues import Units
from exporter.delivery.plan import Arrangement, Outlet
from exporter.ledger import outbox
from exporter.ledger.outbox import INVOICE, Progress, Total, TotalKey
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.usage.records import Records


def _advice(period: Period) -> str:
    return (
        f"undo that until {period} has been delivered in full, and then set its deliver.from to {period.next}"
    )


def of_renaming(outlet: Outlet, since: str, totals: Mapping[TotalKey, Total]) -> str | None:
    """`totals` are one account's."""
    definitions = {each.name: each.definition for each in outlet.dimensions} or {INVOICE: INVOICE}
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
        f"no longer says, and would be billed again; {_advice(Period.parse(key.period))}"
    )


def of_new_dimension(outlet: Outlet, period: Period, known: Mapping[str, Total], due: Units) -> str | None:
    """One with a `match` may take over usage that went out as another."""
    for new in outlet.dimensions:
        if due[new.name] and known[new.name].definition != new.definition:
            for old in outlet.dimensions:
                if old.meter is new.meter and due[old.name] < min(known[old.name].sent, known[old.name].due):
                    return (
                        f"the new dimension {new.name} takes usage of {period} that went out as {old.name}, "
                        f"which would be billed again; {_advice(period)}"
                    )
    return None


class Reassignments:
    """An amendment can give an account time that its customer has paid for under another account's name."""

    def __init__(self, records: Records, progress: Mapping[str, Progress]) -> None:
        self._records, self._progress = records, progress
        self._accounts: dict[Outlet, defaultdict[str, set[str]]] = {}  # by payer
        self._given = defaultdict[str, list[tuple[int, int, int]]](list)
        for amendment in (each for key in list(records.amendments) for each in records.in_force(key)):
            if amendment.account is not None:
                self._given[amendment.account].append((amendment.id, amendment.start_at, amendment.until))

    def trouble(self, arrangement: Arrangement, since: str) -> str | None:
        first = Period.parse(since).start
        for number, start, end in self._given.get(arrangement.account, ()):
            for other in self._others(arrangement):
                if max(start, first, Period.parse(other.since).start) < min(end, other.planned_until):
                    until = format_time(other.planned_until)
                    return (
                        f"its customer was billed as {other.account!r} until {until}, and amendment {number} would "
                        f"bill some of that time again; revoke it, and give the account only the time from {until}"
                    )
        return None

    def _others(self, arrangement: Arrangement) -> list[Progress]:
        outlet = arrangement.outlet
        if outlet not in self._accounts:
            self._accounts[outlet] = defaultdict(set)
            for route in outbox.read_routes(self._records.connection):
                with suppress(ValueError):  # It is a customer of another kind of destination.
                    self._accounts[outlet][outlet.adapter.payer(json.loads(route.customer))].add(
                        route.account
                    )
        names = self._accounts[outlet][outlet.adapter.payer(arrangement.customer)] - {arrangement.account}
        return [self._progress[name] for name in sorted(names)]
