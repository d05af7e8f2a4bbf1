"""The labels that say whose an object is, and Namespaces, from which objects inherit them."""

from collections.abc import Mapping, Sequence
from typing import Any

from exporter.model.workloads import Labels, Namespace
from exporter.sources.decode.lenient import label_text
from exporter.sources.decode.wire import Metadata, Wire


class _Metadata(Metadata, frozen=True):
    labels: dict[str, Any] = {}


class NamespaceObject(Wire, frozen=True):
    metadata: _Metadata


def chosen_labels(labels: Mapping[str, Any], keys: Sequence[str]) -> Labels:
    return tuple([(key, value) for key in keys if (value := label_text(labels.get(key)))])


def namespace(source: NamespaceObject, label_keys: Sequence[str]) -> Namespace | None:
    labels = chosen_labels(source.metadata.labels, label_keys)
    return Namespace(source.metadata.name, labels) if labels else None
