"""Turn one file's documents into records, an object at a time. An object that names no kind is told by its shape."""

import functools
import gzip
import io
import pickle
import unicodedata
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from exporter.model.kinds import SIZES_NAME, SIZES_NAMESPACE, Kind
from exporter.sources.decode.codec import Codec
from exporter.sources.decode.wire import text_at, time_if_valid, value_at
from exporter.sources.documents import DocumentError, read_documents
from exporter.sources.dump.contents import NOTES_API_VERSION, Contents, Gap, read_note
from exporter.sources.dump.files import DumpFile

_MAX_NAMED = 5
_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in Kind}
_BY_CRD_NAME = {f"{kind.plural}.{kind.group}": kind for kind in Kind}
# Fields that no other kind in a HyperShift dump has together. Controllers look too much alike to be told apart.
_SHAPES = (
    (Kind.HostedCluster, ("spec.release", "spec.clusterID")),
    (Kind.HostedCluster, ("spec.release", "spec.services")),
    (Kind.NodePool, ("spec.release", "spec.clusterName")),
    (Kind.Node, ("status.capacity", "status.nodeInfo")),
    (Kind.Node, ("status.capacity", "spec.providerID")),
    (Kind.NodeClaim, ("spec.nodeClassRef",)),
    (Kind.Pod, ("spec.containers", "status.phase")),
    (Kind.PersistentVolumeClaim, ("spec.accessModes", "spec.resources")),
    (Kind.Service, ("spec.ports", "status.loadBalancer")),
)


class ObjectReader:
    def __init__(self, decoders: Mapping[Kind, Codec], expected: Kind | None) -> None:
        """A kind with no decoder is passed over. `expected` is the kind that the file's place stands for."""
        self.contents = Contents()
        self.unidentified: list[str] = []  # the first few
        self.identified = 0  # of any kind
        self.decoded = 0
        self._decoders = decoders
        self._expected = expected

    def read(self, file: DumpFile) -> None:
        try:
            for document in read_documents(file.content, partial(_Items, self)):
                self.take(document, None)
        except RecursionError:
            raise DocumentError("its lists are nested too deeply") from None

    def take(self, document: object, listed_as: Kind | None) -> None:
        api_version, name = text_at(document, "apiVersion"), text_at(document, "kind")
        if isinstance(document, _Items):
            document.release(listed_as)
        elif isinstance(document, list):
            for item in document:
                self.take(item, listed_as)
        elif isinstance(document, dict) and _is_list(document):
            self._take_list(document, api_version, name)
        elif listed_as and name in ("", listed_as.name):
            self._decode(listed_as, {} if document is None else document)
        elif name:
            self._take_declared(document, api_version, name)
        elif isinstance(document, dict) and (kind := _inferred_kind(document, self._expected)):
            self._decode(kind, document)
        elif isinstance(document, dict) and document.keys() - {"kind"} == {"apiVersion"}:
            raise DocumentError("an object has only an apiVersion; is the file cut short?")
        elif document and len(self.unidentified) < _MAX_NAMED:
            path = filter(None, (text_at(document, "metadata", field) for field in ("namespace", "name")))
            if (label := "/".join(path) or "(no name)") not in self.unidentified:
                self.unidentified.append(label)

    def _take_declared(self, document: object, api_version: str, name: str) -> None:
        self.identified += 1
        if api_version == NOTES_API_VERSION:
            note = read_note(document)
            if isinstance(note, Gap):
                self.contents.gaps.append(note)
            else:
                self.contents.dumps.append(note)
        elif name == "CustomResourceDefinition":
            self._know(_BY_CRD_NAME.get(text_at(document, "metadata", "name")))
        elif kind := _declared_kind(api_version, name):
            self._decode(kind, document)

    def _take_list(self, document: dict[object, object], api_version: str, name: str) -> None:
        self.identified += 1
        item_kind = _item_kind(document)
        items = document.get("items") or []
        if _is_typed(document) and not item_kind:
            return
        if not isinstance(items, list | _Items):
            raise DocumentError(f"the items of a {name} are not a list")
        decoded_before = items.decoded_before if isinstance(items, _Items) else self.decoded
        self.take(items, item_kind)
        self._know(item_kind)
        holds_ours = self.decoded > decoded_before
        # kubectl writes a List's kind and metadata after its items, so a truncated one lacks them.
        if (
            not name.endswith("List")
            and "metadata" not in document
            and (holds_ours or (api_version and not name))
        ):
            raise DocumentError("a list has no kind; is the file cut short?")
        if text_at(document, "metadata", "continue"):
            raise DocumentError(f"this {name or 'list'} is only one page of a longer list")

    def _know(self, kind: Kind | None) -> None:
        if kind and kind in self._decoders:
            self.contents.records.setdefault(kind, {})

    def _decode(self, kind: Kind, document: object) -> None:
        self.identified += 1
        if kind not in self._decoders:
            return
        self.decoded += 1
        records = self.contents.records.setdefault(kind, {})
        if kind is not Kind.ConfigMap or _is_size_table(document):
            key, record, _ = self._decoders[kind].document(document)
            records[key] = record
        if kind is Kind.Node:
            self.contents.note_time(_last_heartbeat(document))


