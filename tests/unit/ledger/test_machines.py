"""What `machines` says of the time for which each machine was billed."""

import csv
import io
import json
import random
from collections import Counter

import pytest

from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.reports.machines import MachinesQuestion
from exporter.usage.rolling_up import settle
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Writer
from tests.unit.ledger.machines import machine, reading_with, run, see

A, B, C = machine("a"), machine("b", 8), machine("c", 16, witness="guest")


def text(ledger, format="json", period=APRIL, **options):
    with ledger.database.reading() as connection:
        answer = MachinesQuestion(period=period, format=format, **options).answer(
            Months(connection, LATER), None
        )
    return "".join(answer.pieces())


def billed(ledger, **options):
    """Hours by Node, and the unnamed vCPU-hours."""
    found = json.loads(text(ledger, **options))
    hours = {row["node"]: row["billed_seconds"] / HOUR for row in found["machines"]}
    return hours, sum(row["billed_vcpu_seconds"] for row in found["unnamed"]) / HOUR


def test_a_machine_has_one_row_from_its_start_to_its_end(ledger):
    run(ledger, 0, 600, machine("a", standing="transitional", node="machine-1", instance_type=""))
    run(ledger, 600, 2 * DAY, A)
    run(ledger, 2 * DAY, 3 * DAY, machine("a", standing="stopped"), departed=True)
    assert json.loads(text(ledger)) == {
        "machines": [
            {
                "id": "c1",
                "namespace": "acme",
                "name": "c1",
                "account": "acme",
                "provider_id": "aws:///us-east-1a/i-a",
                "node": "a",
                "instance_type": "m5.xlarge",
                "vcpus": 4,
                "start": "2025-04-01T00:00:00Z",
                "end": "2025-04-03T00:00:00Z",
                "billed_seconds": 172_200,
                "billed_vcpu_seconds": 688_800,
                "running_seconds": 172_800,
                "component": "nodepools",
                "pool": "w",
            }
        ],
        "unnamed": [],
        "notes": [],
    }


def test_a_resized_machine_has_a_row_for_each_size(ledger):
    run(ledger, 0, HOUR, A)
    run(ledger, HOUR, 3 * HOUR, machine("a", 8), departed=True)
    rows = json.loads(text(ledger))["machines"]
    assert [(row["vcpus"], row["billed_seconds"]) for row in rows] == [(4, HOUR), (8, 2 * HOUR)]


def test_a_machine_on_both_sides_of_a_gap_is_billed_unless_the_gap_is_incomplete(ledger):
    run(ledger, 0, HOUR, A, B)
    run(ledger, 3 * HOUR, 4 * HOUR, A, C)
    run(ledger, 14 * HOUR, 15 * HOUR, A, departed=True)
    # The first gap is billed at 12 vCPUs, of which only one machine is known to have lasted.
    assert billed(ledger) == ({"a": 5, "b": 1, "c": 1}, 2 * 8)
    found = json.loads(text(ledger))
    assert found["machines"][0]["running_seconds"] == 15 * HOUR
    assert "the record is incomplete for acme/c1" in found["notes"][1]


def test_while_the_guest_is_away_across_a_months_end_its_machines_last(ledger):
    end = 30 * DAY
    run(ledger, end - 2 * DAY, end - DAY, A, C)
    run(ledger, end - DAY, end + DAY, A, source="status", unnamed=18)
    run(ledger, end + DAY, end + 2 * DAY, A, C, departed=True)
    assert billed(ledger) == billed(ledger, period=MAY) == ({"a": 48, "c": 48}, 2 * 24)


def test_billed_seconds_follow_amendments(ledger):
    run(ledger, 0, 10 * HOUR, A, machine("c", 16, "unbilled"), departed=True)
    assert billed(ledger) == ({"a": 10, "c": 0}, 0)
    ledger.amend(T0, T0 + 3 * HOUR, kind="recover")
    ledger.amend(T0 + 2 * HOUR, T0 + 4 * HOUR, vcpus=0)
    ledger.amend(T0 + 4 * HOUR, T0 + 6 * HOUR, vcpus=2)
    ledger.amend(T0 + 9 * HOUR, T0 + 10 * HOUR, vcpus=25)
    assert billed(ledger) == ({"a": 2 + 0 + 1 + 3 + 1, "c": 2 + 1}, 5)


def test_an_account_sees_only_its_own_time_and_the_twin_that_was_billed(ledger):
    run(ledger, 0, 2 * HOUR, A, departed=True)
    run(ledger, HOUR, 5 * HOUR, B, uid="twin", account="globex", departed=True)
    assert billed(ledger, account="acme") == ({"a": 2}, 0)
    assert billed(ledger, account="globex", cluster="c1") == ({"b": 3}, 0)
    assert "globex" not in text(ledger, account="acme")
    with pytest.raises(InputError, match="no usage"):
        text(ledger, account="ACME")


def test_a_month_without_history_says_so(ledger):
    ledger.write(reading_with([A]), T0, T0 + 10 * HOUR, departed=True)
    assert billed(ledger) == ({}, 40)
    assert "no history of machines for acme/c1" in json.loads(text(ledger))["notes"][0]
    assert text(ledger, "table").splitlines()[2].split() == ["acme", "acme/c1", "(no", "history)", "40.00"]


def test_the_csv_adds_up_to_the_bill_and_keeps_names_as_text(ledger):
    run(ledger, 0, HOUR, machine("a", node="=cmd()"), unnamed=3, departed=True)
    rows = list(csv.DictReader(io.StringIO(text(ledger, "csv"))))
    assert [(row["node"], row["billed_vcpu_seconds"]) for row in rows] == [
        ("'=cmd()", "14400"),
        ("(not named)", "10800"),
    ]


def test_two_replicas_of_a_cluster_that_flaps_give_the_true_seconds(ledger):
    chance, truth, writers = random.Random(4), Counter(), [Writer(ledger), Writer(ledger)]
    for start in range(DAY - 700, DAY + 700, 20):
        running = [each for each in (A, B, C) if chance.random() < 0.6]
        truth.update(dict.fromkeys((each.node for each in running), 20))
        for writer in writers:
            see(writer, start, start + 19, *running)
        chance.choice(writers).commit()
    for writer in writers:
        writer.see(DAY + 700, DAY + 700).commit(final=True)
    unsettled = text(ledger)
    settle(ledger.database, LATER)
    assert text(ledger) == unsettled
    assert billed(ledger) == ({name: seconds / HOUR for name, seconds in truth.items()}, 0)
