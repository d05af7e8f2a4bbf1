"""How an invoice is split. April has 720 hours."""

import random
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import pytest

from exporter.errors import InputError
from exporter.model.clusters import MachineLabels, Node
from exporter.model.machines import MachineClass
from exporter.reports.showback import notes
from exporter.showback.holdings.journal import unbilled
from exporter.showback.weights import ClusterWeights
from tests.unit.contracts.helpers import (
    A_DOLLAR,
    GENERAL,
    cluster,
    command,
    credit,
    document,
    prices,
    sheet,
    total,
)
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, MAY, T0, reading
from tests.unit.showback.helpers import amounts, hold, money, provisioned, run, split

TWO_NODES = cluster({"workers": 2})
SHOP, SEARCH = (
    ("shop team=web", "workers", {"vcpu": 3, "memory": 8}),
    ("search team=web", "workers", {"vcpu": 1}),
)
DOLLAR = prices(A_DOLLAR)


def for_ten_hours(ledger, what=TWO_NODES, *requests):
    ledger.write(what, T0, T0 + 10 * HOUR, departed=True)
    hold(ledger, what, T0, T0 + 10 * HOUR, *(requests or (SHOP, SEARCH)))


def test_requests_get_their_share_and_the_rest_is_idle(ledger):
    for_ten_hours(ledger)
    assert amounts(split(ledger, DOLLAR)) == money(shop=30, search=10, idle=40)
    assert amounts(split(ledger, DOLLAR, idle="share")) == money(shop=60, search=20)
    assert amounts(split(ledger, DOLLAR, "label:team")) == money(web=40, idle=40)


def test_requests_above_the_bill_are_scaled_down(ledger):
    for_ten_hours(ledger, TWO_NODES, ("shop", "workers", {"vcpu": 12}), ("search", "workers", {"vcpu": 4}))
    result = split(ledger, DOLLAR)
    assert amounts(result) == money(shop=60, search=20)
    assert [row.milli_cpu_seconds for row in result.rows] == [12_000 * 10 * HOUR, 4000 * 10 * HOUR]


def test_a_pod_pays_the_price_of_its_node(ledger):
    mixed = cluster({"workers": 1, "x-infra": 1}, [("c6g.2xlarge", "spot"), ("p4d.24xlarge", "on-demand")])
    run(
        ledger,
        mixed,
        ("shop", "workers", {"vcpu": 4}),
        ("batch", "c6g.2xlarge", {"vcpu": 4}),
        ("router", "x-infra", {"vcpu": 4}),
        ("ml", "p4d.24xlarge", {"vcpu": 8, "gpu": 2}),
    )
    # A unit of 4 vCPUs is 123.12 a month, or 72.00 on spot, and a GPU is 360.00.
    assert amounts(split(ledger, prices(GENERAL))) == money(
        shop=123.12, batch=72, router=0, ml=966.24, idle=4940.64, control_plane=180
    )
    most_idle = split(ledger, prices(GENERAL)).idle_classes[0]
    assert (most_idle.machine_class.instance_type, most_idle.amount) == ("p4d.24xlarge", Decimal("4868.64"))


def test_nodes_follow_cpu_and_memory_follows_memory(ledger):
    for_ten_hours(ledger)
    text = "currency: USD\nrates: [{from: 2025-01-01, node: {price: 4}, memory: {price: 1}}]"
    assert amounts(split(ledger, prices(text))) == money(shop=30 + 80, search=10, idle=40 + 240)


def test_time_with_no_view_of_the_pods_is_unallocated_at_the_size_it_had(ledger):
    large = cluster({"workers": 10})
    run(ledger, TWO_NODES, SHOP, end=T0 + 10 * HOUR)
    ledger.write(large, T0 + 10 * HOUR, T0 + 12 * HOUR, departed=True)
    assert amounts(split(ledger, DOLLAR)) == money(shop=30, idle=50, unallocated=80)
    assert amounts(split(ledger, DOLLAR, idle="share")) == money(shop=80, unallocated=80)


