"""Fill the fleet from saved objects, by the same rules as from a live cluster."""

import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import structlog
from attrs import evolve

from exporter.errors import InputError
from exporter.fleet.guest import Guest
from exporter.fleet.inventory import Inventory
from exporter.fleet.plane import Plane
from exporter.fleet.settings import Settings
from exporter.fleet.store import Store
from exporter.metering.observations import DUMP_MANAGEMENT_ID
from exporter.model.clusters import HostedCluster, NodePool
from exporter.model.kinds import MACHINE_KINDS, OWNER_KINDS, Kind
from exporter.model.workloads import Placed, Pod, unplaced
from exporter.sources.decode.codec import Codec, codecs
from exporter.sources.documents import DocumentError
from exporter.sources.dump import layout
from exporter.sources.dump.contents import CREDENTIALS, NO_CRD, Contents
from exporter.sources.dump.files import DumpFile, read_files
from exporter.sources.dump.objects import ObjectReader
from exporter.workloads.oom import RETENTION

log = structlog.get_logger()

DEMO = Path(__file__).parents[2] / "demo"


class _DumpReader:
    """Reads one dump's files, and decides what a fault in one of them means for the whole."""

    def __init__(self, decoders: Mapping[Kind, Codec]) -> None:
        self.management = Contents()
        self.guests: dict[str, Contents] = {}  # by folder
        self._decoders = decoders

    def read(self, file: DumpFile) -> None:
        resource = layout.resource_at(file.parts)
        expected = resource.kind if resource and resource.kind in self._decoders else None
        objects = ObjectReader(self._decoders, expected)
        try:
            objects.read(file)
            if expected and not objects.identified:
                raise DocumentError(f"it should hold {expected.plural}, but is empty or redacted")
        except DocumentError as error:
            # Skip a broken file only if its place says that it holds other kinds: it may have lost ours.
            if objects.contents or expected or not resource:
                raise InputError(f"{file.name}: {error}") from None
            log.warning("passing over a broken file of other kinds", file=file.name, problem=str(error))
            return
        if objects.unidentified:
            log.warning("passing over what has no kind", file=file.name, such_as=objects.unidentified)
        elif not (objects.identified or resource):
            log.warning("passing over an empty file", file=file.name)
        if objects.contents:
            folder = layout.guest_folder_in(file.parts)
            (self.guests.setdefault(folder, Contents()) if folder else self.management).add(objects.contents)


def load_dumps(inventory: Inventory, paths: Sequence[Path]) -> None:
    management = Contents()
    guests: dict[str, Contents] = {}  # by the HostedCluster's NAMESPACE/NAME
    decoders = codecs(inventory.settings)
    if not inventory.settings.allocation_labels:
        del decoders[Kind.Namespace]
    for path in paths:
        dump = _DumpReader(decoders)
        read_files(path, dump.read)
        _honour_notes(path, dump, inventory.settings)
        _forget_outdated(path, management, dump.management)
        management.supersede(dump.management)
        taken_at = max((note.taken_at for note in dump.management.dumps), default=None)
        for folder, contents in dump.guests.items():
            contents.taken_at = taken_at or contents.taken_at
            earlier = guests.setdefault(_owner_of_folder(path, folder, dump.management), Contents())
            # Another tool may have saved only some of a guest's namespaces.
            whole_kinds = set(Kind) if dump.management.dumps else {Kind.Node, Kind.NodeClaim}
            earlier.forget(whole_kinds & contents.records.keys())
            earlier.forget_workloads(contents)
            earlier.supersede(contents)
    if not management.records:
        raise InputError(f"found no HostedCluster, NodePool or workload in {', '.join(map(str, paths))}")
    if management.records.get(Kind.HostedCluster) and Kind.NodePool not in management.records:
        log.warning("the dump has no NodePools, so none are billed; add `kubectl get nodepools -A -o yaml`")
    _fill_inventory(inventory, management, guests)


def _forget_outdated(path: Path, earlier: Contents, later: Contents) -> None:
    """Drop what was deleted between two dumps of the same HostedCluster, so that it does not count."""
    shared = earlier.records.get(Kind.HostedCluster, {}).keys() & later.records.get(Kind.HostedCluster, {})
    if not shared:
        return
    earlier.forget_workloads(later)
    # Machines of an earlier moment would pass for ones that run without a Node.
    namespaces = {earlier.records[Kind.HostedCluster][key].control_plane_namespace for key in shared}
    earlier.forget_within(namespaces, MACHINE_KINDS)
    if Kind.NodePool not in later.records:
        return
    pools: dict[str, NodePool] = earlier.records.get(Kind.NodePool, {})
    for key in sorted(pools.keys() - later.records[Kind.NodePool].keys()):
        if (cluster := f"{pools[key].namespace}/{pools[key].cluster_name}") in shared:
            if not later.dumps:
                raise InputError(
                    f"{path} has the HostedCluster {cluster} but not its NodePool {key}, which an earlier "
                    "--from has; if the pool was deleted, leave out the older dump, and if not, add the pool"
                )
            del pools[key]


