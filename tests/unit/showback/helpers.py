"""What a cluster holds, written straight into a ledger, and a replica that records it on a made-up clock."""

import asyncio
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

from msgspec.structs import replace

from exporter.invoicing.months import Months
from exporter.ledger.showback_days import ShowbackDays, write_held
from exporter.metering.meters import METERS
from exporter.metering.states import Counted, Provisioned
from exporter.model.machines import Machine, MachineClass
from exporter.showback.holdings.journal import HeldSpan, Subject, within_cluster
from exporter.showback.holdings.requests import capacity_of
from exporter.showback.query import ShowbackQuery
from exporter.showback.split import showback
from exporter.showback.tracker import ShowbackTracker
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.support.fleets import FedFleet
from tests.support.objects import cluster_id, container, pod
from tests.unit.ledger.helpers import APRIL, LATER, T0


def class_of(reading, name):
    """By the name of its pool, or its instance type."""
    classes = (machine.machine_class for machine, _ in reading.state.each(Machine))
    return within_cluster(next(each for each in classes if name == (each.pool or each.instance_type)))


def scale_of(meter):
    return METERS[meter.rstrip("+~")].request_scale


def hold(ledger, reading, start, end, *requests, part="pods"):
    """Each request is a namespace with any labels, a class or its name, and amounts in their meters' units."""
    levels = capacity_of(reading.state) if part == "pods" else Counter()
    for holder, where, amounts in requests:
        machine_class = where if isinstance(where, MachineClass) else class_of(reading, where)
        for meter, amount in amounts.items():
            levels[machine_class, tuple(holder.split()), meter] += int(amount * scale_of(meter))
    subject = Subject(reading.cluster.id, part, reading.state.setting.account)
    with ledger.database.writing("showback") as connection:
        write_held(connection, [HeldSpan(start, end, subject, levels, {})])


def run(ledger, reading, *requests, start=T0, end=APRIL.end):
    """The bill and the pods, for the same time."""
    ledger.write(reading, start, end)
    hold(ledger, reading, start, end, *requests)


def provisioned(reading, load_balancers=0, **gibibytes):
    counts = [(Counted("storage"), 1), (Counted("load_balancer"), 1)]
    counts += [
        (Provisioned("storage", MachineClass(storage_class=k)), 1024 * n) for k, n in gibibytes.items()
    ]
    counts += [(Provisioned("load_balancer", MachineClass()), load_balancers)] if load_balancers else []
    return replace(reading, state=reading.state.with_counts([*reading.state.counts, *counts]))


def split(ledger, prices, *keys, period=APRIL, **options):
    with ledger.database.reading() as connection:
        query = ShowbackQuery(keys or ("namespace",), **options)
        return showback(Months(connection, LATER), period, prices, DEFAULT_MAX_GAP, query)


def amounts(result, account="acme"):
    """By the row's values, or else by its item or kind."""
    found = Counter()
    for row in result.rows:
        if row.account == account:
            name = "/".join(row.key.values) if row.key.kind == "workload" else row.key.item or row.key.kind
            found[name] += row.amount
    return dict(found)


def money(**by_name):
    return {name.replace("_", " "): Decimal(str(amount)) for name, amount in by_name.items()}


def asking(name, namespace, cpu=1, *, node="a", labels=None, **others):
    requests = {"cpu": str(cpu), **others}
    return pod(
        name, container(requests=requests), namespace=namespace, node=node, metadata={"labels": labels or {}}
    )


class Clock(SimpleNamespace):
    """Stands in for the module `time`."""

    def time(self):
        return self.now + self.stepped_by

    def monotonic(self):
        return self.now


class Replica(FedFleet):
    def __init__(self, clock, ledger, management, guest, max_backlog=10**6, **settings):
        super().__init__(management, guest, records_showback=True, **settings)
        self.tracker = ShowbackTracker(self.fleet, max_backlog)
        self._clock, self._ledger = clock, ledger
        self.tick()

    def tick(self, *, confirmed=True):
        for store in (*self.fleet.management_stores(), *self.guest.stores()) if confirmed else ():
            if not store.failure:
                store.confirm(self._clock.now, 60)
        self.billed = list(self.fleet.billed(self._clock.now))
        asyncio.run(self.tracker.observe())

    def write(self, final=False):
        batch = self.tracker.batch(final=final)
        with self._ledger.database.writing("showback") as connection:
            write_held(connection, batch.spans)
        self.tracker.acknowledge(batch)


def stored(
    ledger, part="pods", meter="vcpu", *, start=0, end=2**40, by=lambda _class, holder: " ".join(holder)
):
    """The seconds that are covered, and the unit-seconds of each holder."""
    seconds, sums = 0, Counter()
    with ledger.database.reading() as connection:
        for sections in ShowbackDays(connection).of_cluster(cluster_id("c1"), part, start, end).values():
            for section in sections:
                seconds += section.seconds
                for (machine_class, holder, its_meter), amount in section.sums():
                    if holder and its_meter == meter and amount:
                        sums[by(machine_class, holder)] += amount
    return seconds, {name: amount / scale_of(meter) for name, amount in sums.items()}
