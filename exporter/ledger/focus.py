"""A report as rows of FOCUS 1.2, the FinOps Open Cost and Usage Specification."""

from collections.abc import Iterator
from decimal import Decimal, localcontext

from exporter.errors import InputError
from exporter.ledger.rules.period import Period
from exporter.ledger.rules.report import Invoice, Line, Report
from exporter.model.times import format_time

COLUMNS = (
    *("BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodStart", "BillingPeriodEnd"),
    *("InvoiceId", "InvoiceIssuerName", "ProviderName", "PublisherName"),
    *("ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency"),
    *("ChargePeriodStart", "ChargePeriodEnd"),
    *("ServiceCategory", "ServiceSubcategory", "ServiceName", "SkuId", "SkuMeter", "SkuPriceId"),
    *("ConsumedQuantity", "ConsumedUnit", "PricingCategory", "PricingQuantity", "PricingUnit"),
    *("ListUnitPrice", "ListCost", "ContractedUnitPrice", "ContractedCost", "EffectiveCost", "BilledCost"),
    *("PricingCurrency", "PricingCurrencyListUnitPrice", "PricingCurrencyContractedUnitPrice"),
    *("PricingCurrencyEffectiveCost", "SkuPriceDetails", "CommitmentDiscountStatus", "x_PrepaidQuantity"),
)
_METERS = {"vcpu": ("Worker vCPUs", "Core-Hours"), "cluster": ("Hosted control planes", "Hours")}


def focus_rows(report: Report) -> Iterator[list[object]]:
    """One row for each invoice line, in the order of COLUMNS."""
    if report.prices is None:
        raise InputError("FOCUS rows are charges, so an open month needs --prices")
    for invoice, line in report.lines():
        row = _row(report, report.prices.provider, invoice, line)
        yield [row[column] for column in COLUMNS]


def _row(report: Report, provider: str, invoice: Invoice, line: Line) -> dict[str, object]:
    if line.price is None or line.units is None or line.per is None or line.amount is None:
        raise InputError(f"the price file has no {line.meter} rate for {invoice.account} from {line.start}")
    period = Period.parse(report.period)
    what, unit = _METERS[line.meter]
    late = line.kind == "correction"
    with localcontext(prec=60):
        unrounded = line.price * line.units
    return {
        "BillingAccountId": invoice.account,
        "BillingAccountName": invoice.account,
        "BillingCurrency": invoice.currency,
        "BillingPeriodStart": format_time(period.start),
        "BillingPeriodEnd": format_time(period.end),
        "InvoiceId": f"{period}/{invoice.account}/{invoice.currency}" if report.status == "closed" else None,
        "InvoiceIssuerName": provider,
        "ProviderName": provider,
        "PublisherName": provider,
        "ChargeCategory": "Usage",
        "ChargeClass": "Correction" if late else None,
        "ChargeDescription": f"{what}, correction of {line.period}" if late else what,
        "ChargeFrequency": "Usage-Based",
        "ChargePeriodStart": line.start,
        "ChargePeriodEnd": line.end,
        "ServiceCategory": "Compute",
        "ServiceSubcategory": "Containers",
        "ServiceName": "HyperShift hosted clusters",
        "SkuId": line.meter,
        "SkuMeter": what,
        "SkuPriceId": f"{line.meter}/{line.price:f}-{invoice.currency}-per-{line.per:f}",
        "ConsumedQuantity": _hours(line.seconds),
        "ConsumedUnit": unit,
        "PricingCategory": "Standard",
        "PricingQuantity": _decimal(Decimal(line.units)),
        # FOCUS has a form for a block of a plain unit, but none for a block of a hyphenated one.
        "PricingUnit": unit if line.per == 1 else f"{line.per:f} {unit.replace('-', ' ')}",
        "ListUnitPrice": _decimal(line.price),
        "ListCost": _decimal(unrounded),
        "ContractedUnitPrice": _decimal(line.price),
        "ContractedCost": _decimal(unrounded),
        "EffectiveCost": _decimal(line.amount),
        "BilledCost": _decimal(line.amount),
        # These say nothing new, but the official validator's rules refer to them.
        "PricingCurrency": invoice.currency,
        "PricingCurrencyListUnitPrice": _decimal(line.price),
        "PricingCurrencyContractedUnitPrice": _decimal(line.price),
        "PricingCurrencyEffectiveCost": _decimal(line.amount),
        "SkuPriceDetails": None,
        "CommitmentDiscountStatus": None,
        "x_PrepaidQuantity": _hours(line.prepaid_seconds),
    }


def _hours(seconds: int) -> Decimal:
    return round(Decimal(seconds) / 3600, 6)


def _decimal(number: Decimal) -> Decimal:
    """With a decimal point, or tools that infer types take a column of whole numbers for integers."""
    return number if "." in f"{number:f}" else Decimal(f"{number:f}.0")
