"""Write what `--from` reads, from a live management cluster and its guests.

It saves the lists that the live source's own feeds ask for. They page, retry and enforce limits as they do for
`audit`, so a dump knows just what `audit` would.
"""

import asyncio
import time
from collections.abc import Coroutine, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import structlog

from exporter.faults import log_fault
from exporter.fleet.inventory import Inventory
from exporter.fleet.settings import Settings
from exporter.fleet.store import Failure, Store
from exporter.model.clusters import HostedCluster
from exporter.model.kinds import HOLDER_KINDS, OWNER_KINDS, SIZES_NAMESPACE, Kind
from exporter.sources.decode.codec import codecs
from exporter.sources.dump import layout
from exporter.sources.dump.contents import CREDENTIALS, NO_CRD, Gap, write_notes
from exporter.sources.dump.redaction import Redactor
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.guest import (
    GuestAccess,
    credentials_failure,
    endpoint_from,
    fetch_kubeconfig,
)
from exporter.sources.live.credentials.kubeconfig import KubeconfigError
from exporter.sources.live.management import require_roster
from exporter.sources.live.reader import Reader
from exporter.sources.live.supervision import run_until

log = structlog.get_logger()

_GUESTS_AT_ONCE = 32
_WORKLOAD_KINDS = (*HOLDER_KINDS, *OWNER_KINDS, Kind.Namespace)


class _Page(msgspec.Struct):
    items: list[dict[str, Any]] | None


class _ListFile:
    """Writes one kind as a typed list, one object to a line. Even an empty one shows that the kind was read."""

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
        self._files: dict[tuple[str, str], _ListFile] = {}  # by each version's path, and the field selector
        self._disk_error: OSError | None = None

    def record(self, kinds: Iterable[Kind], namespace: str = "") -> None:
        """Save these lists when they are asked for. No other reply, such as a Secret, is ever saved."""
        folder = self._folder / "namespaces" / namespace if namespace else self._folder
        for kind in kinds:
            file = _ListFile(folder / f"{kind.plural}.json", kind, self._redactors[kind])
            self._files |= dict.fromkeys(_addresses(kind, namespace), file)

    async def get(self, path: str, query: Mapping[str, str] | None = None, **options: Any) -> bytearray:
        body = await super().get(path, query, **options)
        query = query or {}
        if file := self._files.get((path, query.get("fieldSelector", ""))):
            try:
                if "continue" not in query:
                    file.start()
                file.add_page(body)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                raise ApiError("garbled", "a reply is not a list of objects") from None
            except OSError as error:
                self._disk_error = error  # A feed would take it for the server's fault.
                raise ApiError("internal", "the dump cannot be written") from None
        return body

    def check_disk(self) -> None:
        if self._disk_error:
            raise self._disk_error

    def finish(self, stores: Iterable[tuple[str, Store[Any]]]) -> list[Gap]:
        """Keep only the files of complete lists, and return the gaps. Each store comes with its namespace."""
        self.check_disk()
        gaps, unfinished = [], set(self._files.values())
        for namespace, store in stores:
            if store.confirmed_at is None and store.unused:
                continue
            if store.confirmed_at is None or store.crd_absent:
                failure = store.failure or Failure(NO_CRD if store.crd_absent else "internal", "")
                gaps.append(Gap(store.kind.name, failure.reason, failure.message, namespace))
            else:
                file = self._files[_addresses(store.kind, namespace)[0]]
                file.finish()
                unfinished.remove(file)
        for file in unfinished:
            file.path.unlink(missing_ok=True)
        return gaps


def _addresses(kind: Kind, namespace: str) -> list[tuple[str, str]]:
    return [(path, kind.field_selector(namespace)) for path in kind.paths(namespace)]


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
            roster = [*inventory.scoped_roster_stores(), (SIZES_NAMESPACE, inventory.size_store)]
            await self._read_stores(api, roster)
            api.check_disk()
            require_roster(inventory, endpoint)
            self.clusters = len(inventory.roster.clusters)

            inventory.machines.follow(inventory.own_clusters())
            machines = [(namespace, store) for (namespace, _), store in inventory.machines.stores.items()]
            await self._read_stores(api, machines)

            clusters = inventory.own_clusters() if inventory.settings.read_guests else []
            await _all([self._read_planes(api), *(self._capture_guest(api, cluster) for cluster in clusters)])
        stores = roster + machines
        for namespace, plane in inventory.management_planes.items():
            stores += [(namespace, store) for store in plane.stores.values()]
        self._save_gaps(self._folder, "management", api.finish(stores))

    async def _read_stores(self, api: RecordingApi, stores: list[tuple[str, Store[Any]]]) -> None:
        for namespace, store in stores:
            api.record([store.kind], namespace)
        await _all(self._reader.follow(api, store, namespace) for namespace, store in stores)

    async def _read_planes(self, api: RecordingApi) -> None:
        async def read(namespace: str) -> None:
            plane = self._inventory.add_management_plane(namespace)
            api.record(_WORKLOAD_KINDS, namespace)
            progress = self._inventory.progress
            tried = progress.until(lambda: all(store.tried for store in plane.stores.values()))
            await run_until(tried, self._reader.follow_plane(api, plane, namespace))

        await _all(map(read, self._inventory.workload_namespaces()))

    async def _capture_guest(self, management: Api, cluster: HostedCluster) -> None:
        name, folder = cluster.full_name, self._folder / layout.guest_folder(cluster)
        async with self._guest_places:
            try:
                kubeconfig = await fetch_kubeconfig(management, cluster, self._access)
                endpoint = endpoint_from(kubeconfig, cluster, self._access)
            except (KubeconfigError, ApiError) as error:
                gaps = [Gap(CREDENTIALS, *credentials_failure(error))]
            except Exception as fault:  # What one tenant wrote must not cost the others their dump.
                gaps = [Gap(CREDENTIALS, "internal", log_fault(fault, cluster=name))]
            else:
                gaps = await self._read_guest(RecordingApi(endpoint, folder, self._redactors), cluster)
        self._save_gaps(folder, name, gaps)

    async def _read_guest(self, api: RecordingApi, cluster: HostedCluster) -> list[Gap]:
        guest = self._inventory.add_guest(cluster)
        api.record([Kind.Node, Kind.NodeClaim, *_WORKLOAD_KINDS])
        async with api:
            await _all([self._reader.follow(api, guest.nodes), self._reader.follow(api, guest.claims)])
            if guest.plane:
                tried = guest.origin.progress.until(lambda: all(store.tried for store in guest.stores()))
                await run_until(tried, self._reader.follow_plane(api, guest.plane))
        gaps = api.finish(("", store) for store in guest.stores())
        self._inventory.remove_guest(cluster.key)
        return gaps

    def _save_gaps(self, folder: Path, server: str, gaps: list[Gap]) -> None:
        if gaps:
            folder.mkdir(exist_ok=True)
            write_notes(folder / "gaps.json", gaps)
        if unknown := [gap for gap in gaps if gap.reason != NO_CRD]:
            self.incomplete.add(server)
            log.warning(
                "the dump records these as unknown",
                cluster=server,
                kinds=sorted({"all" if gap.of == CREDENTIALS else gap.of for gap in unknown}),
                errors=sorted({gap.message for gap in unknown}),
            )


async def _all(work: Iterable[Coroutine[None, None, None]]) -> None:
    """Run the coroutines together. The first failure cancels the rest, and is raised without its group."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for coroutine in work:
                tasks.create_task(coroutine)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
