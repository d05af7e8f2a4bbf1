"""Fill the fleet from a live management cluster, starting and stopping guests as clusters come and go."""

import asyncio
import contextlib
import hashlib

import msgspec
import structlog
from attrs import Factory, frozen

from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.feed import FIRST_TRY_SECONDS
from exporter.sources.live.guest_access import GuestAccess
from exporter.sources.live.guest_link import GuestLink
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.pacing import Backoff

log = structlog.get_logger()

# Gathers a burst of changes into one pass over the clusters.
_RECONCILE_PAUSE = 0.05
_EXPIRE_EVERY = 60


@frozen
class Extras:
    """What is read beside the API servers' objects, and how guests are reached."""

    access: GuestAccess = Factory(GuestAccess)
    kubelets: KubeletPoller | None = None
    identify_management: bool = False


class LiveSource:
    def __init__(self, fleet: Fleet, endpoint: Endpoint, extras: Extras, *, once: bool = False) -> None:
        self._fleet = fleet
        self._endpoint = endpoint
        self._extras = extras
        self._reader = Reader(fleet.settings, once=once)
        self._links: dict[str, GuestLink] = {}
        self._guest_tasks: dict[str, asyncio.Task[None]] = {}
        self._plane_tasks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Keep the fleet current until cancelled."""
        fleet, reader = self._fleet, self._reader
        changed = asyncio.Event()
        fleet.on_roster_change = changed.set
        async with Api(self._endpoint) as api, asyncio.TaskGroup() as tasks:
            for namespace, store in fleet.scoped_roster_stores():
                tasks.create_task(reader.follow(api, store, namespace))
            tasks.create_task(reader.follow(api, fleet.size_store))
            tasks.create_task(self._mark_ready())
            tasks.create_task(self._expire_oom_kills())
            if self._extras.identify_management:
                tasks.create_task(self._identify(api))
            while True:
                changed.clear()
                self._reconcile(api, tasks)
                await changed.wait()
                await asyncio.sleep(_RECONCILE_PAUSE)

    async def read_once(self) -> None:
        """Return when everything has been listed or has failed."""
        running = asyncio.create_task(self.run())
        try:
            await self._wait_for_management(running)
            if failure := self._fleet.size_store.failure:
                log.warning("cannot read the ConfigMap of instance sizes", **failure._asdict())
            while not (self._fleet.guests_tried and self._fleet.workloads_tried):
                await _pause(running)
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def _wait_for_management(self, running: asyncio.Task[None]) -> None:
        while not self._fleet.listed:
            for store in self._fleet.roster_stores():
                if store.tried and (failure := store.failure):
                    what = f"{store.kind.plural} at {self._endpoint.server}"
                    hint = "; is HyperShift installed there?" if failure.reason == "not_found" else ""
                    raise InputError(f"cannot list {what}: {failure.message}{hint}")
            await _pause(running)

    def _reconcile(self, api: Api, tasks: asyncio.TaskGroup) -> None:
        fleet, extras = self._fleet, self._extras
        clusters = {cluster.key: cluster for cluster in fleet.own_clusters() if fleet.settings.read_guests}
        for key in self._links.keys() - clusters.keys():
            del self._links[key]
            self._guest_tasks.pop(key).cancel()
            fleet.remove_guest(key)
        for key, cluster in clusters.items():
            if key in self._links:
                self._links[key].update(cluster)
            else:
                link = GuestLink(
                    cluster, fleet.add_guest(cluster), api, self._reader, extras.access, extras.kubelets
                )
                self._links[key] = link
                self._guest_tasks[key] = tasks.create_task(link.run())

        namespaces = fleet.workload_namespaces()
        for namespace in self._plane_tasks.keys() - namespaces:
            self._plane_tasks.pop(namespace).cancel()
            fleet.remove_management_plane(namespace)
        for namespace in namespaces - self._plane_tasks.keys():
            plane = fleet.add_management_plane(namespace)
            self._plane_tasks[namespace] = tasks.create_task(self._reader.follow_plane(api, plane, namespace))

    async def _mark_ready(self) -> None:
        fleet = self._fleet
        while not fleet.guests_tried:
            await asyncio.sleep(_RECONCILE_PAUSE)
        # Workloads are worth a short wait, but a slow guest's pods must not keep the bills from being scraped.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FIRST_TRY_SECONDS):
                while not fleet.workloads_tried:
                    await asyncio.sleep(_RECONCILE_PAUSE)
        fleet.ready = True
        log.info("ready", clusters=len(fleet.own_clusters()))

    async def _expire_oom_kills(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRE_EVERY)
            for plane in self._fleet.planes():
                plane.expire()

    async def _identify(self, api: Api) -> None:
        """Name the management cluster for the ledger. Its address won't do: in a pod, all clusters have the same."""
        backoff = Backoff(self._reader.longest_backoff)
        while self._fleet.management_id is None:
            try:
                body = await api.get("/api/v1/namespaces/kube-system", deadline=FIRST_TRY_SECONDS)
                self._fleet.management_id = msgspec.json.decode(body, type=_Namespace).metadata.uid
            except (ApiError, msgspec.DecodeError) as error:
                if isinstance(error, ApiError) and error.reason not in ("forbidden", "not_found"):
                    await asyncio.sleep(backoff.next())
                    continue
                log.info("the ledger will know the management cluster by its address and CA", why=str(error))
                trusted = sorted(self._endpoint.tls.get_ca_certs(binary_form=True))
                digest = hashlib.sha256(b"".join([self._endpoint.server.encode(), *trusted]))
                self._fleet.management_id = digest.hexdigest()[:32]


class _Uid(msgspec.Struct):
    uid: str


class _Namespace(msgspec.Struct):
    metadata: _Uid


async def _pause(running: asyncio.Task[None]) -> None:
    await asyncio.wait([running], timeout=_RECONCILE_PAUSE)
    if running.done():
        running.result()
