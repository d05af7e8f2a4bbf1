"""New prices for a closed month, one-off charges, and corrections that a customer can check."""

from decimal import Decimal

import pytest

from exporter.errors import InputError
from exporter.invoicing.months import Months
from exporter.invoicing.verify import find_faults
from tests.support.stored_ledgers import run
from tests.unit.contracts.helpers import A_DOLLAR, amounts, command, credit, document, prices, sheet, total
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, JULY, JUNE, LATER, MAY, T0, Ledger, reading

DOLLAR = prices(A_DOLLAR)
HALF = A_DOLLAR.replace("price: 1", "price: 0.5")


@pytest.fixture
def april(ledger):
    """8 vCPUs of acme and 4 of globex, which are gone when April ends."""
    ledger.write(reading(8), T0, APRIL.end, departed=True)
    ledger.write(reading(4, id="c2", namespace="globex"), T0, APRIL.end, departed=True)
    return ledger


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / "prices.yaml").write_text(text)
        return path

    return write


def rerate(ledger, path, *options, account="acme", period=APRIL):
    given = "--period", period, "--prices", path, "--account", account, "--reason", "why"
    return command(ledger, "ledger", "rerate", *given, *options)


def enter(ledger, kind, amount, period, *options):
    given = "--amount", amount, "--currency", "USD", "--period", period, "--reason", "secret"
    return command(ledger, "ledger", kind, "acme", *given, *options)


def revoke(ledger, number):
    return command(ledger, "ledger", "revoke", number, "--reason", "why")


def test_new_prices_correct_one_account_once_and_price_later_facts(april, file):
    april.close(APRIL, DOLLAR)
    closed = document(april, "report", "--period", APRIL)
    assert "5,760.00 before, 2,880.00 after (-2,880.00)" in rerate(april, file(HALF), "--dry-run")
    assert april.report(MAY).accounts == []
    rerate(april, file(HALF))
    assert "Nothing was stored" in rerate(april, file("# again\n" + HALF))
    may = april.close(MAY, DOLLAR)
    assert sorted((line.units, line.price, line.amount) for _, line in may.lines()) == [
        (-5760, 1, -5760),
        (5760, Decimal("0.5"), 2880),
    ]
    assert "<h1>Credit note</h1>" in command(april, "report", "--period", MAY, "--format", "html")
    with april.database.reading() as connection:
        pairs = Months(connection, LATER).closed.prices_in_force(APRIL, ["acme", "globex"])
    assert [(its.rates[0].price, names) for its, names in pairs] == [(1, {"globex"}), (0.5, {"acme"})]

    april.amend(T0, T0 + 10 * HOUR, vcpus=10)
    assert amounts(april.close(JUNE, DOLLAR)) == [("correction", "10.00")]
    revoke(april, 1)
    assert total(april.report(JULY)) == 5780 - 2890
    assert [each["kind"] for each in document(april, "ledger", "amendments")["amendments"]] == [
        "rerate",
        "vcpus",
        "revoke",
    ]
    assert document(april, "report", "--period", APRIL) == closed
    assert list(find_faults(april.database, LATER, deep=True)) == []
    april.sql("UPDATE reratings SET prices = replace(prices, '0.5', '0.6')")
    assert "checksum" in next(iter(list(find_faults(april.database, LATER))))


def test_a_forgotten_discount_leaves_the_usage_lines_alone_and_frees_credit(april, file):
    credit(april, 5500, APRIL)
    april.close(APRIL, DOLLAR)
    moved = A_DOLLAR.replace("[", "[{from: 2025-06-01, vcpu: {price: 2}}, ")
    path = file(moved + "accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 10}]}}")
    rerate(april, path)
    may = april.report(MAY)
    # 5,184 are due, which the credit covers, so the 260 that were paid go back.
    assert [(line.about, line.amount) for _, line in may.lines()] == [("discount", -576), ("credit", 316)]
    assert "closed already" in command(april, "close", "--period", APRIL, "--prices", path)


def test_a_rerating_that_cannot_be_right_is_refused(april, file):
    april.close(APRIL, DOLLAR)
    for text, options, cause in (
        (HALF, {"period": MAY}, "not closed"),
        (HALF, {"account": "acne"}, "did you mean 'acme'"),
        (HALF.replace("01-01", "04-02"), {}, "no vcpu rate"),
        (HALF + "accounts: {Acme: {budget: 1}}", {}, "only by case"),
    ):
        with pytest.raises(InputError, match=cause):
            rerate(april, file(text), **options)


def test_a_merge_brings_charges_and_keeps_the_later_rerating(april, file, tmp_path):
    april.close(APRIL, DOLLAR)
    run("ledger", "copy", april.location, tmp_path / "other.db")
    other = Ledger(str(tmp_path / "other.db"))
    rerate(other, file(A_DOLLAR.replace("price: 1", "price: 3")))
    enter(other, "charge", 7, MAY)
    other.sql("UPDATE reratings SET made_at = made_at - 60")
    rerate(april, file(HALF))
    for _ in range(2):
        run("ledger", "copy", "--merge", other.location, april.location)
        assert total(april.report(MAY)) == -2880 + 7


