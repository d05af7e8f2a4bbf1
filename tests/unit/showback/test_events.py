"""How amendments, outages and changes of account meet in one day. A vCPU-hour costs a dollar."""

import pytest

from exporter.errors import InputError
from exporter.model.clusters import MachineLabels, Node, NodeClaim
from tests.unit.contracts.helpers import A_DOLLAR, cluster, command, document, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, reading
from tests.unit.showback.helpers import amounts, hold, money, run, split

OURS, THEIRS = cluster({"workers": 2}), cluster({"workers": 2}, account="globex")
SHOP, SECRET = ("shop", "workers", {"vcpu": 3}), ("secret", "workers", {"vcpu": 1})
DOLLAR = prices(A_DOLLAR)
BY_NODE = prices("currency: USD\nrates: [{from: 2025-01-01, node: {price: 4}}]")


def at(hour):
    return T0 + hour * HOUR


def one_day(ledger, *seen, what=OURS):
    ledger.write(what, T0, T0 + DAY, departed=True)
    for start, end in seen:
        hold(ledger, what, at(start), at(end), SHOP)


def test_a_late_change_of_the_label_shows_the_old_owner_nothing_of_the_new(ledger):
    one_day(ledger, (0, 18))
    hold(ledger, OURS, at(18), at(24), SECRET)
    ledger.amend(at(18), at(24), account="globex")
    result = split(ledger, DOLLAR)
    assert (amounts(result), amounts(result, "globex")) == (money(unallocated=144), money(unallocated=48))


def test_a_move_during_an_outage_leaves_each_account_its_own_pods(ledger):
    run(ledger, OURS, SHOP, end=at(10))
    ledger.write(THEIRS, at(14), at(24), departed=True)
    hold(ledger, THEIRS, at(14), at(24), SECRET)
    ledger.amend(at(12), at(14), account="globex")
    result = split(ledger, DOLLAR)
    assert amounts(result) == money(shop=30, idle=50, unallocated=16)
    assert amounts(result, "globex") == money(secret=10, idle=70, unallocated=16)


def test_an_amendment_up_to_the_corrected_label_takes_the_pods_along(ledger):
    run(ledger, OURS, SHOP, end=at(30))
    ledger.write(THEIRS, at(30), at(36), departed=True)
    hold(ledger, THEIRS, at(30), at(36), SHOP)
    ledger.amend(at(24), at(30), account="globex")
    assert amounts(split(ledger, DOLLAR), "globex") == money(shop=36, idle=60)


def test_a_move_at_the_end_of_a_month_shows_nothing_in_the_next(ledger):
    ledger.write(OURS, T0, MAY.start)
    hold(ledger, OURS, MAY.start - HOUR, MAY.start + 1, SHOP)  # The pods learn of the move a second later.
    ledger.write(THEIRS, MAY.start, MAY.start + HOUR, departed=True)
    hold(ledger, THEIRS, MAY.start + 1, MAY.start + HOUR, SECRET)
    assert amounts(split(ledger, DOLLAR, period=MAY), "globex") == money(secret=1, idle=7, unallocated=0)


def test_a_move_that_is_learnt_after_the_close_shows_nothing_in_the_closed_month(ledger):
    run(ledger, OURS, SHOP, end=at(10))
    ledger.write(OURS, at(12), at(13), departed=True)
    ledger.close(APRIL, DOLLAR)
    run(ledger, THEIRS, SECRET, start=at(10), end=at(12))
    assert amounts(split(ledger, None)) == money(shop=30, idle=50, unallocated=24)


def test_pods_outside_a_shortened_life_are_not_charged_to_the_rest(ledger):
    one_day(ledger, (0, 24))
    ledger.amend(at(0), at(12), kind="ended")
    assert amounts(split(ledger, DOLLAR)) == money(shop=36, idle=60)


@pytest.mark.parametrize(
    ("amendment", "hours", "expected"),
    [
        ({"vcpus": 12}, (0, 24), money(shop=66, idle=22 * 9, unallocated=2 * 12)),
        ({"vcpus": 4}, (0, 24), money(shop=66, idle=22, unallocated=2 * 4)),
        ({"vcpus": 12}, (12, 14), money(shop=66, idle=22 * 5, unallocated=2 * 12)),
        ({"vcpus": 12}, (0, 10), money(shop=66, idle=10 * 9 + 12 * 5, unallocated=2 * 8)),
        ({"vcpus": 4, "kind": "add_vcpus"}, (0, 24), money(shop=66, idle=22 * 9, unallocated=2 * 12)),
        ({"vcpus": -4, "kind": "add_vcpus"}, (0, 24), money(shop=66, idle=22, unallocated=2 * 4)),
    ],
)
def test_on_an_amended_day_just_the_outage_is_unallocated(ledger, amendment, hours, expected):
    one_day(ledger, (0, 12), (14, 24))
    ledger.amend(*map(at, hours), **amendment)
    assert amounts(split(ledger, DOLLAR)) == expected
    assert amounts(split(ledger, BY_NODE)) == money(shop=66, idle=110, unallocated=16)


