"""Three days around a month's end, in which all goes wrong. The marketplace's books must still be our invoices."""

import asyncio
import math
import os
import random
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager

import pytest

from exporter.delivery import manual
from exporter.invoicing.collection import balances
from exporter.invoicing.months import Months
from exporter.ledger import outbox
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.unit.delivery.helpers import ACME, GLOBEX, PRICES, Killed, Market
from tests.unit.ledger.helpers import APRIL, HOUR, MAY, Ledger, reading

START, HOURS = MAY.start - 40 * HOUR, 72
CUSTOMERS = {"acme": ACME, "globex": GLOBEX}
COVER = {"acme": 50, "globex": 0}
TEXT = (PRICES + f"    prepaid_vcpu_hours: {COVER['acme']}\n").replace(
    "product: p}", "product: p, from: 2025-04}"
)
FAULTS = ["down", "lost request", "lost answer", "kill", "kill after"]


class World:
    def __init__(self, folder, seed):
        self.chance, self.folder, self.market = random.Random(seed), folder, Market()
        self.ledger, self.backup = Ledger(str(folder / "0.db")), None
        self.truth = {}  # by cluster and hour: the account and the vCPUs
        self.facts = []  # all that was told to the ledger, for telling it again after a restore
        self.owner = {"c1": "acme", "c2": "acme", "c3": "globex"}
        self.lost_until = self.down_until = self.asleep_until = 0
        self.is_calm = False
        self.market.fault = self._fault
        self._watch_transactions()

    def hour(self, at):
        chance = self.chance
        if chance.random() < 0.05:
            self.owner["c2"] = chance.choice(list(CUSTOMERS))
        for cluster, account in self.owner.items():
            self.truth[cluster, at] = account, vcpus = account, chance.choice([4, 5, 7, 16, 33])
            self._tell("write", reading(vcpus, id=cluster, account=account, created_at=START), at, at + HOUR)
        self.market.now = now = at + HOUR + 300
        if self.is_calm:
            return self.deliver()
        if chance.random() < 0.15:  # a late fact, in either direction
            cluster, then = key = chance.choice(list(self.truth))
            self.truth[key] = self.truth[key][0], chance.choice([0, 2, 90])
            self._tell("amend", then, then + HOUR, id=cluster, vcpus=self.truth[key][1], now=now)
        self.market.rules.unsubscribed = {ACME} if chance.random() < 0.1 else set()
        if chance.random() < 0.03:
            self.down_until = now + chance.choice([3, 30]) * HOUR
        if chance.random() < 0.05:
            self.asleep_until = now + chance.choice([2, 5, 28]) * HOUR
        if chance.random() < 0.1:
            self._back_up()
        elif self.backup and chance.random() < 0.15:
            self._restore()
        return self.deliver() if now > self.asleep_until else None

    def deliver(self):
        async def twice():
            passes = [self.market.passing(self.ledger, TEXT) for _ in range(self.chance.choice([1, 2]))]
            for outcome in await asyncio.gather(*passes, return_exceptions=True):
                if isinstance(outcome, Exception):
                    raise outcome

        asyncio.run(twice())

    def settle(self):
        """A person looks each record up in the marketplace's books."""
        with self.ledger.database.writing() as connection:
            for delivery in (d for d in outbox.in_doubt(connection) if d.needs_person):
                route = delivery.route
                there = self.market.rules.books.get(
                    (CUSTOMERS[route.account], route.dimension, delivery.hour)
                )
                manual.settle(
                    connection, delivery.number, "accepted" if there else "refused", there or None, "ann"
                )

        self._resume()

    def _resume(self):
        with self.ledger.database.writing() as connection:
            months = Months(connection, self.market.now)
            drafts = manual.draft_resumption(months, self.market.plan(TEXT), self.lost_until, DEFAULT_MAX_GAP)
            manual.resume(connection, drafts, self.market.now, "ann")

    def owed(self, account):
        """April rounded up, and May rounded down."""
        units = Counter()
        for month, whole in ((APRIL, math.ceil), (MAY, math.floor)):
            used = [
                n
                for (_, at), (its, n) in self.truth.items()
                if its == account and month.start <= at < month.end
            ]
            units["four_vcpu_hour"] += whole(max(sum(used) - COVER[account], 0) / 4)
            units["control_plane"] += len(used)
        return units

    def _fault(self):
        if self.is_calm:
            return None
        if self.market.now < self.down_until:
            return "down"
        return self.chance.choice(FAULTS) if self.chance.random() < 0.2 else None

    def _watch_transactions(self):
        """A pass can be killed just before or after any commit."""
        writing = self.ledger.database.writing

        @contextmanager
        def mortal(*locks):
            dice = self.chance.random() if locks == ("delivery",) and not self.is_calm else 1
            with writing(*locks) as connection:
                yield connection
                if dice < 0.04:
                    raise Killed
            if dice < 0.08:
                raise Killed

        self.ledger.database.writing = mortal

    def _tell(self, method, *arguments, **options):
        self.facts.append((method, arguments, options))
        getattr(self.ledger, method)(*arguments, **options)

    def _back_up(self):
        with self.ledger.database.reading() as connection:
            if not outbox.read_progress(connection):
                return
        path = self.folder / f"{self.market.now}.db"
        with closing(sqlite3.connect(self.ledger.location)) as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
        self.backup = path, len(self.facts)

    def _restore(self):
        """A pass comes before anyone has filled the gap, and a person then answers if it asks."""
        (path, known), self.backup = self.backup, None
        # The person knows only the time of the lost ledger's last pass, so that must tell what it had sent.
        self.is_calm, self.market.rules.unsubscribed = True, set()
        self.deliver()
        self.settle()
        with self.ledger.database.reading() as connection:
            is_even = all(total.due == total.accepted for total in outbox.read_totals(connection).values())
            is_even &= all(
                p.planned_until > self.market.now - HOUR for p in outbox.read_progress(connection).values()
            )
        self.is_calm = False
        if not is_even:
            return
        self.lost_until = self.market.now
        self.ledger.database.close()
        self.ledger, self.is_calm = Ledger(str(path)), True
        self._watch_transactions()
        self.deliver()
        for method, arguments, options in self.facts[known:]:
            getattr(self.ledger, method)(*arguments, **options)
        self.deliver()
        self._resume()
        self.is_calm = False


@pytest.mark.parametrize("seed", range(int(os.environ.get("DELIVERY_SEEDS", 3))))
def test_the_marketplaces_books_equal_our_invoices(tmp_path, seed):
    world = World(tmp_path, seed)
    for number in range(HOURS):
        world.is_calm = number >= HOURS - 4
        world.market.rules.unsubscribed = set()
        world.hour(START + number * HOUR)
        if world.is_calm or world.chance.random() < 0.1:
            world.settle()

    with world.ledger.database.reading() as connection:
        assert not (outbox.in_doubt(connection))
        assert not (list(outbox.total_faults(connection)))
        shown = list(balances(outbox.read_totals(connection)))
    invoices = world.ledger.report(
        APRIL, world.market.plan(TEXT).prices, now=world.market.now
    ).invoices_by_account()
    for account, customer in CUSTOMERS.items():
        own = [entry for entry in shown if entry.account == account]
        excess = sum((Counter({entry.dimension: entry.excess}) for entry in own), Counter())
        assert world.market.billed(customer) == world.owed(account) + excess
        assert not any(entry.outstanding for entry in own)
        april = sum(entry.due for entry in own if entry.period == str(APRIL))
        assert april == sum(line.units for line in invoices[account][0].lines)
    world.ledger.database.close()
