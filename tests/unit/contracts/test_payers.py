"""An invoice goes to a known customer, under a number that no other invoice has."""

import pytest

from exporter.errors import InputError
from exporter.invoicing.problems import grouped
from exporter.invoicing.report import Problem
from exporter.model.times import format_time
from tests.unit.contracts.helpers import A_DOLLAR, command, document, prices, sheet
from tests.unit.ledger.helpers import APRIL, DAY, MAY, T0, Ledger, reading

A_DAY = ("--start", "2025-04-02", "--end", "2025-04-03", "--reason", "why")
MINIMUM = A_DOLLAR + "accounts: {globex: {terms: [{from: 2025-01-01, minimum: 100}]}}"


def found(problems):
    return [(each.kind, each.id, each.start[5:10], each.end[5:10]) for each in problems]


@pytest.mark.parametrize("namespace", ["clusters", "local-cluster"])
def test_customers_in_a_default_namespace_are_unassigned_until_amended_or_listed(ledger, namespace):
    for name in ("one", "two"):
        ledger.write(reading(id=name, namespace=namespace), T0, MAY.end)
    ledger.write(reading(id="labelled", namespace=namespace, account="acme"), T0, MAY.end)
    assert found(ledger.report().exceptions) == [
        ("unassigned", name, "04-01", "05-01") for name in ("one", "two")
    ]
    assert not ledger.report(prices=prices(A_DOLLAR + f"accounts: {{{namespace}: {{name: Us}}}}")).exceptions
    ledger.amend(T0, id="one", account="acme")
    ledger.amend(T0, T0 + DAY, id="two", account=namespace)
    assert found(ledger.report().exceptions) == [("unassigned", "two", "04-02", "05-01")]


def test_time_before_a_cluster_got_its_label_is_unassigned_also_in_an_earlier_month(ledger):
    ledger.write(reading(namespace="team"), T0, MAY.start + DAY)
    assert not ledger.report().exceptions
    ledger.write(reading(namespace="team", account="acme"), MAY.start + DAY, MAY.end)
    assert found(ledger.report().exceptions) == [("unassigned", "c1", "04-01", "05-01")]
    assert found(ledger.report(MAY).exceptions) == [("unassigned", "c1", "05-01", "05-02")]


def test_a_label_that_equals_the_namespace_is_a_label(ledger):
    ledger.write(reading(account="acme", account_label=True), T0, T0 + DAY)
    ledger.write(reading(account="globex", account_label=True), T0 + DAY, MAY.end)
    assert not ledger.report().exceptions


def test_a_lacking_label_is_only_a_warning_if_the_price_file_lists_the_namespace(ledger):
    ledger.write(reading(account_label=True), T0, MAY.end)
    assert found(ledger.report().exceptions) == [("unassigned", "c1", "04-01", "05-01")]
    listed = ledger.report(prices=prices(A_DOLLAR + "accounts: {acme: {name: Acme}}"))
    assert (listed.exceptions, [each.kind for each in listed.warnings]) == ([], ["no_account_label"])


def test_an_imported_cluster_has_no_label_where_the_others_do(ledger):
    ledger.import_(4, T0 + DAY, T0 + 2 * DAY, id="old")
    ledger.write(reading(namespace="globex"), T0, MAY.end)
    assert not ledger.report().exceptions
    ledger.write(reading(id="c2", namespace="globex", account="initech"), T0, MAY.end)
    assert found(ledger.report().exceptions) == [("unassigned", "old", "04-02", "04-03")]


def test_a_label_that_comes_after_the_close_does_not_reopen_the_question(ledger):
    ledger.write(reading(namespace="team"), T0, APRIL.end)
    ledger.close(APRIL)
    ledger.write(reading(namespace="team", account="acme"), APRIL.end, MAY.end)
    assert not ledger.report(MAY).exceptions


def test_a_minimum_of_an_account_that_this_ledger_never_saw_is_an_exception(ledger):
    ledger.write(reading(), T0, MAY.end)
    (exception,) = ledger.report(prices=prices(MINIMUM)).exceptions
    assert (exception.kind, exception.subject) == ("unknown_account", "account globex")
    ledger.write(reading(id="c2", namespace="globex"), T0, T0 + DAY, departed=True)
    assert not ledger.report(MAY, prices(MINIMUM)).exceptions


@pytest.mark.parametrize("typo", ["Globex", "glboex", "globx"])
def test_an_amendment_to_a_misspelt_account_is_refused_unless_it_is_called_new(ledger, typo):
    ledger.write(reading(), T0, MAY.end)
    ledger.write(reading(id="c2", namespace="globex"), T0, MAY.end)
    with pytest.raises(InputError, match="did you mean 'globex'"):
        command(ledger, "ledger", "amend", "c1", *A_DAY, "--account", typo)
    command(ledger, "ledger", "amend", "c1", *A_DAY, "--account", "initech")
    command(ledger, "ledger", "amend", "c1", *A_DAY, "--account", typo, "--new-account")
    assert {row.account for row in ledger.report().clusters} == {"acme", "globex", typo}


def test_invoices_of_two_ledgers_have_one_number_only_if_they_are_the_same(tmp_path):
    def number(name, cluster):
        ledger = Ledger(str(tmp_path / name))
        with ledger.database:
            ledger.write(cluster, T0, MAY.end)
            ledger.close(APRIL)
            (invoice,) = document(ledger, "report", "--period", APRIL)["accounts"]
            rows = sheet(command(ledger, "report", "--period", APRIL, "--format", "focus"))
            assert {row["InvoiceId"] for row in rows} == {invoice["number"]}
            assert invoice["number"] in command(ledger, "report", "--period", APRIL, "--format", "html")
        return invoice["number"]

    east = number("east", reading())
    assert east.startswith("2025-04/acme/USD/")
    assert number("restored", reading()) == east
    assert len({east, number("west", reading(id="c2")), number("larger", reading(16))}) == 3


def test_problems_are_grouped_only_with_those_of_about_the_same_time():
    def problem(cluster, start, end):
        return Problem("unbilled", cluster, cluster, format_time(T0 + start), format_time(T0 + end), "", [])

    episodes = [problem("busy", at, at + 300) for at in range(0, 1440 * 600, 600)]
    groups = grouped([*episodes, problem("near", 500, 800), problem("longer", 600, 1021)])
    assert len(groups) == 1441
    assert [group.subjects for group in groups[1:3]] == [["busy", "near"], ["longer"]]


@pytest.mark.parametrize(("meter", "kinds"), [("vcpu", ["unassigned"]), ("cluster", [])])
def test_a_late_fact_reopens_the_question_only_if_there_is_more_to_pay(ledger, meter, kinds):
    ledger.write(reading(8, namespace="team"), T0, APRIL.end)
    ledger.close(APRIL, prices(A_DOLLAR.replace("vcpu", meter)))
    ledger.write(reading(8, namespace="team", account="acme"), APRIL.end, MAY.end)
    ledger.amend(T0, T0 + DAY, vcpus=16)
    assert [each.kind for each in ledger.report(MAY).exceptions] == kinds
