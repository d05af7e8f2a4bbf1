"""What a price file is read as, and the edges of what is refused."""

from decimal import Decimal
from pathlib import Path

import pytest

from exporter.errors import InputError
from exporter.model.machines import MachineClass
from exporter.rating.matching import fits
from exporter.rating.price_file import parse_price_file, parse_viewers
from exporter.rating.prices import CostList, Costs, Tier

START = "currency: USD\nrates:\n  - {from: 2025-01-01, vcpu: {price: 1}}\n"


def read(text):
    return parse_price_file(text.encode(), Path("prices.yaml"))


def rate(fields):
    return f"{START}  - {{from: 2025-02-01, {fields}}}"


def account(fields):
    return f"{START}accounts: {{acme: {{{fields}}}}}"


def test_what_is_left_out_costs_and_gives_nothing():
    prices, costs = read(account("terms: [{from: 2025-01-01}], rates: "))
    acme = prices.accounts["acme"]
    assert (acme.terms[0].minimum, acme.terms[0].discount_percent, acme.prepaid_vcpu_hours) == (0, 0, 0)
    assert (acme.name, acme.budget, acme.rates, costs) == (None, None, [], CostList(None, {}))


def test_names_and_the_budget_are_read():
    prices, _ = read(account("name: Acme Ltd, budget: 80.50") + "\nprovider: Cloud Co")
    acme = prices.accounts["acme"]
    assert (prices.provider, acme.name, acme.budget) == ("Cloud Co", "Acme Ltd", Decimal("80.50"))


@pytest.mark.parametrize(("currency", "amount"), [("KWD", "1006.125"), ("JPY", "600.00")])
def test_an_amount_may_have_the_places_of_the_accounts_currency_or_two_noughts(currency, amount):
    prices, _ = read(account(f"currency: {currency}, budget: {amount}"))
    assert prices.accounts["acme"].budget == Decimal(amount)


def test_costs_are_in_the_currency_of_whoever_has_them():
    accounts = "accounts: {a: {costs: {cpu: 2}}, b: {currency: JPY, costs: {memory: 3}}, c: }"
    assert read(f"{START}costs: {{storage: 1}}\n{accounts}")[1] == CostList(
        Costs("USD", 2, {"storage": 1}),
        {"a": Costs("USD", 2, {"cpu": 2}), "b": Costs("JPY", 0, {"memory": 3})},
    )


def test_the_first_tier_may_be_one_unit():
    prices, _ = read(rate("vcpu: {tiers: [{up_to: 1, price: 0}, {price: 2}]}"))
    assert prices.rates[1].tiers == [Tier(1, 0), Tier(None, 2)]


def test_a_match_takes_labels_stars_and_the_unknown_value():
    prices, _ = read(rate("match: {'label:team': ml, capacity_type: ['', 's*']}, vcpu: {price: 1}"))
    assert prices.rates[1].match == {"label:team": ["ml"], "capacity_type": ["", "s*"]}


def test_of_merged_mappings_the_own_key_wins_and_then_the_first():
    prices, _ = read(
        rate("vcpu: {<<: [{price: 2, per: 3}, {price: 4, per: 5}], price: 6}, gpu: {<<: {price: 7}}")
    )
    assert [(each.price, each.per) for each in prices.rates[1:]] == [(6, 3), (7, 1)]


