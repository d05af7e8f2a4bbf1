"""What each account's statement shows of a cluster that changes accounts."""

import pytest

from exporter.invoicing.statement import statements
from exporter.model.times import format_time
from tests.unit.contracts.helpers import A_DOLLAR, command, document, sheet
from tests.unit.contracts.test_statements import FORMS
from tests.unit.ledger.helpers import APRIL, DAY, JUNE, MAY, T0, reading

COMPARED = [form for form in FORMS if "html" in form or "--compare" in form]
PLAIN = [form for form in FORMS if form not in COMPARED]


def day(number):
    return T0 + number * DAY


@pytest.fixture(params=["open", "closed"])
def report(request, ledger, tmp_path):
    """Gives the arguments that report a month, which it first closes in one of the two runs."""
    (tmp_path / "prices.yaml").write_text(A_DOLLAR)

    def arguments(period):
        options = ("--period", period, "--prices", tmp_path / "prices.yaml")
        if request.param == "closed":
            command(ledger, "close", *options, "--accept-gaps", "why")
        return "report", *options

    return arguments


def forms_that_hold(word, ledger, report, account, forms=FORMS):
    return [form for form in forms if word in command(ledger, *report, "--account", account, *form)]


def take_over(ledger, at):
    """Each of the two has a day with no record."""
    old = reading(name="acme-prod")
    new = reading(namespace="globex", name="globex-secret", uid="u2", created_at=at)
    ledger.write(old, T0, at - 3 * DAY)
    ledger.write(old, at - 2 * DAY, at, departed=True)
    ledger.write(new, at + DAY, JUNE.end)


def times(statement):
    return [(each.subject, each.start, each.end) for each in statement.exceptions]


def stretch(subject, first, last):
    return subject, format_time(day(first)), format_time(day(last))


def test_a_month_before_a_takeover_keeps_the_old_name(ledger, report):
    take_over(ledger, day(40))
    april = report(APRIL)
    assert [(row["namespace"], row["name"]) for row in document(ledger, *april)["clusters"]] == [
        ("acme", "acme-prod")
    ]
    assert forms_that_hold("globex", ledger, april, "acme", PLAIN) == []


