import asyncio
import sys
from decimal import Decimal

import pytest

from exporter.delivery import calls
from exporter.delivery.destinations import InvoiceLine, OutgoingInvoice, OutgoingRecord, SendResult
from exporter.delivery.destinations.stripe import Adapter
from exporter.errors import InputError
from tests.support.destinations.service import DAY
from tests.support.destinations.stripe import Stripe
from tests.support.destinations.trying import deliver, point_at, results
from tests.support.processes import free_port

NUMBER = "2026-03/globex/USD/0123456789"
OTHER = "2026-03/globex/USD/abcdefabcd"
BOOKS = {("cus_1", "usd"): 1005}


def record(amounts=("12.30", "-2.25"), number=NUMBER, currency="USD", period="2026-03", entry=1):
    lines = [InvoiceLine(f"Line {index}", Decimal(amount)) for index, amount in enumerate(amounts)]
    total = sum((line.amount for line in lines), Decimal(0))
    return OutgoingRecord(
        entry,
        {"customer": "cus_1"},
        "",
        0,
        1,
        OutgoingInvoice(number, "globex", period, currency, total, lines),
    )


async def send(record, finalize="true"):
    (outcome,) = await deliver(Adapter({"finalize": finalize}), record)
    return outcome


def only_invoice(stripe):
    (invoice,) = stripe.rules.invoices.values()
    return invoice


@pytest.fixture
def stripe(monkeypatch, tmp_path):
    with Stripe(lambda: 0) as service:
        point_at(service, monkeypatch, tmp_path)
        yield service


async def test_a_draft_has_our_lines_and_nothing_else(stripe):
    stripe.rules.pending["cus_1"] = stripe.rules.discounts["cus_1"] = 100
    assert await deliver(Adapter({}), record()) == [SendResult("accepted")]
    draft = only_invoice(stripe)
    assert [(line["description"], line["amount"]) for line in draft["lines"]] == [
        ("Line 0", 1230),
        ("Line 1", -225),
    ]
    assert (draft["number"], draft["description"]) == ("2026-03/0123456789", NUMBER)
    assert (draft["status"], draft["auto_advance"], stripe.books) == ("draft", False, BOOKS)


@pytest.mark.parametrize("amounts", [("10.05",), ("-10.05",), ()])
async def test_a_restored_ledger_days_later_writes_nothing(stripe, amounts):
    assert await send(record(amounts)) == SendResult("accepted")
    stripe.clock = lambda: 3 * DAY
    for number in range(120):  # It is then on the second page.
        stripe.rules.create({"customer": "cus_1", "currency": "usd", "number": str(number)})
        stripe.rules.credit({"amount": "0", "currency": "usd"}, "cus_1")
    stripe.calls.clear()
    assert await send(record(amounts, entry=7)) == SendResult("accepted")
    assert not [call for call, _ in stripe.calls if call.startswith("POST")]
    assert stripe.books == {("cus_1", "usd"): int(sum(map(Decimal, amounts)) * 100)}


@pytest.mark.parametrize("later", [0, 2 * DAY])
@pytest.mark.parametrize("fault", ["drop", "500", "accept_500", "refuse"])
@pytest.mark.parametrize(("amounts", "writes"), [(("12.30", "-2.25"), 3), (("-10.05",), 1)])
async def test_a_fault_at_any_write_is_mended_by_the_next_attempt(stripe, amounts, writes, fault, later):
    stripe.faults_spare_reads = True
    for step in range(writes):
        stripe.clock, before = (lambda: 0), stripe.books.get(("cus_1", "usd"), 0)
        sent = record(amounts, number=f"n{step}", period=f"2026-0{step + 1}")
        stripe.faults.extend([None] * step + [fault])
        first = await send(sent)
        expected = "refused" if (fault, step) == ("refuse", 0) else "unknown"
        is_seen_finalized = step == 2 and fault in ("drop", "accept_500")
        assert first.result == ("accepted" if is_seen_finalized else expected)
        if writes == 1 and fault == "500":  # Stripe may yet apply that credit, until it forgets the key.
            assert (await send(sent)).result == "unknown"
            assert stripe.books.get(("cus_1", "usd"), 0) == before
            stripe.clock = lambda: 2 * DAY
        else:
            stripe.clock = lambda: later
        assert await send(sent) == SendResult("accepted")
        assert stripe.books["cus_1", "usd"] - before == sent.invoice.total * 100
    assert [each["status"] for each in stripe.rules.invoices.values()] == ["open"] * (writes > 1) * writes


async def test_a_failed_read_is_unsent_only_until_something_is_there(stripe):
    for step in range(9):
        stripe.faults.extend([None] * step + ["500"])
        before = len(stripe.rules.invoices)
        outcome = await send(record(number=f"n{step}", period=str(step)))
        assert outcome.result == ("unsent" if step < 2 else "unknown")
        assert len(stripe.rules.invoices) - before == (step > 2)


@pytest.mark.parametrize("fault", ["hang", "redirect", "garble", "reset"])
async def test_a_write_without_an_answer_is_unknown(stripe, monkeypatch, fault):
    monkeypatch.setattr(calls, "DEADLINE", 0.5 if fault == "hang" else 30)
    stripe.faults.extend([None, None, fault])
    assert (await send(record())).result == "unknown"
    assert len(stripe.calls) == 3


