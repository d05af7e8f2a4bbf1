"""Choose what of an object goes into a dump. Whatever is not chosen here is left out."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import inspect

from exporter.fleet.settings import Settings
from exporter.model.kinds import Kind

# Later releases may bill by more of these than the decoders read today.
_KEPT_WHOLE = (Kind.HostedCluster, Kind.NodePool, Kind.Node, Kind.NodeClaim)
_METADATA = ("uid", "generation", "labels", "creationTimestamp", "deletionTimestamp")
_TEMPLATE_HASHES = ("pod-template-hash", "rollouts-pod-template-hash")
_VM_PATCH = "hypershift.openshift.io/kubevirt-vm-jsonpatch"
# Any of these can hold a password, and at most its presence counts.
_MASKED = (_VM_PATCH, "httpProxy", "httpsProxy")
_MASK = "REDACTED"
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


class Redactor:
    """Keeps the fields that the kind's decoder declares, so that dumps follow any change to the decoders."""

    def __init__(self, kind: Kind, shape: type, settings: Settings) -> None:
        self._shape = inspect.type_info(shape)
        self._whole = kind in _KEPT_WHOLE
        self._annotations = [_VM_PATCH] if self._whole else []
        if kind is Kind.Pod and settings.resource_annotation:
            self._annotations.append(settings.resource_annotation)
        self._labels = (*_TEMPLATE_HASHES, *settings.allocation_labels)

    def redact(self, source: dict[str, Any]) -> object:
        kept = _declared(source, self._shape)
        metadata, kept_metadata = source.get("metadata"), kept.get("metadata")
        if isinstance(metadata, dict):
            if annotations := _picked(metadata.get("annotations"), self._annotations):
                kept_metadata["annotations"] = kept_metadata.get("annotations", {}) | annotations
            if self._whole:
                kept_metadata |= _picked(metadata, _METADATA)
            elif isinstance(kept_metadata.get("labels"), dict):
                kept_metadata["labels"] = _picked(kept_metadata["labels"], self._labels)
        return _masked(kept | _picked(source, ("spec", "status"))) if self._whole else kept


def _picked(fields: object, names: tuple[str, ...] | list[str]) -> dict[str, object]:
    return {name: fields[name] for name in names if name in fields} if isinstance(fields, dict) else {}


def _declared(value: Any, shape: inspect.Type) -> Any:
    """The part of the value that the shape declares. A mistyped value stays, so that it fails as it does live."""
    match shape:
        case inspect.StructType() if isinstance(value, dict):
            return {
                field.encode_name: _declared(value[field.encode_name], field.type)
                for field in shape.fields
                if field.encode_name in value and not _is_every_annotation(field)
            }
        case inspect.CollectionType() if isinstance(value, list):
            return [_declared(item, shape.item_type) for item in value]
        case inspect.DictType() if isinstance(value, dict):
            return {key: _declared(item, shape.value_type) for key, item in value.items()}
        case inspect.Metadata():
            return _declared(value, shape.type)
        case inspect.UnionType():
            for option in shape.types:
                value = _declared(value, option)
    return value


def _is_every_annotation(field: inspect.Field) -> bool:
    """Whether the field takes all annotations. The last applied configuration among them holds the environment."""
    return field.name == "annotations" and not isinstance(field.type, inspect.StructType)


def _masked(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _MASK if inner and key in _MASKED else _masked(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner) for inner in value]
    return _USER_IN_URL.sub("", value) if isinstance(value, str) else value
