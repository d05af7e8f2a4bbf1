"""Whose an object is: by its controller, its labels, and those that it inherits from its Namespace."""

from collections.abc import Mapping, Sequence
from typing import Any

from exporter.model.workloads import Labels, Namespace, Ownership, Ref
from exporter.sources.decode.wire import LabelledMetadata, Metadata, Name, Wire, label_text


class OwnerReference(Wire, frozen=True):
    kind: Name
    name: Name
    controller: bool = False


class OwnedMetadata(Metadata, frozen=True):
    owner_references: tuple[OwnerReference, ...] = ()


class OwnedObject(Wire, frozen=True):
    metadata: OwnedMetadata


def controller_of(metadata: OwnedMetadata) -> OwnerReference | None:
    for owner in metadata.owner_references:
        if owner.controller:
            return owner
    return None


def ownership(source: OwnedObject, kind: str) -> Ownership | None:
    meta = source.metadata
    owner = controller_of(meta)
    if owner is None:
        return None
    return Ownership(Ref(meta.namespace, kind, meta.name), Ref(meta.namespace, owner.kind, owner.name))


class NamespaceObject(Wire, frozen=True):
    metadata: LabelledMetadata


def chosen_labels(labels: Mapping[str, Any], keys: Sequence[str]) -> Labels:
    return tuple([(key, value) for key in keys if (value := label_text(labels.get(key)))])


def namespace(source: NamespaceObject, label_keys: Sequence[str]) -> Namespace | None:
    labels = chosen_labels(source.metadata.labels, label_keys)
    return Namespace(source.metadata.name, labels) if labels else None
