"""Goes on with the ledger of format 1, with one account for each case. The imports are of the release of format 2.

A pool's machine has 4 vCPUs, and a vCPU-hour costs 1.00 unless prices-of-closed.yaml says otherwise.
"""

import hashlib
import json
import lzma
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import psycopg
from exporter.metering.holdings.keys import Part

from exporter.invoicing.amending import revoke
from exporter.invoicing.granting import grant, withdraw
from exporter.ledger.credits import Credit
from exporter.ledger.merging import merge_ledger
from exporter.ledger.writing import record
from exporter.metering.samples import Series, observations_from
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.rating.price_file import load_prices
from tests.unit.contracts.helpers import cluster
from tests.unit.ledger import helpers
from tests.unit.showback.helpers import hold

AUGUST, SEPTEMBER, OCTOBER, NOVEMBER = (Period(2025, month) for month in range(8, 12))
CLOSED = (*(Period(2025, month) for month in (3, 4, 6, 7)), AUGUST, SEPTEMBER, OCTOBER)
OPEN = (NOVEMBER,)
END = "11-03"
MIXED = {"pools": {"workers": 1, "a-infra": 1}, "karpenter": [("m5.xlarge", "spot")]}  # 12 vCPUs, at 6.00


def at(time: str) -> int:
    """`09-16` or `09-16T12`, in 2025."""
    return int(datetime.fromisoformat(f"2025-{time}").replace(tzinfo=UTC).timestamp())


class History:
    def __init__(self, location: str) -> None:
        self.ledger = helpers.Ledger(location)

    def runs(self, name: str, *edges: str, gone: bool = True, held: bool = False, **state: object) -> None:
        """From the first edge to the second, the third to the fourth, and so on. `name` may be ACCOUNT/ID."""
        account, cluster_id = name.partition("/")[0], name.rpartition("/")[2]
        defaults = {"pools": {"workers": 1}, "created_at": at(edges[0])}
        reading = cluster(id=cluster_id, account=account, **(defaults | state))
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            self.ledger.write(reading, at(start), at(end), departed=gone and end == edges[-1])
            requests: dict[Part, list[object]] = {
                "pods": [("shop", "workers", {"vcpu": 1}), ("search", "workers", {"vcpu": 2})],
                "control_plane_pods": [("cp", MachineClass(), {"vcpu": 5, "memory": 20})],
                "control_plane_volumes": [("cp", MachineClass(), {"storage": 24})],
            }
            if state.get("karpenter"):
                requests["pods"].append(("batch", "m5.xlarge", {"vcpu": 3}))
            for part, its in requests.items() if held else ():
                hold(self.ledger, reading, at(start), at(end), *its, part=part)

    def imports(self, name: str, vcpus: int, start: str, end: str) -> None:
        account, cluster_id = name.partition("/")[0], name.rpartition("/")[2]
        labels = {"_id": cluster_id, "namespace": account, "name": cluster_id}
        series = Series(labels, [(moment, vcpus) for moment in range(at(start), at(end), 60)])
        with self.ledger.database.writing() as connection:
            record(connection, list(observations_from([series], at(start), at(end))))

    def amend(self, made: str, name: str, start: str, end: str | None = None, **what: object) -> None:
        self.ledger.amend(at(start), end and at(end), id=name, now=at(made), **what)

    def credit(self, made: str, account: str, amount: int, period: Period) -> None:
        with self.ledger.database.writing() as connection:
            grant(connection, Credit(0, account, period, Decimal(amount), "USD", "why", at(made)), None)

    def revoke(self, made: str, name: str) -> None:
        [(number,)] = self.ledger.sql(
            f"SELECT id FROM amendments WHERE cluster_id = '{name}' "
            f"UNION SELECT id FROM credits WHERE account = '{name}'"
        )
        with self.ledger.database.writing() as connection:
            if not withdraw(connection, number, "why", at(made)):
                revoke(connection, number, "why", at(made), helpers.DEFAULT_MAX_GAP)

    def close(self, period: Period, when: str, prices: Path) -> None:
        self.ledger.close(period, load_prices(prices), now=at(when))


def go_on_from_format_1(location: str, folder: Path) -> None:
    is_postgres = location.startswith("postgresql:")
    dump = lzma.decompress((folder / f"{'postgres' if is_postgres else 'sqlite'}.sql.xz").read_bytes())
    with closing(psycopg.connect(location) if is_postgres else sqlite3.connect(location)) as connection:
        connection.execute(dump) if is_postgres else connection.executescript(dump.decode())
        connection.commit()
    history = History(location)
    history.imports("lost", 20, "04-23", "04-24")  # beside format 1's imports of it
    living = "SELECT namespace, cluster_id, uid, created_at FROM objects WHERE last_seen_at = "
    for namespace, cluster_id, uid, created_at in history.ledger.sql(f"{living}{at('09-02')}"):
        history.runs(f"{namespace}/{cluster_id}", "09-02T01", "09-04", uid=uid, created_at=created_at)
    history.close(AUGUST, "09-05", folder / "prices.yaml")
    history.ledger.database.close()