MISTAKES = {
    "the price file prices.yaml is empty": "# nothing",
    "line 2: rates is empty": "currency: USD\nrates: []",
    "line 2: rates must be a list": "currency: USD\nrates: {from: 2025-01-01}",
    "line 4: costs is empty": f"{START}costs:\n  {{}}",
    "line 4: vcpu must be a mapping": rate("vcpu: 1"),
    "line 4: vcpu lacks price": rate("vcpu: {per: 4}"),
    "line 4: 'price' appears twice": rate("vcpu: {price: 1, price: 2}"),
    "line 4: price must be a single value": rate("vcpu: {price: [1]}"),
    "line 4: price -0.1 is negative": rate("vcpu: {price: -0.1}"),
    "line 4: price 'one' is not a plain number": rate("vcpu: {price: one}"),
    "line 4: price '0,1' has a comma": rate("vcpu: {price: '0,1'}"),
    "line 4: the number that ends in ',1' has a comma": rate("vcpu: {price: 0,1}"),
    "line 4: unknown key '1' in vcpu; it takes price": rate("vcpu: {price: 0, 1: 2}"),
    "line 4: price 1234567890123 has over 12 digits": rate("vcpu: {price: 1234567890123}"),
    "line 4: price 0.1234567890123 has over 12 digits": rate("vcpu: {price: 0.1234567890123}"),
    "line 4: per must be above 0": rate("vcpu: {price: 1, per: 0}"),
    "line 4: until 2025-02-01T00:00:00Z is not after": rate("until: 2025-02-01, vcpu: {price: 1}"),
    "line 4: up_to 1.5 must be a whole number": rate("vcpu: {tiers: [{up_to: 1.5, price: 1}, {price: 1}]}"),
    "up_to 0 is not above 0": rate("vcpu: {tiers: [{up_to: 0, price: 1}, {price: 1}]}"),
    "line 4: unknown dimension 'label:'": rate("match: {'label:': a}, vcpu: {price: 1}"),
    "line 4: pool is an empty list": rate("match: {pool: []}, vcpu: {price: 1}"),
    "line 4: budget 0.50 has more decimal places": account("currency: JPY, budget: 0.50"),
    "line 4: two rates start at 2025-01-01T00:00:00Z; the other is on line 3": (
        f"{START}  - {{from: 2025-01-01, vcpu: {{price: 2}}}}"
    ),
    "line 5: two terms start at 2025-01-01T00:00:00Z; the other is on line 4": (
        account("terms: [{from: 2025-01-01},\n {from: 2025-01-01}]")
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_refused(message):
    with pytest.raises(InputError) as refusal:
        read(MISTAKES[message])
    assert message in str(refusal.value)


def test_only_a_star_is_met_with_advice_on_quotes():
    with pytest.raises(InputError, match="line 4: not valid YAML") as refusal:
        read(f"{START}\taccounts:")
    assert "quotes" not in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        account("prepaid_vcpu_hours: 5.000"),
        account("budget: 5.000"),
        account("currency: KWD, terms: [{from: 2025-01-01, minimum: 5.000}]"),
        account("costs: {cpu: 5.000}"),
        rate("vcpu: {price: 5.000}"),
        rate("vcpu: {price: 1, per: 5.000}"),
        rate("vcpu: {tiers: [{up_to: 5.000, price: 2}, {price: 1}]}"),
    ],
)
def test_what_may_be_a_thousands_separator_is_never_guessed(text):
    with pytest.raises(
        InputError, match=r"line 4: \w+ 5\.000 may have a thousands separator; write 5000 or 5$"
    ):
        read(text)


@pytest.mark.parametrize("price", ["0.171", "1.1250", "1234.567", "12.5", "5_000"])
def test_a_number_that_can_be_read_only_one_way_is_taken(price):
    assert read(rate(f"vcpu: {{price: {price}}}"))[0].rates[1].price == Decimal(price)


@pytest.mark.parametrize(
    "match",
    [
        "platform: aws",
        "arch: ARM64",
        "capacity_type: Spot",
        "component: NodePools",
        "instance_type: M6G.*",
        "region: US-East-1",
        "pool: Workers",
    ],
)
def test_a_match_ignores_case(match):
    machine = MachineClass("nodepools", "workers", "", "m6g.large", "arm64", "spot", "AWS", "us-east-1")
    assert fits(read(rate(f"match: {{{match}}}, vcpu: {{price: 1}}"))[0].rates[1].match, machine)


def test_case_counts_in_a_label():
    assert not fits({"label:team": ["ML"]}, MachineClass(labels=(("team", "ml"),)))


@pytest.mark.parametrize(
    ("match", "cause"),
    [
        ("platform: amazon", "unknown platform 'amazon'; it takes AWS, Azure, "),
        ("arch: x86_64", "it takes amd64, arm64, "),
        ("arch: 'x*'", "it takes amd64, arm64, "),
        ("capacity_type: ondemand", "it takes on-demand, spot, reserved"),
        ("component: nodepool", "it takes nodepools, karpenter"),
        ("region: 'us-east-1, us-west-2'", 'has a comma; write a list, like ["us-east-1", "us-west-2"]'),
        ("region: us-east-1, us-west-2", "follows a comma; write several values as a list"),
        ("instance_type: 'm[56].*'", "only * is special"),
        ("instance_type: 'm5.large|m6i.large'", "only * is special"),
        ("pool: clusters/workers", "would fit nothing"),
        ("'label:team': 'a b'", "would fit nothing"),
        ("storage_class: gp3", "vcpu has no storage_class"),
        ("pool: a, component: Karpenter", "only a NodePool's machines have pool"),
    ],
)
def test_a_match_that_can_fit_nothing_is_refused(match, cause):
    with pytest.raises(InputError, match="line 4: ") as refusal:
        read(rate(f"match: {{{match}}}, vcpu: {{price: 1}}"))
    assert cause in str(refusal.value)


