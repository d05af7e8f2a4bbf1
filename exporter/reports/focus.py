"""A report as rows of FOCUS 1.2, the FinOps Open Cost and Usage Specification."""

import functools
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from attrs import define

from exporter.errors import InputError, OptionError
from exporter.invoicing.detail import Detail, rate_id_of
from exporter.invoicing.report import Report
from exporter.invoicing.statement import invoice_number
from exporter.metering.meters import METERS
from exporter.model.machines import MachineClass
from exporter.model.period import Period
from exporter.model.spans import DAY, HOUR
from exporter.model.times import format_time, parse_time
from exporter.rating.lines import Invoice, Line, LineKind
from exporter.rating.matching import narrowed
from exporter.rating.money import EXACT, exact_sum, in_minor_units, places, rounded, split, trimmed
from exporter.rating.prices import Match, Prices, Rate
from exporter.rating.rate_list import RateList
from exporter.rating.tariff import Tariff
from exporter.rating.usage_lines import LIST_PRICE_DECIMALS
from exporter.reports import words
from exporter.reports.text import csv_text

COLUMNS = (
    *("BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodStart", "BillingPeriodEnd"),
    *("InvoiceId", "InvoiceIssuerName", "ProviderName", "PublisherName"),
    *("ChargeCategory", "ChargeClass", "ChargeDescription", "ChargeFrequency"),
    *("ChargePeriodStart", "ChargePeriodEnd"),
    *("ServiceCategory", "ServiceSubcategory", "ServiceName", "SkuId", "SkuMeter", "SkuPriceId"),
    *("ConsumedQuantity", "ConsumedUnit", "PricingCategory", "PricingQuantity", "PricingUnit"),
    *("ListUnitPrice", "ListCost", "ContractedUnitPrice", "ContractedCost", "EffectiveCost", "BilledCost"),
    *("PricingCurrency", "PricingCurrencyListUnitPrice", "PricingCurrencyContractedUnitPrice"),
    *("PricingCurrencyEffectiveCost", "SkuPriceDetails", "CommitmentDiscountStatus"),
    *("RegionId", "RegionName", "ResourceId", "ResourceName", "ResourceType"),
    *("x_DiscountPercent", "x_PrepaidQuantity", "x_LineKind", "x_Rate"),
)
_QUANTITY_PLACES = 6
_POINT_ZERO = Decimal("0.0")
# FOCUS's name and unit for the meters whose own do not fit.
_NAMES = {
    "vcpu": ("Worker vCPUs", "Core"),
    "cluster": ("Hosted control planes", ""),
    "storage": ("Volumes", "GiB"),
    "load_balancer": ("Load balancers", ""),
}
_CATEGORIES: Mapping[LineKind, tuple[str, str]] = {
    "usage": ("Usage", "Usage-Based"),
    "exempt": ("Usage", "Usage-Based"),
    "discount": ("Adjustment", "Recurring"),
    "minimum": ("Adjustment", "Recurring"),
    "charge": ("Adjustment", "One-Time"),
    "credit": ("Credit", "One-Time"),
}
Row = dict[str, object]


class _Charge(NamedTuple):
    """A line, or its prepaid or its paid part."""

    consumed: Decimal
    units: Decimal
    price: Decimal | None  # after the discount; None if a correction's is not known
    amount: Decimal
    is_prepaid: bool = False


class _Sku(NamedTuple):
    """An entry of the general price list."""

    price_id: str
    list_price: Decimal | None  # of a unit of the line


@define
class _RowUsage:
    """The usage behind one row."""

    cluster_id: str
    region: str
    sku: _Sku
    start: int
    end: int
    weight: int = 0


@define
class _ClassUsage:
    """The usage of one cluster and class, in one day or between two changes of the general rates."""

    cluster_id: str
    region: str
    machine_class: MachineClass
    start: int
    end: int = 0
    amount: int = 0