def test_a_charge_comes_after_the_terms_and_is_in_every_format(april, file):
    text = A_DOLLAR + "costs: {cpu: 0.04}\n"
    text += "accounts: {acme: {terms: [{from: 2025-01-01, discount_percent: 50, minimum: 3000}]}}"
    enter(april, "charge", 250, APRIL, "--note", "Set-up")
    enter(april, "credit", 3100, APRIL)
    assert total(april.close(APRIL, prices(text))) == 3000 + 250 - 3100
    month = "--period", APRIL, "--account", "acme", "--prices", file(text)
    page = command(april, "report", *month, "--format", "html")
    assert ("One-off charge" in page, "Set-up" in page, "secret" in page) == (True, True, False)
    assert "one-off charges came to 250.00, against 0.00" in command(april, "report", *month, "--compare")
    for name, form, column in (
        ("report", "focus", "BilledCost"),
        ("showback", "csv", "amount"),
        ("margin", "csv", "revenue"),
    ):
        assert (
            sum(Decimal(row[column]) for row in sheet(command(april, name, *month, "--format", form))) == 150
        )


def test_a_charge_entered_or_revoked_after_the_close_is_corrected_once(april):
    enter(april, "charge", 250, APRIL)
    april.close(APRIL, DOLLAR)
    enter(april, "charge", 40, APRIL)
    april.amend(T0, T0 + HOUR, vcpus=9)
    assert total(april.close(MAY, DOLLAR)) == 41
    revoke(april, 1)
    assert total(april.close(JUNE, DOLLAR)) == -250
    assert april.report(JULY).accounts == []
    assert list(find_faults(april.database, LATER, deep=True)) == []


@pytest.mark.parametrize(("kind", "sign"), [("charge", 1), ("credit", -1)])
def test_running_the_command_twice_enters_it_once(april, kind, sign):
    enter(april, kind, 50, APRIL)
    with pytest.raises(InputError, match="--again"):
        enter(april, kind, "50.00", APRIL)
    revoke(april, 1)
    enter(april, kind, 50, APRIL)
    enter(april, kind, 50, APRIL, "--again")
    assert total(april.report(APRIL, DOLLAR)) == 5760 + sign * 100


def test_a_correction_names_what_changed_since_the_last_and_shows_its_rounding(april, file):
    text = A_DOLLAR.replace("price: 1", "price: 1, per: 4")
    april.close(APRIL, prices(text))
    april.amend(T0, T0 + HOUR, vcpus=9)
    april.close(MAY, prices(text))
    april.amend(T0 + 4 * DAY - HOUR, T0 + 4 * DAY + HOUR, vcpus=11)
    # 6 hours more would be 2 units, but 5,767 hours are 1,442 units where 5,761 were 1,441.
    for form in ("table", "html"):
        shown = command(april, "report", "--period", JUNE, "--prices", file(text), "--format", form)
        assert "c1 from 2025-04-04 through 2025-04-05" in shown
        assert "c1 on 2025-04-01" not in shown
        assert (
            "5,767.00 hours to pay at this price, which make 1,442 units and 1,442.00, against 1,441" in shown
        )


def test_each_account_is_told_only_of_its_own_days(april):
    april.close(APRIL, DOLLAR)
    april.amend(T0 + DAY, T0 + 2 * DAY, account="globex")
    april.amend(T0 + 9 * DAY, T0 + 10 * DAY, vcpus=1)
    days = {
        each.account: [(run.name, run.start[8:10]) for run in line.clusters]
        for each, line in april.report(MAY).lines()
    }
    assert days == {"acme": [("c1", "02"), ("c1", "10")], "globex": [("c1", "02")]}


def test_a_repriced_tier_names_all_its_days_also_beside_an_amendment(april, file):
    tiers = A_DOLLAR.replace("price: 1", "tiers: [{up_to: 1000, price: 2}, {price: 1}]")
    april.close(APRIL, prices(tiers))
    rerate(april, file(tiers.replace("price: 2", "price: 3")))
    april.amend(T0 + 9 * DAY, T0 + 10 * DAY, vcpus=9)
    days = {
        (line.rate.tier, run.start[:10], run.end[:10])
        for _, line in april.report(MAY).lines()
        for run in line.clusters
    }
    assert days == {(1, "2025-04-01", "2025-05-01"), (2, "2025-04-10", "2025-04-11")}


def test_the_placeholder_of_an_offered_command_is_no_reason(april):
    command(april, "ledger", "revoke", 1, "--reason", "TEXT", status=2)
