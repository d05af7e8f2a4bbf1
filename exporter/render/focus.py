"""A report as rows of FOCUS 1.2, the FinOps Open Cost and Usage Specification."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from exporter.errors import InputError
from exporter.invoicing.detail import Allotment, Detail, allot
from exporter.invoicing.report import Report
from exporter.invoicing.statement import invoice_number
from exporter.metering.meters import METERS
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.model.times import format_time
from exporter.rating.lines import Invoice, Line, LineKind
from exporter.rating.money import places, rounded, split
from exporter.render import words
from exporter.render.text import csv_text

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
    *("ResourceId", "ResourceName", "ResourceType", "x_LineKind", "x_Rate"),
)
_QUANTITY_PLACES = 6
# Where FOCUS has other words than a meter's own title and unit.
_NAMES = {
    "vcpu": ("Worker vCPUs", "Core-Hours"),
    "cluster": ("Hosted control planes", "Hours"),
    "storage": ("Volumes", "GiB-Hours"),
    "load_balancer": ("Load balancers", "Hours"),
}
_CATEGORIES: Mapping[LineKind, tuple[str, str]] = {
    "usage": ("Usage", "Usage-Based"),
    "exempt": ("Usage", "Usage-Based"),
    "discount": ("Adjustment", "Recurring"),
    "minimum": ("Adjustment", "Recurring"),
    "credit": ("Credit", "One-Time"),
}
Row = dict[str, object]


def render(report: Report, details: Mapping[str, Detail] | None = None) -> str:
    """A row for each invoice line or, given the details, for each cluster, day and line."""
    if report.prices is None:
        raise InputError("FOCUS rows are charges, so an open month needs --prices")
    if report.status == "forecast":
        raise InputError("FOCUS has no way to mark a forecast; choose another format")
    provider = report.prices.provider
    # The details keep the namespaces that a statement's rows leave out.
    names = {(row.account, row.id): row.subject for row in report.clusters}
    rows = (
        _of_invoice(report, provider, invoice) | row
        for invoice in report.accounts
        for line, allotments in allot(invoice.lines, (details or {}).get(invoice.account, Detail()))
        for row in _rows(invoice, line, allotments, names)
    )
    return csv_text(COLUMNS, ([_cell(row.get(column)) for column in COLUMNS] for row in rows))


def _of_invoice(report: Report, provider: str, invoice: Invoice) -> Row:
    period = Period.parse(report.period)
    return {
        "BillingAccountId": invoice.account,
        "BillingAccountName": invoice.name or invoice.account,
        "BillingCurrency": invoice.currency,
        "PricingCurrency": invoice.currency,
        "BillingPeriodStart": format_time(period.start),
        "BillingPeriodEnd": format_time(period.end),
        "InvoiceId": invoice_number(report, invoice),
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName", "PublisherName"), provider),
        "ServiceCategory": "Compute",
        "ServiceSubcategory": "Containers",
        "ServiceName": "HyperShift hosted clusters",
    }


def _rows(
    invoice: Invoice, line: Line, allotments: Sequence[Allotment], names: Mapping[tuple[str, str], str]
) -> Iterator[Row]:
    if line.amount is None:
        raise InputError(f"the price file has no {line.meter} rate for {invoice.account} from {line.start}")
    whole = _of_line(invoice, line)
    if line.meter is None:
        yield whole | _costs(line.amount, line.amount, line.amount)
        return
    quantities = _hours(line.seconds), _hours(line.prepaid_seconds), line.quantity or Decimal(0)
    if not allotments:
        yield whole | _of_usage(line, line.amount, *quantities)
        return
    weights = [each.weight for each in allotments]
    shares = (split(rounded(Fraction(quantity), _QUANTITY_PLACES), weights) for quantity in quantities)
    for each, *its_quantities in zip(allotments, *shares, strict=True):
        yield (
            whole
            | _of_usage(line, each.amount, *its_quantities)
            | {
                "ChargePeriodStart": format_time(each.day.start),
                "ChargePeriodEnd": format_time(each.day.start + DAY),
                "ResourceId": each.cluster.id,
                "ResourceName": names[invoice.account, each.cluster.id],
                "ResourceType": "Hosted cluster",
            }
        )


def _of_line(invoice: Invoice, line: Line) -> Row:
    category, frequency = _CATEGORIES[line.about]
    row: Row = {
        "ChargeCategory": category,
        "ChargeClass": "Correction" if line.kind == "correction" else None,
        "ChargeFrequency": frequency,
        "ChargeDescription": words.item(line).capitalize(),
        "ChargePeriodStart": line.start,
        "ChargePeriodEnd": line.end,
        "x_LineKind": line.about,
        "x_Rate": words.basis(line) or None,
    }
    if line.meter is None:
        return row
    meter, per = METERS[line.meter], line.per or Decimal(1)
    sku, unit = _NAMES.get(
        meter.key, (f"Worker {meter.title}", f"{meter.unit[0].upper()}{meter.unit[1:]}-Hours")
    )
    return row | {
        "ChargeDescription": sku + words.item(line).removeprefix(meter.title),
        "SkuId": meter.key,
        "SkuMeter": sku,
        "SkuPriceId": f"{meter.key}/{line.price or Decimal(0):f}-{invoice.currency}-per-{per:f}",
        "ConsumedUnit": unit,
        "PricingCategory": "Standard",
        # FOCUS has a form for a block of a plain unit, but none for a block of a hyphenated one.
        "PricingUnit": unit if per == 1 else f"{per:f} {unit.replace('-', ' ')}",
    }


def _of_usage(line: Line, amount: Decimal, consumed: Decimal, prepaid: Decimal, units: Decimal) -> Row:
    """List prices are the general rates, and contracted prices the account's."""
    price = Decimal(0) if line.price is None else line.price
    list_price = price if line.list_price is None else line.list_price
    return _costs(_product(list_price, units), _product(price, units), amount) | {
        "ConsumedQuantity": consumed,
        "x_PrepaidQuantity": prepaid,
        "PricingQuantity": units,
        **dict.fromkeys(("ListUnitPrice", "PricingCurrencyListUnitPrice"), list_price),
        **dict.fromkeys(("ContractedUnitPrice", "PricingCurrencyContractedUnitPrice"), price),
    }


def _costs(listed: Decimal, contracted: Decimal, billed: Decimal) -> Row:
    # The columns in the pricing currency say nothing new, but the official validator's rules refer to them.
    paid = dict.fromkeys(("BilledCost", "EffectiveCost", "PricingCurrencyEffectiveCost"), billed)
    return {"ListCost": listed, "ContractedCost": contracted, **paid}


def _product(one: Decimal, other: Decimal) -> Decimal:
    return rounded(Fraction(one) * Fraction(other), places(one) + places(other))


def _hours(seconds: int) -> Decimal:
    return rounded(Fraction(seconds, HOUR), _QUANTITY_PLACES)


def _cell(value: object) -> object:
    """A number has a decimal point, or tools that infer types take a column of whole numbers for integers."""
    return rounded(Fraction(value), 1) if isinstance(value, Decimal) and not places(value) else value