class _AccountUsage:
    """Divides an invoice line into FOCUS rows: by cluster, region, SKU and, with `daily`, day."""

    def __init__(self, tariff: Tariff, detail: Detail, *, daily: bool) -> None:
        self._tariff = tariff
        self._daily = daily
        self._uses = defaultdict[tuple[str | None, str], list[_ClassUsage]](list)  # by meter and rate
        changes = sorted(tariff.general.changes)
        for cluster in detail.clusters:
            uses: dict[tuple[str, str, int, int], _ClassUsage] = {}
            for day in cluster.days:
                when = day.start if daily else bisect_right(changes, day.start)
                for share in day.shares:
                    key = share.meter, share.rate_id, share.class_index, when
                    if (use := uses.get(key)) is None:
                        machine_class = detail.classes[share.class_index]
                        use = uses[key] = _ClassUsage(
                            cluster.id, machine_class.region, machine_class, day.start
                        )
                    use.end = day.start + DAY
                    use.amount += share.amount
            # Imported and amended usage has no class, but ran where the rest of its cluster did.
            home = next((use.region for use in uses.values() if use.region), "")
            for (meter, rate_id, *_), use in uses.items():
                use.region = use.region or home
                self._uses[meter, rate_id].append(use)

    def parts_of(self, line: Line) -> list[_RowUsage]:
        """The usage behind each of the line's rows. It is empty for a line such as a correction."""
        uses = self._uses.get((line.meter, rate_id_of(line)), [])
        parts: dict[object, _RowUsage] = {}
        for use, sku in zip(uses, self._skus(line, uses), strict=True):
            key = use.cluster_id, use.region, sku, self._daily and use.start
            part = parts.setdefault(key, _RowUsage(use.cluster_id, use.region, sku, use.start, use.end))
            part.end = max(part.end, use.end)
            part.weight += use.amount
        return list(parts.values())

    def _skus(self, line: Line, uses: Sequence[_ClassUsage]) -> Iterator[_Sku]:
        """The SKU of each use: the general rate that it has, or would have without its contract."""
        meter, rate = line.meter or "", line.rate
        if rate is None:
            yield from (_Sku(f"{meter}/exempt", Decimal(0)) for _ in uses)
        elif rate.scope == "general":
            yield from (_Sku(_price_id(meter, rate.match, use, rate.tier), line.list_price) for use in uses)
        else:
            start = parse_time(line.start)
            general = [
                self._tariff.general_rate_for(METERS[meter], use.machine_class, max(use.start, start))
                for use in uses
            ]
            are_flat = all(chosen and not chosen.rate.tiers for chosen in general)
            for use, chosen in zip(uses, general, strict=True):
                price = _converted(chosen.rate, line) if chosen and are_flat else line.list_price
                yield _Sku(_price_id(meter, chosen.rate.match if chosen else None, use), price)


def _amounts_of(parts: Sequence[_RowUsage], whole: Decimal) -> Iterator[Decimal]:
    """Each part's share of an amount. It goes to clusters first, so that a month's and its days' rows agree."""
    by_cluster = defaultdict[str, list[int]](list)
    for part in parts:
        by_cluster[part.cluster_id].append(part.weight)
    shares = split(whole, [sum(weights) for weights in by_cluster.values()])
    for share, weights in zip(shares, by_cluster.values(), strict=True):
        yield from split(share, weights)


def _price_id(meter: str, match: Match | None, use: _ClassUsage, tier: int | None = None) -> str:
    """The SkuPriceId. It holds no price and no date, so it is the same under any contract."""
    # Other values of the match may name what another customer runs.
    values = narrowed(match or {}, [use.machine_class])
    names = [meter, *(f"{name}={min(values[name], default='')}" for name in sorted(values))]
    return "/".join([*names, f"tier={tier}"] if tier and tier > 1 else names)


def _converted(general: Rate, line: Line) -> Decimal:
    """A flat rate's price for the line's unit."""
    return trimmed(
        Fraction(general.first_price) * Fraction(line.per or 1) / Fraction(general.per), LIST_PRICE_DECIMALS
    )


