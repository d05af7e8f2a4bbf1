"""What is known of one hosted cluster's own API server."""

from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from exporter.billing.bill import GuestView
from exporter.fleet.plane import Plane
from exporter.fleet.store import Failure, Origin, Store
from exporter.model.clusters import Node, NodeClaim
from exporter.model.kinds import Kind
from exporter.pressure.evaluate import NodePressure

Record = TypeVar("Record")


class Guest:
    def __init__(self, origin: Origin, plane: Plane | None) -> None:
        self.origin = origin
        self.nodes: Store[Node] = Store(Kind.Node, origin)
        self.claims: Store[NodeClaim] = Store(Kind.NodeClaim, origin)
        self.plane = plane
        self.pressure: dict[str, NodePressure] = {}  # by node
        self.credentials_failure: Failure | None = None
        self.waited_enough = False

    @property
    def tried(self) -> bool:
        return self.waited_enough or (self.nodes.tried and self.claims.tried)

    def stores(self) -> Iterator[Store[Any]]:
        yield self.nodes
        yield self.claims
        if self.plane:
            yield from self.plane.stores.values()

    def revision(self, now: float) -> Hashable:
        """Changes whenever `view` would."""
        nodes, claims = self.nodes, self.claims
        return nodes.version, nodes.is_current(now), claims.version, claims.is_current(now), claims.crd_absent

    def view(self, now: float) -> GuestView:
        malformed = any(s.is_current(now) and s.first_malformed() for s in (self.nodes, self.claims))
        return GuestView(
            _complete(self.nodes, now), _complete(self.claims, now), self.claims.crd_absent, malformed
        )

    def trouble(self) -> str | None:
        """Why Nodes or claims may be unknown."""
        for failure in (self.credentials_failure, self.nodes.failure, self.claims.failure):
            if failure:
                return failure.message
        return self.nodes.first_malformed() or self.claims.first_malformed()


def _complete(store: Store[Record], now: float) -> list[Record] | None:
    """All of a kind or nothing, since part of it would give a quietly smaller bill."""
    records = list(store.readable())
    return records if store.is_current(now) and len(records) == len(store.records) else None
