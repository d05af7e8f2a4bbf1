"""Stripe: an invoice becomes a draft or a credit. Each step checks what exists, so a retry finishes the work."""

import hashlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from typing import Any

from exporter.delivery import calls
from exporter.delivery.calls import CallError, Pacer, ThrottledError
from exporter.delivery.destinations import Destination, Fields, OutgoingInvoice, OutgoingRecord, SendResult
from exporter.errors import InputError

CALLS_A_SECOND = 20  # A sandbox allows 25.
MOST_LINES = 250
LINES_A_CALL = 50

# Stripe's own, not ISO 4217's: it counts ISK and UGX in hundredths, and MGA whole.
_DECIMALS = {
    **dict.fromkeys(re.findall(r"\w+", "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF"), 0),
    **dict.fromkeys(("BHD", "JOD", "KWD", "OMR", "TND"), 3),
}
_SPENT = SendResult("unknown", "Stripe has failed this call too often today")
_MOST_KEYS = 500  # for one step. Each attempt spends at most one, and Stripe forgets it after a day.

Json = dict[str, Any]


class Adapter(Destination):
    takes = "invoices"
    title = "Stripe"
    settings = ("finalize",)
    customer_keys = ("customer",)

    def __init__(self, settings: Fields) -> None:
        if settings.get("finalize", "false") not in ("true", "false"):
            raise ValueError("`finalize` must be true or false")
        self._finalize = self.is_binding = settings.get("finalize") == "true"

    def payer(self, customer: Fields) -> str:
        if not re.fullmatch(r"cus_\w+", customer.get("customer", ""), re.ASCII):
            raise ValueError("`customer` must be a Stripe customer's ID, such as cus_123")
        return customer["customer"]

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            import stripe
        except ImportError:
            raise InputError("Stripe needs the extra `stripe`: install the package as '.[stripe]'") from None
        if not (key := os.environ.get("STRIPE_API_KEY", "").strip()):
            raise InputError("Stripe has no credentials: set STRIPE_API_KEY")
        base = calls.checked_endpoint(
            os.environ.get("STRIPE_API_BASE") or stripe.DEFAULT_API_BASE, "STRIPE_API_BASE"
        )
        stripe.enable_telemetry = False  # Telemetry writes to the home folder.
        async with calls.http_session() as session:
            http = stripe.AIOHTTPClient(session=session)
            self._client = stripe.StripeClient(
                key, base_addresses={"api": base}, max_network_retries=0, http_client=http
            )
            self._pacer = Pacer(CALLS_A_SECOND)
            yield

    async def send(self, records: Sequence[OutgoingRecord]) -> Sequence[SendResult]:
        outcomes = []
        for record in records:
            assert record.invoice
            attempt = _Attempt(self._call, record.customer["customer"], record.invoice)
            try:
                await attempt.deliver(self._finalize)
                outcomes.append(SendResult("accepted"))
            except CallError as error:
                is_doubt = attempt.is_begun and error.outcome.result != "conflict"
                outcomes.append(SendResult("unknown", error.outcome.cause) if is_doubt else error.outcome)
            except (LookupError, TypeError, AttributeError) as error:  # an answer of another shape
                outcomes.append(calls.broken(error))
        return outcomes

    async def _call(self, method: str, path: str, **params: Any) -> Any:
        try:
            return await self._pacer.call(partial(self._request, method, f"/v1/{path}", params))
        except CallError as error:
            if method == "get" and error.outcome.result == "unknown":
                raise CallError(SendResult("unsent", error.outcome.cause)) from None
            raise

    async def _request(self, method: str, path: str, params: Json) -> Any:
        import stripe

        try:
            return await self._client.raw_request_async(method, path, **params)
        except stripe.APIConnectionError as error:
            outcome = calls.broken(error.__cause__ or error)
        except stripe.StripeError as error:
            status, headers = error.http_status, error.headers or {}
            code = error.code if re.fullmatch(r"[a-z_]+", error.code or "") else f"HTTP {status}"
            # Stripe may carry out a failed call later. A second draft charges nothing, but a second credit would stand.
            if _is_replayed(headers) and (status or 0) >= 500 and path.endswith("/balance_transactions"):
                outcome = SendResult(
                    "unknown", "Stripe may still apply this credit; it is sent again in a day"
                )
            elif _is_replayed(headers) or isinstance(error, stripe.IdempotencyError):
                outcome = _SPENT
            elif isinstance(error, stripe.RateLimitError) or status == 409:  # Another sender holds the key.
                raise ThrottledError(headers.get("Retry-After")) from None
            elif isinstance(error, stripe.AuthenticationError | stripe.PermissionError):
                outcome = SendResult("unsent", f"Stripe rejected the credentials ({code})")
            elif isinstance(error, stripe.InvalidRequestError):
                about = f", about {error.param}" if re.fullmatch(r"[\w\[\]]+", error.param or "") else ""
                outcome = SendResult("refused", f"Stripe refused it ({code}{about})")
            else:
                outcome = SendResult("unknown", f"Stripe answered with HTTP {status}")
        raise CallError(outcome)


