"""What every destination does. Each kind is the module of its name here, with a `Destination` called `Adapter`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from decimal import Decimal
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct

Fields = Mapping[str, str]  # as the price file has them


class InvoiceLine(Struct, frozen=True):
    text: str
    amount: Decimal


class Invoice(Struct, frozen=True):
    """A closed invoice. Its lines add up to its total, which may be 0 or negative."""

    number: str
    account: str
    period: str
    currency: str
    total: Decimal
    lines: Sequence[InvoiceLine]


class Record(Struct, frozen=True):
    """Some units of one dimension in one hour, or one invoice. It never changes, however often it is sent."""

    number: int
    customer: Fields
    dimension: str
    hour: int  # its start
    quantity: int
    invoice: Invoice | None = None


class Outcome(NamedTuple):
    """What came of one attempt.

    - `accepted`: the destination has this record, from this attempt or an earlier one.
    - `refused`: this attempt left nothing there, and another would fare the same.
    - `unsent`: this attempt left nothing there, but another may succeed.
    - `unknown`: this attempt may have left it there.
    - `conflict`: another record stands in its place, of `quantity` if the destination tells.
    """

    result: Literal["accepted", "refused", "unsent", "unknown", "conflict"]
    cause: str = ""  # It is stored and shown, so it never holds a credential.
    quantity: int | None = None


class Destination(ABC):
    takes: ClassVar[Literal["units", "invoices"]]
    title: ClassVar[str]  # for people
    settings: ClassVar[Sequence[str]] = ()  # its keys in the price file, beside `kind` and `dimensions`
    customer_keys: ClassVar[Sequence[str]]  # those of an account's `deliver`, beside `to` and `from`
    batch_size: ClassVar[int] = 1
    most_units: ClassVar[int] = 2**31 - 1  # in one record
    takes_zero: ClassVar[bool] = False  # Such a record bills nothing, and shows whether its hour is taken.
    is_binding: bool = True  # False where a person sees what was sent before the customer does

    @abstractmethod
    def __init__(self, settings: Fields) -> None:
        """Raise ValueError if they are wrong. It does no I/O and imports no SDK."""

    @abstractmethod
    def payer(self, customer: Fields) -> str:
        """What two accounts must not share, since their records would collide. Raise ValueError if it is wrong."""

    def is_in_time(self, hour: int, now: int) -> bool:
        """Whether it still takes a record of that hour, and can tell a repeat."""
        return True

    def batch_key(self, customer: Fields) -> str:
        """Only records that agree in this share a call."""
        return ""

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[object]:
        """`send` works inside it. Raise InputError if the SDK or the credentials are missing."""

    @abstractmethod
    async def send(self, records: Sequence[Record]) -> Sequence[Outcome]:
        """One outcome for each. Several calls may run at once; it keeps within the service's rate limit itself."""


def kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def adapter_of(kind: str) -> type[Destination]:
    adapter: type[Destination] = importlib.import_module(f"{__name__}.{kind}").Adapter
    return adapter
