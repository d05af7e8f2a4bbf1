from decimal import Decimal

import pytest

from exporter.service.prices_in_force import PricesInForce

GENERAL = "currency: USD\nrates:\n  - {from: 2026-01-01, vcpu: {price: %s}}\n"
WHOLE = GENERAL + "accounts:\n  acme: {budget: 10}\ncosts: {cpu: 0.04}\n"


def price_after_settling(in_force):
    in_force.check()
    in_force.check()
    return in_force.current.prices.rates[0].price


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "prices.yaml").write_text(WHOLE % 1)
    return path


def test_it_follows_the_links_that_a_kubelet_swaps(tmp_path):
    for version in (1, 2):
        (tmp_path / f"..{version}").mkdir()
        (tmp_path / f"..{version}/prices.yaml").write_text(WHOLE % version)
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "prices.yaml").symlink_to("..data/prices.yaml")
    in_force = PricesInForce(tmp_path / "prices.yaml")
    first = in_force.current
    assert price_after_settling(in_force) == 1
    assert in_force.current is first

    (tmp_path / "..new").symlink_to("..2")
    (tmp_path / "..new").rename(tmp_path / "..data")
    assert price_after_settling(in_force) == 2
    assert in_force.current.costs.general.prices == {"cpu": Decimal("0.04")}


each_bad_file = pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text(""), "is empty"),
        (lambda path: path.write_text((WHOLE % 2)[:50]), "not valid YAML"),
        (lambda path: path.write_text(WHOLE % "cheap"), "line 3"),
        (lambda path: path.unlink(), "No such file"),
    ],
)


@each_bad_file
def test_a_bad_file_at_the_start_gives_no_prices_until_it_is_mended(path, spoil, cause):
    spoil(path)
    in_force = PricesInForce(path)
    for _ in range(3):
        assert (in_force.prices, in_force.failure.keeps_earlier) == (None, False)
        assert cause in in_force.failure.cause
        in_force.check()

    path.write_text(WHOLE % 3)
    assert (price_after_settling(in_force), in_force.failure) == (3, None)


@each_bad_file
@pytest.mark.parametrize("mended", [1, 3])
def test_a_bad_file_leaves_the_old_prices_and_says_why_until_it_is_mended(path, spoil, cause, mended):
    in_force = PricesInForce(path)
    spoil(path)
    for _ in range(2):
        assert price_after_settling(in_force) == 1
        assert (cause in in_force.failure.cause, in_force.failure.keeps_earlier) == (True, True)

    path.write_text(WHOLE % mended)
    assert price_after_settling(in_force) == mended
    assert in_force.failure is None


def test_the_valid_first_half_of_a_file_that_is_being_written_never_comes_into_force(path):
    in_force = PricesInForce(path)
    for text in (GENERAL % 2, WHOLE % 2):
        path.write_text(text)
        in_force.check()
        assert "acme" in in_force.current.prices.accounts
    assert price_after_settling(in_force) == 2
