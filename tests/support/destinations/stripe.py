"""Stripe's invoices and customer balances. Parameters are checked against the SDK's, which come from its OpenAPI."""

import itertools
import json
import re
import time
from collections import Counter
from urllib.parse import parse_qsl

from aiohttp import web
from stripe import params as spec

from tests.support.destinations.service import DAY, Service

KEYS = {"STRIPE_API_KEY": "sk_test_s3cr3t"}
_ASKED = web.RequestKey("asked", tuple)


class InvalidError(Exception):
    """Its arguments are Stripe's code and the parameter."""


class StripeRules:
    """Any customer exists, unless unsubscribed. Parameters are text, as in a form."""

    def __init__(self, clock=time.time):
        self.clock = clock
        self.unsubscribed = set()
        self.invoices = {}  # by ID, each with its `lines` as a list
        self.credits = []
        self.pending = {}  # {customer: the amount of an item that waits for an invoice}
        self.discounts = {}  # {customer: an amount off}
        self.taxes = {}  # {customer: an amount that is added whatever the request says}
        self._ids = itertools.count(1)

    @property
    def books(self):
        """{(customer, currency): minor units}, of credits and of the invoices that are not void."""
        books = Counter()
        for invoice in self.invoices.values():
            if invoice["status"] != "void":
                books[invoice["customer"], invoice["currency"]] += self.get({}, invoice["id"])["total"]
        for credit in self.credits:
            books[credit["customer"], credit["currency"]] += credit["amount"]
        return dict(books)

    def create(self, params):
        customer, number = self._customer(params["customer"]), params.get("number")
        assert len(number or "") <= 26
        if number and any(each["number"] == number for each in self.invoices.values()):
            raise InvalidError(None, "number")
        invoice = self._object("in", customer, params) | {"number": number, "status": "draft", "lines": []}
        invoice["auto_advance"] = params.get("auto_advance") == "true"
        invoice["discount"] = 0 if params.get("discounts") == "" else self.discounts.get(customer, 0)
        if params.get("pending_invoice_items_behavior") == "include" and customer in self.pending:
            invoice["lines"].append(self._line({"amount": self.pending.pop(customer)}))
        self.invoices[invoice["id"]] = invoice
        return self.get({}, invoice["id"])

    def get(self, params, name):
        invoice = self._invoice(name)
        total = sum(line["amount"] for line in invoice["lines"]) - invoice["discount"]
        total += self.taxes.get(invoice["customer"], 0)
        return {**invoice, "total": total, "lines": _page(invoice["lines"], {})}

    def list_invoices(self, params):
        customer = self._customer(params["customer"])
        names = [name for name, each in reversed(self.invoices.items()) if each["customer"] == customer]
        return _page([self.get({}, name) for name in names], params)

    def list_lines(self, params, name):
        return _page(self._invoice(name)["lines"], params)

    def add_lines(self, params, name):
        lines, added = self._draft(name)["lines"], [self._line(line) for line in params["lines"].values()]
        if len(lines) + len(added) > 250:
            raise InvalidError(None, "lines")
        lines += added
        return self.get({}, name)

    def finalize(self, params, name):
        status = "open" if self.get({}, name)["total"] > 0 else "paid"
        self._draft(name).update(status=status, auto_advance=params.get("auto_advance") == "true")
        return self.get({}, name)

    def credit(self, params, customer):
        assert len(params.get("description", "")) <= 350
        credit = self._object("cbtxn", self._customer(customer), params) | {"amount": int(params["amount"])}
        self.credits.append(credit)
        return credit

    def list_credits(self, params, customer):
        self._customer(customer)
        return _page([each for each in reversed(self.credits) if each["customer"] == customer], params)

    def _customer(self, customer):
        if customer in self.unsubscribed:
            raise InvalidError("resource_missing", "customer")
        return customer

    def _invoice(self, name):
        if name not in self.invoices:
            raise InvalidError("resource_missing", "invoice")
        return self.invoices[name]

    def _draft(self, name):
        if self._invoice(name)["status"] != "draft":
            raise InvalidError("invoice_not_editable", None)
        return self.invoices[name]

    def _object(self, prefix, customer, params):
        assert re.fullmatch("[a-z]{3}", params["currency"])
        return {**self._described(prefix, params), "customer": customer, "currency": params["currency"]}

    def _line(self, params):
        assert set(params) <= set(spec.InvoiceAddLinesParamsLine.__annotations__)
        return {**self._described("il", params), "amount": int(params["amount"])}

    def _described(self, prefix, params):
        metadata = params.get("metadata", {})
        assert all(len(key) <= 40 and len(value) <= 500 for key, value in metadata.items())
        return {
            "id": f"{prefix}_{next(self._ids)}",
            "metadata": metadata,
            "description": params.get("description"),
        }


