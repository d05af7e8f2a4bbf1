"""Seeded contracts, and the price file that says them. This shares no code with the exporter."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from tests.simulation.world import ACCOUNTS, DAY, MONTH_EDGES

LONG_AGO, FOREVER = MONTH_EDGES[0] - 90 * DAY, 2**40


class Pricing(NamedTuple):
    mode: str  # flat, graduated or volume
    per: int | str  # hours, or "month"
    tiers: tuple[tuple[int | None, Decimal], ...]  # the last unit of each, and its price


class Rate(NamedTuple):
    account: str | None  # None for a general rate
    meter: str
    for_spot: bool
    since: int
    until: int
    pricing: Pricing


class Terms(NamedTuple):
    since: int
    discount_percent: Decimal
    minimum: int


class Contracts:
    def __init__(self, rng):
        self._rng = rng
        self.rates = []
        for account in (None, *ACCOUNTS):
            for meter in ("vcpu", "cluster"):
                if account is None or rng.random() < 0.4:
                    self._add_rates(account, meter, for_spot=False)
            if rng.random() < 0.5:
                self._add_rates(account, "vcpu", for_spot=True)
        self.prepaid_hours = {account: rng.choice([0, 0, 1000, 9000]) for account in ACCOUNTS}
        self.terms = {
            account: [
                Terms(since, Decimal(rng.choice(["0", "10", "33.3"])), rng.choice([0, 0, 500, 6000]))
                for since in sorted(rng.sample(MONTH_EDGES[:3], rng.randrange(3)))
            ]
            for account in ACCOUNTS
        }
        self.changes = sorted({moment for rate in self.rates for moment in (rate.since, rate.until)})

    def _add_rates(self, account, meter, for_spot):
        """A first list, then new ones, the same one again, trials and promotions."""
        rng, first = self._rng, self._pricing(meter)
        days = sorted(rng.sample(range(MONTH_EDGES[0], MONTH_EDGES[-1], DAY), rng.randrange(1, 7)))
        always = account is None or rng.random() < 0.7
        self.rates.append(Rate(account, meter, for_spot, LONG_AGO if always else days.pop(0), FOREVER, first))
        for since in days:
            repriced = first._replace(
                tiers=tuple((up_to, self._price(first.per)) for up_to, _ in first.tiers)
            )
            trial = Pricing("flat", 1, ((None, Decimal(0)),))
            pricing = rng.choice([first, repriced, repriced, self._pricing(meter), trial])
            ends = pricing is trial or rng.random() < 0.3
            until = since + rng.randrange(1, 20) * DAY if ends else FOREVER
            self.rates.append(Rate(account, meter, for_spot, since, until, pricing))

    def _pricing(self, meter):
        rng = self._rng
        mode, per = rng.choice(["flat", "graduated", "graduated", "volume"]), rng.choice([1, 4, 7, "month"])
        hours_in_a_tier = rng.choice([2000, 15000] if meter == "vcpu" else [200, 800])
        size = hours_in_a_tier // (720 if per == "month" else per) + 1
        bounds = [] if mode == "flat" else [size * number for number in range(1, rng.randrange(2, 4))]
        return Pricing(mode, per, tuple((up_to, self._price(per)) for up_to in (*bounds, None)))

    def _price(self, per):
        return Decimal(self._rng.randrange(1000, 300_000) * (720 if per == "month" else per)).scaleb(-6)

    def price_file(self):
        def rates_of(account):
            return [_entry(rate) for rate in self.rates if rate.account == account]

        accounts = {
            account: {
                "rates": rates_of(account),
                "prepaid_vcpu_hours": self.prepaid_hours[account],
                "terms": [
                    {"from": _date(since), "discount_percent": percent, "minimum": minimum}
                    for since, percent, minimum in self.terms[account]
                ],
            }
            for account in ACCOUNTS
        }
        return json.dumps(
            {"currency": "USD", "rates": rates_of(None), "accounts": accounts}, default=str, indent=1
        )


def _entry(rate):
    mode, per, tiers = rate.pricing
    steps = [{"price": price} | ({"up_to": up_to} if up_to else {}) for up_to, price in tiers]
    entry = {
        "from": _date(rate.since),
        rate.meter: {"per": per} | (steps[0] if mode == "flat" else {"mode": mode, "tiers": steps}),
    }
    if rate.until != FOREVER:
        entry["until"] = _date(rate.until)
    if rate.for_spot:
        entry["match"] = {"capacity_type": "spot"}
    return entry


def _date(moment):
    return datetime.fromtimestamp(moment, UTC).date().isoformat()