def _honour_notes(path: Path, dump: _DumpReader, settings: Settings) -> None:
    for note in dump.management.dumps:
        if not note.finished:
            raise InputError(f"{path} holds a dump that was never finished; remove it and dump again")
        if settings.resource_annotation not in (None, note.resource_annotation):
            raise InputError(
                f"{path} has not kept the annotation {settings.resource_annotation}; "
                "dump again with the same --resource-annotation"
            )
        if dropped := set(settings.allocation_labels) - set(note.allocation_labels):
            raise InputError(
                f"{path} has not kept the label {min(dropped)}; dump again with --allocation-label {min(dropped)}"
            )
        for contents in (dump.management, *dump.guests.values()):
            _forget_kills_before(note.taken_at - RETENTION, contents.records.get(Kind.Pod, {}))


def _forget_kills_before(cutoff: int, pods: dict[str, object]) -> None:
    """Drop old OOM kills, as the live exporter would have by the time of the dump."""
    for key, record in pods.items():
        if isinstance(pod := unplaced(record), Pod) and pod.kills:
            pod = evolve(pod, kills=tuple(kill for kill in pod.kills if not kill.at or kill.at > cutoff))
            pods[key] = Placed(pod, record.node) if isinstance(record, Placed) else pod


def _owner_of_folder(path: Path, folder: str, management: Contents) -> str:
    clusters = management.records.get(Kind.HostedCluster, {})
    owners = [key for key, cluster in clusters.items() if layout.is_folder_of(folder, cluster)]
    if len(owners) != 1:
        have = (
            f"two HostedClusters have that name ({', '.join(owners)}); "
            f"call it {layout.GUEST_PREFIX}NAMESPACE_NAME"
            if owners
            else "no HostedCluster has that name"
        )
        raise InputError(f"{path}: cannot tell whose folder {folder} is: in this --from, {have}")
    return owners[0]


def _fill_inventory(inventory: Inventory, management: Contents, guests: Mapping[str, Contents]) -> None:
    for namespace, store in (*inventory.scoped_roster_stores(), ("", inventory.size_store)):
        management.records.setdefault(store.kind, {})
        _fill(store, management, namespace)
    if failure := inventory.size_store.failure:
        log.warning("the dump could not read the ConfigMap of instance sizes", **failure._asdict())
    inventory.machines.follow(inventory.own_clusters())
    for (namespace, _), store in inventory.machines.stores.items():
        _fill(store, management, namespace)
        store.stop_waiting()
    inventory.dumped_at = max((note.taken_at for note in management.dumps), default=None) or time.time()
    for namespace in inventory.workload_namespaces():
        _fill_plane(inventory.add_management_plane(namespace), management, namespace)
    for cluster in inventory.own_clusters() if inventory.settings.read_guests else ():
        contents = guests.get(cluster.full_name, Contents())
        _fill_guest(inventory.add_guest(cluster), cluster, contents)
    inventory.management_id = DUMP_MANAGEMENT_ID
    inventory.ready = True


def _fill_guest(guest: Guest, cluster: HostedCluster, contents: Contents) -> None:
    guest.stop_waiting()
    guest.dumped_at = contents.taken_at
    if gap := contents.gap(CREDENTIALS):
        guest.note_credentials(gap.failure)
        return
    # A cluster without Karpenter has no NodeClaim CRD to dump, and so no claims, just as when it is live.
    if not (cluster.autonode_enabled or cluster.autonode_vcpus):
        contents.records.setdefault(Kind.NodeClaim, {})
    _fill(guest.nodes, contents)
    _fill(guest.claims, contents)
    if guest.plane:
        _fill_plane(guest.plane, contents)


def _fill_plane(plane: Plane, contents: Contents, namespace: str = "") -> None:
    for kind in (*OWNER_KINDS, *plane.stores):
        if kind in contents.records or contents.gap(kind.name, namespace):
            _fill(plane.store(kind), contents, namespace)


def _fill(store: Store[Any], contents: Contents, namespace: str = "") -> None:
    records, gap = contents.records.get(store.kind), contents.gap(store.kind.name, namespace)
    if gap and gap.reason != NO_CRD:
        store.fail(gap.failure, -math.inf)
    elif gap or records is not None:
        store.crd_absent = bool(gap) and not records
        entries = (records or {}).items()
        store.replace({key: record for key, record in entries if namespace in ("", key.partition("/")[0])})
        store.confirm(math.inf, trusted_for=0)  # A dump never goes stale.
