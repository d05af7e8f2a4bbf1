from decimal import Decimal
from fractions import Fraction

import pytest

from exporter.rating.money import exact_sum, places, round_to_total, rounded, split, total, trimmed


@pytest.mark.parametrize(
    ("exact", "decimals", "text"),
    [
        ("0.005", 2, "0.01"),
        ("0.0049", 2, "0.00"),
        ("-0.005", 2, "-0.01"),
        ("-0.001", 2, "0.00"),
        ("2.5", 0, "3"),
    ],
)
def test_halves_round_away_from_0(exact, decimals, text):
    assert str(rounded(Fraction(exact), decimals)) == text


@pytest.mark.parametrize(("number", "expected"), [("5", 0), ("5E+2", 0), ("5.00", 2)])
def test_places_are_those_after_the_point(number, expected):
    assert places(Decimal(number)) == expected


def test_a_total_keeps_every_place_and_is_unknown_if_an_amount_is():
    assert str(total([Decimal(1), Decimal("0.25")])) == "1.25"
    assert str(total([])) == "0"
    assert total([Decimal(1), None]) is None
    assert exact_sum([Decimal(1), None]) == 1


@pytest.mark.parametrize(
    ("whole", "weights", "shares"),
    [
        ("1.00", [1, 2], ["0.33", "0.67"]),
        ("1.00", [1, 1, 1], ["0.34", "0.33", "0.33"]),
        ("-1.00", [2, 0, 1], ["-0.67", "0.00", "-0.33"]),
        ("10", [1, 2], ["3", "7"]),
        ("1.00", [0], ["1.00"]),
    ],
)
def test_shares_add_up_and_the_largest_remainders_get_what_is_left(whole, weights, shares):
    assert [str(each) for each in split(Decimal(whole), weights)] == shares


def test_fixed_point_shares_are_rounded_to_their_total():
    assert round_to_total([21, 11], 2, 8) == [5, 3]  # 5.25 and 2.75


@pytest.mark.parametrize(
    ("exact", "expected"), [(100, "100"), (0, "0"), (Fraction(1, 2), "0.5"), (Fraction(-2, 3), "-0.67")]
)
def test_a_trimmed_number_has_no_trailing_zeros_and_no_exponent(exact, expected):
    assert str(trimmed(exact, 2)) == expected


def test_a_number_trimmed_to_no_places_keeps_its_zeros():
    assert str(trimmed(100, 0)) == "100"
