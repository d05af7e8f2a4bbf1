import asyncio
import time
from datetime import datetime

import pytest
from aiobotocore.session import AioSession
from botocore.loaders import create_loader

from exporter.delivery import calls
from exporter.delivery.destinations import OutgoingRecord, SendResult, aws_marketplace
from exporter.delivery.destinations.aws_marketplace import Adapter
from exporter.errors import InputError
from tests.support.destinations.aws import AwsMarketplace, AwsRules, WholeCallError
from tests.support.destinations.trying import deliver, point_at, results
from tests.support.processes import free_port

LICENSE = "arn:aws:license-manager::111111111111:license:l-"
BUYER = "000000000001"
LOADER = create_loader()


def at(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


HOUR = at("2026-03-10T02:00")


def record(buyer=1, quantity=9, dimension="vcpu", hour=HOUR):
    return OutgoingRecord(
        buyer, {"customer": f"{buyer:012}", "license": f"{LICENSE}{buyer}"}, dimension, hour, quantity
    )


def adapter():
    return Adapter({"region": "us-east-1"})


def quick_session(_):
    """Reading the SDK's models anew would take most of each test's time."""
    session = AioSession()
    session.register_component("data_loader", LOADER)
    return session


@pytest.fixture
def aws(monkeypatch, tmp_path):
    monkeypatch.setattr(aws_marketplace, "aws_session", quick_session)
    with AwsMarketplace(lambda: HOUR + 4200, {"vcpu"}) as service:
        point_at(service, monkeypatch, tmp_path)
        yield service


async def test_a_repeat_is_billed_once_and_another_quantity_conflicts(aws):
    for quantity, result in [(9, "accepted"), (9, "accepted"), (8, "conflict")]:
        assert results(await deliver(adapter(), record(quantity=quantity))) == [result]
    assert aws.books == {(BUYER, "vcpu", HOUR): 9}
    assert "ProductCode" not in aws.calls[0]


@pytest.mark.parametrize(("buyer", "field"), [(BUYER, "CustomerAWSAccountId"), ("Xy7", "CustomerIdentifier")])
async def test_an_older_listing_sends_its_product(aws, buyer, field):
    older = OutgoingRecord(1, {"customer": buyer, "product": "p1"}, "vcpu", HOUR, 9)
    assert results(await deliver(adapter(), older)) == ["accepted"]
    usage = {field: buyer, "Dimension": "vcpu", "Timestamp": HOUR, "Quantity": 9}
    assert aws.calls == [{"ProductCode": "p1", "UsageRecords": [usage]}]
    with pytest.raises(ValueError, match="too many"):
        await deliver(adapter(), older, record())
    aws.rules.bad_products.add("p1")
    assert (
        await deliver(adapter(), older, older) == [SendResult("refused", "InvalidProductCodeException")] * 2
    )
    assert len(aws.calls) == 2


async def test_each_refusal_falls_on_its_own_record(aws):
    records = [record(buyer) for buyer in range(25)]
    aws.unsubscribe(BUYER)
    aws.rules.bad_licenses.add(f"{LICENSE}7")
    records[12], records[24] = record(12, dimension="gpu"), record(24, hour=HOUR - 23 * 3600)
    outcomes = await deliver(adapter(), *records)
    assert {number: each for number, each in enumerate(outcomes) if each.result != "accepted"} == {
        1: SendResult("refused", "CustomerNotSubscribed"),
        7: SendResult("refused", "InvalidLicenseException"),
        12: SendResult("refused", "InvalidUsageDimensionException"),
        24: SendResult("refused", "TimestampOutOfBoundsException"),
    }
    assert len(aws.books) == 21


@pytest.mark.parametrize(
    ("fault", "result", "is_kept"),
    [
        ("refuse", "refused", False),
        ("unprocessed", "unsent", False),
        *[(fault, "unknown", False) for fault in ("hang", "500", "redirect")],
        *[(fault, "unknown", True) for fault in ("drop", "reset", "accept_500", "garble", "omit")],
    ],
)
async def test_a_fault_is_never_success_and_a_repeat_mends_it(aws, monkeypatch, fault, result, is_kept):
    aws.faults.append(fault)
    sender = adapter()
    async with sender.connected():
        with monkeypatch.context() as patch:
            patch.setattr(calls, "DEADLINE", 0.5 if fault == "hang" else 30)
            assert results(await sender.send([record()])) == [result]
        assert (len(aws.calls), bool(aws.books)) == (1, is_kept)
        assert results(await sender.send([record()])) == ["accepted"]
    assert aws.books == {(BUYER, "vcpu", HOUR): 9}


async def test_a_throttled_call_is_tried_a_few_times(aws):
    aws.faults.extend(["throttle"] * (2 * calls.TRIES - 1))
    assert await deliver(adapter(), record()) == [SendResult("unsent", "throttled")]
    assert results(await deliver(adapter(), record())) == ["accepted"]


@pytest.mark.parametrize("retry_after", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
async def test_a_long_retry_after_is_left_to_a_later_pass(aws, retry_after):
    aws.faults.append("throttle")
    aws.retry_after = retry_after
    assert results(await deliver(adapter(), record())) == ["unsent"]
    assert len(aws.calls) == 1


async def test_calls_at_once_keep_within_the_limit(aws, monkeypatch):
    monkeypatch.setattr(calls, "WINDOW", 1)
    aws.rate_limit, sender, began = 10, adapter(), time.monotonic()
    async with sender.connected():
        await asyncio.gather(*(sender.send([record(buyer)]) for buyer in range(15)))
    assert (len(aws.books), aws.over_limit) == (15, 0)
    assert time.monotonic() - began >= 1


async def test_no_connection_is_unsent(aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_MARKETPLACE_METERING", f"http://127.0.0.1:{free_port()}")
    assert results(await deliver(adapter(), record())) == ["unsent"]


async def test_rejected_credentials_are_unsent(aws, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "other")
    cause = "AWS rejected the credentials (UnrecognizedClientException)"
    assert await deliver(adapter(), record()) == [SendResult("unsent", cause)]


async def test_missing_credentials_are_named(aws, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(InputError, match="PartialCredentialsError"):
        await deliver(adapter())
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(InputError, match="no credentials: set AWS_ACCESS_KEY_ID"):
        await deliver(adapter())


async def test_the_endpoint_is_checked(aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_MARKETPLACE_METERING", aws.url.replace("//", "//me:s3cr3t@"))
    with pytest.raises(InputError, match="must be an https URL"):
        await deliver(adapter())


@pytest.mark.parametrize(
    "address", ["http://example.invalid", "http://192.0.2.1", "ftp://localhost", "https://", ""]
)
def test_plain_http_is_only_for_loopback(address):
    with pytest.raises(InputError, match="NAME must be"):
        calls.checked_endpoint(address, "NAME")


@pytest.mark.parametrize(
    ("hour", "now", "is_in_time", "is_taken"),
    [
        ("2026-03-10T02:00", "2026-03-11T01:45", True, True),
        ("2026-03-10T02:00", "2026-03-11T01:55", False, True),
        ("2026-03-10T02:00", "2026-03-11T02:00", False, False),
        ("2026-12-31T23:00", "2027-01-01T05:45", True, True),
        ("2026-12-31T23:00", "2027-01-01T05:55", False, True),
        ("2026-02-28T23:00", "2026-03-01T06:00", False, False),
        ("2026-03-01T00:00", "2026-03-01T07:00", True, True),
    ],
)
def test_the_window_shuts_some_minutes_early(hour, now, is_in_time, is_taken):
    assert adapter().is_in_time(at(hour), at(now)) == is_in_time
    rules, records = AwsRules(lambda: at(now)), [(BUYER, "vcpu", at(hour), 1)]
    if is_taken:
        assert rules.meter(records) == ["Success"]
    else:
        with pytest.raises(WholeCallError):
            rules.meter(records)


@pytest.mark.parametrize(
    ("customer", "cause"),
    [
        ({"license": LICENSE}, "`customer`"),
        ({"customer": BUYER}, "exactly one"),
        ({"customer": BUYER, "license": LICENSE, "product": "p"}, "exactly one"),
        ({"customer": "1234", "license": LICENSE}, "12 digits"),
        ({"customer": BUYER, "license": "l-1"}, "ARN"),
        ({"customer": BUYER, "product": ""}, "product code"),
    ],
)
def test_a_wrong_customer_is_refused(customer, cause):
    with pytest.raises(ValueError, match=cause):
        adapter().payer(customer)


def test_two_licences_of_one_buyer_are_one_payer():
    assert len({adapter().payer({"customer": BUYER, "license": LICENSE + end}) for end in "ab"}) == 1


def test_a_region_is_needed():
    with pytest.raises(ValueError, match="`region`"):
        Adapter({})
