"""Rules at the edges of a cluster's life, of a gap and of a month."""

import pytest

from exporter.errors import InputError
from tests.unit.contracts.helpers import A_DOLLAR, GENERAL, cluster, command, credit, document, prices, total
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, reading
from tests.unit.showback.helpers import provisioned


def at(hours):
    return T0 + hours * HOUR


def test_the_control_plane_by_hour_stops_when_its_deletion_begins(ledger):
    ledger.write(reading(deleting_at=at(2)), T0, at(5), departed=True)
    rows = document(ledger, "usage", "--period", APRIL, "--meter", "cluster", "--step", "hour")["rows"]
    assert [row["seconds"] for row in rows if row["seconds"]] == [HOUR, HOUR]


@pytest.mark.parametrize(("departed", "estimated"), [(True, ("storage",)), (False, ())])
def test_volumes_that_were_last_unread_are_estimated_only_if_the_cluster_then_went(
    ledger, departed, estimated
):
    ledger.write(provisioned(reading(), gp3=10), T0, at(5))
    ledger.write(reading(), at(5), at(6), departed=departed)
    last = ledger.intervals(end=at(6), now=at(6))[-1]
    assert tuple(meter for meter in last.estimated_meters if meter == "storage") == estimated


def test_an_account_for_some_time_keeps_its_end_although_the_id_is_used_again(ledger):
    ledger.write(reading(1), T0, at(100), departed=True)
    ledger.write(reading(1, uid="b", namespace="globex", created_at=at(200)), at(200), at(300), departed=True)
    ledger.amend(T0, at(10), account="umbrella")
    assert ledger.usage("account") == {("acme",): 90, ("globex",): 100, ("umbrella",): 10}


def test_a_stated_bill_after_the_last_record_counts_in_the_running_month(ledger):
    ledger.write(reading(8), T0, at(24))
    ledger.amend(at(24), at(48), vcpus=2, now=at(50))
    assert total(ledger.report(prices=prices(A_DOLLAR), now=at(50))) == 8 * 24 + 2 * 24


def test_a_small_stated_bill_in_a_short_gap_leaves_the_rest_its_estimate(ledger):
    ledger.write(reading(96), T0, at(24))
    ledger.write(reading(96), at(29), at(30), departed=True)
    ledger.amend(at(26), at(27), vcpus=4)
    assert total(ledger.report(prices=prices(A_DOLLAR))) == 96 * 29 + 4


def test_one_silent_cluster_keeps_only_its_own_rows_from_being_final(ledger, monkeypatch):
    monkeypatch.setattr("time.time", lambda: T0 + 3 * DAY)
    for name, until in (("silent", DAY), ("seen", 3 * DAY)):
        ledger.write(reading(id=name), T0, T0 + until)
    day = "--start", "2025-04-02", "--end", "2025-04-03"
    assert {
        row["cluster"]: row["final"] for row in document(ledger, "usage", *day, "--by", "cluster")["rows"]
    } == {
        "seen": True,
        "silent": False,
    }
    assert [row["final"] for row in document(ledger, "usage", *day, "--by", "account")["rows"]] == [False]


def test_usage_is_split_by_any_label_but_by_no_unknown_key(ledger):
    ledger.write(reading(1), T0, at(2), departed=True)
    [row] = document(ledger, "usage", "--period", APRIL, "--by", "label:tier")["rows"]
    assert row["seconds"] == 2 * HOUR
    for key in ("label:", "colour"):
        command(ledger, "usage", "--period", APRIL, "--by", key, status=2)


def test_no_reason_closes_a_month_whose_usage_has_no_price(ledger, tmp_path):
    ledger.write(reading(), T0, MAY.end)
    (file := tmp_path / "prices.yaml").write_text(A_DOLLAR.replace("2025-01-01", "2025-04-10"))
    command(ledger, "close", "--period", APRIL, "--prices", file, "--accept-gaps", "why", status=1)
    assert ledger.report().status == "open"


def test_a_credit_is_revoked_only_once(ledger):
    ledger.write(reading(), T0, MAY.end)
    credit(ledger, 5, APRIL)
    command(ledger, "ledger", "revoke", 1, "--reason", "why")
    with pytest.raises(InputError, match="already"):
        command(ledger, "ledger", "revoke", 1, "--reason", "why")


@pytest.mark.parametrize(
    ("hours", "exceptions"),
    [
        ("-G?GG", ["unmetered"]),
        ("GG?G-", ["unmetered"]),
        ("GG?GG", ["unmetered"]),
        ("GG?-G", []),
        ("G-?GG", []),
    ],
)
def test_gpus_without_the_guest_are_judged_by_the_nearest_records(ledger, hours, exceptions):
    """An hour for each sign: with GPUs, with none, or with a status that gives only vCPUs."""
    with_gpus = [("p4d.24xlarge", "spot")]
    readings = {
        "G": cluster(karpenter=with_gpus),
        "-": cluster(karpenter=[("c6g.2xlarge", "spot")]),
        "?": cluster(karpenter=with_gpus, guest=False),
    }
    for hour, sign in enumerate(hours):
        ledger.write(readings[sign], at(hour), at(hour + 1), departed=hour == len(hours) - 1)
    assert [each.kind for each in ledger.report(prices=prices(GENERAL)).exceptions] == exceptions


def test_the_usage_of_an_account_leaves_out_one_that_differs_only_by_case(ledger):
    ledger.write(reading(1), T0, at(2), departed=True)
    ledger.write(reading(100, id="c2", namespace="other", account="Acme"), T0, at(2), departed=True)
    assert ledger.usage("account", account="acme") == {("acme",): 2}


def test_a_short_gap_beside_a_stated_bill_takes_that_as_its_neighbour(ledger):
    ledger.write(reading(96), T0, at(24))
    ledger.write(reading(96), at(26), at(30), departed=True)
    ledger.amend(at(20), at(24), vcpus=4)
    assert ledger.usage("quality") == {("observed",): 96 * 24 + 4 * 4, ("estimated",): 4 * 2}
