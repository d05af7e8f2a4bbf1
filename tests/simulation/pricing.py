"""A price file, and what usage costs under it. This shares no code with the exporter."""

from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction

from tests.simulation.world import HOUR

PRICE_FILE = """
currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}}
  - {from: 2025-05-15, vcpu: {price: 0.2, per: 4}}
accounts:
  acme: {prepaid_vcpu_hours: 1000}
  globex:
    rates: [{from: 2025-01-01, vcpu: {price: 0.033}}]
"""
RATE_CHANGE = int(datetime(2025, 5, 15, tzinfo=UTC).timestamp())


def _rate(account, meter, moment):
    """The price in thousandths, and the hours that it buys."""
    if meter == "cluster":
        return 250, 1
    if account == "globex":
        return 33, 1
    return (171 if moment < RATE_CHANGE else 200), 4


def month_totals(usage):
    """By account, from one month's (moment, account, meter, seconds). No entry crosses the change of rate."""
    by_rate = Counter()
    for moment, account, meter, seconds in sorted(usage):
        by_rate[account, meter, _rate(account, meter, moment)] += seconds
    cover, totals = Counter({("acme", "vcpu"): 1000 * HOUR}), Counter()
    for (account, meter, (price, per)), seconds in by_rate.items():
        covered = min(cover[account, meter], seconds)
        cover[account, meter] -= covered
        units = -((covered - seconds) // (per * HOUR))
        totals[account] += Fraction((units * price + 5) // 10, 100)
    return totals