def test_a_month_without_pods_is_all_unallocated(ledger):
    ledger.write(TWO_NODES, T0, APRIL.end)
    result = split(ledger, DOLLAR)
    assert amounts(result) == money(unallocated=5760)
    assert (result.rows[0].milli_cpu_seconds, result.rows[0].memory_kib_seconds) == (8000 * 720 * HOUR, None)
    assert "no pods are on record" in next(notes(result))


def test_an_amended_bill_has_no_class_and_is_still_split_by_requests(ledger):
    for_ten_hours(ledger)
    ledger.amend(T0, T0 + 10 * HOUR, vcpus=12)
    assert amounts(split(ledger, DOLLAR)) == money(shop=30, search=10, idle=80)
    text = "currency: USD\nrates: [{from: 2025-01-01, node: {price: 4}}]"
    assert amounts(split(ledger, prices(text))) == money(shop=30, search=10, idle=40)


@pytest.mark.parametrize("meter", [unbilled("vcpu"), "vcpu"], ids=["today", "as 0.2.0 stored them"])
def test_pods_on_an_unbilled_node_cost_nothing_until_it_is_recovered(ledger, meter):
    orphan = Node("orphan", 16, labels=MachineLabels(instance_type="m5.4xlarge"))
    on_it = "stowaway", MachineClass(instance_type="m5.4xlarge"), {meter: 10}
    for_ten_hours(ledger, reading(8, nodes=[orphan]), SHOP, on_it)
    assert amounts(split(ledger, DOLLAR)) == money(shop=30, stowaway=0, idle=50)
    ledger.amend(T0, T0 + 10 * HOUR, kind="recover")
    assert amounts(split(ledger, DOLLAR)) == money(shop=30, stowaway=100, idle=110)


def test_volumes_and_load_balancers_go_to_their_holders(ledger):
    what = provisioned(TWO_NODES, load_balancers=1, gp3=30, io2=10)
    for_ten_hours(ledger, what)
    volumes = [
        (name, MachineClass(storage_class=of), {"storage": size})
        for name, of, size in [("shop", "gp3", 30), ("db", "io2", 10)]
    ]
    hold(ledger, what, T0, T0 + 10 * HOUR, *volumes, part="volumes")
    hold(ledger, what, T0, T0 + 4 * HOUR, ("shop", MachineClass(), {"load_balancer": 1}), part="services")
    text = """currency: USD
rates:
  - {from: 2025-01-01, storage: {price: 0.1}, load_balancer: {price: 2}}
  - {from: 2025-01-01, match: {storage_class: io2}, storage: {price: 0.5}}"""
    assert amounts(split(ledger, prices(text))) == money(shop=30 + 8, db=50, search=0, idle=0, unallocated=12)


def test_a_discount_is_spread_and_the_other_terms_are_shared(ledger):
    for_ten_hours(ledger)
    text = """currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 1}, cluster: {price: 2}}]
accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 10, minimum: 100}]}}"""
    credit(ledger, 25, APRIL)
    assert amounts(split(ledger, prices(text))) == money(
        shop=27, search=9, idle=36, control_plane=18, minimum=10, credit=-25
    )


def test_a_closed_month_keeps_its_split_and_the_next_shares_the_correction(ledger):
    for_ten_hours(ledger)
    ledger.close(APRIL, DOLLAR)
    ledger.amend(T0, T0 + 10 * HOUR, vcpus=4)
    assert amounts(split(ledger, None)) == money(shop=30, search=10, idle=40)
    assert amounts(split(ledger, DOLLAR, period=MAY)) == money(correction=-40)


def test_a_cluster_that_changes_hands_shows_neither_account_the_others_namespaces(ledger):
    noon, theirs = T0 + 12 * HOUR, cluster({"workers": 2}, account="globex")
    run(ledger, TWO_NODES, SHOP, end=noon)
    ledger.write(theirs, noon, T0 + DAY, departed=True)
    hold(ledger, theirs, noon, T0 + DAY, SEARCH)
    result = split(ledger, DOLLAR)
    assert (amounts(result), amounts(result, "globex")) == (
        money(shop=36, idle=60),
        money(search=12, idle=84),
    )


