import zlib
from decimal import Decimal

import pytest

from exporter.errors import InputError
from exporter.model.machines import MachineClass
from tests.unit.contracts.helpers import cluster, command, document, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, T0
from tests.unit.showback.helpers import hold

TEXT = """currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 0.05}, cluster: {price: 0.25}}]
costs: {cpu: 0.04, memory: 0.005, storage: 0.0001}
"""
# For 720 hours: 5 cores are 144.00, 20 GiB are 72.00 and 24 GiB of volumes are 1.728.
COST = "217.73"


def run(ledger, what, *seen):
    ledger.write(what, T0, APRIL.end)
    for start, end in seen:
        hold(
            ledger,
            what,
            start,
            end,
            ("cp", MachineClass(), {"vcpu": 5, "memory": 20}),
            part="control_plane_pods",
        )
        hold(ledger, what, start, end, ("cp", MachineClass(), {"storage": 24}), part="control_plane_volumes")


@pytest.fixture
def margins(ledger, tmp_path):
    def ask(text=TEXT, *fields):
        (file := tmp_path / "prices.yaml").write_text(text)
        rows = document(ledger, "margin", "--period", APRIL, "--prices", file)["clusters"]
        return {
            row["id"]: tuple(row[each] for each in fields or ("revenue", "cost", "margin")) for row in rows
        }

    return ask


def test_revenue_stands_beside_what_the_control_plane_requested(ledger, margins):
    run(ledger, cluster({"workers": 2}), (T0, APRIL.end))
    run(ledger, cluster(id="empty"), (T0, APRIL.end))
    assert list(margins().items()) == [
        ("empty", ("180.00", COST, "-37.73")),
        ("c1", ("468.00", COST, "250.27")),
    ]


def test_a_short_gap_is_estimated_and_a_long_one_leaves_the_cost_unknown(ledger, margins):
    run(ledger, cluster(id="restarted"), (T0, T0 + DAY), (T0 + DAY + 2 * HOUR, APRIL.end))
    run(ledger, cluster(id="half"), (T0, T0 + 15 * DAY))
    run(ledger, cluster(id="never"))
    assert margins(TEXT, "cost", "margin", "recorded_cost", "unrecorded_seconds") == {
        "restarted": (COST, "-37.73", "217.12", 2 * HOUR),
        "half": (None, None, "108.86", 15 * DAY),
        "never": (None, None, None, 30 * DAY),
    }


@pytest.mark.parametrize("begins", [-30, 0, 20])
@pytest.mark.parametrize("ends", [-20, 0, 3, 30, 200])
def test_the_cost_is_of_the_billed_time_though_the_record_begins_or_ends_apart(ledger, margins, begins, ends):
    start, end, brief = T0 + HOUR, T0 + HOUR + 600, cluster(created_at=T0 + HOUR)
    ledger.write(brief, start, end, departed=True)
    plane = ("cp", MachineClass(), {"vcpu": 2})
    hold(ledger, brief, start + begins, end + ends, plane, part="control_plane_pods")
    costs = TEXT[: TEXT.index("costs")] + "costs: {cpu: 36}"
    # Two cores for a sixth of an hour.
    assert margins(costs, "cpu_seconds", "cost") == {"c1": (1200, "12.00")}


def test_a_day_that_an_amendment_divides_costs_each_account_its_hours(ledger, tmp_path):
    run(ledger, cluster(), (T0, APRIL.end))
    ledger.amend(T0 + 6 * HOUR, APRIL.end, account="globex")
    (file := tmp_path / "prices.yaml").write_text(TEXT)
    rows = document(ledger, "margin", "--period", APRIL, "--prices", file, "--max-gap", "1m")["clusters"]
    # An hour costs 0.3024.
    assert {row["account"]: row["cost"] for row in rows} == {"acme": "1.81", "globex": "215.91"}


def test_revenue_adds_up_to_the_invoices(ledger, margins):
    run(ledger, cluster({"workers": 2}), (T0, APRIL.end))
    run(ledger, cluster(id="empty"), (T0, APRIL.end))
    terms = "{terms: [{from: 2025-01-01, discount_percent: 50, minimum: 648}]}"
    assert margins(TEXT + f"accounts: {{acme: {terms}, dormant: {terms}}}", "revenue", "shared_revenue") == {
        "c1": ("468.00", "234.00"),
        "empty": ("180.00", "90.00"),
        None: ("648.00", "648.00"),
    }


def test_costs_are_never_set_against_another_currency(ledger, margins):
    run(ledger, cluster(), (T0, APRIL.end))
    euros = "accounts: {acme: {currency: EUR, rates: [{from: 2025-01-01, cluster: {price: 1}}]%s}}"
    assert margins(TEXT + euros % "") == {"c1": ("720.00", None, None)}
    assert margins(TEXT + euros % ", costs: {cpu: 0.1}") == {"c1": ("720.00", "360.00", "360.00")}


def test_a_closed_month_keeps_its_revenue_and_stores_no_costs(ledger, margins):
    run(ledger, cluster(), (T0, APRIL.end))
    ledger.close(APRIL, prices(TEXT))
    assert margins(TEXT.replace("0.25", "9").replace("0.04", "0")) == {"c1": ("180.00", "73.73", "106.27")}
    assert not any(
        b"0.005" in zlib.decompress(body) for (body,) in ledger.sql("SELECT body FROM closed_texts")
    )
    assert Decimal(document(ledger, "report", "--period", APRIL)["accounts"][0]["total"]) == 180


@pytest.mark.parametrize(
    ("costs", "complaint"),
    [
        ("", "the price file has no costs"),
        ("costs: {cpus: 1}", "line 3: unknown key 'cpus' in costs"),
        ("costs: {}", "line 3: costs is empty"),
        ("costs: {cpu: -1}", "line 3"),
    ],
)
def test_bad_costs_are_refused(ledger, tmp_path, costs, complaint):
    (file := tmp_path / "prices.yaml").write_text(TEXT[: TEXT.index("costs")] + costs)
    with pytest.raises(InputError, match=complaint):
        command(ledger, "margin", "--period", APRIL, "--prices", file)
