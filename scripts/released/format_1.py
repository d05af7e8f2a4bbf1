"""Half a year in each case whose rules have changed since format 1. The imports are of that release."""

from datetime import UTC, datetime
from pathlib import Path

from exporter.cli.report_formats import render_all
from exporter.ledger.books import Books
from exporter.ledger.price_file import load_prices
from exporter.ledger.rules.period import Period
from exporter.ledger.store.writing import record
from exporter.model.metering import Part

from tests.unit.ledger import helpers

MARCH, APRIL, MAY, JUNE, JULY, AUGUST = (Period(2025, month) for month in range(3, 9))
CLOSED, OPEN = (MARCH, APRIL, JUNE, JULY), (MAY, AUGUST)
END = "09-02"


def at(time: str) -> int:
    """`04-16` or `04-16T12`, in 2025."""
    return int(datetime.fromisoformat(f"2025-{time}").replace(tzinfo=UTC).timestamp())


class Cluster:
    """One HostedCluster, recorded from its creation onwards."""

    def __init__(self, ledger: helpers.Ledger, name: str, created: str, uid: str = "1") -> None:
        namespace, cluster_id = name.split("/")
        self._ledger, self._until = ledger, at(created)
        self._identity = {"id": cluster_id, "uid": f"{cluster_id}-{uid}", "namespace": namespace}
        self._identity["created_at"] = self._until

    def runs(self, vcpus: int | None, until: str, *, gone: bool = False, **state: object) -> "Cluster":
        reading = helpers.reading(vcpus, **self._identity, **state)
        self._ledger.write(reading, self._until, at(until), departed=gone)
        return self.unseen(until)

    def lacks_karpenter(self, vcpus: int, until: str) -> "Cluster":
        parts = (Part("karpenter", "", None, "no status"), Part("nodepools", "workers", vcpus, "table"))
        reading = helpers.Reading(
            **self._identity,
            name=self._identity["id"],
            account=self._identity["namespace"],
            deleting_at=None,
            paused=False,
            parts=parts,
        )
        self._ledger.write(reading, self._until, at(until))
        return self.unseen(until)

    def unseen(self, until: str) -> "Cluster":
        self._until = at(until)
        return self


class History:
    def __init__(self, location: str, folder: Path) -> None:
        self.ledger, self._folder = helpers.Ledger(location), folder

    def cluster(self, name: str, created: str, uid: str = "1") -> Cluster:
        return Cluster(self.ledger, name, created, uid)

    def imports(self, cluster_id: str, vcpus: int, start: str, end: str, namespace: str = "acme") -> None:
        labels = {"_id": cluster_id, "namespace": namespace, "name": cluster_id}
        series = helpers.Series(labels, [(moment, vcpus) for moment in range(at(start), at(end), 60)])
        with self.ledger.database.writing() as connection:
            record(connection, list(helpers.observations_from([series], at(start), at(end))))

    def amend(self, made: str, cluster_id: str, start: str, end: str | None = None, **what: object) -> None:
        self.ledger.amend(at(start), end and at(end), id=cluster_id, now=at(made), **what)

    def finds_gone(self, when: str, namespace: str) -> None:
        coverage = helpers.Coverage("east", frozenset([namespace]), helpers.Shard())
        with self.ledger.database.writing() as connection:
            record(connection, [], "east", helpers.Census(at(when), coverage, frozenset()))

    def close(self, period: Period, when: str, prices: str = "prices.yaml", max_gap_hours: int = 6) -> None:
        with self.ledger.database.writing() as connection:
            books = Books(connection, at(when))
            report = books.open_report(period, load_prices(self._folder / prices), max_gap_hours * 3600)
            assert not any(each.kind == "no_price" for each in report.exceptions)
            books.close(report, "accepted" if report.exceptions else None, render_all)