def test_a_meter_is_refused_beside_a_dimension_that_it_lacks():
    with pytest.raises(InputError, match=r"cluster has no capacity_type.*give cluster an entry of its own"):
        read(rate("match: {capacity_type: spot}, vcpu: {price: 1}, cluster: {price: 1}"))


def test_a_rate_that_a_wider_match_always_overrides_is_refused():
    wide, narrow = (
        f"  - {{from: 2025-01-01, match: {{instance_type: '{pattern}'}}, vcpu: {{price: 1}}}}\n"
        for pattern in ("m5*", "m5.metal")
    )
    assert len(read(START + narrow + wide)[0].rates) == 3
    with pytest.raises(InputError, match=r"line 5: this vcpu rate would never apply: the one on line 4"):
        read(START + wide + narrow)


@pytest.mark.parametrize("per", ["720", "730", "744", "2920", "8760", "monthly", "1 month"])
def test_a_month_in_other_words_is_refused(per):
    with pytest.raises(InputError, match=r"`per: month`|the word month"):
        read(rate(f"cluster: {{price: 100, per: {per}}}"))


@pytest.mark.parametrize("mistake", ["{viewers: g}", "{name: a, name: b, viewers: [g]}", "Globex GmbH"])
def test_an_account_with_a_mistake_has_no_viewers_and_the_others_keep_theirs(mistake):
    text = f"accounts:\n  acme: {{viewers: [a, 7]}}\n  globex: {mistake}\n"
    assert parse_viewers(text.encode(), Path("prices.yaml")) == {"acme": ["a", "7"]}


@pytest.mark.parametrize("hours", [28 * 24, 29 * 24, 2 * 730, 3 * 730, 8 * 730])
def test_months_in_hours_are_no_unit(hours):
    with pytest.raises(InputError, match="looks like months in hours"):
        read(rate(f"vcpu: {{price: 1, per: {hours}}}"))


def test_an_hour_more_than_the_longest_month_is_a_unit():
    assert read(rate("vcpu: {price: 1, per: 745}"))[0].rates[1].per == 745


def test_a_percentage_with_three_places_is_not_taken_for_thousands():
    prices, _ = read(account("terms: [{from: 2025-01-01, discount_percent: 12.125}]"))
    assert prices.accounts["acme"].terms[0].discount_percent == Decimal("12.125")


def test_viewers_must_be_a_list_and_a_file_without_accounts_has_none():
    with pytest.raises(InputError, match="viewers must be a list"):
        read(account("viewers: finance"))
    assert parse_viewers(START.encode(), Path("prices.yaml")) == {}


def matching(match, dates="from: 2025-01-01", meter="vcpu"):
    return f"  - {{{dates}, match: {{{match}}}, {meter}: {{price: 1}}}}\n"


FROM_APRIL, UNTIL_APRIL = "from: 2025-04-01", "from: 2025-01-01, until: 2025-04-01"


@pytest.mark.parametrize(
    "rates",
    [
        matching("storage_class: ''"),
        matching("karpenter_pool: a"),
        matching("region: a", meter="cluster"),
        matching("instance_type: Flavour+GPU"),
        matching("'label:tier': Gold") + matching("'label:tier': gold"),
        matching("pool: a, region: x") + matching("pool: a"),
        matching("pool: '*'", FROM_APRIL) + matching("pool: a"),
        matching("pool: '*'", UNTIL_APRIL) + matching("pool: a"),
        matching("pool: a") + matching("pool: [a, b]"),
        matching("pool: a") + matching("pool: b", FROM_APRIL),
        matching("pool: a") + matching("pool: [a, b]", FROM_APRIL, "gpu"),
        matching("pool: a, region: x") + matching("pool: [a, b], region: y", FROM_APRIL),
    ],
)
def test_rates_that_can_each_apply_are_all_read(rates):
    assert len(read(START + rates)[0].rates) == 1 + len(rates.splitlines())


@pytest.mark.parametrize(
    ("rates", "cause"),
    [
        (matching("karpenter_pool: a, 'label:tier': gold"), "would fit nothing"),
        (matching("karpenter_pool: a, component: nodepools"), "would fit nothing"),
        (matching("pool: [a, b]") + matching("pool: a"), "put the narrower match first"),
        (
            matching("pool: '*'", UNTIL_APRIL) + matching("pool: a", UNTIL_APRIL),
            "put the narrower match first",
        ),
        (
            matching("pool: a, region: x") + matching("pool: [a, b], region: x", FROM_APRIL),
            "give that one an `until`",
        ),
    ],
)
def test_a_rate_that_cannot_apply_is_refused(rates, cause):
    with pytest.raises(InputError, match=cause):
        read(START + rates)
