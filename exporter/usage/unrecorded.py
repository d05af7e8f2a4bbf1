"""Clusters whose record has stopped although nobody saw them go, as when their shard is down."""

from collections.abc import Collection
from typing import NamedTuple

from exporter.model.accounts import ALL_ACCOUNTS, Accounts
from exporter.model.period import Period
from exporter.model.spans import FOREVER
from exporter.usage.records import Records


class Unrecorded(NamedTuple):
    since: int
    subject: str
    id: str
    accounts: Collection[str]  # all that it may have belonged to


def unrecorded_clusters(
    records: Records, period: Period, longer_than: int, accounts: Accounts = ALL_ACCOUNTS
) -> list[Unrecorded]:
    """The longest silent first. A running month counts them only up to their last record, with no exception."""
    before = min(period.end, records.now - longer_than)
    return sorted(
        Unrecorded(life.last_seen_at, life.subject, life.id, records.accounts_of([life.id]))
        for life in records.lives(accounts=accounts)
        if life.end == FOREVER and life.last_seen_at < before and not life.only_imported
    )
