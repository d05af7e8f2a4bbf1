"""AWS Marketplace, through BatchMeterUsage."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from exporter.delivery import calls
from exporter.delivery.calls import CallError, Pacer, ThrottledError, Unredirected
from exporter.delivery.destinations import Destination, Fields, OutgoingRecord, SendResult
from exporter.errors import InputError
from exporter.sources.services.ec2 import aws_session, error_code

CALLS_A_SECOND = 10
MARGIN = 600  # seconds, for a slow pass and a clock that is off

_ACCOUNT_ID = re.compile(r"[0-9]{12}")
_LICENSE = re.compile(r"arn:aws[a-zA-Z-]*:license-manager:[\w.-]*:[\w.-]*:[\w:/+=,@.-]+", re.ASCII)
_PRODUCT = re.compile(r"[-a-zA-Z0-9/=:_.@]{1,255}")

# One record can cause each of these, and the whole call then fails.
_OF_ONE_RECORD = {
    "InvalidCustomerIdentifierException",
    "InvalidLicenseException",
    "InvalidUsageDimensionException",
    "TimestampOutOfBoundsException",
    "ValidationException",
}
_OF_ALL_RECORDS = {"DisabledApiException", "InvalidProductCodeException"}
_OF_CREDENTIALS = re.compile("AccessDenied|ExpiredToken|Signature|UnrecognizedClient|InvalidClientTokenId")
_STATUSES = {
    "Success": SendResult("accepted"),
    "CustomerNotSubscribed": SendResult("refused", "CustomerNotSubscribed"),
    "DuplicateRecord": SendResult("conflict", "DuplicateRecord: AWS has another quantity for this hour"),
}


class Adapter(Destination):
    takes = "units"
    title = "AWS Marketplace"
    settings = ("region",)
    customer_keys = ("customer", "license", "product")
    batch_size = 25
    takes_zero = True

    def __init__(self, settings: Fields) -> None:
        self._region = settings.get("region", "")
        if not re.fullmatch(r"[a-z]+(-[a-z]+)+-[0-9]+", self._region):
            raise ValueError("`region` must be an AWS region, such as us-east-1")

    def payer(self, customer: Fields) -> str:
        buyer = customer.get("customer", "")
        if not re.fullmatch(r"\S{1,255}", buyer):
            raise ValueError("`customer` must be the buyer's AWS account ID or customer identifier")
        if ("license" in customer) == ("product" in customer):
            raise ValueError("exactly one of `license` and `product` is needed")
        if "product" in customer:
            if not _PRODUCT.fullmatch(customer["product"]):
                raise ValueError("`product` must be the listing's product code")
        elif not _LICENSE.fullmatch(customer["license"]):
            raise ValueError("`license` must be an ARN that starts with arn:aws:license-manager:")
        elif not _ACCOUNT_ID.fullmatch(buyer):
            raise ValueError("with `license`, `customer` must be an AWS account ID of 12 digits, in quotes")
        return buyer  # AWS does not say that a licence keeps one buyer's records apart.

    def is_in_time(self, hour: int, now: int) -> bool:
        next_month = datetime.fromtimestamp(hour, UTC).replace(day=1) + timedelta(days=32)
        closes = next_month.replace(day=1, hour=6, minute=0, second=0).timestamp()
        return now + MARGIN < min(hour + 24 * 3600, closes)

    def batch_key(self, customer: Fields) -> str:
        return customer.get("product", "")

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        session = aws_session(self.title)
        async with AsyncExitStack() as stack:
            try:
                session.set_default_client_config(_config())  # for STS too
                async with asyncio.timeout(calls.DEADLINE):
                    self._credentials = await session.get_credentials()
                    if self._credentials is None:
                        raise InputError(
                            f"{self.title} has no credentials: set AWS_ACCESS_KEY_ID and "
                            "AWS_SECRET_ACCESS_KEY, or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE"
                        )
                    client = session.create_client("meteringmarketplace", region_name=self._region)
                    self._client = await stack.enter_async_context(client)
            except InputError:
                raise
            except Exception as error:
                cause = f"cannot use the credentials or the endpoint ({type(error).__name__})"
                raise InputError(f"{self.title} {cause}") from None
            calls.checked_endpoint(self._client.meta.endpoint_url, "AWS_ENDPOINT_URL")
            self._pacer = Pacer(CALLS_A_SECOND)
            yield

    async def send(self, records: Sequence[OutgoingRecord]) -> Sequence[SendResult]:
        if not records:
            return []
        (product,) = {self.batch_key(record.customer) for record in records}  # A mixed call would bill twice.
        usage = [_usage(record) for record in records]
        request = {"UsageRecords": usage, **({"ProductCode": product} if product else {})}
        try:
            reply = await self._pacer.call(lambda: self._meter(request))
        except CallError as error:
            if error.outcome.cause not in _OF_ONE_RECORD or len(records) == 1:
                return [error.outcome] * len(records)
            half = len(records) // 2
            first, second = await asyncio.gather(self.send(records[:half]), self.send(records[half:]))
            return [*first, *second]
        return [_outcome(sent, reply) for sent in usage]

    async def _meter(self, request: Mapping[str, Any]) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

        try:
            await self._credentials.get_frozen_credentials()  # If this fails, nothing was sent.
        except Exception as error:
            cause = f"cannot get credentials ({error_code(error) or type(error).__name__})"
            raise CallError(SendResult("unsent", cause)) from None
        try:
            return await self._client.batch_meter_usage(**request)
        except ParamValidationError:
            outcome = SendResult("refused", "ValidationException")
        except BotoCoreError as error:
            # A reset after sending is an EndpointConnectionError too, so look at the wrapped error.
            outcome = calls.broken(error.kwargs.get("error", error))
        except ClientError as error:
            code, response = error_code(error), error.response["ResponseMetadata"]
            status = response["HTTPStatusCode"]
            code = code if re.fullmatch(r"[A-Z][a-z][A-Za-z]{1,60}", code) else f"HTTP {status}"
            if not 400 <= status < 500:
                outcome = SendResult("unknown", f"AWS answered with HTTP {status}")
            elif code == "ThrottlingException" or status == 429:
                raise ThrottledError(response["HTTPHeaders"].get("retry-after")) from None
            elif status in (401, 403) or _OF_CREDENTIALS.search(code):
                outcome = SendResult("unsent", f"AWS rejected the credentials ({code})")
            else:
                outcome = SendResult(
                    "refused" if code in _OF_ONE_RECORD | _OF_ALL_RECORDS else "unknown", code
                )
        raise CallError(outcome)


def _config() -> Any:
    from aiobotocore.config import AioConfig
    from aiobotocore.httpsession import AIOHTTPSession

    class Session(AIOHTTPSession):  # type: ignore[misc]
        async def _get_session(self, proxy_url: str | None) -> Unredirected:
            return Unredirected(await super()._get_session(proxy_url))  # The SDK has no option for it.

    return AioConfig(retries={"total_max_attempts": 1}, http_session_cls=Session)


def _usage(record: OutgoingRecord) -> dict[str, Any]:
    buyer = record.customer["customer"]
    return {
        "CustomerAWSAccountId" if _ACCOUNT_ID.fullmatch(buyer) else "CustomerIdentifier": buyer,
        **({"LicenseArn": record.customer["license"]} if "license" in record.customer else {}),
        "Dimension": record.dimension,
        "Timestamp": datetime.fromtimestamp(record.hour, UTC),
        "Quantity": record.quantity,
    }


def _outcome(usage: Mapping[str, Any], reply: Mapping[str, Any]) -> SendResult:
    def is_ours(echo: Mapping[str, Any]) -> bool:
        return usage.items() <= {"LicenseArn": usage.get("LicenseArn"), **echo}.items()

    statuses = {
        result.get("Status") for result in reply.get("Results", ()) if is_ours(result.get("UsageRecord", {}))
    }
    if len(statuses) == 1 and (outcome := _STATUSES.get(*statuses)):
        return outcome
    if not statuses and any(map(is_ours, reply.get("UnprocessedRecords", ()))):
        return SendResult("unsent", "AWS left it unprocessed")
    return SendResult("unknown", "AWS's answer does not say what became of it")
