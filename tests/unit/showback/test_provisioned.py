"""The meters `storage` and `load_balancer`."""

from decimal import Decimal

import pytest

from exporter.fleet.store import Failure
from exporter.metering.meters import LOAD_BALANCER, STORAGE
from exporter.model.kinds import Kind
from exporter.usage.tally import quantities
from tests.support import objects
from tests.support.fleets import FedFleet, altered
from tests.unit.contracts.helpers import cluster, command, prices, total
from tests.unit.ledger.helpers import DAY, HOUR, MAY, T0
from tests.unit.showback.helpers import provisioned

TEXT = "currency: USD\nrates: [{from: 2025-01-01, storage: {price: 0.01}, load_balancer: {price: 1}}]"
UNSEEN = cluster({"workers": 1})
SMALL, LARGE = provisioned(UNSEEN, 1, gp3=100), provisioned(UNSEEN, 2, gp3=100, io2=200)


def levels(fed, meter):
    [billed] = fed.fleet.billed(0)
    state = billed.reading.state
    found = {each.storage_class: amount for each, amount in quantities(meter, state.counts).items()}
    return found if meter.is_known_in(state) else None


def test_bound_claims_and_load_balancers_are_counted_and_each_is_known_by_itself():
    claim = objects.volume_claim
    fed = FedFleet(
        guest=[
            claim("a", "10Gi", "gp3"),
            claim("b", "512Mi", "gp3"),
            claim("c", "1Ti"),
            claim("pending", "5Gi", "gp3", phase="Pending"),
            objects.service("web"),
            objects.service("inner", type="ClusterIP"),
        ]
    )
    assert (levels(fed, STORAGE), levels(fed, LOAD_BALANCER)) == ({"gp3": 10.5, "": 1024}, {"": 1})
    fed.to_guest(claim("c", "1Ti"), objects.service("web"), event="DELETED")
    assert (levels(fed, STORAGE), levels(fed, LOAD_BALANCER)) == ({"gp3": 10.5}, {})
    fed.guest_store(Kind.Service).fail(Failure("forbidden", ""), -1)
    assert (levels(fed, STORAGE), levels(fed, LOAD_BALANCER)) == ({"gp3": 10.5}, None)
    fed.to_guest(claim("d", "many"))
    assert levels(fed, STORAGE) is None


def test_a_load_balancer_counts_only_while_it_has_an_ingress():
    pending = objects.service("web", ips=())
    fed = FedFleet(guest=[pending])
    assert levels(fed, LOAD_BALANCER) == {}
    fed.to_guest(altered(pending, "status.loadBalancer.ingress", [{"hostname": "web.elb.example"}]))
    assert levels(fed, LOAD_BALANCER) == {"": 1}
    fed.to_guest(altered(pending, "status", {}))
    assert levels(fed, LOAD_BALANCER) == {}


def test_storage_classes_past_the_limit_lose_their_name_and_keep_the_sum():
    found = levels(
        FedFleet(guest=[objects.volume_claim(f"v{n}", f"{n}Gi", f"c{n}") for n in range(1, 61)]), STORAGE
    )
    assert (len(found), found[""], sum(found.values())) == (51, 55, 1830)


def write(ledger, *pieces, departed=False):
    at = T0
    for what, seconds in pieces:
        if what:
            ledger.write(what, at, at + seconds, departed=departed and (what, seconds) == pieces[-1])
        at += seconds


@pytest.mark.parametrize("between", [UNSEEN, None], ids=["workloads unread", "exporter down"])
def test_a_short_gap_takes_the_lower_side_and_is_an_estimate(ledger, between):
    write(ledger, (LARGE, 10 * HOUR), (between, 2 * HOUR), (SMALL, 708 * HOUR))
    report = ledger.report(prices=prices(TEXT))
    assert (total(report), report.exceptions) == (Decimal(10 * 5 + 710 * 2), [])
    assert ledger.usage("quality", "storage_class", meter="storage") == {
        ("observed", "gp3"): 71_800,
        ("observed", "io2"): 2000,
        ("estimated", "gp3"): 200,
    }


def test_a_cluster_has_none_before_its_guest_answers_or_after(ledger):
    write(ledger, (UNSEEN, HOUR), (SMALL, 10 * HOUR), (UNSEEN, 2 * HOUR), departed=True)
    report = ledger.report(prices=prices(TEXT))
    assert (total(report), report.exceptions) == (Decimal(20), [])


def test_a_long_gap_is_unknown_and_an_exception_only_with_a_price(ledger):
    write(ledger, (SMALL, DAY), (UNSEEN, 7 * HOUR), (SMALL, 29 * DAY - 7 * HOUR))
    report = ledger.report(prices=prices(TEXT))
    assert (total(report), [each.cause for each in report.exceptions]) == (713 * 2, ["uncounted"] * 2)
    assert ledger.report().exceptions == []
    assert ledger.usage(meter="storage", start=T0 + DAY, end=T0 + DAY + HOUR) == {(): None}


def test_a_short_gap_in_a_busy_day_is_estimated_despite_its_stored_sums(ledger):
    def busy(hours, wrap):
        return [(wrap(cluster({"workers": 1 + n % 2})), HOUR // 2) for n in range(2 * hours)]

    def seen(what):
        return provisioned(what, 1)

    write(ledger, *busy(22, seen), *busy(5, lambda what: what), *busy(30, seen), (SMALL, 663 * HOUR))
    ledger.report()  # This stores them.
    assert (ledger.usage(meter="load_balancer"), ledger.report(prices=prices(TEXT)).exceptions) == (
        {(): 720},
        [],
    )


def test_forecasts_and_comparisons_know_them(ledger, tmp_path, monkeypatch):
    write(ledger, (SMALL, 40 * DAY), (LARGE, 5 * DAY), (UNSEEN, 60))
    (file := tmp_path / "prices.yaml").write_text(TEXT)
    monkeypatch.setattr("time.time", lambda: T0 + 45 * DAY + 60)
    text = command(ledger, "report", "--period", MAY, "--prices", file, "--forecast", "--compare")
    # 100 GiB for ten days, and 300 for the other 21.
    assert "the storage of c1 grew from 100 to 300 GiB on 11 May" in text
    assert "grew from 1 to 2 load balancers on 11 May" in text


def test_each_meter_takes_its_own_lower_side_of_a_gap(ledger):
    before, after = provisioned(UNSEEN, 1, gp3=300), provisioned(UNSEEN, 2, gp3=100)
    write(ledger, (before, 10 * HOUR), (UNSEEN, 2 * HOUR), (after, 10 * HOUR), departed=True)
    assert (ledger.usage(meter="load_balancer"), ledger.usage(meter="storage")) == (
        {(): 12 * 1 + 10 * 2},
        {(): 10 * 300 + 12 * 100},
    )
