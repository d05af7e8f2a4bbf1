"""Decode list pages, watch lines and dumped objects. One bad object never spoils its neighbours."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from msgspec.structs import force_setattr

from exporter.fleet.settings import Settings
from exporter.model.clusters import Malformed
from exporter.model.kinds import INFRASTRUCTURE_KINDS, OWNER_KINDS, Kind
from exporter.sources.decode import clusters, holdings, machines, nodes, owners, pods
from exporter.sources.decode.wire import Wire, text_at, without_nulls

Item = TypeVar("Item")
_MAX_PROBLEM = 300
_CHANGES = ("ADDED", "MODIFIED", "DELETED")


class GarbledError(Exception):
    """A reply that is not what a Kubernetes API server sends."""


class CrowdedError(Exception):
    """A page with more objects than allowed."""


# An object's key, its record or None if it counts for nothing, and its resourceVersion.
Entry = tuple[str, object, str]


class Page(NamedTuple):
    entries: list[Entry]
    resource_version: str
    continue_token: str


class Event(msgspec.Struct, frozen=True, gc=False):
    type: str
    entry: Entry
    code: int = 0  # of an ERROR
    message: str = ""


class _ListMetadata(Wire, frozen=True):
    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")


class _List(Wire, Generic[Item], frozen=True):
    # Both are required: any other JSON would pass for an empty list, and an empty list bills nothing.
    metadata: _ListMetadata
    items: list[Item] | None


class _Line(Wire, Generic[Item], frozen=True):
    type: str
    object: Item


class _Bookmark(Wire, frozen=True):
    metadata: _ListMetadata


class _Status(Wire, frozen=True):
    code: int = 0
    message: str = ""


class Codec:
    def __init__(
        self,
        shape: Any,
        convert: Callable[[Any], object],
        salvage: Callable[[object, str], object] = lambda _document, problem: Malformed(problem),
        *,
        namespaced: bool = True,
    ) -> None:
        self.shape = shape
        self._object = msgspec.json.Decoder(shape)
        listed: Any = msgspec.defstruct(
            shape.__name__, (), bases=(shape,), namespace={"__post_init__": lambda item: self._reduce(item)}
        )
        self._page = msgspec.json.Decoder(_List[listed])
        self._room = math.inf  # for objects, in the page that is being decoded
        self._line = msgspec.json.Decoder(_Line[shape])
        self._convert = convert
        self._salvage = salvage
        self._namespaced = namespaced

    def page(self, body: bytes | bytearray, most_objects: float = math.inf) -> Page:
        page: _List[Any]
        self._room = most_objects
        try:
            page = self._page.decode(body)
            entries = [item.metadata for item in page.items or ()]
        except (msgspec.DecodeError, ValueError, RecursionError):
            # The slower way, which finds the object at fault.
            page = _decode(body, _List[msgspec.Raw])
            if len(page.items or ()) > most_objects:
                raise CrowdedError from None
            entries = [self._raw_entry(item) for item in page.items or ()]
        return Page(entries, page.metadata.resource_version, page.metadata.continue_token)

    def event(self, data: bytes | bytearray) -> Event:
        try:
            line = self._line.decode(data)
            if line.type in _CHANGES:
                return Event(line.type, self._entry(line.object))
        except (msgspec.DecodeError, ValueError, RecursionError):
            pass  # It is no change, or its object is malformed.
        line = _decode(data, _Line[msgspec.Raw])
        if line.type in _CHANGES:
            return Event(line.type, self._raw_entry(line.object))
        if line.type == "BOOKMARK":
            return Event(line.type, ("", None, _decode(line.object, _Bookmark).metadata.resource_version))
        if line.type == "ERROR":
            status = _decode(line.object, _Status)
            return Event(line.type, ("", None, ""), status.code, status.message)
        raise GarbledError(f"unknown watch event {line.type[:40]!r}")

    def document(self, document: object) -> Entry:
        """Decode an object that is already parsed."""
        try:
            return self._entry(self._object.decode(msgspec.json.encode(without_nulls(document))))
        except (msgspec.MsgspecError, ValueError, TypeError, OverflowError, RecursionError) as error:
            namespace, name, version = (
                text_at(document, "metadata", field) for field in ("namespace", "name", "resourceVersion")
            )
            record = self._salvage(document, str(error)[:_MAX_PROBLEM])
            return self._key(namespace or "default", name), record, version

    def _reduce(self, item: Any) -> None:
        """Overwrite every field of a listed object with its entry, so that the rest is freed at once.

        This keeps the work within the processor's cache, which a whole page would not fit.
        """
        self._room -= 1
        if self._room < 0:
            raise CrowdedError
        entry = self._entry(item)
        for name in item.__struct_fields__:
            force_setattr(item, name, entry)

    def _raw_entry(self, raw: msgspec.Raw) -> Entry:
        try:
            return self._entry(self._object.decode(raw))
        except (msgspec.DecodeError, ValueError, RecursionError):
            return self.document(_decode(raw, object))

    def _entry(self, item: Any) -> Entry:
        meta = item.metadata
        return self._key(meta.namespace, meta.name), self._convert(item), str(meta.resource_version)

    def _key(self, namespace: str, name: str) -> str:
        return f"{namespace}/{name}" if self._namespaced else name


def codecs(settings: Settings) -> dict[Kind, Codec]:
    keys = settings.allocation_labels
    pod = pods.placed_pod if settings.records_showback else pods.pod
    claim = holdings.placed_resource_claim if settings.records_showback else holdings.resource_claim
    return {
        Kind.HostedCluster: Codec(
            clusters.HostedClusterObject,
            partial(clusters.hosted_cluster, account_label=settings.account_label),
            partial(clusters.salvage_hosted_cluster, account_label=settings.account_label),
        ),
        Kind.NodePool: Codec(clusters.NodePoolObject, clusters.node_pool, clusters.salvage_node_pool),
        Kind.ConfigMap: Codec(clusters.ConfigMapObject, clusters.size_overrides),
        Kind.Machine: Codec(machines.MachineObject, machines.machine, machines.salvage_instance),
        **{
            kind: Codec(
                machines.InfrastructureObject,
                partial(machines.infrastructure, kind=kind),
                machines.salvage_instance,
            )
            for kind in INFRASTRUCTURE_KINDS.values()
        },
        Kind.Node: Codec(nodes.NodeObject, nodes.node, namespaced=False),
        Kind.NodeClaim: Codec(nodes.NodeClaimObject, nodes.node_claim, namespaced=False),
        Kind.Namespace: Codec(
            owners.NamespaceObject, partial(owners.namespace, label_keys=keys), namespaced=False
        ),
        Kind.Pod: Codec(pods.PodObject, partial(pod, settings.resource_annotation, keys)),
        Kind.PersistentVolumeClaim: Codec(
            holdings.VolumeClaimObject, partial(holdings.volume_claim, label_keys=keys)
        ),
        Kind.Service: Codec(holdings.ServiceObject, partial(holdings.service, label_keys=keys)),
        Kind.ResourceClaim: Codec(holdings.ResourceClaimObject, partial(claim, label_keys=keys)),
        **{
            kind: Codec(owners.OwnedObject, partial(owners.ownership, kind=kind.name)) for kind in OWNER_KINDS
        },
    }


def _decode(data: bytes | bytearray | msgspec.Raw, shape: type[Item]) -> Item:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise GarbledError(f"unreadable reply: {str(error)[:_MAX_PROBLEM]}") from None