def render(
    report: Report, details: Mapping[str, Detail], prices: Prices | None, *, daily: bool = False
) -> str:
    """A row for each cluster and line, and with `daily` each day. `prices` is the full list, not a statement's."""
    if prices is None:
        raise InputError("FOCUS rows are charges, so an open month needs --prices")
    if report.status == "forecast":
        raise OptionError("FOCUS has no way to mark a forecast; choose another format", "format")
    # The details keep the namespaces that a statement's rows leave out.
    names = defaultdict[str, dict[str, str]](dict)
    for cluster in report.clusters:
        names[cluster.account][cluster.id] = cluster.subject

    general = RateList("general", prices.rates)

    def rows(invoice: Invoice) -> Iterator[Row]:
        tariff = Tariff(prices, invoice.account, general)
        common = _of_invoice(report, prices.provider, invoice)
        usage = _AccountUsage(tariff, details.get(invoice.account, Detail()), daily=daily)
        terms = tariff.terms_in(Period.parse(report.period))
        for line, amount, has_discount in _after_discounts(invoice):
            whole = common | _of_line(line)
            if line.meter is None:
                yield whole | _costs(amount, amount, amount)
                continue
            percent: Decimal | None = terms.discount_percent if terms else Decimal(0)
            if line.kind == "correction":  # The corrected month had its own terms.
                percent = None if has_discount else Decimal(0)
            parts = usage.parts_of(line)
            for charge in _charges(line, amount, percent):
                discount = {"x_DiscountPercent": percent} if percent and charge.price else {}
                for row in _divided(line, charge, parts, names[invoice.account]):
                    yield whole | discount | row

    # A number has a decimal point, or tools that infer types take a column of whole numbers for integers.
    cells = (
        [EXACT.add(cell, _POINT_ZERO) if type(cell) is Decimal else cell for cell in map(row.get, COLUMNS)]
        for invoice in report.accounts
        for row in rows(invoice)
    )
    return csv_text(COLUMNS, cells)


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


def _after_discounts(invoice: Invoice) -> Iterator[tuple[Line, Decimal, bool]]:
    """Each line, its amount after any discount, and whether it has one. FOCUS puts a discount on usage rows."""
    amounts: dict[int, Decimal] = {}
    usage_of = defaultdict[str, list[int]](list)  # by month
    for index, line in enumerate(invoice.lines):
        if line.amount is None:
            raise InputError(
                f"the price file has no {line.meter} rate for {invoice.account} from {line.start}"
            )
        amounts[index] = line.amount
        if line.about == "usage":
            usage_of[line.period].append(index)
    lowered = set()
    for index, line in enumerate(invoice.lines):
        usage = usage_of[line.period]
        if line.about == "discount" and (subtotal := exact_sum(amounts[number] for number in usage)):
            discount = amounts.pop(index)
            decimals, sign = places(discount), 1 if subtotal > 0 else -1
            weights = [sign * in_minor_units(amounts[number], decimals) for number in usage]
            for number, share in zip(usage, split(discount, weights), strict=True):
                amounts[number] = rounded(exact_sum((amounts[number], share)), decimals)
            lowered.update(usage)
    return ((invoice.lines[index], amount, index in lowered) for index, amount in amounts.items())


def _charges(line: Line, amount: Decimal, percent: Decimal | None) -> Iterator[_Charge]:
    """A line's prepaid and paid parts. They need separate rows, since a discount must hold for a whole row."""

    def units_in(seconds: int) -> Decimal:
        return trimmed(Fraction(seconds, HOUR) / Fraction(line.per or 1), _QUANTITY_PLACES)

    if prepaid := line.prepaid_seconds:
        yield _Charge(_hours(prepaid), units_in(prepaid), Decimal(0), rounded(0, places(amount)), True)
    if line.price is None:  # The usage is exempt.
        yield _Charge(_hours(line.seconds), units_in(line.seconds), Decimal(0), amount)
    elif line.seconds != prepaid or line.quantity or amount:
        price = None if percent is None else _less(line.price, percent)
        yield _Charge(_hours(line.seconds - prepaid), line.quantity or Decimal(0), price, amount)


