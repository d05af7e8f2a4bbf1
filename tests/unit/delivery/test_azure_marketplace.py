import asyncio
import time
import uuid

import pytest

from exporter.delivery import calls
from exporter.delivery.destinations import OutgoingRecord, SendResult
from exporter.delivery.destinations.azure_marketplace import Adapter
from exporter.errors import InputError
from tests.support.destinations.azure import ASSERTION, AzureMarketplace
from tests.support.destinations.trying import deliver, point_at, results
from tests.support.processes import free_port

HOUR = 1773108000
URI = "/subscriptions/1/resourceGroups/Acme/providers/Microsoft.Solutions/applications/app"


def resource(number):
    return str(uuid.UUID(int=0xABC00 + number))


def record(buyer=1, quantity=9, dimension="vcpu", hour=HOUR):
    return OutgoingRecord(
        buyer, {"customer": resource(buyer).upper(), "plan": "gold"}, dimension, hour, quantity
    )


@pytest.fixture
def azure(monkeypatch, tmp_path):
    with AzureMarketplace(lambda: HOUR + 4200, {"vcpu"}) as service:
        point_at(service, monkeypatch, tmp_path)
        yield service


async def test_a_duplicate_is_accepted_only_with_our_quantity(azure):
    for _ in range(2):
        assert await deliver(Adapter({}), record()) == [SendResult("accepted")]
    conflict = SendResult("conflict", "Duplicate: Azure has 9 for this hour", 9)
    assert await deliver(Adapter({}), record(quantity=8)) == [conflict]
    azure.faults.append("bare")
    assert results(await deliver(Adapter({}), record(quantity=8))) == ["unknown"]
    assert azure.books == {(resource(1), "vcpu", HOUR): 9}


async def test_two_quantities_for_one_hour_in_a_call_are_told_apart(azure):
    assert results(await deliver(Adapter({}), record(), record(quantity=8))) == ["accepted", "conflict"]


async def test_a_managed_application_is_named_by_its_uri(azure):
    managed = OutgoingRecord(1, {"customer": URI, "plan": "gold"}, "vcpu", HOUR, 9)
    assert results(await deliver(Adapter({}), managed)) == ["accepted"]
    assert azure.calls[0]["request"][0]["resourceUri"] == URI


async def test_each_refusal_falls_on_its_own_record(azure):
    records = [record(buyer) for buyer in range(25)]
    azure.unsubscribe(resource(1))
    azure.foreign.add(resource(7))
    records[12], records[24] = record(12, dimension="gpu"), record(23, hour=HOUR - 23 * 3600)
    outcomes = await deliver(Adapter({}), *records)
    assert {number: each for number, each in enumerate(outcomes) if each.result != "accepted"} == {
        1: SendResult("refused", "ResourceNotActive"),
        7: SendResult("unsent", "Azure rejected the credentials for this resource (HTTP 403)"),
        12: SendResult("refused", "InvalidDimension"),
        24: SendResult("refused", "Expired"),
    }
    assert len(azure.books) == 21


@pytest.mark.parametrize(
    ("fault", "result", "is_kept"),
    [
        ("refuse", "refused", False),
        *[(fault, "unknown", False) for fault in ("hang", "500", "redirect", "error")],
        *[
            (fault, "unknown", True)
            for fault in ("drop", "reset", "accept_hang", "accept_500", "garble", "omit")
        ],
    ],
)
async def test_a_fault_is_never_success_and_a_repeat_mends_it(azure, monkeypatch, fault, result, is_kept):
    azure.faults.append(fault)
    with monkeypatch.context() as patch:
        patch.setattr(calls, "DEADLINE", 0.5 if "hang" in fault else 30)
        assert results(await deliver(Adapter({}), record())) == [result]
    assert (len(azure.calls), bool(azure.books)) == (1, is_kept)
    assert results(await deliver(Adapter({}), record())) == ["accepted"]
    assert azure.books == {(resource(1), "vcpu", HOUR): 9}


async def test_retry_after_is_honoured(azure):
    azure.faults.append("throttle")
    azure.retry_after, began = 1, time.monotonic()
    assert results(await deliver(Adapter({}), record())) == ["accepted"]
    assert time.monotonic() - began >= 1


async def test_a_call_that_stays_throttled_is_unsent(azure):
    azure.faults.extend(["throttle"] * calls.TRIES)
    assert await deliver(Adapter({}), record()) == [SendResult("unsent", "throttled")]


@pytest.mark.parametrize("variable", ["AZURE_AUTHORITY_HOST", "AZURE_MARKETPLACE_ENDPOINT"])
async def test_an_endpoint_that_is_away_or_wrong_sends_nothing(azure, monkeypatch, variable):
    monkeypatch.setenv(variable, f"http://127.0.0.1:{free_port()}")
    assert results(await deliver(Adapter({}), record())) == ["unsent"]
    monkeypatch.setenv(variable, azure.url.replace("http", "ftp"))
    with pytest.raises(InputError, match=f"{variable} must be"):
        await deliver(Adapter({}))


@pytest.mark.parametrize(
    ("secret", "outcome"),
    [
        ("testing-s3cr3t", SendResult("accepted")),
        (
            "wrong-s3cr3t",
            SendResult("unsent", "no token from Entra: it rejected the credentials (AADSTS7000215)"),
        ),
    ],
)
async def test_calls_at_once_ask_for_one_token(azure, monkeypatch, secret, outcome):
    monkeypatch.setenv("AZURE_CLIENT_SECRET", secret)
    sender = Adapter({})
    async with sender.connected():
        assert await asyncio.gather(*(sender.send([record(buyer)]) for buyer in range(5))) == [[outcome]] * 5
    assert azure.token_calls == 1


async def test_a_rejected_token_is_replaced(azure):
    sender = Adapter({})
    async with sender.connected():
        await sender.send([record(1)])
        azure.tokens.clear()
        assert [results(await sender.send([record(2)])) for _ in range(2)] == [["unsent"], ["accepted"]]


async def test_a_federated_token_stands_for_the_secret(azure, monkeypatch, tmp_path):
    monkeypatch.delenv("AZURE_CLIENT_SECRET")
    monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "token"))
    with pytest.raises(InputError, match="cannot read AZURE_FEDERATED_TOKEN_FILE"):
        await deliver(Adapter({}))
    (tmp_path / "token").write_text(f"{ASSERTION}\n")
    assert results(await deliver(Adapter({}), record())) == ["accepted"]


@pytest.mark.parametrize("variable", ["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"])
async def test_missing_credentials_are_named(azure, monkeypatch, variable):
    monkeypatch.delenv(variable)
    with pytest.raises(InputError, match=f"no credentials: set {variable}"):
        await deliver(Adapter({}))


def test_the_customer_is_checked():
    assert Adapter({}).payer(record().customer) == resource(1)
    with pytest.raises(ValueError, match="`customer`"):
        Adapter({}).payer({"customer": "acme", "plan": "gold"})
    with pytest.raises(ValueError, match="`plan`"):
        Adapter({}).payer({"customer": URI})


def test_the_window_shuts_some_minutes_early():
    assert Adapter({}).is_in_time(HOUR, HOUR + 24 * 3600 - 900)
    assert not Adapter({}).is_in_time(HOUR, HOUR + 24 * 3600 - 300)
