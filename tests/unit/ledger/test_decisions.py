from decimal import Decimal

import pytest

from exporter.errors import InputError
from exporter.invoicing.amending import amend
from exporter.invoicing.granting import grant
from exporter.ledger.amendments import Amendment
from exporter.ledger.credits import Credit
from exporter.ledger.decisions import decide
from exporter.model.spans import HOUR
from exporter.usage.billed import DEFAULT_MAX_GAP
from tests.unit.ledger.helpers import APRIL, LATER, T0, Writer, reading


def five_more(connection):
    draft = Amendment(0, "", "add_vcpus", T0, T0 + HOUR, 5, None, "why", LATER)
    return amend(connection, "c1", draft, DEFAULT_MAX_GAP)


def interrupted(work_out, *events):
    """Each attempt at `work_out` is overtaken by the next of the events."""
    left = list(events)

    def attempt(connection):
        decision = work_out(connection)
        if left:
            left.pop(0)()
        return decision

    return attempt


def test_usage_is_recorded_while_an_amendment_is_worked_out(ledger):
    writer = Writer(ledger).see(0, HOUR, reading(4)).commit()
    record_more = writer.see(HOUR + 1, HOUR + 10, reading(4)).commit
    assert decide(ledger.database, interrupted(five_more, record_more)).amendment.id == 1
    assert ledger.lifetime().last_seen_at == T0 + HOUR + 10


def test_an_overtaken_amendment_tells_its_effect_after_the_other(ledger):
    Writer(ledger).see(0, HOUR, reading(4)).commit()
    effect = decide(ledger.database, interrupted(five_more, lambda: decide(ledger.database, five_more)))
    assert effect.amendment.id == 2
    assert (effect.before.billed.total(), effect.after.billed.total()) == (9 * HOUR, 14 * HOUR)


def test_a_credit_that_two_people_grant_at_once_stands_once(ledger):
    Writer(ledger).see(0, HOUR, reading(4)).commit()

    def credit(connection):
        return grant(connection, Credit(0, "acme", APRIL, Decimal(5), "USD", "an outage", LATER), None)

    with pytest.raises(InputError, match="entry 1 is this same credit"):
        decide(ledger.database, interrupted(credit, lambda: decide(ledger.database, credit)))
