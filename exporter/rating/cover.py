"""Prepaid cover."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from exporter.rating.tariff import ChosenRate


def spend_cover(
    cover: int, in_order: Iterable[Mapping[str, int]], rates: Mapping[str, ChosenRate], *, on_free_usage: bool
) -> Iterator[dict[str, int]]:
    """The seconds that are covered of each rate, for each span in turn.

    `in_order` has the seconds of each rate for each span between two changes of rate. The earliest usage is
    covered first, and within a span the dearest.
    """

    def price_of_a_second(rate_id: str) -> Fraction:
        rate = rates[rate_id].rate
        return Fraction(rate.highest_price) / rate.unit_seconds

    for seconds in in_order:
        covered = {}
        priced = seconds.keys() & rates.keys() if cover else ()
        for rate_id in sorted(priced, key=lambda rate_id: (-price_of_a_second(rate_id), rate_id)):
            if on_free_usage or price_of_a_second(rate_id):
                covered[rate_id] = min(cover, seconds[rate_id])
                cover -= covered[rate_id]
        yield covered
