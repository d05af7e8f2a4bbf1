"""Shapes that many kinds share."""

import math
from typing import Annotated, Any

import msgspec

# Kubernetes allows 253 characters in a name but does not check an owner's. These become label values.
Name = Annotated[str, msgspec.Meta(max_length=512)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Quantities = Annotated[dict[Name, str | int | float], msgspec.Meta(max_length=256)]


class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Fields that a subclass does not declare are skipped without being built."""


class Metadata(Wire, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
    namespace: Name = "default"
    resource_version: str | int = ""


class ManagedMetadata(Metadata, frozen=True):
    """Of a HostedCluster or a NodePool."""

    uid: str = ""
    labels: dict[str, Any] = {}
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class Condition(Wire, frozen=True):
    type: str = ""
    status: str | bool = ""  # YAML reads a bare True as a boolean
    reason: str = ""


def is_true(conditions: tuple[Condition, ...], name: str) -> bool:
    for condition in conditions:
        if condition.type == name:
            return condition.status in ("True", True)
    return False


def text_at(document: object, *path: str) -> str:
    """Whatever can be saved from a malformed object: the string at `path`, else an empty one."""
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return document[:512].encode(errors="replace").decode() if isinstance(document, str) else ""


def has_more_values(body: bytes | bytearray, most: int) -> bool:
    """Ask before decoding, since a value as short as `{}` then takes a hundred times its length."""
    return len(body) > most and body.count(b",") > most


def without_nulls(value: object) -> object:
    """Drop null fields, which for Kubernetes are absent ones."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # As JSON it would turn into null, and so pass for absent.
    if isinstance(value, dict):
        return {str(key): without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value
