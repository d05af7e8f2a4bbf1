"""AWS Marketplace's BatchMeterUsage, as botocore's model describes it."""

import json
import re
import time
import uuid
from datetime import UTC, datetime
from functools import cache

import botocore.session
from aiohttp import web

from tests.support.destinations.service import DAY, HOUR, Service

KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing-s3cr3t"}


class WholeCallError(Exception):
    """Its argument is AWS's code. Nothing of the call is kept."""


class AwsRules:
    """A record is (customer, dimension, time, quantity)."""

    def __init__(self, clock=time.time, dimensions=None):
        self.clock = clock
        self.dimensions = dimensions  # the listing's, or None for any
        self.books = {}  # {(customer, dimension, hour): quantity}
        self.unsubscribed = set()
        self.bad_licenses = set()
        self.bad_products = set()
        self._standing = {}

    def meter(self, records, product=None, licenses=None):
        """The status of each, or WholeCallError."""
        assert len(records) <= 25
        if product in self.bad_products:
            raise WholeCallError("InvalidProductCodeException")
        if self.bad_licenses.intersection(licenses or ()):
            raise WholeCallError("InvalidLicenseException")
        for _, dimension, at, quantity in records:
            assert 0 <= quantity < 2**31
            if self.dimensions is not None and dimension not in self.dimensions:
                raise WholeCallError("InvalidUsageDimensionException")
            if not self._is_in_time(at):
                raise WholeCallError("TimestampOutOfBoundsException")
        return [self._keep(product, *record) for record in records]

    def _is_in_time(self, at):
        now = self.clock()
        month_began = datetime.fromtimestamp(now, UTC).replace(
            day=1, hour=0, minute=0, second=0, microsecond=0
        )
        return now - DAY < at <= now and not at < month_began.timestamp() <= now - 6 * HOUR

    def _keep(self, product, customer, dimension, at, quantity):
        if customer in self.unsubscribed:
            return "CustomerNotSubscribed"
        key = (customer, dimension, int(at) // HOUR * HOUR)
        # A record by product and one by licence are no repeats of each other: both are billed.
        if (product, key) not in self._standing:
            self._standing[product, key] = quantity
            self.books[key] = self.books.get(key, 0) + quantity
        return "Success" if self._standing[product, key] == quantity else "DuplicateRecord"


@cache
def _operation():
    return (
        botocore.session.Session().get_service_model("meteringmarketplace").operation_model("BatchMeterUsage")
    )


def _check(value, shape):
    """botocore's own validation skips maxima and patterns."""
    kinds = {"structure": dict, "list": list, "string": str, "integer": int, "timestamp": int | float}
    assert isinstance(value, kinds[shape.type_name]), shape.name
    limits, size = shape.metadata, len(value) if isinstance(value, str | list | dict) else value
    assert limits.get("min", size) <= size <= limits.get("max", size), shape.name
    if shape.type_name == "structure":
        assert set(shape.required_members) <= set(value) <= set(shape.members), shape.name
        for name, member in value.items():
            _check(member, shape.members[name])
    elif shape.type_name == "list":
        for member in value:
            _check(member, shape.member)
    elif "pattern" in limits:
        assert re.fullmatch(limits["pattern"], value), shape.name


def _answer(body, status=200):
    return web.json_response(body, status=status, content_type="application/x-amz-json-1.1")


def _error(code, status=400):
    return _answer({"__type": code, "message": KEYS["AWS_SECRET_ACCESS_KEY"]}, status)


class AwsMarketplace(Service):
    """It has two more faults: "unprocessed", and "omit", which keeps the records and names none."""

    rate_limit = 10

    def __init__(self, clock=time.time, dimensions=None):
        super().__init__(AwsRules(clock, dimensions))
        self.environment = {
            **KEYS,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_MARKETPLACE_METERING": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._shape = _operation().input_shape

    def throttled(self):
        return _error("ThrottlingException")

    def failed(self, request):
        return _error("InternalServiceErrorException", 500)

    async def handle(self, request, body):
        assert (request.method, request.path) == ("POST", "/")
        assert request.headers["X-Amz-Target"] == "AWSMPMeteringService.BatchMeterUsage"
        assert request.content_type == "application/x-amz-json-1.1"
        signed = r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[^/]+/aws-marketplace/aws4_request"
        if re.match(signed, request.headers["Authorization"])[1] != KEYS["AWS_ACCESS_KEY_ID"]:
            return _error("UnrecognizedClientException")
        call = json.loads(body)
        _check(call, self._shape)
        for record in call["UsageRecords"]:
            assert ("LicenseArn" in record) != ("ProductCode" in call), "one of licence and product"
            assert ("CustomerIdentifier" in record) != ("CustomerAWSAccountId" in record), "one customer"
            assert not ("LicenseArn" in record and "CustomerIdentifier" in record), (
                "a licence needs an account"
            )
        self.calls.append(call)
        return await self.with_faults(request, lambda fault: self._meter(call, fault))

    def _meter(self, call, fault):
        sent = call["UsageRecords"]
        if fault == "unprocessed":
            return _answer({"Results": [], "UnprocessedRecords": sent})
        records = [
            (
                each.get("CustomerAWSAccountId") or each["CustomerIdentifier"],
                each["Dimension"],
                each["Timestamp"],
                each.get("Quantity", 0),
            )
            for each in sent
        ]
        try:
            if fault == "refuse":
                statuses = ["CustomerNotSubscribed"] * len(sent)
            else:
                licenses = [each.get("LicenseArn") for each in sent]
                statuses = self.rules.meter(records, call.get("ProductCode"), licenses)
        except WholeCallError as error:
            return _error(*error.args)
        results = [
            {"UsageRecord": each, "Status": status, "MeteringRecordId": str(uuid.uuid4())}
            for each, status in zip(sent, statuses, strict=True)
        ]
        # No order is promised.
        return _answer({"Results": [] if fault == "omit" else results[::-1], "UnprocessedRecords": []})
