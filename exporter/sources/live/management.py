"""Fill the fleet from a live management cluster, starting and stopping guests as clusters come and go."""

import asyncio
from typing import Any

import msgspec
import structlog

from exporter.errors import InputError
from exporter.fleet.inventory import Inventory
from exporter.fleet.store import Store
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.guest import GuestAccess
from exporter.sources.live.feed import FIRST_TRY_SECONDS
from exporter.sources.live.guest_link import GuestLink
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.supervision import TidyTaskGroup, run_until, wait_at_most
from exporter.sources.pacing import Backoff

log = structlog.get_logger()

# Changes within this many seconds are gathered into one pass over the clusters.
_BURST = 0.05
_EXPIRE_EVERY = 60


class LiveSource:
    def __init__(
        self,
        inventory: Inventory,
        endpoint: Endpoint,
        access: GuestAccess,
        kubelets: KubeletPoller | None = None,
        *,
        identifies: bool = False,
        once: bool = False,
    ) -> None:
        """With `identifies`, also find out the management cluster's ID, which a ledger needs."""
        self._inventory = inventory
        self.endpoint = endpoint
        self._access = access
        self._kubelets = kubelets
        self._identifies = identifies
        self._reader = Reader(inventory.settings, once=once)
        self._links: dict[str, GuestLink] = {}
        self._guest_tasks: dict[str, asyncio.Task[None]] = {}
        self._plane_tasks: dict[str, asyncio.Task[None]] = {}
        self._machine_tasks: dict[Store[Any], asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Keep the fleet current until cancelled."""
        inventory, reader = self._inventory, self._reader
        async with Api(self.endpoint) as api, TidyTaskGroup() as tasks:
            for namespace, store in inventory.scoped_roster_stores():
                tasks.create_task(reader.follow(api, store, namespace))
            tasks.create_task(reader.follow(api, inventory.size_store))
            tasks.create_task(self._mark_ready())
            tasks.create_task(self._expire_oom_kills())
            if self._identifies:
                tasks.create_task(self._identify(api))
            while True:
                self._reconcile(api, tasks)
                await inventory.next_roster(inventory.roster_version)

    async def read_once(self) -> None:
        """Return when everything has been listed or has failed."""
        await run_until(self._await_first_lists(), self.run())
        require_roster(self._inventory, self.endpoint)

    async def _await_first_lists(self) -> None:
        inventory = self._inventory
        await inventory.progress.until(lambda: inventory.listed or _unlisted_store(inventory))
        if _unlisted_store(inventory):
            return
        if failure := inventory.size_store.failure:
            log.warning("cannot read the ConfigMap of instance sizes", **failure._asdict())
        await inventory.progress.until(
            lambda: inventory.witnesses_tried and inventory.workloads_tried, gather_for=_BURST
        )
        failures = {
            store.kind.plural: store.failure for store in inventory.machines.stores.values() if store.failure
        }
        for plural, failure in failures.items():
            log.warning(
                f"cannot read {plural}, so the bills are not checked against them", **failure._asdict()
            )

    def _reconcile(self, api: Api, tasks: TidyTaskGroup) -> None:
        inventory = self._inventory
        clusters = {
            cluster.key: cluster for cluster in inventory.own_clusters() if inventory.settings.read_guests
        }
        for key in self._links.keys() - clusters.keys():
            del self._links[key]
            self._guest_tasks.pop(key).cancel()
            inventory.remove_guest(key)
        for key, cluster in clusters.items():
            if key in self._links:
                self._links[key].update(cluster)
            else:
                link = GuestLink(
                    cluster, inventory.add_guest(cluster), api, self._reader, self._access, self._kubelets
                )
                self._links[key] = link
                self._guest_tasks[key] = tasks.create_task(link.run())

        inventory.machines.follow(inventory.own_clusters())
        for store in self._machine_tasks.keys() - set(inventory.machines.stores.values()):
            self._machine_tasks.pop(store).cancel()
        for (namespace, _), store in inventory.machines.stores.items():
            if store not in self._machine_tasks:
                self._machine_tasks[store] = tasks.create_task(self._reader.follow(api, store, namespace))

        namespaces = inventory.workload_namespaces()
        for namespace in self._plane_tasks.keys() - namespaces:
            self._plane_tasks.pop(namespace).cancel()
            inventory.remove_management_plane(namespace)
        for namespace in namespaces - self._plane_tasks.keys():
            plane = inventory.add_management_plane(namespace)
            self._plane_tasks[namespace] = tasks.create_task(self._reader.follow_plane(api, plane, namespace))

    async def _mark_ready(self) -> None:
        inventory = self._inventory
        await inventory.progress.until(lambda: inventory.witnesses_tried, gather_for=_BURST)
        # Workloads are worth a short wait, but a slow guest's pods must not keep the bills from being scraped.
        tried = inventory.progress.until(lambda: inventory.workloads_tried, gather_for=_BURST)
        await wait_at_most(FIRST_TRY_SECONDS, tried)
        await inventory.progress.until(
            lambda: all(map(inventory.cloud.tried, inventory.own_clusters())), gather_for=_BURST
        )
        inventory.ready = True
        log.info("ready", clusters=len(inventory.own_clusters()))

    async def _expire_oom_kills(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRE_EVERY)
            for plane in self._inventory.planes():
                plane.expire()

    async def _identify(self, api: Api) -> None:
        """Name the management cluster for the ledger. Its address won't do: in a pod, all clusters have the same."""
        backoff = Backoff(self._reader.longest_backoff)
        while self._inventory.management_id is None:
            try:
                body = await api.get("/api/v1/namespaces/kube-system", deadline=FIRST_TRY_SECONDS)
                self._inventory.management_id = msgspec.json.decode(body, type=_Namespace).metadata.uid
            except (ApiError, msgspec.DecodeError) as error:
                if isinstance(error, ApiError) and error.reason not in ("forbidden", "not_found"):
                    await asyncio.sleep(backoff.next())
                    continue
                log.info("the ledger will know the management cluster by its address and CA", why=str(error))
                self._inventory.management_id = self.endpoint.digest()[:32]


def require_roster(inventory: Inventory, endpoint: Endpoint) -> None:
    """Raise InputError unless HostedClusters and NodePools were listed, without which a look is worthless."""
    if (store := _unlisted_store(inventory)) and (failure := store.failure):
        hint = "; is HyperShift installed there?" if failure.reason == "not_found" else ""
        raise InputError(f"cannot list {store.kind.plural} at {endpoint.server}: {failure.message}{hint}")


def _unlisted_store(inventory: Inventory) -> Store[Any] | None:
    return next((store for store in inventory.roster_stores() if store.tried and store.failure), None)


class _Uid(msgspec.Struct):
    uid: str


class _Namespace(msgspec.Struct):
    metadata: _Uid
