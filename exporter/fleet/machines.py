"""Cluster API's Machines and their infrastructure objects, by the cluster that they belong to."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import partial

from attrs import evolve

from exporter.fleet.settings import Settings
from exporter.fleet.store import Origin, Store
from exporter.model.clusters import HostedCluster
from exporter.model.kinds import INFRASTRUCTURE_KINDS, Kind
from exporter.model.witnesses import Instance

Source = tuple[str, Kind]  # a namespace, empty for all, and a kind


class MachineWitness:
    def __init__(self, origin: Origin, settings: Settings) -> None:
        self.stores: dict[Source, Store[Instance]] = {}
        self._origin = origin
        self._is_on = settings.read_machines
        self._by_namespace = bool(settings.namespaces or settings.clusters)
        self._records: dict[Source, dict[str, Instance]] = {}  # by the objects' own namespace, and their name
        self._versions = Counter[str]()

    def sources_of(self, cluster: HostedCluster) -> tuple[Source, ...]:
        """The stores that a cluster needs: Machines, then its platform's kind. Empty if the platform has no kind."""
        kind = INFRASTRUCTURE_KINDS.get(cluster.platform)
        scope = cluster.control_plane_namespace if self._by_namespace else ""
        return ((scope, Kind.Machine), (scope, kind)) if kind and self._is_on else ()

    def follow(self, clusters: Iterable[HostedCluster]) -> None:
        """Keep just the stores that these clusters need. Whoever feeds the stores must follow suit."""
        wanted = {source for cluster in clusters for source in self.sources_of(cluster)}
        for source in self.stores.keys() - wanted:
            self.stores[source].replace({})
            self.stores.pop(source).account.close()
        for source in wanted - self.stores.keys():
            self.stores[source] = Store(source[1], self._origin, partial(self._apply, source[1]))

    def tried(self, cluster: HostedCluster) -> bool:
        stores = map(self.stores.get, self.sources_of(cluster))
        return all(store and (store.tried or store.failure) for store in stores)

    def revision(self, cluster: HostedCluster, now: float) -> Hashable:
        """Changes whenever `view` would."""
        return self._versions[cluster.control_plane_namespace], self._known(cluster, now)

    def view(self, cluster: HostedCluster, now: float) -> list[Instance] | None:
        """All of the cluster's Machines, or None if any is unknown, since a part would give a smaller bill."""
        known, namespace = self._known(cluster, now), cluster.control_plane_namespace
        if Kind.Machine not in known:
            return None
        machines = self._records.get((namespace, Kind.Machine), {}).values()
        if any(machine.problem for machine in machines):
            return None
        details = self._records.get((namespace, known[-1]), {}) if len(known) > 1 else None
        found = []
        for machine in machines:
            detail = details.get(machine.infrastructure) if details else None
            if detail and not detail.problem:
                machine = machine.corrected_by(detail)
            elif details is not None and not detail and machine.deleting_at is not None:
                machine = evolve(machine, running=False)  # That object is deleted once the machine ends.
            if machine.pool.partition("/")[0] in ("", cluster.namespace):
                found.append(machine)
        return found

    def _known(self, cluster: HostedCluster, now: float) -> tuple[Kind, ...]:
        stores = filter(None, map(self.stores.get, self.sources_of(cluster)))
        return tuple([store.kind for store in stores if store.is_current(now) and not store.crd_absent])

    def _apply(self, kind: Kind, old: object, new: object) -> None:
        if isinstance(new, Instance):
            self._records.setdefault((new.namespace, kind), {})[new.name] = new
            self._versions[new.namespace] += 1
        elif isinstance(old, Instance):
            records = self._records[old.namespace, kind]
            del records[old.name]
            self._versions[old.namespace] += 1
            if not records:
                del self._records[old.namespace, kind]
