"""Azure Marketplace, through batchUsageEvent."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from exporter.delivery import calls
from exporter.delivery.calls import CallError, Pacer, ThrottledError
from exporter.delivery.destinations import Destination, Fields, OutgoingRecord, SendResult
from exporter.errors import InputError

CALLS_A_SECOND = 10  # The specification gives no limit.
MARGIN = 600  # seconds, for a slow pass and a clock that is off

_METERING = "20e940b3-4c77-4b0b-9a53-9e16a1b010a7"  # the API's own ID in Entra
_RESOURCE = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|/subscriptions/\S+", re.IGNORECASE)
_REFUSALS = re.compile("Expired|ResourceNot(Found|Authorized|Active)|Invalid(Dimension|Quantity)|BadArgument")
_NO_VERDICT = SendResult("unknown", "Azure's answer does not say what became of it")
# One record can cause each of these, and the whole call then fails.
_OF_ONE_RECORD = {
    400: SendResult("refused", "Azure found the request bad (HTTP 400)"),
    403: SendResult("unsent", "Azure rejected the credentials for this resource (HTTP 403)"),
}


class Adapter(Destination):
    takes = "units"
    title = "Azure Marketplace"
    customer_keys = ("customer", "plan")
    batch_size = 25

    def __init__(self, settings: Fields) -> None:
        pass

    def payer(self, customer: Fields) -> str:
        if not _RESOURCE.fullmatch(customer.get("customer", "")):
            raise ValueError(
                "`customer` must be a resourceId, which is a UUID, or a URI under /subscriptions/"
            )
        if not customer.get("plan"):
            raise ValueError("`plan` must be the ID of the plan that the customer bought")
        return customer["customer"].lower()

    def is_in_time(self, hour: int, now: int) -> bool:
        return now + MARGIN < hour + 24 * 3600

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        variable = "AZURE_MARKETPLACE_ENDPOINT"
        base = calls.checked_endpoint(
            os.environ.get(variable) or "https://marketplaceapi.microsoft.com", variable
        )
        self._url = f"{base.removesuffix('/api')}/api/batchUsageEvent?api-version=2018-08-31"
        async with calls.http_session() as self._http:
            self._pacer, self._entra = Pacer(CALLS_A_SECOND), _Entra(self._http)
            yield

    async def send(self, records: Sequence[OutgoingRecord]) -> Sequence[SendResult]:
        if not records:
            return []
        try:
            token = await self._entra.token()
            return await self._pacer.call(lambda: self._post(records, token))
        except CallError as error:
            if error.outcome not in _OF_ONE_RECORD.values() or len(records) == 1:
                return [error.outcome] * len(records)
        half = len(records) // 2
        first, second = await asyncio.gather(self.send(records[:half]), self.send(records[half:]))
        return [*first, *second]

    async def _post(self, records: Sequence[OutgoingRecord], token: str) -> list[SendResult]:
        body, headers = {"request": list(map(_event, records))}, {"Authorization": f"Bearer {token}"}
        async with await self._http.request("POST", self._url, json=body, headers=headers) as reply:
            if reply.status == 429:
                raise ThrottledError(reply.headers.get("Retry-After"))
            if reply.status == 401:
                self._entra.renew_at = 0
                raise CallError(SendResult("unsent", "Azure rejected the credentials (HTTP 401)"))
            if reply.status != 200:
                doubt = SendResult("unknown", f"Azure answered with HTTP {reply.status}")
                raise CallError(_OF_ONE_RECORD.get(reply.status, doubt))
            results = msgspec.json.decode(await reply.read())["result"]
        return [_outcome(record, results) for record in records]


class _Entra:
    def __init__(self, http: calls.Unredirected) -> None:
        for names in (
            "AZURE_TENANT_ID",
            "AZURE_CLIENT_ID",
            "AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE",
        ):
            if not any(map(os.environ.get, names.split(" or "))):
                raise InputError(f"Azure Marketplace has no credentials: set {names}")
        host = os.environ.get("AZURE_AUTHORITY_HOST") or "login.microsoftonline.com"
        host = calls.checked_endpoint(host if "://" in host else f"https://{host}", "AZURE_AUTHORITY_HOST")
        self._url = f"{host}/{os.environ['AZURE_TENANT_ID']}/oauth2/token"
        self._http, self._pacer, self._lock = http, Pacer(CALLS_A_SECOND), asyncio.Lock()
        self._token, self.renew_at = "", 0.0
        self._failure, self._failed_at = "", 0.0
        self._client_credential()

    async def token(self) -> str:
        began = time.monotonic()
        async with self._lock:
            if began >= max(self.renew_at, self._failed_at):  # Callers that waited share one failure.
                try:
                    await self._pacer.call(self._fetch_token)
                except CallError as error:
                    self._failure, self._failed_at = error.outcome.cause, time.monotonic()
            if began >= self.renew_at:
                raise CallError(SendResult("unsent", f"no token from Entra: {self._failure}"))
            return self._token

    def _client_credential(self) -> dict[str, str]:
        if secret := os.environ.get("AZURE_CLIENT_SECRET"):
            return {"client_secret": secret}
        try:
            assertion = Path(os.environ["AZURE_FEDERATED_TOKEN_FILE"]).read_text().strip()  # It is rotated.
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read AZURE_FEDERATED_TOKEN_FILE ({type(error).__name__})") from None
        kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        return {"client_assertion_type": kind, "client_assertion": assertion}

    async def _fetch_token(self) -> None:
        form = {"grant_type": "client_credentials", "resource": _METERING, **self._client_credential()}
        form["client_id"] = os.environ["AZURE_CLIENT_ID"]
        async with await self._http.request("POST", self._url, data=form) as reply:
            if reply.status == 429:
                raise ThrottledError(reply.headers.get("Retry-After"))
            if reply.status != 200:
                code = re.search(r"AADSTS[0-9]+", await reply.text())
                cause = f"it rejected the credentials ({code[0]})" if code else f"HTTP {reply.status}"
                raise CallError(SendResult("unsent", cause))
            granted = msgspec.json.decode(await reply.read())
        self._token = granted["access_token"]
        self.renew_at = time.monotonic() + float(granted["expires_in"]) / 2


def _event(record: OutgoingRecord) -> dict[str, Any]:
    resource = record.customer["customer"]
    return {
        "resourceUri" if resource.startswith("/") else "resourceId": resource,
        "planId": record.customer["plan"],
        "dimension": record.dimension,
        "effectiveStartTime": f"{datetime.fromtimestamp(record.hour, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "quantity": record.quantity,
    }


def _is_about(record: OutgoingRecord, result: Mapping[str, Any]) -> bool:
    resources = [str(result.get(key)).lower() for key in ("resourceId", "resourceUri")]
    if record.customer["customer"].lower() not in resources or result.get("dimension") != record.dimension:
        return False
    start = datetime.fromisoformat(result["effectiveStartTime"])
    return start.replace(tzinfo=start.tzinfo or UTC).timestamp() == record.hour


def _outcome(record: OutgoingRecord, results: Sequence[Mapping[str, Any]]) -> SendResult:
    ours = [result for result in results if _is_about(record, result)]
    if len(ours) > 1:
        ours = [result for result in ours if result.get("quantity") == record.quantity]
    match ours:
        case [{"status": str(status)}] if _REFUSALS.fullmatch(status):
            return SendResult("refused", status)
        case [{"status": "Accepted", "quantity": int() | float() as standing}]:
            pass
        case [
            {"status": "Duplicate", "error": {"additionalInfo": {"acceptedMessage": {"quantity": standing}}}}
        ]:
            pass
        case _:
            return _NO_VERDICT
    if standing == record.quantity:
        return SendResult("accepted")
    whole = int(standing) if standing == int(standing) else None
    return SendResult("conflict", f"Duplicate: Azure has {whole or standing} for this hour", whole)
