"""Azure Marketplace's batchUsageEvent, as its OpenAPI file describes it, and Entra's token endpoint."""

import json
import os
import time
import uuid
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import jsonschema
from aiohttp import web

from tests.support.destinations.service import DAY, HOUR, Service

KEYS = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": "testing-s3cr3t"}
ASSERTION = "federated-s3cr3t"


class AzureRules:
    """A record is (customer, dimension, time, quantity)."""

    def __init__(self, clock=time.time, dimensions=None):
        self.clock = clock
        self.dimensions = dimensions  # the plan's, or None for any
        self.books = {}  # {(customer, dimension, hour): quantity}
        self.unsubscribed = set()

    def meter(self, records):
        """The status of each, with the quantity that stands if it is Accepted or Duplicate."""
        assert 1 <= len(records) <= 25
        return [self._keep(*record) for record in records]

    def _keep(self, customer, dimension, at, quantity):
        if customer in self.unsubscribed:
            return "ResourceNotActive", None
        if self.dimensions is not None and dimension not in self.dimensions:
            return "InvalidDimension", None
        if quantity <= 0:
            return "InvalidQuantity", None
        if at > self.clock():
            return "BadArgument", None
        if at <= self.clock() - DAY:
            return "Expired", None
        key = (customer, dimension, int(at) // HOUR * HOUR)
        return "Duplicate" if key in self.books else "Accepted", self.books.setdefault(key, quantity)


@cache
def _components():
    path = Path(os.environ.get("HYPERSHIFT_CRDS", "absent")).parent / "samples/azure-metering-openapi.json"
    return json.loads(path.read_text())["components"] if path.exists() else None


def _check(value, name):
    if _components():
        schema = {"$ref": f"#/components/schemas/{name}", "components": _components()}
        jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).validate(value)


def _record(event):
    (key,) = set(event) - {"planId", "dimension", "effectiveStartTime", "quantity"}
    assert key == "resourceUri" or (key == "resourceId" and uuid.UUID(event[key]))
    assert all(isinstance(event[name], str) and event[name] for name in (key, "planId", "dimension"))
    assert isinstance(event["quantity"], int | float)
    start = datetime.fromisoformat(event["effectiveStartTime"])
    assert start.tzinfo == UTC
    return event[key].lower(), event["dimension"], start.timestamp(), event["quantity"]


class AzureMarketplace(Service):
    """Its books name a customer in lower case. Faults are for metering calls, and it has three more:

    "error", the status Error; and "omit" and "bare", which keep the records, and name none or no standing quantity.
    """

    rate_limit = 10  # Azure publishes none.

    def __init__(self, clock=time.time, dimensions=None):
        super().__init__(AzureRules(clock, dimensions))
        self.environment = {
            **KEYS,
            "AZURE_AUTHORITY_HOST": self.url,
            "AZURE_MARKETPLACE_ENDPOINT": f"{self.url}/api",
        }
        self.tokens = {}  # when each expires, in real time
        self.token_calls = 0
        self.foreign = set()  # resources of another publisher, which fail a whole call

    def throttled(self):
        return web.Response(status=429)

    def failed(self, request):
        return web.Response(status=500)

    async def handle(self, request, body):
        assert request.method == "POST"
        if request.path == f"/{KEYS['AZURE_TENANT_ID']}/oauth2/token":
            assert request.content_type == "application/x-www-form-urlencoded"
            return self._grant(dict(parse_qsl(body.decode())))
        assert request.path_qs == "/api/batchUsageEvent?api-version=2018-08-31"
        assert request.content_type == "application/json"
        if self.tokens.get(request.headers["Authorization"].removeprefix("Bearer "), 0) <= time.monotonic():
            return web.Response(status=401)
        call = json.loads(body)
        _check(call, "BatchUsageEvent")
        assert list(call) == ["request"]
        records = [_record(event) for event in call["request"]]
        self.calls.append(call)
        return await self.with_faults(request, lambda fault: self._meter(call["request"], records, fault))

    def _grant(self, form):
        self.token_calls += 1
        assert form["grant_type"] == "client_credentials"
        assert form["resource"] == "20e940b3-4c77-4b0b-9a53-9e16a1b010a7"
        if "client_assertion" in form:
            assert form["client_assertion_type"] == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
            is_right = form["client_assertion"] == ASSERTION
        else:
            is_right = form["client_secret"] == KEYS["AZURE_CLIENT_SECRET"]
        if not is_right or form["client_id"] != KEYS["AZURE_CLIENT_ID"]:
            error = {"error": "invalid_client", "error_description": f"AADSTS7000215: {form}"}
            return web.json_response(error, status=401)
        token = f"s3cr3t-{uuid.uuid4()}"
        self.tokens[token] = time.monotonic() + 3599
        return web.json_response({"token_type": "Bearer", "expires_in": "3599", "access_token": token})

    def _meter(self, events, records, fault):
        if any(record[0] in self.foreign for record in records):
            return web.Response(status=403)
        forced = {"refuse": "ResourceNotActive", "error": "Error"}.get(fault)
        statuses = [(forced, None)] * len(records) if forced else self.rules.meter(records)
        results = []
        for event, (status, standing) in zip(events, statuses, strict=True):
            result = {**event, "status": status, "quantity": float(event["quantity"])}
            if "resourceId" in result:
                result["resourceId"] = result["resourceId"].lower()
            if status == "Duplicate" and fault != "bare":
                accepted = {**result, "quantity": float(standing)}
                result["error"] = {"code": "Conflict", "additionalInfo": {"acceptedMessage": accepted}}
            results.insert(0, result)  # No order is promised.
        answer = {"count": len(results), "result": [] if fault == "omit" else results}
        _check(answer, "BatchUsageEventOkResponse")
        for result in results:  # Microsoft's examples have no zone, though the schema asks for one.
            result["effectiveStartTime"] = result["effectiveStartTime"].removesuffix("Z")
        return web.json_response(answer)
