"""How far the live pages can be trusted at this moment."""

import time

from attrs import frozen

from exporter.fleet.fleet import Fleet
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.model.shard import Shard


@frozen
class Freshness:
    listed: bool
    stale_for: int | None  # seconds since the management cluster last answered, if that is too long ago
    failure: str  # why it does not answer
    is_dump: bool
    shard: Shard

    @classmethod
    def of(cls, fleet: Fleet) -> "Freshness":
        now, confirmed_at = time.monotonic(), fleet.confirmed_at
        failures = (store.failure.message for store in fleet.roster_stores() if store.failure)
        return cls(
            listed=fleet.listed,
            stale_for=None if confirmed_at is None or fleet.management_up(now) else int(now - confirmed_at),
            failure=next(failures, ""),
            is_dump=fleet.management_id == DUMP_MANAGEMENT_ID,
            shard=fleet.settings.shard,
        )


def awaited(fleet: Fleet) -> str | None:
    """What the process waits for before it is ready."""
    if fleet.ready:
        return None
    return "each guest to be tried" if fleet.listed else "the management cluster to be listed"
