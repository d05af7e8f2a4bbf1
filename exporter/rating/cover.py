"""Prepaid cover."""

from collections.abc import Iterable, Iterator

from exporter.rating.rate_list import ChosenRate


def spend_cover(
    cover: int, in_order: Iterable[dict[ChosenRate, int]], ticks_in_second: int
) -> Iterator[tuple[ChosenRate, int]]:
    """Take `cover` seconds out of the usage, and yield how many went to which rate.

    `in_order` has the ticks at each rate for each time between two changes of rate. The earliest usage is
    covered first, and within such a time the dearest.
    """
    for ticks in in_order:
        for chosen in sorted(ticks, key=_dearest_first) if len(ticks) > 1 else ticks:
            if chosen.rate.highest_price:
                seconds = min(cover, ticks[chosen] // ticks_in_second)
                ticks[chosen] -= seconds * ticks_in_second
                cover -= seconds
                yield chosen, seconds
        if not cover:
            return


def _dearest_first(chosen: ChosenRate) -> tuple[object, ...]:
    return -chosen.price_of_a_second(chosen.rate.highest_price), chosen.id
