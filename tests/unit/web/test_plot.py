import pytest

from exporter.metering.states import UNRECORDED, Setting, State
from exporter.model.clusters import Node, NodePool
from exporter.usage.billed import BilledSpan
from exporter.usage.outline import Outline
from exporter.web.month import vcpu_plot
from exporter.web.plot import Bar, draw
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, T0, reading

NOTHING = State(Setting(), ((UNRECORDED, 1),))


def drawn(*pieces, start=T0):
    """Each piece is its seconds, state and basis."""
    spans, at = [], start
    for seconds, state, basis in pieces:
        spans.append(BilledSpan(at, at + seconds, state, "acme", basis, amended=basis == "amended"))
        at += seconds
    outline = Outline(start, at, "pool")
    outline.add(spans)
    return vcpu_plot(outline.history(APRIL, first_period=APRIL, closed=()))


def test_pools_are_stacked_to_scale_with_the_unbilled_on_top():
    result = drawn((1, reading(10, seed=20, nodes=[Node("stray", 10)]).state, "recorded"))
    assert [(layer.name, layer.path) for layer in result.layers] == [
        ("Karpenter", "M0 100V50h100V100z"),
        ("workers", "M0 50V25h100V50z"),
    ]
    assert result.unbilled_path == "M0 25V0h100V25z"
    assert [label for _, label in result.y_ticks] == ["0", "10", "20", "30", "40"]


def test_unknown_time_does_not_shrink_the_unbilled():
    state, rest = reading(10, nodes=[Node("stray", 10)]).state, 30 * DAY - 6 * HOUR
    partly = drawn((HOUR, state, "recorded"), (5 * HOUR, NOTHING, "unknown"), (rest, state, "recorded"))
    assert partly.unbilled_path == drawn((30 * DAY, state, "recorded")).unbilled_path


@pytest.mark.parametrize(
    ("offset", "seconds", "labels"),
    [
        (0, 30 * DAY, ["1 Apr", "8 Apr", "15 Apr", "22 Apr", "29 Apr"]),
        (6 * DAY + 6840, 3 * DAY, ["8 Apr", "9 Apr", "10 Apr"]),
        (DAY - 4321, 3 * HOUR, ["23:00", "2 Apr", "01:00"]),
    ],
)
def test_ticks_fall_on_round_times(offset, seconds, labels):
    result = drawn((seconds, reading().state, "recorded"), start=T0 + offset)
    assert [label for _, label in result.x_ticks] == labels


def test_even_a_second_is_marked():
    state = reading().state
    result = drawn(
        (15 * DAY, state, "recorded"),
        (1, state, "bridged"),
        (1, state, "amended"),
        (15 * DAY - 2, state, "recorded"),
    )
    assert result.marks == {"estimated": [(50, 0.833)], "amended": [(50, 0.833)]}
    assert result.tips[60].text.endswith("Estimated: 1 s\nAmended: 1 s")


def test_unknown_time_is_not_drawn_as_zero_and_does_not_lower_an_average():
    result = drawn((30 * DAY - 60, NOTHING, "unknown"), (60, reading(8).state, "recorded"))
    assert result.marks == {"incomplete": [(0, 100)]}
    assert result.layers[0].path.count("M") == 1
    assert "Billed vCPUs: unknown" in result.tips[0].text
    assert "Billed vCPUs, while known: 8\n" in result.tips[-1].text


def test_many_pools_share_a_last_layer_that_keeps_the_sum():
    pools = [NodePool("acme", f"p{n}", "c1", "KubeVirt", cores=n, replicas=1) for n in range(1, 10)]
    result = drawn((HOUR, reading(0, pools=pools, guest=False).state, "unverified"))
    hours = {layer.name: int(layer.total) for layer in result.layers}
    assert hours == {f"p{n}": n for n in range(4, 10)} | {"(others)": 6}
    assert len({layer.colour for layer in result.layers}) == 7


@pytest.mark.parametrize(("vcpus", "labels"), [(2000, "0 500 1k 1.5k 2k"), (2_000_000, "0 500k 1M 1.5M 2M")])
def test_large_values_fit_beside_the_axis(vcpus, labels):
    result = draw([Bar(T0, T0 + DAY, {"a": vcpus}, (), ())], {"a": vcpus}, unit="", text=str)
    assert [label for _, label in result.y_ticks] == labels.split()


def test_no_history_is_no_plot():
    assert drawn() is None