@pytest.mark.parametrize("vcpus", [0, 2, 8, 12])
@pytest.mark.parametrize("price", [1, 2])
def test_half_a_day_that_is_amended_is_split_apart_from_the_other_half(ledger, vcpus, price):
    one_day(ledger, (0, 24))
    ledger.amend(at(12), at(24), vcpus=vcpus)
    contract = prices(f"""currency: USD
rates:
  - {{from: 2025-01-01, vcpu: {{price: {price}}}}}
  - {{from: 2025-01-01, match: {{pool: workers}}, vcpu: {{price: 1}}}}""")
    assert amounts(split(ledger, contract)) == money(
        shop=12 * 3 + 12 * min(vcpus, 3) * price, idle=12 * 5 + 12 * max(vcpus - 3, 0) * price
    )
    assert amounts(split(ledger, BY_NODE)) == money(shop=24 * 3, idle=24 * 5)


def test_machines_that_an_amendment_takes_back_draw_no_requests_into_its_time(ledger):
    busy = "shop", "workers", {"vcpu": 7}
    run(ledger, cluster({"workers": 25}), busy, end=at(12))
    ledger.write(OURS, at(12), at(24), departed=True)
    hold(ledger, OURS, at(12), at(24), busy)
    ledger.amend(T0, at(12), vcpus=8)
    assert amounts(split(ledger, DOLLAR)) == money(shop=24 * 7, idle=24)


def test_a_class_that_ran_only_outside_an_amendment_loses_just_the_outage(ledger):
    other = cluster({"batch": 2})
    ledger.write(other, T0, at(12))
    for start, end in (0, 5), (6, 12):
        hold(ledger, other, at(start), at(end), ("shop", "batch", {"vcpu": 3}))
    ledger.write(OURS, at(12), at(24), departed=True)
    hold(ledger, OURS, at(12), at(24), SHOP)
    ledger.amend(at(12), at(24), vcpus=8)
    assert amounts(split(ledger, DOLLAR)) == money(shop=23 * 3, idle=23 * 5, unallocated=8)


def test_pods_seen_while_the_bill_is_incomplete_take_nothing_from_the_rest_of_the_day(ledger):
    """The management cluster is away for 12 hours, and the guest is not."""
    ledger.write(OURS, T0, at(6))
    ledger.write(OURS, at(18), at(24), departed=True)
    hold(ledger, OURS, T0, at(24), SHOP)
    result = split(ledger, DOLLAR)
    assert amounts(result) == amounts(split(ledger, BY_NODE)) == money(shop=12 * 3, idle=12 * 5)
    assert [row.milli_cpu_seconds / 1000 / HOUR for row in result.rows] == [24 * 3, 12 * 5]
    assert result.rows[1].memory_kib_seconds == 12 * HOUR * 32 * 2**20

    ledger.close(APRIL, DOLLAR)
    assert amounts(split(ledger, None)) == money(shop=12 * 3, idle=12 * 5)


def test_pods_seen_while_the_bill_is_incomplete_do_not_hide_a_later_outage(ledger):
    for start, end in (0, 4), (12, 16), (20, 24):
        ledger.write(OURS, at(start), at(end), departed=end == 24)
    hold(ledger, OURS, T0, at(16), SHOP)
    hold(ledger, OURS, at(20), at(24), SHOP)
    assert amounts(split(ledger, DOLLAR)) == money(shop=12 * 3, idle=12 * 5, unallocated=4 * 8)
    ledger.amend(at(4), at(12), vcpus=8)
    assert amounts(split(ledger, DOLLAR)) == money(shop=20 * 3, idle=20 * 5, unallocated=4 * 8)


def test_a_gap_that_is_estimated_at_nothing_costs_its_pods_nothing(ledger):
    ledger.write(OURS, at(4), at(8), departed=True)
    hold(ledger, OURS, T0, at(8), SHOP)
    assert amounts(split(ledger, DOLLAR)) == money(shop=4 * 3, idle=4 * 5)


def test_an_unbilled_node_does_not_make_an_outage_look_idle(ledger):
    labels = MachineLabels("default", "c6g.2xlarge", "", "spot")
    what = reading(
        0,
        nodes=[Node("k", 8), Node("orphan", 8, labels=labels)],
        claims=[NodeClaim("k", 8, "k", labels=labels)],
    )
    ledger.write(what, T0, at(10), departed=True)
    hold(ledger, what, T0, at(5), ("shop", "c6g.2xlarge", {"vcpu": 3}))
    assert amounts(split(ledger, DOLLAR)) == money(shop=15, idle=25, unallocated=40)
    ledger.amend(T0, at(10), kind="recover")
    assert amounts(split(ledger, DOLLAR)) == money(shop=15, idle=65, unallocated=80)


@pytest.mark.parametrize("question", ["showback", "usage"])
def test_an_account_names_its_cluster_whatever_others_call_theirs(ledger, question):
    ledger.write(cluster({"workers": 1}, id="ours", name="prod"), T0, at(1), departed=True)
    ledger.write(
        cluster({"workers": 2}, id="theirs", name="prod", account="globex"), T0, at(1), departed=True
    )
    asked = question, "--period", APRIL, "--by", "cluster", "--account", "acme", "--cluster"
    assert {row["cluster"] for row in document(ledger, *asked, "prod")["rows"]} == {"ours"}
    with pytest.raises(InputError, match="the account 'acme' has no cluster with the name or ID 'theirs'"):
        command(ledger, *asked, "theirs")