def test_time_that_an_amendment_moves_takes_its_whole_days_along(ledger):
    ledger.write(TWO_NODES, T0, T0 + 2 * DAY, departed=True)
    hold(ledger, TWO_NODES, T0, T0 + 2 * DAY, SHOP)
    ledger.amend(T0 + 18 * HOUR, T0 + 2 * DAY, account="globex")
    result = split(ledger, DOLLAR)
    assert amounts(result) == money(unallocated=144)
    assert amounts(result, "globex") == money(shop=72, idle=120, unallocated=48)


def test_without_a_price_the_quantities_stand_and_no_amount_is_zero(ledger):
    for_ten_hours(ledger)
    for lacking in (None, prices(A_DOLLAR.replace("2025", "2026"))):
        rows = [(row.key.kind, row.milli_cpu_seconds, row.amount) for row in split(ledger, lacking).rows]
        assert rows == [
            (kind, cpu * 36_000_000, None) for kind, cpu in (("workload", 3), ("workload", 1), ("idle", 4))
        ]


def test_a_label_that_was_not_recorded_is_not_taken_for_absent(ledger):
    for_ten_hours(ledger, TWO_NODES, SHOP, ("search team=", "workers", {"vcpu": 1}))
    assert amounts(split(ledger, DOLLAR, "label:team")) == {"web": 30, "": 10, "idle": 40}
    result = split(ledger, DOLLAR, "label:Team")
    assert amounts(result) == {"(unknown)": 40, "idle": 40}
    assert "'Team' is not on record for this month (it has team)" in next(notes(result))


def test_a_label_that_is_recorded_from_midday_is_unknown_before(ledger):
    run(ledger, TWO_NODES, ("shop", "workers", {"vcpu": 3}), end=T0 + 12 * HOUR)
    ledger.write(TWO_NODES, T0 + 12 * HOUR, T0 + 14 * HOUR, departed=True)
    hold(ledger, TWO_NODES, T0 + 12 * HOUR, T0 + 14 * HOUR, SHOP)
    result = split(ledger, DOLLAR, "label:team")
    assert amounts(result) == {"(unknown)": 36, "web": 6, "idle": 70}
    assert "'team' is (unknown) for part of this month" in next(notes(result))


def test_the_command_in_each_format(ledger, tmp_path):
    for_ten_hours(ledger, TWO_NODES, SHOP, ("=cmd team=<b>", "workers", {"vcpu": 1}))
    ledger.write(cluster({"workers": 1}, id="c2", account="globex"), T0, T0 + HOUR, departed=True)
    (file := tmp_path / "prices.yaml").write_text(A_DOLLAR)
    month = "--period", APRIL, "--prices", file
    assert document(ledger, "showback", *month, "--account", "acme")["rows"][::2] == [
        {"account": "acme", "cluster": "c1", "currency": "USD", "item": None, "cluster_name": "c1"}
        | {"kind": kind, "namespace": namespace, "amount": amount}
        | {"cpu_seconds": cpu * 36_000, "memory_gib_seconds": memory * 36_000}
        for kind, namespace, cpu, memory, amount in [
            ("workload", "shop", 3, 8, "30.00"),
            ("idle", None, 4, 24, "40.00"),
        ]
    ]
    rows = sheet(command(ledger, "showback", *month, "--cluster", "c1", "--format", "csv"))
    assert [(row["namespace"], row["amount"]) for row in rows] == [
        ("shop", "30.00"),
        ("'=cmd", "10.00"),
        ("", "40.00"),
    ]
    lines = [" ".join(line.split()) for line in command(ledger, "showback", *month, "--top", 1).splitlines()]
    assert {
        "acme c1 shop 30.00 80.00 30.00",
        "1 more 10.00 0.00 10.00",
        "All 40.00 40.00 4.00 - 84.00",
    } <= set(lines)
    page = command(ledger, "report", *month, "--account", "acme", "--format", "html")
    assert ("by team" in page, "&lt;b&gt;" in page, "globex" in page) == (True, True, False)
    assert "Who held" not in command(ledger, "report", *month, "--account", "globex", "--format", "html")
    for wrong, complaint in [
        (("--account", "acne"), "no charges of the account"),
        (("--cluster", "c2", "--account", "acme"), "'acme' has no cluster"),
    ]:
        with pytest.raises(InputError, match=complaint):
            command(ledger, "showback", *month, *wrong)


