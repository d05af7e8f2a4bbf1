"""`prices check`: what a price file means, in words, beside the classes that the ledger has recorded."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from exporter.delivery.config import DeliveryConfig
from exporter.metering.meters import METERS, Meter
from exporter.model.display import counted
from exporter.model.machines import DIMENSIONS, MachineClass
from exporter.model.period import Period
from exporter.model.spans import Span
from exporter.rating.matching import fits
from exporter.rating.prices import Match, Prices, Rate, Terms
from exporter.rating.review import missing_pers, refuse_accounts_that_differ_by_case
from exporter.rating.tariff import Tariff
from exporter.reports import words
from exporter.reports.text import lines
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts, quantities

# By account: each class, and the meters it has.
Recorded = Mapping[str, Mapping[MachineClass, Sequence[Meter]]]


def recorded_classes(records: Records, prices: Prices, periods: Sequence[Period], max_gap: int) -> Recorded:
    found: defaultdict[str, dict[MachineClass, list[Meter]]] = defaultdict(dict)
    for period in periods:
        for timeline in timelines(records, records.window(period, max_gap)):
            sums = amounts(timeline.spans).items()
            for meter in METERS.values():
                for machine_class in quantities(meter, sums):
                    meters = found[timeline.account].setdefault(machine_class, [])
                    meters += [meter] * (meter not in meters)
    refuse_accounts_that_differ_by_case(prices, found)
    return found


def _unused_matches(prices: Prices, recorded: Recorded) -> Iterator[str]:
    """A warning for each match, or value of one, that fits no recorded class."""
    everyone = [pair for classes in recorded.values() for pair in classes.items()]
    rates = [("the general", rate, everyone) for rate in prices.rates]
    rates += [
        (f"{account}'s", rate, list(recorded.get(account, {}).items()))
        for account, contract in prices.accounts.items()
        for rate in contract.rates
    ]
    for whose, rate, classes in rates:
        with_meter = [machine_class for machine_class, meters in classes if METERS[rate.meter] in meters]
        place = f"{whose} {rate.meter} rate" + (f" on line {rate.line}" if rate.line else "")
        for match in _unused_parts(rate.match or {}, with_meter):
            yield f"{words.match_text(match)} fits nothing recorded, in {place}"
    for exemption in prices.exempt:
        for match in _unused_parts(exemption, [machine_class for machine_class, _ in everyone]):
            yield f"{words.match_text(match)} fits nothing recorded, in the exemption"


def _unused_parts(match: Match, classes: Sequence[MachineClass]) -> Iterator[Match]:
    fitting = [machine_class for machine_class in classes if fits(match, machine_class)]
    if match and not fitting:
        yield match
        return
    for name, patterns in match.items():
        if unused := [
            pattern
            for pattern in patterns
            if not any(fits({name: [pattern]}, machine_class) for machine_class in fitting)
        ]:
            yield {name: unused}


def render(prices: Prices, recorded: Recorded | None, window: Span) -> str:
    """The price file in words, with the price of each recorded class during `window`."""
    general = [f"General rates, in {prices.currency}:", *_rates(prices.rates, prices.currency)]
    general += [f"  exempt: {words.match_text(match)}" for match in prices.exempt]
    sections = [lines(*general)]
    for account in sorted({*prices.accounts, *(recorded or ())}):
        tariff = Tariff(prices, account)
        classes = () if recorded is None else _classes(tariff, recorded.get(account, {}), window)
        sections.append(lines(*_contract(tariff), *classes))
    unused = () if recorded is None else _unused_matches(prices, recorded)
    warnings = [f"warning: {mistake}" for mistake in (*missing_pers(prices), *unused)]
    return "\n".join([*sections, lines(*warnings)] if warnings else sections)


def _rates(rates: Sequence[Rate], currency: str) -> Iterator[str]:
    for rate in sorted(rates, key=lambda rate: rate.position):
        scope = f" for {words.match_text(rate.match)}" if rate.match else ""
        yield f"  {rate.meter}{scope}: {words.price_text(rate, currency)}, {words.dates_text(rate.since, rate.until)}"


def _contract(tariff: Tariff) -> Iterator[str]:
    contract = tariff.contract
    name = f" ({contract.name})" if contract.name else ""
    if not tariff.general.rates:
        pays = "only its own rates"
    else:
        pays = "its own rates, and otherwise the general ones" if contract.rates else "the general rates"
    yield f"{tariff.account}{name} pays {pays}, in {tariff.currency}:"
    yield from _rates(contract.rates, tariff.currency)
    if contract.prepaid_vcpu_hours:
        yield f"  {contract.prepaid_vcpu_hours:,f} vCPU-hours are prepaid each month"
    yield from map(_terms, contract.terms)


def _terms(terms: Terms) -> str:
    discount = f"a discount of {terms.discount_percent:f}%" if terms.discount_percent else "no discount"
    minimum = f"a minimum of {terms.minimum:,f} a month" if terms.minimum else "no minimum"
    return f"  {discount} and {minimum}, {words.dates_text(terms.since, terms.until)}"


def _classes(tariff: Tariff, classes: Mapping[MachineClass, Sequence[Meter]], window: Span) -> Iterator[str]:
    if not classes:
        yield "  It has no recorded usage."
    for machine_class in sorted(classes, key=_class_text):
        if meters := [meter for meter in tariff.meters if meter in classes[machine_class]]:
            yield f"  For {_class_text(machine_class)}:"
            yield from (
                f"    {meter.key}: {_price(tariff, meter, machine_class, window)}" for meter in meters
            )


def _price(tariff: Tariff, meter: Meter, machine_class: MachineClass, window: Span) -> str:
    if tariff.is_exempt(meter, machine_class):
        return "exempt"
    texts: list[tuple[int, str]] = []
    for rate_span in tariff.rate_spans(window.start, window.end):
        chosen = tariff.rate_for(meter, machine_class, rate_span.start)
        text = "NO PRICE"
        if chosen:
            text = f"{words.price_text(chosen.rate, tariff.currency)} (line {chosen.rate.line})"
        if not texts or texts[-1][1] != text:
            texts.append((rate_span.start, text))
    return "; ".join([texts[0][1], *(f"{words.dates_text(since, None)} {text}" for since, text in texts[1:])])


def _class_text(machine_class: MachineClass) -> str:
    values = {name: [machine_class.dimension(name)] for name in DIMENSIONS if machine_class.dimension(name)}
    values |= {f"label:{key}": [value] for key, value in machine_class.labels}
    return words.match_text(values) or "what has no class"


def delivery_text(plan: DeliveryConfig) -> str:
    accounts = Counter(arrangement.outlet for arrangement in plan.arrangements.values())
    told = (
        f"{outlet.name} ({outlet.adapter.title}) collects {counted(count, 'account')}."
        for outlet, count in accounts.items()
    )
    return lines("", *told, *(f"warning: {warning}" for warning in plan.warnings())) if accounts else ""


def viewers_text(viewers: Mapping[str, Sequence[str]]) -> str:
    told = [
        f"{account} may be seen by the OIDC groups {', '.join(groups)}."
        for account, groups in viewers.items()
        if groups
    ]
    return lines("", *told) if told else ""
