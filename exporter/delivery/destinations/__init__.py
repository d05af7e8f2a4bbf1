"""The interface of a destination. Each kind is a module here, named for the kind, with a class `Adapter`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from decimal import Decimal
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct

Fields = Mapping[str, str]  # keys and values from the price file


class InvoiceLine(Struct, frozen=True):
    text: str
    amount: Decimal


class OutgoingInvoice(Struct, frozen=True):
    """A closed invoice. Its lines add up to its total, which may be 0 or negative."""

    number: str
    account: str
    period: str
    currency: str
    total: Decimal
    lines: Sequence[InvoiceLine]


class OutgoingRecord(Struct, frozen=True):
    """Some units of one dimension in one hour, or one invoice. It never changes, however often it is sent."""

    number: int
    customer: Fields
    dimension: str
    hour: int  # its start
    quantity: int
    invoice: OutgoingInvoice | None = None


class SendResult(NamedTuple):
    """What came of one attempt.

    - `accepted`: the destination has this record, from this attempt or an earlier one.
    - `refused`: this attempt left nothing there, and another would fare the same.
    - `unsent`: this attempt left nothing there, but another may succeed.
    - `unknown`: this attempt may have left it there.
    - `conflict`: another record stands in its place, of `quantity` if the destination tells.
    """

    result: Literal["accepted", "refused", "unsent", "unknown", "conflict"]
    cause: str = ""  # stored and shown, so never a credential
    quantity: int | None = None


class Destination(ABC):
    takes: ClassVar[Literal["units", "invoices"]]
    title: ClassVar[str]  # for people
    settings: ClassVar[Sequence[str]] = ()  # its keys in the price file, beside `kind` and `dimensions`
    customer_keys: ClassVar[Sequence[str]]  # the keys of an account's `deliver`, beside `to` and `from`
    batch_size: ClassVar[int] = 1
    most_units: ClassVar[int] = 2**31 - 1  # in one record
    takes_zero: ClassVar[bool] = False  # A record of 0 bills nothing, and shows whether its hour is taken.
    is_binding: bool = True  # False where a person sees what was sent before the customer does

    @abstractmethod
    def __init__(self, settings: Fields) -> None:
        """Raise ValueError if the settings are wrong. Do no I/O, and import no SDK."""

    @abstractmethod
    def payer(self, customer: Fields) -> str:
        """The customer's identity, unique among a marketplace's accounts. Raise ValueError if a field is wrong."""

    def is_in_time(self, hour: int, now: int) -> bool:
        """Whether the destination still takes a record of that hour, and can recognise a repeat."""
        return True

    def batch_key(self, customer: Fields) -> str:
        """Records share a call only if their keys are equal."""
        return ""

    @abstractmethod
    def connected(self) -> AbstractAsyncContextManager[object]:
        """The context in which `send` works. Raise InputError if the SDK or the credentials are missing."""

    @abstractmethod
    async def send(self, records: Sequence[OutgoingRecord]) -> Sequence[SendResult]:
        """Return one outcome for each record. Calls may overlap, and must together keep within the rate limit."""


def kinds() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def adapter_of(kind: str) -> type[Destination]:
    adapter: type[Destination] = importlib.import_module(f"{__name__}.{kind}").Adapter
    return adapter