def write_history(location: str, folder: Path) -> None:
    history = History(location, folder)
    cluster, imports, amend = history.cluster, history.imports, history.amend

    # March. Only acme has usage, so it closes although only acme's rates name the cluster meter.
    steady = cluster("acme/steady", "03-01").runs(8, "03-10").unseen("03-10T02").runs(12, "04-02", seed=4)
    imports("cut", 6, "03-17", "03-25")  # known only from imports
    imports("early", 4, "03-05", "03-08")  # sampled weeks before its HostedCluster was created
    early = cluster("acme/early", "03-28").runs(4, "04-02")
    history.close(MARCH, "04-02", "prices-of-march.yaml")

    # April.
    steady.runs(12, "04-20", seed=4).unseen("04-22").runs(16, "04-30T22").unseen("05-01T01").runs(8, "05-02")
    early.runs(4, "04-05", gone=True)
    cluster("globex/again", "04-01").runs(8, "04-05", gone=True)
    cluster("globex/again", "04-12", uid="2").runs(16, "04-20", gone=True)
    cluster("globex/reborn", "04-01").runs(4, "04-25", gone=True)
    cluster("umbrella/phoenix", "04-01").runs(4, "04-10", gone=True)
    sampled = cluster("initech/sampled", "04-01").runs(8, "04-08", seed=96).lacks_karpenter(8, "04-10")
    sampled.runs(8, "04-18", seed=96).runs(None, "04-20", seed=96).runs(8, "05-02", seed=32)
    imports("sampled", 8, "04-08", "04-10", "initech")  # the gauge counted Karpenter as 0
    imports("sampled", 16, "04-18", "04-20", "initech")  # less than the known parts
    cluster("globex/moved", "04-01").runs(8, "04-14").runs(8, "04-15", paused=True, gone=True)
    moved = cluster("globex/moved", "04-13T20", uid="2").runs(12, "05-02")
    cluster("hooli/lost", "04-03").runs(20, "04-21")
    history.finds_gone("04-26", "hooli")
    imports("lost", 20, "04-21", "04-23", "hooli")
    cluster("initech/left", "04-02").runs(4, "04-11")
    amend("04-28", "left", "04-13")  # an end after its last record
    paused = cluster("globex/absent", "04-01").runs(8, "04-06").unseen("04-09").runs(8, "05-02")
    amend("04-28", "absent", "04-06", "04-09")
    typo = cluster("initech/typo", "04-01").runs(4, "05-02")
    amend("04-20", "typo", "04-02")  # an end that the record goes on to contradict
    history.close(APRIL, "05-02")

    # May is never closed, so June takes no corrections.
    steady.runs(8, "07-02")
    sampled.runs(8, "06-12", seed=32).unseen("06-12T10").runs(8, "07-02", seed=16)
    moved.runs(12, "06-05").runs(12, "07-02", account="initech")
    paused.runs(8, "06-20").runs(0, "06-21", deleting_at=at("06-20"), gone=True)
    typo.runs(4, "07-02")
    reborn = cluster("globex/reborn", "05-20", uid="2").runs(4, "07-02")  # created again after April closed
    cluster("globex/declared", "06-02").runs(8, "06-08")
    amend("06-09", "declared", "06-08")
    cluster("globex/declared", "06-15", uid="2").runs(8, "06-25", gone=True)  # created again after that
    imports("retained", 10, "06-18", "06-27")
    imports("steady", 14, "04-20", "04-21")  # half of a gap that April accepted
    history.close(JUNE, "07-02", max_gap_hours=12)

    # July charges the corrections so far.
    amend("07-05", "steady", "03-12", "03-14", vcpus=40)
    amend("07-05", "moved", "04-20", "04-25", account="acme")
    amend("07-06", "typo", "04-02", "04-04")  # says when that absence was over
    amend("07-06", "early", "03-30", "04-01", account="globex")  # whom March has no cluster rate for
    for each, vcpus in ((steady, 8), (sampled, 24), (typo, 4), (reborn, 4)):
        each.runs(vcpus, "08-03")
    moved.runs(12, "08-03", account="initech")
    history.close(JULY, "08-03")

    # These corrections are still to be charged, in August.
    amend("08-10", "steady", "03-13", "03-15", vcpus=20)
    amend("08-10", "moved", "04-02", "04-03", vcpus=0)
    amend("08-10", "sampled", "06-01", "06-03", vcpus=100)
    amend("08-11", "reborn", "07-10", "07-12")
    amend("08-12", "typo", "08-15", account="globex")
    imports("steady", 14, "04-21", "04-22")
    cluster("umbrella/phoenix", "08-20", uid="2").runs(4, END)  # created again after the last close
    steady.runs(8, "08-14").unseen("08-14T03").runs(24, END)
    for each, vcpus in ((sampled, 24), (typo, 4), (reborn, 4)):
        each.runs(vcpus, END)
    moved.runs(12, END, account="initech")
    history.ledger.database.close()
