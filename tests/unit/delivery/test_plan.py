import json

import jsonschema
import pytest
import yaml

from exporter.errors import InputError
from exporter.rating.price_file import SCHEMA
from tests.unit.delivery.helpers import ACME, GLOBEX, PRICES, plan_of


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("to: aws", "to: awz", "unknown destination 'awz'"),
        ("kind: aws_marketplace", "kind: aws", "unknown kind 'aws'"),
        (f'customer: "{ACME}", ', "", "account 'acme': `customer` must be"),
        (", product: p", "", "exactly one of `license` and `product`"),
        (GLOBEX, ACME, "'globex' and 'acme' are one customer"),
        ("      control_plane: {meter: cluster}\n", "", "pays for cluster .* no dimension for it"),
        ("vcpu, per: 4}\n", "vcpu, match: {arch: arm64}}\n", "no dimension for all of it"),
        ("{meter: cluster}", "{meter: vcpu}", "count the same usage"),
        ("product: p}", "product: p, from: 2025-04-15}", "begins with a whole month"),
        ("region: us-east-1", "region: us-east-1\n    secret_key: x", "unknown key 'secret_key'"),
    ],
)
def test_a_mistake_is_refused_with_its_line(old, new, cause):
    with pytest.raises(InputError, match=f"line [0-9]+: .*{cause}"):
        plan_of(PRICES.replace(old, new))


def test_an_account_id_keeps_its_leading_zero_without_quotes():
    assert (
        plan_of(PRICES.replace(f'"{ACME}"', "012345670123")).arrangements["acme"].customer["customer"]
        == "012345670123"
    )


def test_terms_that_a_marketplace_cannot_see_give_a_warning():
    assert not list(plan_of().warnings())
    [warning] = plan_of(
        PRICES + "    terms: [{from: 2025-01-01, discount_percent: 5, minimum: 10}]\n"
    ).warnings()
    assert warning.endswith("cannot see its discount, minimum")


def test_the_schema_takes_destinations():
    jsonschema.validate(yaml.load(PRICES, yaml.BaseLoader), json.loads(SCHEMA.read_text()))


def test_a_customer_that_two_accounts_will_share_is_refused_now_but_may_pass_from_one_to_the_other():
    def later(text, first, then):
        entry = f'{{to: aws, customer: "{first}", product: p}}'
        return text.replace(
            f"deliver: {entry}",
            f'deliver: [{entry}, {{to: aws, customer: "{then}", product: p, from: 2025-07}}]',
        )

    with pytest.raises(InputError, match="one customer"):
        plan_of(later(PRICES, GLOBEX, ACME))
    assert plan_of(later(later(PRICES, GLOBEX, ACME), ACME, GLOBEX)).arrangements.keys() == {"acme", "globex"}


def test_a_dimension_for_a_label_in_another_case_counts_other_usage():
    def definition(value):
        text = PRICES.replace(
            "dimensions:\n", f"dimensions:\n      gold: {{meter: vcpu, match: {{label:tier: {value}}}}}\n"
        )
        return plan_of(text).arrangements["acme"].outlet.dimensions[0].definition

    assert definition("Gold") != definition("gold")
