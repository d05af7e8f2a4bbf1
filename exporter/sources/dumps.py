"""Fill the fleet from saved objects, by the same rules as from a live cluster."""

import functools
import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import structlog

from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.plane import Plane
from exporter.fleet.store import Store
from exporter.model.kinds import HOLDER_KINDS, OWNER_KINDS, SIZES_NAME, SIZES_NAMESPACE, Kind
from exporter.sources.decode.codec import Codec, codecs
from exporter.sources.decode.wire import text_at
from exporter.sources.documents import DocumentError, parse_documents
from exporter.sources.dump_files import DumpFile, dump_files

log = structlog.get_logger()

DEMO = Path(__file__).parent.parent / "demo"
_GUEST_FOLDER = "hostedcluster-"
_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in Kind}
_BY_CRD_NAME = {f"{kind.plural}.{kind.group}": kind for kind in Kind}

# One API server's records by kind and key. A kind that is missing is unknown, not empty.
Objects = dict[Kind, dict[str, Any]]


def load_dumps(fleet: Fleet, paths: Sequence[Path]) -> None:
    decoders = codecs(fleet.settings)
    management: Objects = {}
    guests: dict[str, Objects] = {}  # by the HostedCluster's NAMESPACE/NAME
    for path in paths:
        found, guests_by_name = _read_dump(path, decoders)
        _merge(management, found)
        for name, objects in guests_by_name.items():
            _merge(guests.setdefault(_owner_of_folder(path, name, found), {}), objects)
    if not management:
        names = ", ".join(map(str, paths))
        raise InputError(f"found no HostedCluster, NodePool or workload in {names}")
    if management.get(Kind.HostedCluster) and Kind.NodePool not in management:
        log.warning("the dump has no NodePools, so none are billed; add `kubectl get nodepools -A -o yaml`")
    _fill_fleet(fleet, management, guests)


def _read_dump(path: Path, decoders: Mapping[Kind, Codec]) -> tuple[Objects, dict[str, Objects]]:
    management: Objects = {}
    guests: dict[str, Objects] = {}
    for file in dump_files(path):
        guest = _guest_name(file)
        try:
            for kind, document in _objects(parse_documents(file.content), None):
                records = (management if guest is None else guests.setdefault(guest, {})).setdefault(kind, {})
                if document is not None and (kind is not Kind.ConfigMap or _is_size_table(document)):
                    key, record, _ = decoders[kind].document(document)
                    records[key] = record
        except DocumentError as error:
            raise InputError(f"{file.name}: {error}") from None
        except RecursionError:
            raise InputError(f"{file.name}: its lists are nested too deeply") from None
    return management, guests


def _guest_name(file: DumpFile) -> str | None:
    for parent, folder in zip(("", *file.folders), file.folders, strict=False):
        # Below `namespaces` it would be a namespace's name.
        if folder.startswith(_GUEST_FOLDER) and parent != "namespaces":
            return folder.removeprefix(_GUEST_FOLDER)
    return None


def _objects(documents: Sequence[object], listed_as: Kind | None) -> Iterator[tuple[Kind, object]]:
    """Yield each object of a kind that we read. None for an object only makes the kind known."""
    for document in documents:
        if isinstance(document, list):
            yield from _objects(document, listed_as)
            continue
        api_version, name = text_at(document, "apiVersion"), text_at(document, "kind")
        if name.endswith("List") and isinstance(document, dict):
            item_kind = None if name == "List" else _kind(api_version, name.removesuffix("List"))
            if item_kind or name == "List":
                yield from _list(document, name, item_kind)
        elif name == "CustomResourceDefinition":
            if defined := _BY_CRD_NAME.get(text_at(document, "metadata", "name")):
                yield defined, None
        elif kind := (listed_as if listed_as and name in ("", listed_as.name) else _kind(api_version, name)):
            yield kind, {} if document is None else document
        elif not name and isinstance(document, dict) and {"apiVersion", "items"} <= document.keys():
            # kubectl writes a List's kind after its items, so this is what a truncated one looks like.
            raise DocumentError("a list has no kind; is the file cut short?")


