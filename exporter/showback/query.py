"""A question to showback, and the rows of its answer."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from attrs import frozen
from msgspec import Struct

from exporter.model.machines import DIMENSIONS, MachineClass
from exporter.usage.totals import keys_among

RowKind = Literal["workload", "idle", "unallocated", "shared"]
Idle = Literal["separate", "share"]
DEFAULT_KEYS = ("cluster", "namespace")
KEYS = (*DEFAULT_KEYS, *(name for name in DIMENSIONS if name not in ("platform", "region")))


def parse_keys(text: str) -> tuple[str, ...]:
    """Parse the keys to group by. `account` is accepted and dropped, since every row has its account."""
    return tuple(key for key in keys_among(text, ("account", *KEYS)) if key != "account")


@frozen
class ShowbackQuery:
    keys: Sequence[str] = DEFAULT_KEYS
    account: str | None = None
    cluster: str | None = None  # an ID, NAME or NAMESPACE/NAME
    idle: Idle = "separate"


class RowKey(Struct, frozen=True, cache_hash=True, gc=False):
    kind: RowKind
    item: str | None  # what a shared row is for
    values: tuple[str | None, ...]  # one for each key; None where the key does not apply


class Allocation(NamedTuple):
    """One row of showback. A figure of None is unknown, or does not apply."""

    account: str
    key: RowKey
    milli_cpu_seconds: int | None
    memory_kib_seconds: int | None
    amount: Decimal | None
    currency: str | None


class IdleClass(NamedTuple):
    account: str
    cluster_id: str
    machine_class: MachineClass
    milli_cpu_seconds: int
    percent: int  # of what the class cost
    amount: Decimal | None
    currency: str | None


@frozen
class Showback:
    period: str
    status: str
    query: ShowbackQuery
    rows: Sequence[Allocation]  # by account and currency, and then by kind with the largest first
    idle_classes: Sequence[IdleClass]
    cluster_names: Mapping[tuple[str, str], str]  # by account and ID
    label_keys: Sequence[str]  # those that were recorded
    exceptions: int  # The exceptions of the month's report put these amounts in doubt.
    for_staff: bool = True
