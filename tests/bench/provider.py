"""Time and memory of a provider's month: 5,000 clusters and accounts that each change every 10 minutes.

python -m tests.bench.provider [--postgres] [--months 12] [--copies 1] [--keep FOLDER]

It records 500 clusters as tests.bench.ledger does, and copies each nine times under another name and account.
"""

import argparse
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace
from sqlalchemy import insert, select

from exporter.ledger.database import Database
from exporter.ledger.items import ItemTable
from exporter.ledger.schema import intervals, objects, settled_days, tracks
from exporter.model.spans import DAY
from exporter.model.times import format_time
from tests.bench.busy_clusters import BusyCluster
from tests.bench.ledger import CLUSTERS, MONTH, describe, measure_command, repeat_backwards, write_month
from tests.support.postgres import Postgres

RATES = """currency: USD
rates:
  - {from: 2020-01-01, vcpu: {price: 0.171, per: 4}, cluster: {price: 0.25}, storage: {price: 0.0001}}
  - {from: 2020-01-01, match: {capacity_type: spot}, vcpu: {price: 0.10, per: 4}}
exempt: [{pool: "*-infra"}]
accounts:
"""
CONTRACT = """  tenant-{0}:
    name: Tenant {0} Ltd
    terms: [{{from: 2020-01-01, discount_percent: 10, minimum: 1000}}]
    rates: [{{from: 2020-01-01, vcpu: {{per: 4, tiers: [{{up_to: 5000, price: 0.16}}, {{price: 0.12}}]}}}}]
"""


def price_file(copies):
    """Every tenth account has a contract of its own."""
    return RATES + "".join(CONTRACT.format(number) for number in range(0, CLUSTERS * copies, 10))


def copy_cluster(database, connection, held, track, times):
    stored = {
        table: connection.execute(select(table).where(table.c.track_id == track.id)).all()
        for table in (intervals, settled_days)
    }
    numbers = {
        row.state: msgspec.msgpack.decode(row.state) for rows in (*stored.values(), [track]) for row in rows
    }
    items = ItemTable(connection)
    state = items.decode_all([track.state])[track.state]
    for shift in range(CLUSTERS, times * CLUSTERS, CLUSTERS):
        number = int(held.name.removeprefix("cluster-")) + shift
        account = f"tenant-{number}"
        renamed = replace(state, setting=replace(state.setting, account=account))
        setting = msgspec.msgpack.decode(items.encode(renamed))[0]
        states = {old: msgspec.msgpack.encode([setting, *rest]) for old, (_, *rest) in numbers.items()}
        names = {"cluster_id": f"id-{number}", "uid": f"uid-{number}", "name": f"cluster-{number}"}
        names |= {"id": held.id + shift, "namespace": account, "first_account": account}
        connection.execute(insert(objects), held._asdict() | names)
        ids = {"id": track.id + shift, "object_id": held.id + shift, "state": states[track.state]}
        connection.execute(insert(tracks), track._asdict() | ids)
        for table, rows in stored.items():
            copies = [(track.id + shift, *row[1:-1], states[row[-1]]) for row in rows]
            database.load(connection, list(table.columns), copies)


def build(location, months, times):
    with Database(location, "create") as database:
        # A month is reported after its end, by when its last day has been settled too.
        fleet = [BusyCluster(number, MONTH.start, CLUSTERS) for number in range(CLUSTERS)]
        write_month(database, fleet, MONTH.end + DAY)
        with database.reading() as connection:
            originals = connection.execute(select(objects).order_by(objects.c.id)).all()
            their_tracks = connection.execute(select(tracks).order_by(tracks.c.object_id)).all()
        for held, track in zip(originals, their_tracks, strict=True):
            with database.writing() as connection:
                copy_cluster(database, connection, held, track, times)
        repeat_backwards(database, MONTH.start, MONTH.end, months - 1)
        describe(database, location)


@contextmanager
def longest_wait_to_write(location):
    """Takes the write lock 20 times a second, as so many exporters would."""
    waits, done = [], threading.Event()

    def keep_writing():
        with Database(location, "write") as database:
            while not done.wait(0.05):
                began = time.perf_counter()
                with database.writing():
                    waits.append(time.perf_counter() - began)

    thread = threading.Thread(target=keep_writing)
    thread.start()
    yield
    done.set()
    thread.join()
    print(f"  another writer waited at most {max(waits):.2f} s")


def measure(location, prices, months):
    ledger = ("--ledger", location, "--prices", prices)
    month = (*ledger, "--period", MONTH)
    statement = ("report", *month, "--account", "tenant-10")
    earlier = [MONTH]
    while len(earlier) < months:
        earlier.insert(0, earlier[0].previous)
    for each in earlier[:-1]:
        measure_command(f"close {each}", "close", *ledger, "--period", each, "--accept-gaps", "copied")
    measure_command("report", "report", *month)
    measure_command("one account", *statement)
    measure_command("  as HTML", *statement, "--format", "html")
    if months > 1:
        times = "--start", format_time(earlier[0].start + 7200), "--end", format_time(earlier[0].end)
        amendment = "ledger", "amend", "cluster-10", *times, "--vcpus", 1, "--reason", "late"
        measure_command("a late fact in month 1", *amendment, "--ledger", location)
        measure_command("  then report", "report", *month)
        measure_command("  then its account", *statement)
    with longest_wait_to_write(location):
        measure_command("close", "close", *month, "--accept-gaps", "copied")
    measure_command("report, closed", "report", *month)
    measure_command("one account, closed", *statement)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=1, help="each takes 1.8 GB and some minutes")
    parser.add_argument("--copies", type=int, default=10, help="of the 500 clusters, with the original")
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--keep", metavar="FOLDER", help="only make the ledger and the price file, there")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(options.keep or stack.enter_context(tempfile.TemporaryDirectory()))
        location = str(folder / "ledger.db")
        if options.postgres:
            location = stack.enter_context(Postgres()).fresh_database()
        (folder / "prices.yaml").write_text(price_file(options.copies))
        build(location, options.months, options.copies)
        if not options.keep:
            measure(location, folder / "prices.yaml", options.months)


if __name__ == "__main__":
    main()