def _divided(
    line: Line, charge: _Charge, parts: Sequence[_RowUsage], names: Mapping[str, str]
) -> Iterator[Row]:
    if not parts:
        sku = {} if line.kind == "correction" else {"SkuPriceId": line.meter}
        yield _of_usage(charge, _known(line.list_price, line.price)) | sku
        return
    weights = [part.weight for part in parts]
    consumed, units = (
        split(rounded(Fraction(quantity), _QUANTITY_PLACES), weights) if len(parts) > 1 else [quantity]
        for quantity in (charge.consumed, charge.units)
    )
    shares = zip(parts, consumed, units, _amounts_of(parts, charge.amount), strict=True)
    for part, part_hours, part_units, part_amount in shares:
        share = _Charge(part_hours, part_units, charge.price, part_amount, charge.is_prepaid)
        name = names[part.cluster_id]
        yield _of_usage(share, _known(part.sku.list_price, line.price)) | {
            "SkuPriceId": part.sku.price_id,
            "ChargePeriodStart": format_time(part.start),
            "ChargePeriodEnd": format_time(part.end),
            **dict.fromkeys(("RegionId", "RegionName"), part.region or None),
            "ResourceId": part.cluster_id,
            "ResourceName": None if name == part.cluster_id else name,
            "ResourceType": "Hosted cluster",
        }


def _of_line(line: Line) -> Row:
    (category, frequency), item = _CATEGORIES[line.about], words.item(line)
    row: Row = {
        "ChargeCategory": category,
        "ChargeClass": "Correction" if line.kind == "correction" else None,
        "ChargeFrequency": frequency,
        "ChargeDescription": item.capitalize(),
        "ChargePeriodStart": line.start,
        "ChargePeriodEnd": line.end,
        "x_LineKind": line.about,
        "x_Rate": words.basis(line) or None,
    }
    if line.meter is None:
        return row
    meter = METERS[line.meter]
    sku, noun = _NAMES.get(meter.key, (f"Worker {meter.title}", meter.unit[0].upper() + meter.unit[1:]))
    return row | {
        "ChargeDescription": sku + item.removeprefix(meter.title),
        "SkuId": meter.key,
        "SkuMeter": sku,
        "ConsumedUnit": _unit(noun, 1, "Hours"),
        "PricingUnit": _unit(noun, *_pricing_time(line.per, line.per_month)),
    }


@functools.lru_cache
def _pricing_time(per: Decimal | None, per_month: bool) -> tuple[Fraction | int, str]:
    """The pricing unit's length and time unit. FOCUS needs a whole number, so half an hour is 30 minutes."""
    if per_month:
        return 1, "Months"
    hours = Fraction(per or 1)
    sizes = (hours, "Hours"), (hours * 60, "Minutes"), (hours * HOUR, "Seconds")
    return next(((count, name) for count, name in sizes if count.denominator == 1), sizes[-1])


def _unit(noun: str, count: Fraction | int, time_unit: str) -> str:
    """Like `Core-Hours`, or `4 Core Hours` for a block: FOCUS has no block of a hyphenated unit."""
    names = [noun, time_unit] if noun else [time_unit]
    return "-".join(names) if count == 1 else " ".join([str(count), *names])


def _of_usage(charge: _Charge, list_price: Decimal) -> Row:
    contracted = charge.amount if charge.price is None else EXACT.multiply(charge.price, charge.units)
    return _costs(EXACT.multiply(list_price, charge.units), contracted, charge.amount) | {
        "ConsumedQuantity": charge.consumed,
        "x_PrepaidQuantity": charge.consumed if charge.is_prepaid else Decimal(0),
        "PricingCategory": "Other" if charge.is_prepaid else "Standard",
        "PricingQuantity": charge.units,
        **dict.fromkeys(("ListUnitPrice", "PricingCurrencyListUnitPrice"), list_price),
        **dict.fromkeys(("ContractedUnitPrice", "PricingCurrencyContractedUnitPrice"), charge.price),
    }


def _known(*prices: Decimal | None) -> Decimal:
    return next((price for price in prices if price is not None), Decimal(0))


def _less(price: Decimal, percent: Decimal) -> Decimal:
    if not percent:
        return price
    return trimmed(Fraction(price) * (1 - Fraction(percent) / 100), places(price) + places(percent) + 2)


def _costs(listed: Decimal, contracted: Decimal, billed: Decimal) -> Row:
    # The columns in the pricing currency say nothing new, but the official validator's rules refer to them.
    paid = dict.fromkeys(("BilledCost", "EffectiveCost", "PricingCurrencyEffectiveCost"), billed)
    return {"ListCost": listed, "ContractedCost": contracted, **paid}


def _hours(seconds: int) -> Decimal:
    return rounded(Fraction(seconds, HOUR), _QUANTITY_PLACES)
