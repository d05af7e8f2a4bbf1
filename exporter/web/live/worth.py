"""What clusters cost in an hour at their present size, in words."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TYPE_CHECKING

from exporter.fleet.billed import BilledCluster
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.web.wording import money

if TYPE_CHECKING:
    from exporter.service.hourly import Hourly

HourlyOf = Callable[[BilledCluster], "Hourly"]


def an_hour(amounts: Iterable[tuple[Fraction | None, str]], *, whole: bool = True) -> str:
    """A sum for each currency. It is empty if none is known."""
    sums = defaultdict[str, Fraction](Fraction)
    for amount, currency in amounts:
        if amount is None:
            whole = False
        else:
            sums[currency] += amount
    texts = [
        f"{money(rounded(amount, max(decimals_of(currency), 2)))}\N{NO-BREAK SPACE}{currency}"
        for currency, amount in sorted(sums.items())
    ]
    return f"{'' if whole else 'at least '}{' and '.join(texts)} an hour" if texts else ""
