"""Steady usage over a month of 720 hours, priced with no ledger."""

from fractions import Fraction

from exporter.model.machines import MachineClass
from exporter.model.spans import HOUR, Span
from exporter.rating.lines import invoices
from exporter.rating.rate import rate_month
from exporter.rating.tariff import Tariff
from tests.unit.contracts.helpers import prices
from tests.unit.ledger.helpers import APRIL

PLAIN = MachineClass(pool="workers")
SPOT = MachineClass(capacity_type="spot")
INFRA = MachineClass(pool="infra")
DAY = 24 * HOUR
ONE = "vcpu: {price: 1}"
TIERS = "vcpu: {tiers: [{up_to: 100, price: 3}, {up_to: 1000, price: 2}, {price: 1}]}"


def rate(fields, since="01-01", until=None):
    return f"{{from: 2025-{since}, {f'until: 2025-{until}, ' if until else ''}{fields}}}"


def on_spot(fields, *dates):
    return rate(f"match: {{capacity_type: spot}}, {fields}", *dates)


def file(*general, own=(), account=""):
    return prices(
        f"currency: USD\nrates: [{', '.join(general)}]\nexempt: [{{pool: infra}}, {{region: free}}]\n"
        f"accounts: {{acme: {{rates: [{', '.join(own)}], {account}}}}}"
    )


def steady(contracts, levels):
    spans = Tariff(contracts, "acme").rate_spans(APRIL.start, APRIL.end)
    return {
        span: {each: Fraction(level) * (span.end - span.start) for each, level in levels.items()}
        for span in spans
    }


def charges(contracts, vcpu, **others):
    usage = {meter: steady(contracts, levels) for meter, levels in {"vcpu": vcpu, **others}.items()}
    return rate_month(APRIL, {"acme": usage}, contracts)


def invoice(contracts, vcpu, **options):
    [found] = invoices(charges(contracts, vcpu, **options))
    return found


def terms(*each):
    return f"terms: [{', '.join(each)}]"


def halves(first, second):
    """Usage given as seconds by class, before and from the 16th."""
    middle = APRIL.start + 15 * DAY
    return {Span(APRIL.start, middle): first, Span(middle, APRIL.end): second}
