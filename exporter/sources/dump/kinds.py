"""Tell which of our kinds an object is, by what it says or else by its shape."""

import functools
import unicodedata

from exporter.model.kinds import SIZES_NAME, SIZES_NAMESPACE, Kind
from exporter.sources.decode.wire import text_at, value_at
from exporter.sources.documents import DocumentError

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


def declared_kind(api_version: str, name: str) -> Kind | None:
    """None for a kind that we do not read. One of ours that is merely misspelt would go unbilled, so it is refused."""
    group = _group(api_version)
    if kind := _BY_GROUP_AND_NAME.get((group, name)):
        return kind
    kind = kind_named_like(name)
    if kind and (_letters(group) == _letters(kind.group) if api_version else kind.group):
        raise DocumentError(
            f"an object has apiVersion {api_version!r} and kind {name!r}; "
            f"is it a {kind.name} of {kind.api_version}?"
        )
    return None


@functools.lru_cache
def kind_named_like(name: str) -> Kind | None:
    return next((kind for kind in Kind if _letters(kind.name) == _letters(name)), None)


def inferred_kind(document: dict[object, object], expected: Kind | None) -> Kind | None:
    """For an object that names no kind. `expected` is what its place in the dump holds."""
    api_version = text_at(document, "apiVersion")
    fitting = {
        kind
        for kind, paths in _SHAPES
        if all(value_at(document, *path.split(".")) is not None for path in paths)
    }
    if is_size_table(document) and "data" in document:
        fitting.add(Kind.ConfigMap)
    if expected and "metadata" in document:
        fitting.add(expected)
    fitting = {kind for kind in fitting if not api_version or _group(api_version) == kind.group}
    return fitting.pop() if len(fitting) == 1 else None


def kind_defined_by(definition: object) -> Kind | None:
    return _BY_CRD_NAME.get(text_at(definition, "metadata", "name"))


def is_size_table(document: object) -> bool:
    where = text_at(document, "metadata", "namespace"), text_at(document, "metadata", "name")
    return where == (SIZES_NAMESPACE, SIZES_NAME)


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


@functools.lru_cache
def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKC", text).lower()))
