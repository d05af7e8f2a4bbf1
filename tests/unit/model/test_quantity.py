import contextlib
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.model.display import format_amount
from exporter.model.quantity import NANO, parse_quantity


@pytest.mark.parametrize(
    ("text", "units"),
    [
        (".5", "0.5"),
        ("5.", 5),
        ("+1", 1),
        ("1e3", 1000),
        ("1E-3", "0.001"),
        ("1E", 10**18),
        ("1Ei", 2**60),
        ("100n", "1e-7"),
        ("0.1n", "1e-9"),
        ("250u", "0.00025"),
        ("1181116006400m", "1181116006.4"),
        ("1.5Gi", 3 * 2**29),
        ("2k", 2000),
        ("-0", 0),
        (4, 4),
        (0.1, "0.1"),
    ],
)
def test_valid_quantities(text, units):
    assert parse_quantity(text) == Fraction(units) * NANO


@pytest.mark.parametrize(
    "text",
    [
        "1K",
        "1GB",
        "1 Gi",
        "1_000",
        "NaN",
        "",
        ".",
        "m",
        "1\n",
        "\u0661",
        "-1",
        "1e999999999",
        "1e30",
        "9" * 5000,
        float("inf"),
    ],
    ids=lambda text: repr(text)[:20],
)
def test_invalid_quantities_are_named_in_the_error(text):
    with pytest.raises(ValueError, match="quantity"):
        parse_quantity(text)


@settings(max_examples=1000)
@given(st.text("0123456789.+-eEnumkKMGi ", max_size=12) | st.text(max_size=8))
def test_any_text_gives_a_bounded_amount_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert 0 <= parse_quantity(text) <= 2**63 * NANO


@pytest.mark.parametrize(
    ("resource", "text"), [("cpu", "0.35"), ("cpu", "100"), ("memory", "120Mi"), ("memory", "1.5Gi")]
)
def test_amounts_are_shown_as_they_were_written(resource, text):
    assert format_amount(resource, parse_quantity(text)) == text
