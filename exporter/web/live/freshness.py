"""How far the live pages can be trusted at this moment."""

import time

from attrs import frozen

from exporter.fleet.fleet import Fleet
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.model.shard import Shard
from exporter.web.errors import RequestError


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


def current_notes(fleet: Fleet) -> list[str]:
    """The notes for an answer of the API. This raises a 503 for a stale fleet, whose figures would look current."""
    freshness = Freshness.of(fleet)
    cause = f" ({freshness.failure})" if freshness.failure else ""
    if not freshness.listed:
        raise RequestError(503, f"the management cluster has not been listed yet{cause}")
    if freshness.stale_for is not None:
        raise RequestError(503, f"the management cluster has not answered for {freshness.stale_for} s{cause}")
    return [f"these are only the clusters of shard {freshness.shard}"] if freshness.shard.count > 1 else []


def awaited(fleet: Fleet) -> str | None:
    """What the process waits for before it is ready."""
    if fleet.ready:
        return None
    return "each guest to be tried" if fleet.listed else "the management cluster to be listed"
