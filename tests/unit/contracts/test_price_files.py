"""Reading, checking and describing contracts."""

import json

import jsonschema
import pytest
import yaml

from exporter.errors import InputError
from exporter.metering.meters import METERS
from exporter.model.machines import DIMENSIONS
from exporter.rating.price_file import EXAMPLE, SCHEMA
from tests.unit.contracts.helpers import GENERAL, cluster, command, prices
from tests.unit.ledger.helpers import APRIL, T0

START = "currency: USD\nrates:\n  - {from: 2025-01-01, vcpu: {price: 1}}\n"


def rate(fields):
    return f"{START}  - {{from: 2025-02-01, {fields}}}"


def terms(fields):
    return f"{START}accounts: {{acme: {{terms: [{{{fields}}}]}}}}"


def tiers(*entries):
    return rate(f"vcpu: {{tiers: [{', '.join(entries)}]}}")


# The last item says whether the schema can tell, too.
MISTAKES = [
    (tiers("{up_to: 9, price: 1}", "{up_to: 5, price: 1}", "{price: 1}"), "up_to 5 is not above 9", False),
    (
        tiers("{up_to: 9, price: 1}", "{price: 1}", "{price: 1}"),
        "only the last tier may be open-ended",
        False,
    ),
    (tiers("{up_to: 9, price: 1}"), "the last tier must have no up_to", False),
    (tiers("{up_to: 1.5, price: 1}", "{price: 1}"), "must be a whole number of units", False),
    (tiers("{up_to: 1,000, price: 1}", "{price: 1}"), "has a comma", True),
    (tiers(), "tiers is empty", True),
    (rate("vcpu: {price: 1, tiers: [{price: 1}]}"), "a price or tiers, not both", True),
    (rate("vcpu: {price: 1, mode: volume}"), "mode needs tiers", True),
    (rate("vcpu: {mode: volumes, tiers: [{price: 1}]}"), "did you mean volume?", True),
    (rate("until: 2025-01-15, vcpu: {price: 1}"), "until 2025-01-15T00:00:00Z is not after from", False),
    (
        rate("match: {capacity: spot}, vcpu: {price: 1}"),
        "unknown dimension 'capacity'; did you mean capacity_type?",
        True,
    ),
    (rate("match: {}, vcpu: {price: 1}"), "match is empty", True),
    (rate("match: {pool: }, vcpu: {price: 1}"), "pool is empty", True),
    (rate("match: {pool: a}"), "a rate needs at least one of", True),
    (terms("from: 2025-01-01, discount_percent: 101"), "discount_percent 101 is over 100", True),
    (terms("from: 2025-01-15, minimum: 5"), "from 2025-01-15T00:00:00Z is in mid-month", False),
    (terms("from: 2025-01-01, until: 2025-03-31"), "until 2025-03-31T00:00:00Z is in mid-month", False),
    (terms("from: 2025-01-01, minimum: 0.125"), "more decimal places than its currency", False),
    (terms("from: 2025-01-01, discount: 5"), "did you mean discount_percent?", True),
    (f"{START}accounts: {{acme: {{currency: euro}}}}", "not an ISO 4217 currency", True),
    (f"{START}exempt: [{{pool: *-infra}}]", "put a value that starts with * in quotes", None),
]


def fits_schema(text):
    return jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).is_valid(
        json.loads(json.dumps(yaml.safe_load(text), default=str))
    )


@pytest.mark.parametrize(("text", "cause", "schema_can_tell"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_is_refused_with_its_line_and_cause(text, cause, schema_can_tell):
    with pytest.raises(InputError, match="line 4: ") as refusal:
        prices(text)
    assert cause in str(refusal.value)
    assert schema_can_tell is None or fits_schema(text) != schema_can_tell


def test_the_schema_takes_the_example_and_knows_each_meter_and_dimension():
    definitions = json.loads(SCHEMA.read_text())["$defs"]
    assert fits_schema(EXAMPLE.read_text())
    assert definitions["rates"]["items"]["properties"].keys() - {"from", "until", "match"} == METERS.keys()
    assert tuple(definitions["match"]["properties"]) == DIMENSIONS


def test_check_says_what_each_recorded_class_costs_and_which_match_fits_nothing(ledger, tmp_path):
    ledger.write(cluster({"workers": 1, "a-infra": 1}, [("c6g.2xlarge", "spot")]), T0, APRIL.end)
    own = "[{from: 2025-04-10, match: {pool: [workers, wrokers]}, vcpu: {price: 0.15, per: 4}}]"
    (tmp_path / "prices.yaml").write_text(f"{GENERAL}accounts: {{acme: {{rates: {own}}}}}")
    text = command(ledger, "prices", "check", tmp_path / "prices.yaml", "--period", APRIL)
    said = [line.strip() for line in text.splitlines()]
    assert [said[n + 1] for n, line in enumerate(said) if line.startswith("For component")] == [
        "vcpu: 0.10 USD for 4 vCPU-hours (line 10)",
        "vcpu: exempt",
        "vcpu: 0.171 USD for 4 vCPU-hours (line 5); from 2025-04-10 0.15 USD for 4 vCPU-hours (line 13)",
    ]
    assert [line for line in said if line.startswith("warning")] == [
        "warning: pool wrokers fits nothing recorded, in acme's vcpu rate on line 13"
    ]