def _last_heartbeat(node: object) -> int | None:
    """A Node's latest heartbeat. Kubelets renew it at least every five minutes, so it dates a dump."""
    match node:
        case {"status": {"conditions": list(conditions)}}:
            beats = (time_if_valid(text_at(condition, "lastHeartbeatTime")) for condition in conditions)
            return max(filter(None, beats), default=None)
    return None


def _is_list(document: object) -> bool:
    if not isinstance(document, dict):
        return False
    name = text_at(document, "kind")
    if name.endswith("List") or document.keys() == {"apiVersion", "items"}:
        return True
    is_an_object = name and text_at(document, "metadata", "name")
    return isinstance(document.get("items"), list | _Items) and not is_an_object


def _is_typed(fields: Mapping[Any, object]) -> bool:
    name = text_at(fields, "kind")
    return name.endswith("List") and name != "List"


def _item_kind(fields: Mapping[Any, object]) -> Kind | None:
    name = text_at(fields, "kind").removesuffix("List")
    return _declared_kind(text_at(fields, "apiVersion"), name) if _is_typed(fields) else None


class _Items:
    """Takes a list's items as they are parsed. An item with no kind waits for the list's, which may come last."""

    def __init__(self, reader: ObjectReader, fields: Mapping[Any, object] | None) -> None:
        self.decoded_before = reader.decoded
        self._reader = reader
        known = fields if fields and "apiVersion" in fields else {}
        self._kind = _item_kind(known)
        self._is_foreign = _is_typed(known) and not self._kind
        self._waiting: _Backlog | None = None

    def append(self, item: object) -> None:
        if self._is_foreign:
            return
        declares_itself = text_at(item, "kind") and text_at(item, "apiVersion")
        has_items = isinstance(item.get("items") if isinstance(item, dict) else item, _Items)
        if self._kind or declares_itself or has_items:
            self._reader.take(item, self._kind)
        else:
            self._waiting = self._waiting or _Backlog()
            self._waiting.put(item)

    def release(self, listed_as: Kind | None) -> None:
        for item in self._waiting.take_all() if self._waiting else ():
            self._reader.take(item, listed_as)


class _Backlog:
    """Keeps parsed objects compressed, in about the room of their records. It unpickles only what it pickled."""

    def __init__(self) -> None:
        self._bytes = io.BytesIO()
        self._writer = gzip.GzipFile(fileobj=self._bytes, mode="wb", compresslevel=3)

    def put(self, item: object) -> None:
        self._writer.write(pickle.dumps(item))

    def take_all(self) -> Iterator[object]:
        self._writer.close()
        self._bytes.seek(0)
        with gzip.GzipFile(fileobj=self._bytes, mode="rb") as reader:
            while reader.peek(1):
                yield pickle.load(reader)


def _declared_kind(api_version: str, name: str) -> Kind | None:
    """The kind so named, or None if we do not read it. A misspelt one of ours is refused, as it would go unbilled."""
    group = _group(api_version)
    if kind := _BY_GROUP_AND_NAME.get((group, name)):
        return kind
    kind = _kind_named_like(name)
    if kind and (_letters(group) == _letters(kind.group) if api_version else kind.group):
        raise DocumentError(
            f"an object has apiVersion {api_version!r} and kind {name!r}; "
            f"is it a {kind.name} of {kind.api_version}?"
        )
    return None


@functools.lru_cache
def _kind_named_like(name: str) -> Kind | None:
    return next((kind for kind in Kind if _letters(kind.name) == _letters(name)), None)


def _inferred_kind(document: dict[object, object], expected: Kind | None) -> Kind | None:
    """Infer the kind of an object that names none. `expected` is the kind that its place in the dump holds."""
    api_version = text_at(document, "apiVersion")
    fitting = {
        kind
        for kind, paths in _SHAPES
        if all(value_at(document, *path.split(".")) is not None for path in paths)
    }
    if _is_size_table(document) and "data" in document:
        fitting.add(Kind.ConfigMap)
    if expected and "metadata" in document:
        fitting.add(expected)
    fitting = {kind for kind in fitting if not api_version or _group(api_version) == kind.group}
    return fitting.pop() if len(fitting) == 1 else None


def _is_size_table(document: object) -> bool:
    where = text_at(document, "metadata", "namespace"), text_at(document, "metadata", "name")
    return where == (SIZES_NAMESPACE, SIZES_NAME)


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


@functools.lru_cache
def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", text).lower()))
