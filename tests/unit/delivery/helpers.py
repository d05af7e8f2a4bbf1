"""Passes in this process, against AWS's rules with no HTTP in between."""

import asyncio
import contextlib
from collections import Counter
from pathlib import Path

from attrs import evolve

from exporter.delivery.config import parse_plan
from exporter.delivery.destinations import SendResult, aws_marketplace
from exporter.delivery.passes import make_pass
from exporter.invoicing.collection import collection_of
from exporter.ledger import outbox
from exporter.rating.price_file import parse_price_file
from exporter.reports.deliveries import describe_line
from tests.support.destinations.aws import AwsRules, WholeCallError
from tests.unit.ledger.helpers import APRIL, HOUR, T0

ACME, GLOBEX = "111111111111", "222222222222"
PRICES = f"""
currency: USD
rates:
  - {{from: 2025-01-01, vcpu: {{price: 0.171, per: 4}}, cluster: {{price: 0.25}}}}
destinations:
  aws:
    kind: aws_marketplace
    region: us-east-1
    dimensions:
      four_vcpu_hour: {{meter: vcpu, per: 4}}
      control_plane: {{meter: cluster}}
accounts:
  globex:
    deliver: {{to: aws, customer: "{GLOBEX}", product: p}}
  acme:
    deliver: {{to: aws, customer: "{ACME}", product: p}}
"""


class Killed(BaseException):
    """As by `kill -9`: nothing catches it, and an open transaction is lost."""


def plan_of(text=PRICES, now=T0):
    path = Path("prices.yaml")
    return parse_plan(text.encode(), path, parse_price_file(text.encode(), path)[0], now)


class Market(aws_marketplace.Adapter):
    """`fault` is asked before each call: for None, "down", "lost request", "lost answer", "kill" or "kill after"."""

    def __init__(self):
        self.now = T0
        self.rules = AwsRules(lambda: self.now)
        self.fault = lambda: None

    def connected(self):
        return contextlib.nullcontext()

    async def send(self, records):
        await asyncio.sleep(0)  # Another sender may come between.
        fault = self.fault()
        if fault == "kill":
            raise Killed
        if fault in ("down", "lost request"):
            return [SendResult("unsent" if fault == "down" else "unknown", fault)] * len(records)
        try:
            statuses = self.rules.meter(
                [(r.customer["customer"], r.dimension, r.hour, r.quantity) for r in records]
            )
        except WholeCallError as error:
            return [SendResult("refused", str(error))] * len(records)
        await asyncio.sleep(0)
        if fault == "kill after":
            raise Killed
        return [
            SendResult("unknown", fault) if fault else aws_marketplace._STATUSES[status]
            for status in statuses
        ]

    def billed(self, customer=ACME):
        sums = Counter()
        for (its, dimension, _), quantity in self.rules.books.items():
            sums[dimension] += quantity * (its == customer)
        return +sums

    def plan(self, text=PRICES):
        plan = plan_of(text, self.now)
        outlets = {entry.outlet: evolve(entry.outlet, adapter=self) for entry in plan.arrangements.values()}
        return evolve(
            plan, arrangements={a: evolve(e, outlet=outlets[e.outlet]) for a, e in plan.arrangements.items()}
        )

    def passing(self, ledger, text=PRICES):
        return make_pass(ledger.database, self.plan(text), describe_line, clock=lambda: self.now)

    def deliver(self, ledger, hours, text=PRICES):
        """A pass ten minutes after so many hours of April."""
        self.now = T0 + hours * HOUR + 600
        return asyncio.run(self.passing(ledger, text))


def sent(passed):
    return [(d.route.dimension, d.quantity, d.state) for d in passed.deliveries]


def balance(ledger, period=APRIL, account="acme", dimension="four_vcpu_hour"):
    with ledger.database.reading() as connection:
        assert not list(outbox.total_faults(connection))
        return next(
            b for b in collection_of(connection, period, account).balances if b.dimension == dimension
        )
