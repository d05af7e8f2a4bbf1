"""A cluster's billed vCPUs over a month, as a plot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

from exporter.model.spans import HOUR
from exporter.usage.outline import History, Sums
from exporter.web import wording
from exporter.web.figures import ShownFigure
from exporter.web.plot import Bar, Plot, draw, largest_groups, regrouped

_MARKS: Mapping[str, Callable[[Sums], int]] = {
    "unbilled": lambda sums: sums.unbilled_vcpu_seconds,
    "estimated": lambda sums: sums.seconds["estimated"],
    "amended": lambda sums: sums.amended_seconds,
    "incomplete": lambda sums: sums.seconds["incomplete"],
}


def plot(history: History) -> Plot | None:
    if not history.buckets:
        return None
    totals = history.total.vcpu_seconds
    names = largest_groups(totals)
    bars = [_bar(bucket, names) for bucket in history.buckets]
    return draw(bars, regrouped(totals, names, HOUR), unit="vCPU-hours", text=wording.number)


def _bar(bucket: Sums, names: Sequence[str]) -> Bar:
    # Time of which nothing is known is left out, since it would pull the average down as if it were 0.
    averages = regrouped(bucket.vcpu_seconds, names, bucket.known_seconds)
    unbilled = Fraction(bucket.unbilled_vcpu_seconds, bucket.seconds.total())
    marks = [mark for mark, amount in _MARKS.items() if amount(bucket)]
    return Bar(bucket.start, bucket.end, averages, marks, _tip(bucket, averages, unbilled), unbilled)


def _tip(bucket: Sums, averages: Mapping[str, Fraction], unbilled: Fraction) -> Iterator[str]:
    yield f"{wording.moment(bucket.start)} to {wording.moment(bucket.end)}"
    is_whole = bucket.known_seconds > 0 and bucket.seconds["incomplete"] == bucket.blank_seconds
    billed = ShownFigure.of(sum(averages.values()), whole=is_whole)
    label = "Billed vCPUs, while known" if bucket.blank_seconds and bucket.known_seconds else "Billed vCPUs"
    yield f"{label}: {'unknown' if billed.value is None else billed}"
    yield from (f"{name}: {wording.number(vcpus)}" for name, vcpus in reversed(list(averages.items())))
    if unbilled:
        yield f"Unbilled vCPUs: {ShownFigure.of(unbilled, whole=bucket.compared_seconds == bucket.seconds.total())}"
    for mark, amount in _MARKS.items():
        if mark != "unbilled" and amount(bucket):
            yield f"{mark.capitalize()}: {wording.duration(amount(bucket))}"
