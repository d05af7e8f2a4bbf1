"""Which of the fleet's clusters and workloads a viewer sees."""

import time
from functools import partial
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from exporter.fleet.fleet import Fleet
from exporter.metering.readings import account_of
from exporter.model.accounts import STAFF, Viewer
from exporter.model.clusters import HostedCluster
from exporter.web.errors import RequestError, wrong
from exporter.web.ledger_reader import LedgerReader

if TYPE_CHECKING:
    from sqlalchemy import Connection


@frozen
class LiveScope:
    viewer: Viewer = STAFF
    # The IDs of the clusters that an amendment gave to another account, whatever their label says.
    moved_away: frozenset[str] = frozenset()

    @classmethod
    async def of(cls, viewer: Viewer, ledger: LedgerReader | None) -> "LiveScope":
        if viewer.is_staff or not ledger:
            return cls(viewer)
        return cls(viewer, await ledger.read(partial(_moved_away, viewer), check=False))

    def as_shown(self, cluster: HostedCluster) -> HostedCluster:
        """The cluster without its namespace, unless that is the viewer's account: it may name another customer."""
        return cluster if self.viewer.sees(cluster.namespace) else evolve(cluster, namespace="")

    def has(self, cluster: HostedCluster, reference: str | None = None) -> bool:
        """Whether the viewer sees the cluster, and `reference`, if given, is its ID or name."""
        is_own = self.viewer.sees(account_of(cluster)) and cluster.id not in self.moved_away
        return is_own and (reference is None or reference in self.as_shown(cluster).aliases)


def _moved_away(viewer: Viewer, connection: "Connection") -> frozenset[str]:
    from exporter.usage.records import Records  # It loads SQLAlchemy.

    records = Records(connection, int(time.time()))
    payers = {key: records.amended_account(key) for key in list(records.amendments)}
    return frozenset(key for key, account in payers.items() if account and not viewer.sees(account))


def no_such_cluster(fleet: Fleet, reference: str) -> RequestError:
    shard = fleet.settings.shard
    where = f"shard {shard}" if shard.count > 1 else "this exporter"
    return wrong("cluster", f"{where} has no cluster with the name or ID {reference!r}")
