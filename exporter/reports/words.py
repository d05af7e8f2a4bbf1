"""Rates and invoice lines in words, the same in every format."""

from decimal import Decimal

from exporter.metering.meters import METERS
from exporter.model.display import hours
from exporter.model.machines import MachineClass
from exporter.model.spans import DAY
from exporter.model.times import format_time, parse_time
from exporter.rating.lines import ClusterDays, Collected, Line, LineRate, LineTotals
from exporter.rating.prices import Match, Rate
from exporter.reports.text import first_few

_RUNS_SHOWN = 10


def day_or_time(moment: str) -> str:
    return moment.removesuffix("T00:00:00Z")


def match_text(match: Match) -> str:
    return ", ".join(
        f"{name} {' or '.join(value or 'unknown' for value in values)}" for name, values in match.items()
    )


def class_name(machine_class: MachineClass) -> str:
    """A short name for a class, for a table that also names the cluster."""
    if machine_class.pool:
        source = f"pool {machine_class.pool}"
    else:
        source = f"Karpenter {machine_class.karpenter_pool}".strip() if machine_class.component else ""
    parts = source, machine_class.instance_type, machine_class.capacity_type, machine_class.storage_class
    unusual = {"Windows": "Windows", "dedicated": "dedicated", "host": "dedicated host"}
    extras = unusual.get(machine_class.image_type), unusual.get(machine_class.tenancy)
    return ", ".join(filter(None, (*parts, *extras))) or "no class"


def item(line: Line) -> str:
    """What a line is for."""
    details = []
    if line.rate and line.rate.match:
        in_words = {
            name if ":" in name else name.replace("_", " "): values
            for name, values in line.rate.match.items()
        }
        details.append(match_text(in_words))
    if line.rate and line.rate.tier:
        details.append(f"tier {line.rate.tier}")
    if line.about == "exempt":
        details.append("exempt")
    if line.kind == "correction":
        details.append(f"correction of {line.period}")
    what = "one-off charge" if line.about == "charge" else line.about
    return ", ".join([METERS[line.meter].title if line.meter else what, *details])


def basis(line: Line) -> str:
    """Which rate or term made a line."""
    by_month = f"a month of {line.per:f} hours" if line.per_month else None
    return ", ".join(filter(None, (_line_rate(line.rate) if line.rate else None, by_month, line.note)))


def workings(line: Line) -> list[str]:
    """For a correction of usage: its clusters and days, and the month's figures before and after."""
    found = [first_few([_days(run) for run in line.clusters], _RUNS_SHOWN)] if line.clusters else []
    if line.before and line.after:
        after, before = _tally(line, line.after), line.before
        # Late hours that change no unit make no correction, so earlier hours are not always on an invoice.
        less = f"{before.quantity:,f} and {before.amount:,f}"
        found.append(f"The month now has {after}, against {less} before")
    return found


def _tally(line: Line, tally: LineTotals) -> str:
    units = f"{'month' if line.per_month else 'unit'}{'' if tally.quantity == 1 else 's'}"
    figures = f"{tally.quantity:,f} {units} and {tally.amount:,f}"
    return f"{hours(tally.seconds)} hours to pay at this price, which make {figures}"


def _days(run: ClusterDays) -> str:
    first, last = day_or_time(run.start), day_or_time(format_time(parse_time(run.end) - DAY))
    return f"{run.name} on {first}" if first == last else f"{run.name} from {first} through {last}"


def _line_rate(rate: LineRate) -> str:
    text = f"{'own' if rate.scope == 'account' else 'general'} rate from {day_or_time(rate.since)}"
    if rate.until:
        text += f" until {day_or_time(rate.until)}"
    if rate.tier:
        reach = f"up to {rate.up_to:,} units" if rate.up_to else "all further units"
        text += f", {reach}" if rate.mode == "graduated" else ", by volume"
    return text


def unit(meter: str, per: Decimal, per_month: bool = False) -> str:
    name = METERS[meter].unit
    if per_month:
        return f"{name}-month"
    return f"{name}-hour" if per == 1 else f"{per:f} {name}-hours"


def price_text(rate: Rate, currency: str) -> str:
    is_one = rate.per == 1 or rate.per_month
    per_unit = f"{currency} for {'each ' if is_one else ''}{unit(rate.meter, rate.per, bool(rate.per_month))}"
    if rate.price is not None:
        return f"{rate.price:f} {per_unit}" if rate.price else "free"
    steps = [
        f"{tier.price:f} " + (f"up to {tier.up_to:,} units" if tier.up_to else "beyond")
        for tier in rate.tiers
    ]
    return f"{', '.join(steps)}, in {per_unit}" + (
        ", all at the tier reached" if rate.mode == "volume" else ""
    )


def dates_text(since: int, until: int | None) -> str:
    start = f"from {day_or_time(format_time(since))}"
    return start if until is None else f"{start} until {day_or_time(format_time(until))}"


def collection(collected: Collected) -> str:
    if not collected.usage_until:
        return f"Payment is collected through {collected.by}."
    text = f"{collected.by} collects the usage, at its own prices."
    if collected.not_covered:
        text += f" That does not cover {', '.join(collected.not_covered)}."
    short = ", ".join(f"{units:,} units of {name}" for name, units in collected.outstanding.items())
    taken = f"the usage until {day_or_time(collected.usage_until)}" + (f", but for {short}" if short else "")
    return f"{text} When this statement was made, it had taken {taken}."
