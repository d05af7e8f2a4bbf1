"""Decode list pages, watch lines and dumped objects. One bad object never spoils its neighbours."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from exporter.fleet.settings import Settings
from exporter.model.clusters import Malformed
from exporter.model.kinds import INFRASTRUCTURE_KINDS, OWNER_KINDS, Kind
from exporter.sources.decode import clusters, holdings, machines, nodes, owners, pods
from exporter.sources.decode.wire import Wire, text_at, without_nulls

Item = TypeVar("Item")
_MAX_PROBLEM = 300


class GarbledError(Exception):
    """A reply that is not what a Kubernetes API server sends."""


class Entry(NamedTuple):
    key: str
    record: object  # None for an object that counts for nothing
    resource_version: str


class Page(NamedTuple):
    entries: list[Entry]
    resource_version: str
    continue_token: str


class Event(NamedTuple):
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


class _Items(Wire, frozen=True):
    items: list[msgspec.Raw] | None = None


class _Line(Wire, frozen=True):
    type: str
    object: msgspec.Raw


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
        self._page = msgspec.json.Decoder(_List[shape])
        self._convert = convert
        self._salvage = salvage
        self._namespaced = namespaced

    def page(self, body: bytes | bytearray) -> Page:
        page: _List[Any]
        try:
            page = self._page.decode(body)
            entries = [self._entry(item) for item in page.items or ()]
        except (msgspec.DecodeError, ValueError, RecursionError):
            # The slower way, which finds the object at fault.
            page = _decode(body, _List[msgspec.Raw])
            entries = [self._raw_entry(item) for item in page.items or ()]
        return Page(entries, page.metadata.resource_version, page.metadata.continue_token)

    def event(self, data: bytes | bytearray) -> Event:
        line = _decode(data, _Line)
        if line.type in ("ADDED", "MODIFIED", "DELETED"):
            return Event(line.type, self._raw_entry(line.object))
        if line.type == "BOOKMARK":
            return Event(
                line.type, Entry("", None, _decode(line.object, _Bookmark).metadata.resource_version)
            )
        if line.type == "ERROR":
            status = _decode(line.object, _Status)
            return Event(line.type, Entry("", None, ""), status.code, status.message)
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
            return Entry(self._key(namespace or "default", name), record, version)

    def _raw_entry(self, raw: msgspec.Raw) -> Entry:
        try:
            return self._entry(self._object.decode(raw))
        except (msgspec.DecodeError, ValueError, RecursionError):
            return self.document(_decode(raw, object))

    def _entry(self, item: Any) -> Entry:
        meta = item.metadata
        return Entry(self._key(meta.namespace, meta.name), self._convert(item), str(meta.resource_version))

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
        Kind.Pod: Codec(
            pods.PodObject, partial(pod, resource_annotation=settings.resource_annotation, label_keys=keys)
        ),
        Kind.PersistentVolumeClaim: Codec(
            holdings.VolumeClaimObject, partial(holdings.volume_claim, label_keys=keys)
        ),
        Kind.Service: Codec(holdings.ServiceObject, partial(holdings.service, label_keys=keys)),
        Kind.ResourceClaim: Codec(holdings.ResourceClaimObject, partial(claim, label_keys=keys)),
        **{
            kind: Codec(owners.OwnedObject, partial(owners.ownership, kind=kind.name)) for kind in OWNER_KINDS
        },
    }


def has_more_items(page: bytes | bytearray, most: int) -> bool:
    try:
        return len(msgspec.json.decode(page, type=_Items).items or ()) > most
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False  # `Codec.page` will say what is wrong with it.


def _decode(data: bytes | bytearray | msgspec.Raw, shape: type[Item]) -> Item:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise GarbledError(f"unreadable reply: {str(error)[:_MAX_PROBLEM]}") from None
