"""What all questions share, and the names under which their answers are saved."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple
from urllib.parse import quote

from attrs import frozen

from exporter.errors import OptionError
from exporter.invoicing.months import Months
from exporter.model.period import Period
from exporter.rating.prices import CostList, Prices

_SUFFIXES = {"table": "txt", "focus": "focus.csv"}
_LONGEST_NAME = 120


class Pricing(NamedTuple):
    """The prices and costs of a price file."""

    prices: Prices
    costs: CostList


@frozen
class Answer:
    text: str | Iterator[str]  # A long text comes in pieces, which need no open ledger.
    file_name: str
    notes: Sequence[str] = ()  # what a reader should know beside the text
    is_file: bool = False  # A file's bytes must not depend on the locale.

    def pieces(self) -> Iterable[str]:
        return [self.text] if isinstance(self.text, str) else self.text


class Question(ABC):
    """A question to the ledger. Its fields are its options, and conflicting ones raise OptionError.

    Most subclasses also have `result(months, pricing)`, which gives the data that `answer` renders.
    """

    name: ClassVar[str]
    needs_prices: ClassVar[bool] = True  # whether the API refuses to answer when the price file is broken
    is_for_customers: ClassVar[bool] = False  # whether customers may ask it over HTTP
    period: Period | None
    format: str

    @abstractmethod
    def answer(self, months: Months, pricing: Pricing | None, width: int | None = None) -> Answer:
        """`width` is the terminal's width, if there is a terminal."""

    @property
    def month(self) -> Period:
        return required_month(self.period)

    def reads_prices(self, months: Months) -> bool:
        """A closed month keeps the prices that it was closed with."""
        return self.month not in months.closed

    def prices(self, months: Months, pricing: Pricing | None) -> Prices | None:
        return pricing.prices if pricing and self.reads_prices(months) else None

    def file_name(self, account: str = "") -> str:
        """`account` is a name from `safe_name` or `file_names`."""
        return self._file_name(self.month, account, self.name)

    def _file_name(self, *parts: object) -> str:
        """Parts that are None or empty are left out."""
        return f"{'-'.join(str(part) for part in parts if part)}.{_SUFFIXES.get(self.format, self.format)}"

    def __attrs_post_init__(self) -> None:
        _ = self.month


def required_month(period: Period | None) -> Period:
    if period is None:
        last_month = Period.containing(time.time()).previous
        raise OptionError(f"give the month with --period, like --period {last_month}", "period")
    return period


def safe_name(text: str | None) -> str:
    return quote(text or "", safe="")[:_LONGEST_NAME]


def file_names(accounts: Collection[str]) -> dict[str, str]:
    """A file name for each account. The names stay in the folder, and differ even if case is ignored."""
    names = {account: safe_name(account) for account in accounts}
    alike = Counter(name.lower() for name in names.values())
    return {
        account: name
        if alike[name.lower()] == 1
        else f"{name}-{hashlib.sha256(account.encode()).hexdigest()[:8]}"
        for account, name in names.items()
    }