@pytest.mark.parametrize(
    "faults", [[], ["500"], ["accept_500"], [None, "busy", "500"], ["500", "500", "drop"]]
)
@pytest.mark.parametrize(("amounts", "total"), [(["1"] * 60, 6000), (["-1"], -100)])
async def test_senders_at_once_bill_once(stripe, amounts, total, faults):
    stripe.faults_spare_reads = True
    stripe.faults.extend(faults)
    outcomes = await asyncio.gather(*(send(record(amounts, entry=entry)) for entry in range(3)))
    assert (
        set(results(outcomes)) <= {"accepted", "unknown"} if faults else results(outcomes) == ["accepted"] * 3
    )
    stripe.faults.clear()
    stripe.clock = lambda: 2 * DAY
    assert await send(record(amounts)) == SendResult("accepted")
    assert stripe.books == {("cus_1", "usd"): total}
    assert len(stripe.rules.invoices) + len(stripe.rules.credits) == 1


@pytest.mark.parametrize("amounts", [("7",), ("-7",)])
async def test_two_numbers_for_one_month_conflict_even_at_once(stripe, amounts):
    both = record(), record(amounts, number=OTHER)
    outcomes = await asyncio.gather(*map(send, both))
    assert sorted(results(outcomes)) == ["accepted", "conflict"]
    stripe.clock = lambda: 3 * DAY
    assert [await send(each) for each in both] == outcomes
    assert len(stripe.rules.invoices) + len(stripe.rules.credits) == 1


async def test_a_void_invoice_is_not_sent_again_and_makes_room_for_another(stripe):
    await send(record())
    only_invoice(stripe)["status"] = "void"
    assert await send(record()) == SendResult("conflict", "in_1 was voided")
    assert await send(record(number=OTHER)) == SendResult("accepted")
    assert stripe.books == BOOKS


async def test_a_draft_with_another_total_is_not_finalized_until_it_is_replaced(stripe):
    stripe.rules.taxes["cus_1"] = 1
    outcome = await send(record())
    assert (outcome.result, only_invoice(stripe)["status"]) == ("unknown", "draft")
    assert "in_1 has other lines or another total" in outcome.cause
    stripe.rules.taxes.clear()
    stripe.rules.invoices.clear()
    assert await send(record()) == SendResult("accepted")
    assert (stripe.books, only_invoice(stripe)["auto_advance"]) == (BOOKS, True)


async def test_lines_beyond_the_limit_are_summed(stripe):
    assert await send(record(["0.01"] * 300)) == SendResult("accepted")
    lines = only_invoice(stripe)["lines"]
    assert (len(lines), lines[-1]["amount"], stripe.books) == (250, 51, {("cus_1", "usd"): 300})


@pytest.mark.parametrize(
    ("currency", "amount", "minor"),
    [("JPY", "5", 5), ("ISK", "5", 500), ("UGX", "5", 500), ("KWD", "5.120", 5120), ("MGA", "5.00", 5)],
)
async def test_amounts_are_in_stripes_minor_units(stripe, currency, amount, minor):
    await send(record([amount], currency=currency))
    assert stripe.books == {("cus_1", currency.lower()): minor}


async def test_an_amount_that_stripe_cannot_hold_is_refused(stripe):
    assert (await send(record(["5.20", "0.80"], currency="MGA"))).result == "refused"
    assert not stripe.calls


async def test_an_unknown_customer_is_refused(stripe):
    stripe.unsubscribe("cus_1")
    assert await send(record()) == SendResult(
        "refused", "Stripe refused it (resource_missing, about customer)"
    )


async def test_what_never_got_in_is_unsent(stripe, monkeypatch):
    stripe.faults.extend([None, None] + ["throttle"] * calls.TRIES)
    assert await send(record()) == SendResult("unsent", "throttled")
    monkeypatch.setenv("STRIPE_API_KEY", "sk_test_wrong")
    assert await send(record()) == SendResult("unsent", "Stripe rejected the credentials (HTTP 401)")
    monkeypatch.setenv("STRIPE_API_BASE", f"http://127.0.0.1:{free_port()}")
    assert await send(record()) == SendResult("unsent", "cannot connect (ClientConnectorError)")


async def test_what_is_missing_is_named(stripe, monkeypatch):
    monkeypatch.setenv("STRIPE_API_BASE", stripe.url.replace("http", "ftp"))
    with pytest.raises(InputError, match="STRIPE_API_BASE must be"):
        await send(record())
    monkeypatch.delenv("STRIPE_API_KEY")
    with pytest.raises(InputError, match="set STRIPE_API_KEY"):
        await send(record())
    monkeypatch.setitem(sys.modules, "stripe", None)
    with pytest.raises(InputError, match="extra `stripe`"):
        await send(record())


def test_wrong_keys_are_refused():
    with pytest.raises(ValueError, match="`finalize`"):
        Adapter({"finalize": "yes"})
    with pytest.raises(ValueError, match="`customer`"):
        Adapter({}).payer({"customer": "cus_1/../x"})
