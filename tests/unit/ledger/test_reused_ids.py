"""What is said of one customer's cluster must not bear on another's that later uses its ID."""

import pytest

from exporter.ledger.merging import merge_ledger
from tests.unit.contracts.helpers import A_DOLLAR, command, prices, total
from tests.unit.ledger.helpers import DAY, MAY, T0, Ledger, reading

DOLLAR = prices(A_DOLLAR)


def day(number):
    return T0 + number * DAY


def of_globex(created=15, **more):
    return reading(100, uid="b", namespace="globex", name="secret", created_at=day(created), **more)


@pytest.mark.parametrize("learnt", ["before", "from samples", "from a merge"])
def test_an_ending_spares_the_next_holder_whenever_that_is_learnt(ledger, tmp_path, learnt):
    ledger.write(reading(8), T0, day(5))
    ledger.list_without_clusters(day(12))
    if learnt == "before":
        ledger.write(of_globex(), day(15), day(25), departed=True)
        assert [warning.subject for warning in ledger.report().warnings if warning.id] == ["acme/c1"]
    assert ledger.amend(day(5)).lifetime.subject == "acme/c1"
    ledger.report()
    if learnt == "from samples":
        ledger.import_(100, day(15), day(25), namespace="globex")
    elif learnt == "from a merge":
        other = Ledger(str(tmp_path / "other.db"))
        other.write(of_globex(), day(15), day(25), departed=True)
        merge_ledger(other.database, ledger.database)

    report = ledger.report(prices=DOLLAR)
    assert (total(report), total(report, "globex"), report.exceptions) == (8 * 120, 100 * 240, [])


def test_an_ending_is_judged_by_its_own_cluster_and_not_by_the_next(ledger):
    ledger.write(reading(8), T0, day(5), departed=True)
    ledger.write(of_globex(), day(15), MAY.end)
    ledger.amend(day(4))  # 57 days before the last record of the ID
    assert (total(ledger.report(prices=DOLLAR)), ledger.report().exceptions) == (8 * 96, [])


def test_a_record_after_an_ending_is_an_exception_although_another_holds_the_id_later(ledger):
    ledger.write(reading(8), T0, day(5))
    ledger.amend(day(4), now=day(5))
    ledger.write(reading(8), day(5), day(10), departed=True)
    ledger.write(of_globex(), day(15), MAY.end)
    assert [(found.kind, found.accounts) for found in ledger.report().exceptions] == [
        ("seen_after_end", ["acme"])
    ]
    assert ledger.report(MAY).exceptions == []


@pytest.mark.parametrize(
    ("created", "label", "payer"), [(15, "globex", "globex"), (15, "clusters", "acme"), (5, "globex", "acme")]
)
def test_an_account_from_then_on_follows_a_move_or_a_restore_but_not_another_customer(
    ledger, created, label, payer
):
    ledger.write(reading(0, namespace="clusters"), T0, day(5), departed=True)
    ledger.amend(T0, account="acme")
    ledger.report()
    ledger.write(of_globex(created, account=label), day(created), day(created + 10), departed=True)
    assert total(ledger.report(prices=DOLLAR), payer) == 100 * 240


def test_samples_with_another_name_in_a_shared_namespace_are_unassigned(ledger):
    ledger.write(reading(8, namespace="clusters", name="prod", account="acme"), T0, day(5), departed=True)
    ledger.import_(100, day(10), day(20), namespace="clusters", name="secret")
    report = ledger.report(prices=DOLLAR)
    assert (total(report), [found.kind for found in report.exceptions]) == (8 * 120, ["unassigned"])
    assert "secret" not in command(
        ledger, "usage", "--period", "2025-04", "--account", "acme", "--by", "cluster"
    )


def test_an_account_from_then_on_follows_a_second_restore_too(ledger):
    for start in (0, 10, 20):
        restored = reading(1, uid=f"u{start}", namespace="clusters", created_at=day(start))
        ledger.write(restored, day(start), day(start + 5), departed=True)
    ledger.amend(T0, account="acme")
    assert ledger.usage("account") == {("acme",): 3 * 120}


def test_samples_in_a_former_holders_namespace_do_not_prolong_the_next_holder(ledger):
    ledger.write(reading(8), T0, day(5), departed=True)
    ledger.write(of_globex(10), day(10), day(15))
    ledger.list_without_clusters(day(25))
    ledger.import_(4, day(17), day(18))
    assert ledger.usage("account") == {("acme",): 8 * 120 + 4 * 24, ("globex",): 100 * 120}


def test_a_later_holder_that_loses_its_guest_is_billed_by_status(ledger):
    ledger.write(reading(8), T0, day(5), departed=True)
    ledger.write(of_globex(), day(15), day(16))
    ledger.write(of_globex(guest=False), day(16), day(18), departed=True)
    assert ledger.usage("account", "quality") == {
        ("acme", "observed"): 8 * 120,
        ("globex", "observed"): 100 * 24,
        ("globex", "estimated"): 100 * 48,
    }


def test_an_outage_keeps_the_region_although_the_id_is_used_again(ledger):
    ledger.write(reading(8), T0, day(2))
    ledger.write(reading(8), day(3), day(5), departed=True)
    ledger.write(of_globex(region="eu-west-1"), day(15), day(16), departed=True)
    assert ledger.usage("region", meter="cluster") == {("us-east-1",): 120, ("eu-west-1",): 24}


def test_a_lingering_sample_is_not_billed_although_the_id_is_used_again_later(ledger):
    ledger.write(reading(8), T0, day(5), departed=True)
    ledger.import_(8, day(5), day(5) + 120)
    ledger.import_(100, day(10), day(11), namespace="globex")
    assert ledger.usage("account") == {("acme",): 8 * 120, ("globex",): 100 * 24}