def random_contract(chance):
    vcpu = chance.choice(
        ["{price: 0.171, per: 4}", "{per: 4, tiers: [{up_to: 30, price: 0.19}, {price: 0.12}]}"]
    )
    others = "".join(
        chance.sample([", node: {price: 0.07}", ", memory: {price: 0.003}", ", gpu: {price: 0.5}"], 2)
    )
    terms = f"discount_percent: {chance.choice([0, 7.5, 100])}, minimum: {chance.choice([0, 900])}"
    return prices(f"""currency: {chance.choice(["USD", "JPY", "KWD"])}
rates:
  - {{from: 2025-01-01, vcpu: {vcpu}, cluster: {{price: 0.25}}{others}}}
  - {{from: 2025-04-02T07:00, match: {{capacity_type: spot}}, vcpu: {{price: 0.031}}}}
exempt: [{{pool: infra}}]
accounts:
  acme: {{prepaid_vcpu_hours: {chance.choice([0, 300])}, terms: [{{from: 2025-01-01, {terms}}}]}}
  dormant: {{terms: [{{from: 2025-01-01, minimum: 50}}]}}""")


def write_random_fleet(ledger, chance, *, always_seen=False):
    """Return each namespace's requests in CPU-hours, which never pass what their Nodes have."""
    truth = Counter()
    for number in range(3):
        edges = sorted(chance.sample(range(T0, T0 + 3 * DAY, 60), 5))
        for start, end in pairwise(edges):
            what = cluster(
                {"workers": chance.randint(2, 4), "infra": 1},
                [("c6g.2xlarge", "spot"), ("g4dn.2xlarge", "on-demand")],
                id=f"c{number}",
                account=chance.choice(["acme", "acme", "globex"]) if not always_seen else "acme",
                created_at=edges[0],
            )
            ledger.write(what, start, end, departed=end == edges[-1])
            requests = [
                (
                    f"{namespace} team={chance.choice('xy')}",
                    where,
                    {"vcpu": chance.randint(0, 8) / 8, "memory": chance.randint(0, 9)},
                )
                for namespace in "abc"
                for where in ("workers", "infra", "c6g.2xlarge", "g4dn.2xlarge")
            ]
            if always_seen or chance.random() < 0.8:
                hold(ledger, what, start, end, *requests)
                for holder, where, asked in requests:
                    truth[holder[0], where] += Fraction(asked["vcpu"]) * (end - start) / HOUR
    return truth


@pytest.mark.parametrize("seed", range(12))
def test_rows_add_up_to_the_invoice_for_any_contract_and_keys(ledger, seed):
    chance = random.Random(seed)
    write_random_fleet(ledger, chance)
    contract = random_contract(chance)
    credit(ledger, 7, APRIL, currency=contract.currency, with_prices=contract)
    report = ledger.close(APRIL, contract) if seed % 2 else ledger.report(APRIL, contract)
    for keys in (("cluster",), ("namespace", "label:team"), ("capacity_type", "cluster", "namespace")):
        result = split(ledger, contract, *keys, idle=chance.choice(["separate", "share"]))
        for account in ("acme", "globex", "dormant"):
            assert sum(row.amount for row in result.rows if row.account == account) == total(report, account)
        assert {row.key.item for row in result.rows if row.amount < 0} <= {"credit"}


