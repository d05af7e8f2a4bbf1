"""Controllers, from owner references."""

from exporter.model.workloads import Ownership, Ref
from exporter.sources.decode.wire import Metadata, Name, Wire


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
