"""Compare a bill with the machines that run, set by set, and remember how each machine stands."""

import math
from collections.abc import Iterator, Mapping, Sequence

from attrs import define, evolve

from exporter.counting.balances import Balance, compare, sighting_of
from exporter.counting.join import NodeSets
from exporter.counting.parts import UNATTRIBUTED
from exporter.counting.transitions import Memory
from exporter.counting.workers import Worker
from exporter.model.clusters import HostedCluster
from exporter.model.witnesses import Sighting


@define
class Auditor:
    """Compares machines with their bill, during one computation of that bill."""

    cluster: HostedCluster
    sets: NodeSets | None
    memory: Memory
    now: float
    cloud_listed_at: float
    changes_at: float = math.inf  # when the first transition runs out

    def balance(
        self,
        component: str,
        pool: str,
        workers: Sequence[Worker],
        billed: int | None,
        covered: Mapping[str, int],
        pool_deleting_at: int | None = None,
        *,
        by_claims: bool = True,
    ) -> Balance:
        """Compare one set of machines with its bill. Without `by_claims`, which of them have a claim is unknown."""
        is_unattributed = component == UNATTRIBUTED

        def is_transitional(worker: Worker) -> bool:
            deleting_at = self._deleting_at(worker, pool_deleting_at)
            since = self._in_flux_since(worker, deleting_at, is_unattributed, by_claims)
            return worker.stopped or self._has_time_left(worker, since, leaving=deleting_at is not None)

        running = [worker for worker in workers if worker.has_node or not _is_idle(worker)]
        duplicates = []
        others = self.sets.duplicates if self.sets else {}
        for worker in [worker for worker in running if worker.has_node and worker.name in others]:
            for other in others[worker.name]:
                # A duplicate that stays Ready is a second machine, unless a witness lists it under its own ID.
                if other.ready and not other.instance and not self._has_time_left(other, None):
                    running.append(evolve(other, machine_class=worker.machine_class, cordoned=False))
                else:
                    duplicates.append(other)
        return compare(component, pool, running, duplicates, billed, covered, is_transitional)

    def sightings(
        self,
        balances: Sequence[Balance],
        nodeless: Mapping[str, Sequence[Worker]],
        deleting: Mapping[str, int | None],
    ) -> tuple[Sighting, ...]:
        """Remember and return how each machine stands. `deleting` has the time of each pool's deletion."""
        found, present = [], set()
        for worker, sighting in self._standings(balances, nodeless):
            leaving = self._deleting_at(worker, deleting.get(sighting.pool)) is not None
            past = self.memory.note(sighting, self.now, worker.key, leaving=leaving)
            if worker.has_node:
                past.node_lost_at, past.was_down = None, not worker.ready
            elif past.node_lost_at is None:
                past.node_lost_at = self.now
            past.was_down |= worker.stopped
            present.add(worker.key)
            if not worker.is_duplicate:
                found.append(past.last)
        self.memory.forget_others(present, self.now)
        return tuple(sorted(found, key=lambda sighting: (sighting.provider_id, sighting.node)))

    def _standings(
        self, balances: Sequence[Balance], nodeless: Mapping[str, Sequence[Worker]]
    ) -> Iterator[tuple[Worker, Sighting]]:
        for balance in balances:
            yield from balance.sightings()
        for pool, workers in nodeless.items():
            for worker in filter(_is_idle, workers):
                yield worker, sighting_of(worker, "stopped", worker.machine_class.component, pool)

    def _has_time_left(self, worker: Worker, since: float | None, *, leaving: bool = False) -> bool:
        until = self.memory.transitional_until(worker, since, self.now, leaving=leaving)
        if until > self.now:
            self.changes_at = min(self.changes_at, until)
        return until > self.now

    def _deleting_at(self, worker: Worker, of_pool: int | None) -> int | None:
        times = (worker.deleting_at, of_pool, self.cluster.deleting_at)
        return max((time for time in times if time is not None), default=None)

    def _in_flux_since(
        self, worker: Worker, deleting_at: int | None, is_unattributed: bool, by_claims: bool
    ) -> float | None:
        """When the objects say that the machine's transition began: None if they do not, -inf if it is in none."""
        past, instance = self.memory.machines.get(worker.key), worker.instance
        was_billed = past is not None and past.was_billed
        if worker.has_node and by_claims:
            if deleting_at is None and worker.ready and (is_unattributed or not worker.cordoned):
                return -math.inf
            times = [deleting_at, worker.out_of_service_at]
        else:
            # An interrupted machine loses its Node before any witness knows.
            if past and (past.was_down or self._may_have_ended(worker, past.node_lost_at)):
                return None
            times = [deleting_at, instance.started_at if instance else None]
            if self.sets is None and instance and worker.joined:
                times.append(instance.health_changed_at)
            # Deleting a Node starts no transition.
            was_billed &= deleting_at is not None or not by_claims
        return None if was_billed else max((time for time in times if time is not None), default=None)

    def _may_have_ended(self, worker: Worker, node_lost_at: float | None) -> bool:
        """Whether the instance may have ended since EC2 was last listed, as its Node or Machine has gone."""
        is_cloud_alone = worker.witness == "cloud" and not worker.pool
        return is_cloud_alone and (node_lost_at is None or node_lost_at >= self.cloud_listed_at)


def _is_idle(worker: Worker) -> bool:
    return not (worker.instance and worker.instance.running)
