"""Prepaid cover."""

from collections import Counter
from collections.abc import Iterable, Mapping
from fractions import Fraction

from exporter.rating.tariff import ChosenRate


def spend_cover(
    cover: int, in_order: Iterable[Mapping[str, int]], rates: Mapping[str, ChosenRate], *, on_free_usage: bool
) -> Counter[str]:
    """The seconds that are covered of each rate.

    `in_order` has the seconds of each rate for each span between two changes of rate. The earliest usage is
    covered first, and within a span the dearest.
    """

    def hourly_price(rate_id: str) -> Fraction:
        rate = rates[rate_id].rate
        return Fraction(rate.highest_price) / Fraction(rate.per)

    covered: Counter[str] = Counter()
    for seconds in in_order:
        for rate_id in sorted(seconds.keys() & rates.keys(), key=lambda each: (-hourly_price(each), each)):
            if on_free_usage or hourly_price(rate_id):
                spent = min(cover, seconds[rate_id])
                covered[rate_id] += spent
                cover -= spent
    return covered