def test_neither_side_of_a_takeover_sees_the_other(ledger, report):
    take_over(ledger, day(40))
    ledger.amend(day(39), day(40) + DAY // 2, vcpus=9, note="One more")
    may = report(MAY)
    for account, name, other in (("acme", "acme-prod", "globex"), ("globex", "globex-secret", "acme")):
        own = document(ledger, *may, "--account", account)
        assert [each["subject"] for each in own["exceptions"]] == [f"{account}/{name}"]
        assert [each["name"] for each in own["notes"]] == [name]
        assert forms_that_hold(other, ledger, may, account, PLAIN) == []


@pytest.mark.parametrize("period", [APRIL, MAY], ids=str)
def test_the_change_from_the_month_before_does_not_name_the_successor(ledger, report, period):
    take_over(ledger, day(40))
    assert forms_that_hold("globex", ledger, report(period), "acme", COMPARED) == []


def test_time_with_no_record_is_named_after_the_accounts_own_object(ledger):
    ledger.write(reading(name="prod"), T0, day(20))
    ledger.write(reading(namespace="globex", uid="u2", created_at=day(10), paused=True), day(10), day(11))
    ledger.write(reading(name="prod"), JUNE.start, JUNE.end)
    ledger.write(reading(namespace="globex", uid="u2", created_at=day(10), paused=True), day(70), day(99))
    assert [(row.account, row.subject) for row in ledger.report(MAY).clusters] == [("acme", "acme/prod")]


@pytest.mark.parametrize("since", [day(10), day(40)], ids=["the month before", "this month"])
@pytest.mark.parametrize("by", ["label", "amendment"])
def test_a_namespace_that_is_another_account_is_left_out(ledger, report, by, since):
    later = reading(name="prod", account="globex" if by == "label" else "")
    ledger.write(reading(name="prod"), T0, since)
    ledger.write(later, since, day(50))
    ledger.write(later, day(51), JUNE.end)
    if by == "amendment":
        ledger.amend(since, account="globex")
    may = report(MAY)
    assert forms_that_hold("acme", ledger, may, "globex") == []
    assert [each["subject"] for each in document(ledger, *may, "--account", "globex")["exceptions"]] == [
        "prod"
    ]
    daily = (*may, "--format", "focus", "--detail", "daily")
    assert {row["ResourceName"] for row in sheet(command(ledger, *daily, "--account", "globex"))} == {"prod"}
    assert {row["ResourceName"] for row in sheet(command(ledger, *daily))} == {"acme/prod"}


def test_a_namespace_that_is_no_account_stays(ledger):
    ledger.write(reading(namespace="clusters", account="acme"), T0, MAY.end)
    whole = ledger.report()
    assert statements(whole)["acme"].clusters == whole.clusters
    assert whole.clusters[0].subject == "clusters/c1"


@pytest.mark.parametrize("by", ["amendment", "revocation"])
def test_a_note_does_not_follow_its_time_to_another_account(ledger, report, by):
    ledger.write(reading(namespace="acme" if by == "amendment" else "globex"), T0, MAY.end)
    if by == "revocation":
        ledger.amend(T0, day(17), account="acme")
        ledger.amend(day(17), account="acme")
    ledger.amend(day(10), day(20), vcpus=1, note="Goodwill")
    if by == "revocation":
        ledger.revoke(2)
    else:
        ledger.amend(day(17), account="globex")
    ledger.amend(day(18), day(19), vcpus=2, note="Welcome")
    april = report(APRIL)
    notes = [(each["account"], each["text"]) for each in document(ledger, *april)["notes"]]
    assert notes == [("acme", "Goodwill"), ("globex", "Welcome")]
    assert forms_that_hold("Goodwill", ledger, april, "globex") == []


def test_a_note_on_imported_time_stays_when_other_time_is_moved(ledger):
    ledger.import_(8, T0, day(1))
    ledger.write(reading(), day(1), MAY.end)
    ledger.amend(T0, day(1), kind="add_vcpus", vcpus=1, note="One more")
    ledger.amend(day(10), account="globex")
    assert [note.account for note in ledger.report().notes] == ["acme"]


def test_an_exception_is_cut_to_each_accounts_time_and_stays_one_in_the_report(ledger, report):
    ledger.write(reading(), T0, day(5))
    ledger.write(reading(), day(15), day(20))
    ledger.write(reading(), day(22), MAY.end)
    ledger.amend(day(8), day(10), account="globex")
    april = report(APRIL)

    def shown(*options):
        return [
            (e["subject"], e["start"], e["end"]) for e in document(ledger, *april, *options)["exceptions"]
        ]

    assert shown() == [stretch("acme/c1", 5, 15), stretch("acme/c1", 20, 22)]
    assert shown("--account", "acme") == [stretch("acme/c1", *days) for days in ((5, 8), (10, 15), (20, 22))]
    assert shown("--account", "globex") == [stretch("c1", 8, 10)]
    assert forms_that_hold("acme", ledger, april, "globex") == []


def test_a_late_exception_goes_to_the_account_that_had_its_time(ledger):
    ledger.write(reading(), T0, JUNE.end)
    ledger.write(reading(id="c2"), T0, JUNE.end)
    ledger.amend(MAY.start, account="globex")
    ledger.close(APRIL)
    ledger.write(reading(uid="u2", created_at=day(5)), day(5), day(6), departed=True)
    own = statements(ledger.report(MAY))
    assert (times(own["acme"]), times(own["globex"])) == ([stretch("acme/c1", 5, 6)], [])


def test_a_note_names_only_the_part_of_its_time_that_is_in_the_month(ledger):
    ledger.write(reading(), T0, MAY.end)
    ledger.amend(day(20), day(40), vcpus=1, note="Goodwill")
    assert [(note.start, note.end) for month in (APRIL, MAY) for note in ledger.report(month).notes] == [
        (format_time(day(20)), format_time(MAY.start)),
        (format_time(MAY.start), format_time(day(40))),
    ]


def test_a_note_on_an_ending_goes_to_the_account_that_had_the_cluster_last(ledger):
    ledger.write(reading(), T0, day(5))
    ledger.write(reading(account="globex"), day(5), day(10))
    ledger.amend(day(10), note="Shut down")
    assert [(note.account, note.text) for note in ledger.report().notes] == [("globex", "Shut down")]
