"""Finds the cluster that a user means by an ID, NAME or NAMESPACE/NAME."""

from exporter.errors import OptionError
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import timelines
from exporter.usage.records import Records


def find_cluster(records: Records, reference: str, start: int, end: int, account: str | None = None) -> str:
    """Return the cluster's ID. Of several with that name, choose the one that existed between `start` and `end`.

    With an `account`, other customers' clusters neither make a name ambiguous nor show in an error.
    """
    search = _by_any_name if records.viewer.is_staff else _by_own_name
    matches = search(records, reference, start, end, account)
    if not matches:
        owner = "the ledger" if account is None else f"the account {account!r}"
        raise OptionError(f"{owner} has no cluster with the name or ID {reference!r}", "cluster")
    if len(matches) > 1:
        choices = ", ".join(
            f"{lifetime.id} ({lifetime.subject})" if account is None else lifetime.id for lifetime in matches
        )
        message = f"{reference!r} names {len(matches)} clusters; give one of the IDs: {choices}"
        raise OptionError(message, "cluster")
    return matches[0].id


def _by_any_name(
    records: Records, reference: str, start: int, end: int, account: str | None
) -> list[Lifetime]:
    candidates = records.clusters_of(records.viewer.scope(account))
    if reference in candidates:
        return [records.lifetime(reference)]
    matches = [
        records.lifetime(key)
        for key in candidates
        if any(reference in (held.name, f"{held.namespace}/{held.name}") for held in records.objects[key])
    ]
    return [lifetime for lifetime in matches if lifetime.overlaps(start, end)] or matches


def _by_own_name(
    records: Records, reference: str, start: int, end: int, account: str | None
) -> list[Lifetime]:
    """Match only the names in the customer's own time, so that it cannot probe another's names for the same ID."""
    scope = records.viewer.scope(account)
    own = [
        timeline.lifetime
        for window in records.windows(start, end)
        for timeline in timelines(records, window, scope)
    ]
    by_id = {
        lifetime.id: lifetime
        for lifetime in own
        if reference in (lifetime.id, lifetime.name, lifetime.subject)
    }
    return [by_id[reference]] if reference in by_id else list(by_id.values())
