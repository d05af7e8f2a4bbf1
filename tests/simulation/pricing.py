"""What docs/contracts.md says that usage costs, unit by unit. This shares no code with the exporter."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import groupby
from math import floor
from typing import NamedTuple

from tests.simulation.contracts import Pricing
from tests.simulation.world import HOUR


class Usage(NamedTuple):
    """It does not cross a change of rate."""

    moment: int
    account: str
    meter: str
    seconds: int
    is_spot: bool = False


class _Offer(NamedTuple):
    """A rate without its dates, since one that is issued again is the same."""

    account: str | None
    for_spot: bool
    pricing: Pricing


def month_totals(contracts, month, usage, seen):
    """By account, before credits. `month` is its start and end, and `seen` counts the rules that took effect."""
    by_meter, totals = defaultdict(list), Counter()
    for use in usage:
        if use.seconds:
            by_meter[use.account, use.meter].append(use)
    for (account, _), uses in by_meter.items():
        counts = defaultdict(list)
        for offer, seconds in _after_cover(contracts, month, uses, seen):
            counts[offer if offer.pricing.mode == "flat" else offer[:2]].append((offer, seconds))
        totals[account] += sum(_cost(month, runs, seen) for runs in counts.values())
    for account, agreed in contracts.terms.items():
        if begun := [terms for terms in agreed if terms.since <= month[0]]:
            discount = _cents(totals[account] * Fraction(begun[-1].discount_percent) / 100)
            seen["discounts"] += discount > 0
            seen["minimums"] += totals[account] - discount < begun[-1].minimum
            totals[account] = max(totals[account] - discount, begun[-1].minimum)
    return totals


def credits_used(credits, totals):
    """For each month in order, from one account's credits and totals by month."""
    left, used = 0, []
    for month, total in totals.items():
        left += credits[month]
        used.append(min(left, total))
        left -= used[-1]
    return used


def _offer(contracts, account, meter, is_spot, moment):
    for wanted in ((account, is_spot), (account, False), (None, is_spot), (None, False)):
        in_force = [
            rate
            for rate in contracts.rates
            if (rate.account, rate.for_spot) == wanted
            and rate.meter == meter
            and rate.since <= moment < rate.until
        ]
        if in_force:
            return _Offer(*wanted, max(in_force, key=lambda rate: rate.since).pricing)
    raise AssertionError("the general rates cover everything")


def _after_cover(contracts, month, uses, seen):
    """The seconds at each offer, in time order. Cover takes the earliest, and between two changes the dearest."""
    account, meter = uses[0].account, uses[0].meter
    cover = contracts.prepaid_hours.get(account, 0) * HOUR if meter == "vcpu" else 0
    kinds = {use.is_spot for use in uses}
    starts = [month[0], *(moment for moment in contracts.changes if month[0] < moment < month[1])]
    ends = dict(zip(starts, [*starts[1:], month[1]], strict=True))

    def offers_at(moment):
        return {is_spot: _offer(contracts, account, meter, is_spot, moment) for is_spot in kinds}

    def highest_price(offer):
        return max(Fraction(price) for _, price in offer.pricing.tiers) / _unit(offer.pricing, month)

    for offers, unchanged in groupby(starts, offers_at):
        moments, seconds = list(unchanged), Counter()
        for use in uses:
            if moments[0] <= use.moment < ends[moments[-1]]:
                seconds[offers[use.is_spot]] += use.seconds
        for offer in sorted(seconds, key=highest_price, reverse=True):
            covered = min(cover, seconds[offer]) if highest_price(offer) else 0
            cover -= covered
            seen["prepaid seconds"] += covered
            yield offer, seconds[offer] - covered


def _cost(month, runs, seen):
    """Of usage that shares a count. Each rate and tier is a line, and is rounded by itself."""
    total, lines = sum(seconds for _, seconds in runs), Counter()
    used = paid_for = 0
    for offer, seconds in runs:
        (mode, per, tiers), unit = offer.pricing, _unit(offer.pricing, month)
        used += seconds
        while paid_for < used:
            place = total if mode == "volume" else paid_for + 1
            tier = next(tier for tier in tiers if tier[0] is None or place <= tier[0] * unit)
            # A unit of hours is paid for whole once it has begun. A month is paid for as far as it is used.
            step = min(unit - paid_for % unit, used - paid_for) if per == "month" else unit
            lines[offer, tier] += step
            paid_for += step
    seen["counts across a change of rate"] += len({offer for offer, _ in lines}) > 1
    for offer, tier in lines:
        seen[f"later {offer.pricing.mode} tiers"] += tier != offer.pricing.tiers[0]
        seen["prices for a month"] += offer.pricing.per == "month"
    return sum(
        _cents(Fraction(price) * seconds / _unit(offer.pricing, month))
        for (offer, (_, price)), seconds in lines.items()
    )


def _unit(pricing, month):
    return month[1] - month[0] if pricing.per == "month" else pricing.per * HOUR


def _cents(amount):
    return Fraction(floor(amount * 100 + Fraction(1, 2)), 100)
