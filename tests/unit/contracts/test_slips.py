"""Slips in a price file or a label that would give a wrong invoice with no error."""

import pytest

from exporter.errors import InputError
from tests.unit.contracts.helpers import A_DOLLAR, cluster, command, prices
from tests.unit.ledger.helpers import MAY, T0, reading

TIERS = "vcpu: {tiers: [{up_to: 1500, price: 0.2}, {price: 0.1}]}"


def with_rates(*rates):
    return "currency: USD\nrates:\n" + "".join(f"  - {{{rate}}}\n" for rate in rates)


def with_terms(terms):
    return A_DOLLAR + f"accounts: {{acme: {{terms: [{terms}]}}}}"


def matching(match, since="2025-01-01"):
    return f"from: {since}, match: {{{match}}}, vcpu: {{price: 1}}"


def warned(ledger, text, kind):
    return [found.detail for found in ledger.report(prices=prices(text)).warnings if found.kind == kind]


NARROW, WIDE = matching("instance_type: m5.*"), matching("instance_type: [m5.*, m6i.*]", "2025-04-01")


@pytest.mark.parametrize(
    ("slip", "cause", "mended"),
    [
        (
            with_terms(
                "{from: 2025-01-01, minimum: 1000}, {from: 2025-01-01, until: 2025-07-01, discount_percent: 10}"
            ),
            "leave out their minimum",
            with_terms(
                "{from: 2025-01-01, minimum: 1000}, {from: 2025-04-01, discount_percent: 10, minimum: 0}"
            ),
        ),
        (
            with_terms("{from: 2025-04-01, minimum: 100}, {from: 2025-01-01, discount_percent: 10}"),
            "leave out their discount_percent",
            with_terms(
                "{from: 2025-04-01, minimum: 100}, {from: 2025-01-01, until: 2025-04-01, discount_percent: 10}"
            ),
        ),
        (
            with_rates(NARROW, WIDE),
            "give that one an `until`",
            with_rates(f"until: 2025-04-01, {NARROW}", WIDE),
        ),
        (with_rates(matching("region: a-1 b-2")), "has a space", with_rates(matching("region: [a-1, b-2]"))),
    ],
)
def test_a_slip_is_refused_and_its_mend_is_not(slip, cause, mended):
    with pytest.raises(InputError, match=cause):
        prices(slip)
    assert prices(mended).rates


@pytest.mark.parametrize(
    ("match", "meant"),
    [
        ("instance_type: m5", "m5.xlarge"),
        ("region: us-east1", "us-east-1"),
        ("region: us-east-2", None),
        ("instance_type: m5.*", None),
    ],
)
def test_a_match_that_nearly_fits_is_a_warning(ledger, match, meant):
    ledger.write(cluster({"workers": 3}), T0, MAY.end)
    found = warned(ledger, with_rates("from: 2025-01-01, vcpu: {price: 2}", matching(match)), "idle_match")
    assert [detail.split("'")[3] for detail in found] == [meant] * bool(meant)


def test_tiers_that_begin_again_in_mid_month_are_a_warning(ledger):
    ledger.write(cluster({"workers": 3}), T0, MAY.end)
    general = with_rates(f"from: 2025-01-01, {TIERS}")
    for text, count in (
        (general + f"accounts: {{acme: {{rates: [{{from: 2025-04-16, {TIERS}}}]}}}}", 1),
        (general + f"accounts: {{acme: {{rates: [{{from: 2025-04-01, {TIERS}}}]}}}}", 0),
        (general + f"  - {{from: 2025-04-16, {TIERS.replace('0.2', '0.15')}}}", 0),
    ):
        assert len(warned(ledger, text, "tiers_restart")) == count


def test_a_label_that_differs_from_a_listed_account_by_a_letter_is_a_warning(ledger):
    for account in ("acme", "acmee", "amce", "tenant-11", "globex"):
        ledger.write(reading(id=account, namespace=account), T0, MAY.end)
    listed = prices(A_DOLLAR + "accounts: {acme: {name: A}, tenant-1: {name: B}, tenant-12: {name: C}}")
    warnings = ledger.report(prices=listed).warnings
    assert [found.account for found in warnings if found.kind == "misspelt_account"] == ["acmee", "amce"]


@pytest.mark.parametrize("typed", ["imb", "Big Blue Ltd"])
def test_a_short_typo_or_the_name_on_statements_is_no_account(ledger, tmp_path, typed):
    ledger.write(reading(namespace="ibm"), T0, MAY.end)
    (file := tmp_path / "prices.yaml").write_text(A_DOLLAR + "accounts: {ibm: {name: Big Blue Ltd}}")
    with pytest.raises(InputError, match="did you mean 'ibm'"):
        command(
            ledger,
            "ledger",
            "amend",
            "c1",
            "--start",
            "2025-04-02",
            "--account",
            typed,
            "--reason",
            "why",
            "--prices",
            file,
        )


def test_usage_after_the_month_does_not_vouch_for_its_minimum(ledger):
    ledger.write(reading(created_at=MAY.start), MAY.start, MAY.end, departed=True)
    with_minimum = prices(with_terms("{from: 2025-01-01, minimum: 1000}"))
    assert [found.kind for found in ledger.report(prices=with_minimum).exceptions] == ["unknown_account"]
    assert ledger.report(MAY.next, with_minimum).exceptions == []
