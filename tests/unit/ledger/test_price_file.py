import pytest

from exporter.errors import InputError
from exporter.model.times import parse_time
from exporter.rating.price_file import load_prices

TEMPLATE = "currency: {currency}\nrates:\n  - from: {since}\n    vcpu: {{price: {price}, per: {per}}}\n{more}"


@pytest.fixture
def load(tmp_path):
    def load(currency="USD", since="2026-01-02", price="0.171", per="4", more="", encoding="utf-8"):
        path = tmp_path / "prices.yaml"
        text = TEMPLATE.format(currency=currency, since=since, price=price, per=per, more=more)
        path.write_text(text, encoding=encoding)
        return load_prices(path)

    return load


@pytest.mark.parametrize(
    ("spelling", "exact"),
    [
        ("'0.171'", "0.171"),
        (".5", "0.5"),
        ("+2.", "2"),
        ("1e-3", "0.001"),
        ("1_000", "1000"),
        ("010", "10"),
        ("123456789012.123456789012", "123456789012.123456789012"),
    ],
)
def test_ordinary_spellings_of_a_number_are_read_exactly(load, spelling, exact):
    assert str(load(price=spelling).rates[0].price) == exact


@pytest.mark.parametrize(
    "spelling",
    ["'2026-01-02'", "2026-1-2", "2026/01/02", "2026-01-02T01:00:00+01:00", "2 Jan 2026", "January 2, 2026"],
)
def test_ordinary_spellings_of_a_date_are_accepted(load, spelling):
    assert load(since=spelling).rates[0].since == parse_time("2026-01-02")


@pytest.mark.parametrize(("currency", "decimals"), [("usd", 2), ("JPY", 0), ("KWD", 3)])
def test_the_minor_unit_is_the_currencys(load, currency, decimals):
    assert load(currency=currency).decimals == decimals


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(load, encoding):
    assert load(encoding=encoding) == load()


def test_anchors_and_merges_are_followed(load):
    prices = load(more="accounts:\n  a: &terms {prepaid_vcpu_hours: 5}\n  007: {<<: *terms}")
    assert prices.accounts["007"].prepaid_vcpu_hours == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": "-1"}, "line 4: price -1 is negative"),
        ({"price": "0,171"}, "line 4: the number that ends in ',171' has a comma"),
        ({"price": "'0,171'"}, "line 4: price '0,171' has a comma"),
        ({"price": ".nan"}, "line 4: price '.nan' is not a plain number"),
        ({"price": "1e99"}, "line 4: price 1e99 has over 12 digits"),
        ({"price": ""}, "line 4: price is empty"),
        ({"per": "0"}, "line 4: per must be above 0"),
        ({"since": "01/02/2026"}, "line 3: from '01/02/2026' is not a date, or could be read two ways"),
        ({"currency": "dollars"}, "line 1: 'DOLLARS' is not an ISO 4217 currency"),
        (
            {"more": "    clutser: {price: 1}"},
            "line 5: unknown key 'clutser' in a rate; did you mean cluster?",
        ),
        ({"more": "    vcpu: {price: 1}"}, "line 5: 'vcpu' appears twice in a rate"),
        ({"more": "    cluster: {per: 1}"}, "line 5: cluster lacks price"),
        (
            {"more": "  - {from: 2026/1/2, vcpu: {price: 1}}"},
            "line 5: two rates start at 2026-01-02T00:00:00Z",
        ),
        (
            {"more": "accounts:\n  a:\n    prepaid_vcpu_hours: 1,000"},
            "line 7: prepaid_vcpu_hours '1,000' has a",
        ),
        ({"more": "\taccounts:"}, "line 5: not valid YAML"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_cause(load, change, message):
    with pytest.raises(InputError) as refusal:
        load(**change)
    assert f"prices.yaml, {message}" in str(refusal.value)