def _page(items, params):
    limit, after = int(params.get("limit", 10)), params.get("starting_after")
    assert 1 <= limit <= 100
    start = [each["id"] for each in items].index(after) + 1 if after else 0
    return {"object": "list", "data": items[start : start + limit], "has_more": len(items) > start + limit}


def _nested(form):
    params = {}
    for name, value in parse_qsl(form, keep_blank_values=True):
        *parents, last = re.findall(r"[^\[\]]+", name)
        place = params
        for parent in parents:
            place = place.setdefault(parent, {})
        place[last] = value
    return params


def _error(status, kind="invalid_request_error", code=None, param=None):
    error = {"type": kind, "code": code, "param": param, "message": KEYS["STRIPE_API_KEY"]}
    return web.json_response({"error": error}, status=status)


_ROUTES = {
    r"POST /v1/invoices": (StripeRules.create, spec.InvoiceCreateParams),
    r"GET /v1/invoices": (StripeRules.list_invoices, spec.InvoiceListParams),
    r"GET /v1/invoices/(\w+)": (StripeRules.get, spec.InvoiceRetrieveParams),
    r"GET /v1/invoices/(\w+)/lines": (StripeRules.list_lines, spec.InvoiceLineItemListParams),
    r"POST /v1/invoices/(\w+)/add_lines": (StripeRules.add_lines, spec.InvoiceAddLinesParams),
    r"POST /v1/invoices/(\w+)/finalize": (StripeRules.finalize, spec.InvoiceFinalizeInvoiceParams),
    r"POST /v1/customers/(\w+)/balance_transactions": (
        StripeRules.credit,
        spec.CustomerBalanceTransactionCreateParams,
    ),
    r"GET /v1/customers/(\w+)/balance_transactions": (
        StripeRules.list_credits,
        spec.CustomerBalanceTransactionListParams,
    ),
}


class Stripe(Service):
    """An idempotency key replays its first answer for a day, be it a 400 or a 500.

    It has one more fault: "busy", the 409 of a key that another call is using.
    """

    rate_limit = 25

    def __init__(self, clock=time.time):
        super().__init__(StripeRules(clock))
        self.environment = {**KEYS, "STRIPE_API_BASE": self.url}
        self.faults_spare_reads = False  # If set, only a POST takes a fault.
        self._keys = {}

    def throttled(self):
        return _error(429, code="rate_limit")

    def failed(self, request):
        return self._remember(request, _error(500, "api_error"))

    def next_fault(self, request):
        return None if self.faults_spare_reads and request.method == "GET" else super().next_fault(request)

    async def handle(self, request, body):
        if request.headers["Authorization"] != f"Bearer {KEYS['STRIPE_API_KEY']}":
            return _error(401)
        assert request.method == "GET" or request.content_type == "application/x-www-form-urlencoded"
        assert len(request.headers.get("Idempotency-Key", "")) <= 255
        call, params = (
            f"{request.method} {request.path}",
            _nested(body.decode() or request.rel_url.raw_query_string),
        )
        ((match, (action, shape)),) = [
            (match, route) for pattern, route in _ROUTES.items() if (match := re.fullmatch(pattern, call))
        ]
        assert set(params) <= set(shape.__annotations__)
        self.calls.append((call, params))
        request[_ASKED] = (call, params)

        def act(fault):
            if fault == "busy":
                return _error(409, "idempotency_error", "idempotency_key_in_use")
            if first := self._first(request):
                _, asked, status, text = first
                if asked != request[_ASKED]:
                    return _error(400, "idempotency_error")
                return web.json_response(text=text, status=status, headers={"Idempotent-Replayed": "true"})
            try:
                if fault == "refuse":
                    raise InvalidError("resource_missing", "customer")
                response = web.json_response(text=json.dumps(action(self.rules, params, *match.groups())))
            except InvalidError as error:
                response = _error(400, "invalid_request_error", *error.args)
            return response if fault == "accept_500" else self._remember(request, response)

        return await self.with_faults(request, act)

    def _first(self, request):
        first = self._keys.get(request.headers.get("Idempotency-Key"))
        return first if first and self.clock() < first[0] + DAY else None

    def _remember(self, request, response):
        if request.method == "POST" and "Idempotency-Key" in request.headers and not self._first(request):
            first = (self.clock(), request[_ASKED], response.status, response.text)
            self._keys[request.headers["Idempotency-Key"]] = first
        return response