@pytest.mark.parametrize("seed", range(4))
def test_each_namespace_pays_its_own_hours_at_the_price_of_their_class(ledger, seed):
    truth = write_random_fleet(ledger, random.Random(seed), always_seen=True)
    # A unit is one second, so that no line is rounded up by much.
    text = """currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 0.003, per: 0.001}}
  - {from: 2025-01-01, match: {capacity_type: spot}, vcpu: {price: 0.001, per: 0.001}}
exempt: [{pool: infra}]"""
    hourly = {"workers": 3, "infra": 0, "c6g.2xlarge": 1, "g4dn.2xlarge": 3}
    found = amounts(split(ledger, prices(text)))
    for namespace in "abc":
        due = sum(truth[namespace, where] * price for where, price in hourly.items())
        assert abs(Fraction(found[namespace]) - due) < Fraction(4, 100)  # a cent for each cluster
    assert "unallocated" not in found


def test_each_day_is_weighed_by_its_own_bill_and_holders(ledger):
    large, spot = cluster({"workers": 4}), cluster({"workers": 2}, [("c6g.2xlarge", "spot")])
    days = [
        (TWO_NODES, [SHOP, SEARCH]),
        (TWO_NODES, [("shop", "workers", {"vcpu": 12, "memory": 40}), ("search", "workers", {"vcpu": 4})]),
        (spot, [SEARCH, ("batch", "c6g.2xlarge", {"vcpu": 2})]),
        (large, [SHOP, SEARCH]),
    ]
    for number, (what, requests) in enumerate(days):
        start = T0 + number * DAY
        ledger.write(what, start, start + DAY, departed=what is large)
        hold(ledger, what, start, start + DAY, *requests)
    # In vCPU-days at 24.00. The second day's requests are halved to fit, and leave the other days' idle alone.
    result = split(ledger, DOLLAR)
    assert amounts(result) == money(
        shop=24 * (3 + 6 + 0 + 3), search=24 * (1 + 2 + 1 + 1), batch=24 * 2, idle=24 * (4 + 0 + 13 + 12)
    )
    assert [row.milli_cpu_seconds for row in result.rows] == [1000 * DAY * cpu for cpu in (18, 7, 2, 29)]
    assert result.rows[-1].memory_kib_seconds == 2**20 * DAY * (24 + 0 + 48 + 56)


@pytest.mark.parametrize("seed", range(6))
def test_the_shortcut_for_ordinary_days_changes_no_row(ledger, monkeypatch, seed):
    chance = random.Random(seed)
    machines = [("c6g.2xlarge", "spot"), ("g4dn.2xlarge", "on-demand")]
    for start in range(T0, T0 + 8 * DAY, DAY):
        billed = cluster({"workers": chance.randint(1, 4)}, chance.sample(machines, chance.randint(0, 2)))
        ledger.write(billed, start, start + DAY, departed=start == T0 + 7 * DAY)
        requests = [
            (namespace, where, {"vcpu": chance.randint(0, 6), "memory": chance.randint(0, 9)})
            for namespace in chance.sample("abcd", 3)
            for where in chance.sample(["workers", "c6g.2xlarge", "g4dn.2xlarge"], 2)
        ]
        if hours := chance.choice([24, 24, 24, 7, 0]):
            hold(ledger, cluster({"workers": 3}, machines), start, start + hours * HOUR, *requests)
    ledger.amend(T0 + 2 * DAY + HOUR, T0 + 3 * DAY, kind="add_vcpus", vcpus=3)
    contract = prices("""currency: USD
rates:
  - {from: 2025-01-01, vcpu: {price: 1}, node: {price: 2}, memory: {price: 0.1}, gpu: {price: 3}}
  - {from: 2025-04-05T06:00:00Z, vcpu: {price: 2}}""")

    def rows():
        return {row.key: row for row in split(ledger, contract, "namespace", "instance_type").rows}

    quick = rows()
    monkeypatch.setattr(ClusterWeights, "_add_ordinary", lambda *arguments: range(len(arguments[-1])))
    assert rows() == quick