def write_history(location: str, folder: Path) -> None:
    go_on_from_format_1(location, folder.parent / "format_1")
    history, prices = History(location), folder / "prices-of-closed.yaml"
    runs, imports, amend = history.runs, history.imports, history.amend
    september = "09-01", "10-01"
    with_gap = "09-01", "09-20", "09-22", "10-01"
    with_two_gaps = "09-01", "09-05T10", "09-05T15", "09-20", "09-22", "10-01"

    # Today's rules give each of these another September.
    runs("tiers", *september, held=True)
    runs("cased", *september, held=True, **MIXED)
    runs("clusters/shared", *september)
    runs("free-hour", "09-01", "09-05T10", "09-05T15", "10-01", held=True)
    amend("09-06", "free-hour", "09-05T12", "09-05T13", vcpus=0)
    runs("ended", "09-01", "09-05T10", "09-05T15", "09-06")
    amend("09-07", "ended", "09-05T12")
    runs("classes", *with_gap, held=True, **MIXED)
    imports("classes", 12, "09-20", "09-22")
    runs("reused", "09-01", "09-05")
    imports("reused", 4, "09-10", "09-12")
    runs("original/twins", "09-01", "09-05T10", "09-05T15", "09-10", uid="first")
    runs("copy/twins", "09-05T11", "09-05T14", uid="second", paused=True)

    # These get late facts.
    for name in ("amended", "revoked", "credited", "credit-revoked", "terms", "moved", "merged"):
        runs(name, *september, held=name == "terms")
    for name in ("imported", "tiers-and-import"):
        runs(name, *with_gap)
    runs("recorded", *with_gap)
    runs("classes-charged", *with_gap, **MIXED)
    runs("two-imports/first", *with_gap, **MIXED)
    runs("two-imports/second", *with_gap)
    for name in ("free-hour-and-import", "corrected-twice"):
        runs(name, *with_two_gaps)
        amend("09-06", name, "09-05T12", "09-05T13", vcpus=0)
    amend("09-10", "revoked", "09-08", "09-09", vcpus=8)
    history.credit("09-10", "credit-revoked", 30, SEPTEMBER)
    history.close(SEPTEMBER, "10-02", prices)

    # October charges these corrections, and is closed so early that every living cluster is marked as changed.
    imports("classes-charged", 12, "09-20", "09-22")
    imports("two-imports/first", 12, "09-20", "09-22")
    amend("10-05", "corrected-twice", "09-10", "09-11", vcpus=8)
    runs("early-close", "10-01", "10-05T10", "10-05T15", "10-31T22", gone=False)
    amend("10-06", "early-close", "10-05T12", "10-05T13", vcpus=0)
    runs("found-gone", "10-01", "10-31T22", gone=False)
    runs("reused-living", "10-01", "10-05", uid="first")
    imports("reused-living", 4, "10-10", "10-12")
    runs("reused-living", "10-20", "11-01T00:30", uid="second", gone=False)
    runs("deleted", "10-01", "10-30", gone=False)
    history.close(OCTOBER, "11-01T00:30", prices)

    # These are still to be charged, in November.
    runs("early-close", "11-01T01", END, created_at=at("10-01"))
    runs("reused-living", "11-01T00:30", END, uid="second", created_at=at("10-20"))
    runs("deleted", "11-01T02", "11-01T03", created_at=at("10-01"), deleting_at=at("10-31"))
    runs("recorded", "09-20", "09-21", gone=False, created_at=at("09-01"), pools={"workers": 2})
    runs("found", "10-30", END)
    for name in (
        "imported",
        "tiers-and-import",
        "free-hour-and-import",
        "corrected-twice",
        "two-imports/second",
    ):
        imports(name, 4, "09-20", "09-22")
    for name in ("amended", "terms"):
        amend("11-02", name, "09-08", "09-09", vcpus=8)
    amend("11-02", "classes-charged", "09-08", "09-09", vcpus=4, kind="add_vcpus")
    amend("11-02", "moved", "09-08", "09-09", account="amended")
    history.revoke("11-02", "revoked")
    history.revoke("11-02", "credit-revoked")
    history.credit("11-02", "credited", 50, SEPTEMBER)
    with tempfile.TemporaryDirectory() as scratch:
        other = History(f"{scratch}/ledger.db")
        other.runs("merged", *september)
        other.amend("09-10", "merged", "09-08", "09-09", vcpus=8)  # before the close, in another ledger
        merge_ledger(other.ledger.database, location)
    history.ledger.list_without_clusters(at(END))
    history.ledger.database.close()


def more_answers(run: Callable[..., bytes], folder: Path) -> dict[str, object]:
    def document(*arguments: object) -> dict[str, list[dict[str, str]]]:
        return json.loads(run(*arguments, "--format", "json"))

    def statements(period: Period) -> dict[str, str]:
        report = "report", "--period", period
        return {
            account: hashlib.sha256(run(*report, "--account", account, "--format", "json")).hexdigest()
            for account in (invoice["account"] for invoice in document(*report)["accounts"])
        }

    of_september = "--period", SEPTEMBER, "--prices", folder / "prices.yaml"
    return {
        "statements": {str(period): statements(period) for period in CLOSED},
        "showback": document("showback", *of_september),
        "margin": document("margin", *of_september),
    }
