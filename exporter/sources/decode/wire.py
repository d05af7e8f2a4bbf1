"""Shapes and values that many kinds share.

Values that describe a machine but do not count its vCPUs are read leniently: a bad one is unknown, and spoils no bill.
"""

import math
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from exporter.model.machines import MILLI
from exporter.model.memory import small_cache
from exporter.model.quantity import NANO, parse_quantity
from exporter.model.times import parse_time
from exporter.model.workloads import Amounts

# Kubernetes allows 253 characters in a name but does not check an owner's. These become label values.
Name = Annotated[str, msgspec.Meta(max_length=512)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Quantities = Annotated[dict[Name, str | int | float], msgspec.Meta(max_length=256)]
# A fleet repeats a few hundred quantities endlessly, so each is parsed once and shared.
cached_quantity = small_cache(parse_quantity)
_MAX_LABEL_LENGTH = 63  # Kubernetes' own limit
# Far above any machine. Tenants write these figures, and sums must fit the ledger's integers.
_MAX_MEBIBYTES = 2**30
_MAX_MILLI_GPUS = 10_000 * MILLI


class Wire(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """Fields that a subclass does not declare are skipped without being built."""


class Present(Wire, frozen=True):
    """An object of which only the presence counts."""


class Metadata(Wire, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
    namespace: Name = "default"
    resource_version: str | int = ""


class LabelledMetadata(Metadata, frozen=True):
    labels: dict[str, Any] = {}


class Condition(Wire, frozen=True):
    type: str = ""
    status: str | bool = ""  # YAML reads a bare True as a boolean
    reason: str = ""

    @property
    def holds(self) -> bool:
        return self.status in ("True", True)


class TimedCondition(Condition, frozen=True):
    last_transition_time: Any = None


def is_true(conditions: tuple[Condition, ...], name: str) -> bool:
    for condition in conditions:
        if condition.type == name:
            return condition.holds
    return False


def value_at(document: object, *path: str) -> object:
    for step in path:
        document = document.get(step) if isinstance(document, dict) else None
    return document


def text_at(document: object, *path: str) -> str:
    """Whatever can be saved from a malformed object: the string at `path`, else an empty one."""
    text = value_at(document, *path)
    return text[:512].encode(errors="replace").decode() if isinstance(text, str) else ""


def has_more_values(body: bytes | bytearray, most: int) -> bool:
    """Whether JSON has over `most` values, by its commas. Decoded, even `{}` takes a hundred times its length."""
    return len(body) > most and body.count(b",") > most


def without_nulls(value: object) -> object:
    """Drop null fields, which for Kubernetes are absent ones."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # As JSON it would turn into null, and so pass for absent.
    if isinstance(value, dict):
        return {str(key): without_nulls(inner) for key, inner in value.items() if inner is not None}
    return [without_nulls(inner) for inner in value] if isinstance(value, list) else value


def amounts(quantities: Mapping[str, str | int | float]) -> Amounts:
    return _parse(tuple(quantities.items())) if quantities else ()


@small_cache
def _parse(quantities: tuple[tuple[str, str | int | float], ...]) -> Amounts:
    return tuple((name, cached_quantity(quantity)) for name, quantity in quantities)


def label_text(value: object) -> str:
    return sys.intern(str(value)[:_MAX_LABEL_LENGTH]) if isinstance(value, str | int | float) else ""


def time_if_given(text: str | None) -> int | None:
    return parse_time(text) if text else None


def time_if_valid(value: object) -> int | None:
    try:
        return parse_time(value) if isinstance(value, str) else None
    except ValueError:
        return None


def mebibytes(quantity: object) -> int | None:
    return _in_units(quantity, 2**20 * NANO, _MAX_MEBIBYTES)


def milli_gpus(quantity: object) -> int | None:
    return _in_units(quantity, NANO // MILLI, _MAX_MILLI_GPUS)


def _in_units(quantity: object, nanos_each: int, most: int) -> int | None:
    try:
        units = cached_quantity(quantity) // nanos_each if isinstance(quantity, str | int | float) else None
    except ValueError:
        return None
    return units if units is not None and units <= most else None