class _Attempt:
    def __init__(self, call: Callable[..., Awaitable[Any]], customer: str, invoice: OutgoingInvoice) -> None:
        self._call, self._customer, self._invoice = call, customer, invoice
        self._credits = f"customers/{customer}/balance_transactions"
        # No invoice number, so that a second invoice for the same month is found as a conflict.
        self._place = {"account": invoice.account, "period": invoice.period, "currency": invoice.currency}
        self._marks = {
            **self._place,
            "hypershift_invoice": invoice.number,
            "total": f"{invoice.total.normalize():f}",
        }
        self.is_begun = False  # whether part of the invoice may be at Stripe

    async def deliver(self, finalize: bool) -> None:
        invoice, total = self._invoice, self._minor(self._invoice.total)
        lines = self._lines() if total >= 0 else []
        key = hashlib.sha256(repr([self._customer, *self._place.values()]).encode()).hexdigest()
        await self._once(key, self._credits if total < 0 else "invoices", self._opening)
        if not (found := await self._find()):
            raise CallError(SendResult("unknown", "Stripe does not list what it has just taken"))
        path = f"invoices/{found['id']}"
        if found.get("status") == "draft":
            for start in range(0, len(lines), LINES_A_CALL):
                lacking = partial(self._lacking, path, lines[start : start + LINES_A_CALL])
                await self._once(f"{found['id']}-{start}", f"{path}/add_lines", lacking)
            theirs = [
                (line["metadata"].get("line", ""), line["amount"])
                for line in await self._list(f"{path}/lines")
            ]
            ours = [(line["metadata"]["line"], line["amount"]) for line in lines]
            found = (await self._call("get", path)).data
            if found["total"] != total or sorted(theirs) != sorted(ours):
                cause = f"the draft {found['id']} has other lines or another total than {invoice.number}"
                raise CallError(SendResult("unknown", f"{cause}: fix or delete it"))
            if finalize and found["status"] == "draft":
                found = await self._finalized(path)
        if found.get("total", found.get("amount")) != total:
            raise CallError(SendResult("conflict", f"{found['id']} has another total than {invoice.number}"))

    async def _once(self, key: str, path: str, lacking: Callable[[], Awaitable[Json | None]]) -> None:
        """Post what `lacking` returns. All senders try the same idempotency keys in order, and recheck after each."""
        for number in range(_MOST_KEYS):
            if not (params := await lacking()):
                return
            try:
                reply = await self._call("post", path, idempotency_key=f"hypershift-{key}-{number}", **params)
            except CallError as error:
                if error.outcome != _SPENT:
                    raise
                continue
            self.is_begun = True
            # A replayed draft may have been deleted since.
            if path != "invoices" or not _is_replayed(reply.headers):
                return
        raise CallError(_SPENT)

    async def _find(self) -> Json | None:
        """Return this invoice's draft or credit, if Stripe has one. It lists, since Stripe's search lags behind."""
        found = []
        for entry in [
            *await self._list("invoices", customer=self._customer),
            *await self._list(self._credits),
        ]:
            marks = entry.get("metadata") or {}
            if "hypershift_invoice" not in marks or not self._place.items() <= marks.items():
                continue
            is_ours, is_void = self._marks.items() <= marks.items(), entry.get("status") == "void"
            if is_ours == is_void:
                how = "was voided" if is_void else f"stands for this month, as {marks['hypershift_invoice']}"
                raise CallError(SendResult("conflict", f"{entry['id']} {how}"))
            if is_ours:
                found.append(entry)
        if len(found) > 1:
            raise CallError(
                SendResult("conflict", f"it is at Stripe twice: {found[0]['id']}, {found[1]['id']}")
            )
        self.is_begun |= bool(found)
        return found[0] if found else None

    async def _opening(self) -> Json | None:
        if await self._find():
            return None
        invoice, number = self._invoice, self._invoice.number
        common = {"currency": invoice.currency.lower(), "description": number[:350], "metadata": self._marks}
        if invoice.total < 0:
            return {**common, "amount": self._minor(invoice.total)}
        return {
            **common,
            "customer": self._customer,
            # Stripe takes 26 characters. Ours ends in a digest, which tells invoices apart.
            "number": number if len(number) <= 26 else f"{invoice.period}/{number[-10:]}",
            "auto_advance": False,
            "automatic_tax": {"enabled": False},
            "discounts": "",
            "pending_invoice_items_behavior": "exclude",
        }

    async def _lacking(self, path: str, lines: Sequence[Json]) -> Json | None:
        present = {line["metadata"].get("line") for line in await self._list(f"{path}/lines")}
        lacking = [line for line in lines if line["metadata"]["line"] not in present]
        return {"lines": lacking} if lacking else None

    async def _finalized(self, path: str) -> Any:
        try:
            return (await self._call("post", f"{path}/finalize", auto_advance=True)).data
        except CallError:
            found = (await self._call("get", path)).data  # Another sender may have been first.
            if found["status"] == "draft":
                raise
            return found

    async def _list(self, path: str, **params: Any) -> list[Json]:
        found: list[Json] = []
        while True:
            page = (await self._call("get", path, limit=100, **params)).data
            found += page["data"]
            if not page["has_more"]:
                return found
            params["starting_after"] = found[-1]["id"]

    def _lines(self) -> list[Json]:
        lines = [(line.text[:500], self._minor(line.amount)) for line in self._invoice.lines]
        if len(lines) > MOST_LINES:
            rest = lines[MOST_LINES - 1 :]
            text = f"{len(rest)} more lines: see the statement {self._invoice.number}"
            lines[MOST_LINES - 1 :] = [(text[:500], sum(amount for _, amount in rest))]
        return [
            {"description": text, "amount": amount, "discountable": False, "metadata": {"line": str(number)}}
            for number, (text, amount) in enumerate(lines, 1)
        ]

    def _minor(self, amount: Decimal) -> int:
        currency = self._invoice.currency
        minor = amount.scaleb(_DECIMALS.get(currency.upper(), 2))
        if minor != int(minor):
            raise CallError(SendResult("refused", f"Stripe has no unit small enough for {amount} {currency}"))
        return int(minor)


def _is_replayed(headers: Any) -> bool:
    return bool(headers.get("Idempotent-Replayed") == "true")
