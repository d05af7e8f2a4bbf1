"""Write what `--from` reads, from a live management cluster and its guests.

It saves the lists that the live source's own feeds ask for. They page, retry and enforce limits as they do for
`audit`, so a dump knows just what `audit` would.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog

from exporter.errors import InputError
from exporter.faults import log_fault
from exporter.fleet.inventory import Inventory
from exporter.fleet.settings import Settings
from exporter.fleet.store import Failure, Store
from exporter.model.clusters import HostedCluster
from exporter.model.kinds import HOLDER_KINDS, OWNER_KINDS, SIZES_NAMESPACE, Kind
from exporter.sources.decode.codec import codecs
from exporter.sources.dump import layout, notes
from exporter.sources.dump.redaction import Redactor
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.guest import (
    GuestAccess,
    credentials_failure,
    endpoint_from,
    fetch_kubeconfig,
)
from exporter.sources.live.credentials.kubeconfig import KubeconfigError
from exporter.sources.live.reader import Reader

log = structlog.get_logger()

_GUESTS_AT_ONCE = 32
_POLL_SECONDS = 0.05
_WORKLOAD_KINDS = (*HOLDER_KINDS, *OWNER_KINDS, Kind.Namespace)


class _Page(msgspec.Struct):
    items: list[dict[str, Any]] | None


class _ListFile:
    """A typed list, so that an empty one still makes its kind known. It has one object on each line."""

    def __init__(self, path: Path, kind: Kind, redactor: Redactor) -> None:
        self.path = path
        self._kind = kind
        self._redactor = redactor
        self._separator = b""

    def start(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(
            f'{{"apiVersion":"{self._kind.api_version}","kind":"{self._kind.name}List","items":['
        )
        self._separator = b"\n"

    def add_page(self, body: bytearray) -> None:
        with self.path.open("ab") as file:
            for item in msgspec.json.decode(body, type=_Page).items or ():
                file.write(self._separator + msgspec.json.encode(self._redactor.redact(item)))
                self._separator = b",\n"

    def finish(self) -> None:
        with self.path.open("ab") as file:
            file.write(b"\n]}\n")


class RecordingApi(Api):
    def __init__(self, endpoint: Endpoint, folder: Path, redactors: Mapping[Kind, Redactor]) -> None:
        super().__init__(endpoint)
        self._folder = folder
        self._redactors = redactors
        self._files: dict[tuple[str, str], _ListFile] = {}  # by the list's newest path and field selector
        self._newest_paths: dict[str, str] = {}  # by the path of any version
        self._disk_error: OSError | None = None

    def record(self, kinds: Iterable[Kind], namespace: str = "") -> None:
        """Save these lists when they are asked for. No other reply, such as a Secret, is ever saved."""
        folder = self._folder / "namespaces" / namespace if namespace else self._folder
        for kind in kinds:
            paths = kind.paths(namespace)
            self._newest_paths |= dict.fromkeys(paths, paths[0])
            self._files[_address(kind, namespace)] = _ListFile(
                folder / f"{kind.plural}.json", kind, self._redactors[kind]
            )

    async def get(self, path: str, query: Mapping[str, str] | None = None, **options: Any) -> bytearray:
        body = await super().get(path, query, **options)
        if file := self._files.get(
            (self._newest_paths.get(path, ""), (query or {}).get("fieldSelector", ""))
        ):
            try:
                if "continue" not in (query or {}):
                    file.start()
                file.add_page(body)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                raise ApiError("garbled", "a reply is not a list of objects") from None
            except OSError as error:
                self._disk_error = error  # A feed would take it for the server's fault.
                raise ApiError("internal", "the dump cannot be written") from None
        return body

    def finish(self, stores: Iterable[tuple[str, Store[Any]]]) -> list[notes.Gap]:
        """Keep the files of the lists that were read to their end. Each store comes with its namespace."""
        if self._disk_error:
            raise self._disk_error
        gaps = []
        for namespace, store in stores:
            if store.confirmed_at is None and store.unused:
                continue
            if store.confirmed_at is None or store.crd_absent:
                failure = store.failure or Failure(notes.NO_CRD if store.crd_absent else "internal", "")
                gaps.append(notes.Gap(store.kind.name, failure.reason, failure.message, namespace))
            else:
                self._files.pop(_address(store.kind, namespace)).finish()
        for file in self._files.values():
            file.path.unlink(missing_ok=True)
        return gaps


def _address(kind: Kind, namespace: str) -> tuple[str, str]:
    return kind.paths(namespace)[0], kind.field_selector(namespace)


class Capture:
    def __init__(self, settings: Settings, access: GuestAccess, folder: Path) -> None:
        self.clusters = 0
        self.incomplete: set[str] = set()  # the API servers of which something is unknown
        self._inventory = Inventory(settings, {}, time.time)
        self._reader = Reader(settings, once=True)
        self._access = access
        self._folder = folder
        self._guest_places = asyncio.Semaphore(_GUESTS_AT_ONCE)
        self._redactors = {
            kind: Redactor(kind, codec.shape, settings) for kind, codec in codecs(settings).items()
        }

    async def run(self, endpoint: Endpoint) -> None:
        inventory = self._inventory
        api = RecordingApi(endpoint, self._folder, self._redactors)
        async with api:
            stores = await self._read_roster(api)
            self.clusters = len(inventory.roster.clusters)
            clusters = inventory.own_clusters() if inventory.settings.read_guests else []
            await _all([self._read_planes(api), *(self._capture_guest(api, cluster) for cluster in clusters)])
        for namespace, plane in inventory.management_planes.items():
            stores += [(namespace, store) for store in plane.stores.values()]
        self._save_gaps(self._folder, "management", api.finish(stores))

    async def _read_roster(self, api: RecordingApi) -> list[tuple[str, Store[Any]]]:
        stores = [*self._inventory.scoped_roster_stores(), (SIZES_NAMESPACE, self._inventory.size_store)]
        for namespace, store in stores:
            api.record([store.kind], namespace)
        await _all(self._reader.follow(api, store, namespace) for namespace, store in stores)
        for store in self._inventory.roster_stores():
            if store.failure:
                api.finish([])  # It raises if the disk was at fault.
                what = f"{store.kind.plural} at {api.endpoint.server}"
                raise InputError(f"cannot list {what}: {store.failure.message}")
        return stores

    async def _read_planes(self, api: RecordingApi) -> None:
        async def read(namespace: str) -> None:
            plane = self._inventory.add_management_plane(namespace)
            api.record(_WORKLOAD_KINDS, namespace)
            await _until_tried(self._reader.follow_plane(api, plane, namespace), plane.stores.values)

        await _all(map(read, self._inventory.workload_namespaces()))

    async def _capture_guest(self, management: Api, cluster: HostedCluster) -> None:
        name, folder = cluster.full_name, self._folder / layout.guest_folder(cluster)
        async with self._guest_places:
            try:
                kubeconfig = await fetch_kubeconfig(management, cluster, self._access)
                endpoint = endpoint_from(kubeconfig, cluster, self._access)
            except (KubeconfigError, ApiError) as error:
                gaps = [notes.Gap(notes.CREDENTIALS, *credentials_failure(error))]
            except Exception as fault:  # What one tenant wrote must not cost the others their dump.
                gaps = [notes.Gap(notes.CREDENTIALS, "internal", log_fault(fault, cluster=name))]
            else:
                gaps = await self._read_guest(RecordingApi(endpoint, folder, self._redactors), cluster)
        self._save_gaps(folder, name, gaps)

    async def _read_guest(self, api: RecordingApi, cluster: HostedCluster) -> list[notes.Gap]:
        guest = self._inventory.add_guest(cluster)
        api.record([Kind.Node, Kind.NodeClaim, *_WORKLOAD_KINDS])
        async with api:
            await _all([self._reader.follow(api, guest.nodes), self._reader.follow(api, guest.claims)])
            if guest.plane:
                await _until_tried(self._reader.follow_plane(api, guest.plane), guest.stores)
        gaps = api.finish(("", store) for store in guest.stores())
        self._inventory.remove_guest(cluster.key)
        return gaps

    def _save_gaps(self, folder: Path, server: str, gaps: list[notes.Gap]) -> None:
        if gaps:
            folder.mkdir(exist_ok=True)
            notes.write_notes(folder / "gaps.json", gaps)
        if unknown := [gap for gap in gaps if gap.reason != notes.NO_CRD]:
            self.incomplete.add(server)
            log.warning(
                "the dump records these as unknown",
                cluster=server,
                kinds=sorted({"all" if gap.of == notes.CREDENTIALS else gap.of for gap in unknown}),
                errors=sorted({gap.message for gap in unknown}),
            )


async def _all(work: Iterable[Coroutine[None, None, None]]) -> None:
    """The first failure stops the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for coroutine in work:
                tasks.create_task(coroutine)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _until_tried(
    following: Coroutine[None, None, None], stores: Callable[[], Iterable[Store[Any]]]
) -> None:
    """A plane is followed until it is cancelled, and gains stores as its pods turn out to need them."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(following)
        while not all(store.tried for store in stores()):
            await asyncio.sleep(_POLL_SECONDS)
        task.cancel()