def _kind(api_version: str, name: str) -> Kind | None:
    """None for a kind that we do not read. One of ours that is merely misspelt would go unbilled, so it is refused."""
    group = api_version.rpartition("/")[0]
    if kind := _BY_GROUP_AND_NAME.get((group, name)):
        return kind
    for kind in Kind:
        like_group, like_name = _letters(group) == _letters(kind.group), _letters(name) == _letters(kind.name)
        half_missing = (like_name and not api_version) or (like_group and not name)
        if (like_group and like_name and api_version) or (kind.group and half_missing):
            raise DocumentError(
                f"an object has apiVersion {api_version!r} and kind {name!r}; "
                f"is it a {kind.name} of {kind.api_version}?"
            )
    return None


@functools.lru_cache
def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", text).lower()))


def _list(document: dict[str, object], name: str, item_kind: Kind | None) -> Iterator[tuple[Kind, object]]:
    items = document.get("items") or []
    if not isinstance(items, list):
        raise DocumentError(f"the items of a {name} are not a list")
    if text_at(document, "metadata", "continue"):
        raise DocumentError(f"this {name} is only one page of a longer list")
    if item_kind:
        yield item_kind, None
    yield from _objects(items, item_kind)


def _is_size_table(document: object) -> bool:
    where = text_at(document, "metadata", "namespace"), text_at(document, "metadata", "name")
    return where == (SIZES_NAMESPACE, SIZES_NAME)


def _merge(into: Objects, later: Objects) -> None:
    for kind, records in later.items():
        into.setdefault(kind, {}).update(records)


def _owner_of_folder(path: Path, name: str, management: Objects) -> str:
    owners = [key for key, cluster in management.get(Kind.HostedCluster, {}).items() if cluster.name == name]
    if len(owners) != 1:
        have = (
            f"two HostedClusters have that name ({', '.join(owners)})"
            if owners
            else "no HostedCluster has that name"
        )
        raise InputError(f"{path}: cannot tell whose folder {_GUEST_FOLDER}{name} is: in this --from, {have}")
    return owners[0]


def _fill_fleet(fleet: Fleet, management: Objects, guests: Mapping[str, Objects]) -> None:
    for namespace, store in (
        *fleet.scoped_roster_stores(),
        ("", fleet.size_store),
    ):
        _fill(store, management.get(store.kind, {}), namespace)
    for namespace in fleet.workload_namespaces():
        _fill_plane(fleet.add_management_plane(namespace), management, namespace)
    for cluster in fleet.own_clusters() if fleet.settings.read_guests else ():
        guest, objects = fleet.add_guest(cluster), guests.get(f"{cluster.namespace}/{cluster.name}", {})
        guest.waited_enough = True
        _fill(guest.nodes, objects.get(Kind.Node))
        # A cluster without Karpenter has no NodeClaim CRD to dump, and so no claims, just as when it is live.
        has_karpenter = cluster.autonode_enabled or cluster.autonode_vcpus
        _fill(guest.claims, objects.get(Kind.NodeClaim, None if has_karpenter else {}))
        if guest.plane:
            _fill_plane(guest.plane, objects)
    fleet.management_id = "dump"
    fleet.ready = True


def _fill_plane(plane: Plane, objects: Objects, namespace: str = "") -> None:
    for kind in (*OWNER_KINDS, *HOLDER_KINDS):
        if kind in objects:
            _fill(plane.store(kind), objects[kind], namespace)


def _fill(store: Store[Any], records: Mapping[str, object] | None, namespace: str = "") -> None:
    if records is not None:
        prefix = f"{namespace}/" if namespace else ""
        store.replace({key: record for key, record in records.items() if key.startswith(prefix)})
        store.confirm(math.inf, trusted_for=0)  # a dump never goes stale
