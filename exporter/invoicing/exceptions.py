"""The exceptions that keep a month from closing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from msgspec.structs import replace

from exporter.billing.parts import KARPENTER, NO_COUNT
from exporter.invoicing.problems import AMEND_ABSENT, AMEND_ENDED, AMEND_VCPUS, COMMAND, IMPORT, ProblemCause
from exporter.invoicing.report import Problem
from exporter.ledger.amendments import in_force
from exporter.metering.meters import VCPU, Meter
from exporter.metering.samples import HOLD_SECONDS
from exporter.metering.states import Missing
from exporter.model.machines import Machine
from exporter.model.spans import FOREVER, Span, uncovered, union, within
from exporter.model.times import format_time, parse_time
from exporter.rating.lines import Charge
from exporter.rating.tariff import Tariff
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life
from exporter.usage.records import Records
from exporter.usage.tally import Tally
from exporter.usage.timeline import Timeline, Window
from exporter.usage.trust import REFUTED_STATUS

_UNRECORDED = ProblemCause(
    "incomplete",
    "unrecorded",
    "the bill is unknown, for longer than --max-gap or with no end yet",
    [IMPORT, AMEND_VCPUS],
)
_ABANDONED = ProblemCause(
    "incomplete",
    "abandoned",
    "nothing has been recorded since {last}, and no exporter has seen the cluster go",
    [IMPORT, AMEND_VCPUS, AMEND_ENDED.replace("{start}", "{last}")],
)
# An import cannot mend these three: the gauge showed the same wrong figure.
_REFUTED = ProblemCause(
    "incomplete",
    "refuted_status",
    "the guest could not be read, and status still showed a figure that the join had refuted",
    [AMEND_VCPUS],
)
_NO_KARPENTER = ProblemCause(
    "incomplete", "no_karpenter_figure", "neither NodeClaims nor status gave Karpenter's vCPUs", [AMEND_VCPUS]
)
_NO_COUNT = ProblemCause(
    "incomplete",
    "no_pool_count",
    "only its Nodes can count a pool, and the guest could not be read",
    [AMEND_VCPUS],
)
_NO_SIZE = ProblemCause(
    "incomplete", "unknown_size", "a pool had no size, so the bill was -1", [AMEND_VCPUS, IMPORT]
)
_DUPLICATE_ID = ProblemCause(
    "duplicate_id",
    "duplicate_id",
    "two unpaused HostedClusters held this ID, and only the one recorded first is billed",
    [AMEND_VCPUS],
)
_SEEN_AFTER_END = ProblemCause(
    "seen_after_end",
    "seen_after_end",
    "amendment {number} ended it, so it is not billed, but it has been seen since",
    [f"{COMMAND} ledger revoke {{number}} --reason TEXT", AMEND_ABSENT],
)
_NO_HISTORY = ProblemCause(
    "no_history",
    "no_history",
    "its imported samples {edge} where there is no data for any cluster; retention may have cut them",
    [IMPORT, AMEND_VCPUS, AMEND_ABSENT],
)
_UNMETERED = ProblemCause(
    "unmetered",
    "unmetered",
    "the meter {meter} has a price, but was not recorded for all of the cluster, so too little may be charged",
    ["start the {meter} rate no earlier than {end}", "close with --accept-gaps REASON"],
)
_UNCOUNTED = ProblemCause(
    "unmetered",
    "uncounted",
    "the meter {meter} has a price, but the guest's workloads were not read, so too little may be charged",
    [
        "for later time, check `serve --workloads` and the guest identity's rights",
        "start the {meter} rate no earlier than {end}",
        "close with --accept-gaps REASON",
    ],
)


def of_cluster(timeline: Timeline, window: Window) -> Iterator[Problem]:
    life = timeline.life
    unknown = [span for span in timeline.spans if span.basis == "unknown"]
    for gap in union(unknown):
        if life.end == FOREVER and timeline.recorded_until < gap.end:
            yield _ABANDONED.of(life, gap.start, gap.end, last=format_time(timeline.recorded_until))
        else:
            yield _main_cause(within(unknown, gap.start, gap.end)).of(life, gap.start, gap.end)
    for span in timeline.contested:
        yield _DUPLICATE_ID.of(life, span.start, span.end)
    ending = life.contradicted_end
    if ending and Span(ending.start_at, life.last_seen_at).overlaps(window.start, window.end):
        yield _SEEN_AFTER_END.of(
            life, ending.start_at, max(ending.made_at, ending.start_at + 1), number=ending.id
        )


def _main_cause(spans: Iterable[BilledSpan]) -> ProblemCause:
    seconds: Counter[str] = Counter()
    causes = {cause.code: cause for cause in (_UNRECORDED, _REFUTED, _NO_KARPENTER, _NO_COUNT, _NO_SIZE)}
    for span in spans:
        missing = [item for item, _ in span.state.each(Missing)]
        if any(item.reason == REFUTED_STATUS for item in missing):
            cause = _REFUTED
        elif any(item.component == KARPENTER for item in missing):
            cause = _NO_KARPENTER
        elif any(item.reason == NO_COUNT for item in missing):
            cause = _NO_COUNT
        else:
            cause = _NO_SIZE if any(item.pool for item in missing) else _UNRECORDED
        seconds[cause.code] += span.seconds
    return causes[seconds.most_common(1)[0][0]]


def unmetered(
    life: Life, spans: Sequence[BilledSpan], tally: Tally, tariff: Tariff, window: Window
) -> Iterator[Problem]:
    """The spans are of one account. Time in which even the vCPUs are unknown has its own exception."""
    for meter in tariff.meters:
        if meter is VCPU or not tally.unknown_seconds(meter):
            continue
        priced = [
            each
            for each in tariff.rate_spans(window.start, window.end)
            if tariff.may_charge(meter, each.start)
        ]
        inside = (span for each in priced for span in within(spans, each.start, each.end))
        for gap in union(span for span in inside if span.basis != "unknown" and _lacks(meter, span, tariff)):
            if meter.measures is not Machine:
                yield _UNCOUNTED.of(life, gap.start, gap.end, meter=meter.key)
            elif not _is_estimated_rightly(life, meter, gap, spans, window.max_gap):
                yield _UNMETERED.of(life, gap.start, gap.end, meter=meter.key)


def _lacks(meter: Meter, span: BilledSpan, tariff: Tariff) -> bool:
    if meter.measures is not Machine:
        return not meter.is_known_in(span.state)
    return any(
        count and meter.level(machine) is None and not tariff.is_exempt(meter, machine.machine_class)
        for machine, count in span.state.each(Machine)
    )


def _is_estimated_rightly(
    life: Life, meter: Meter, gap: Span, spans: Sequence[BilledSpan], max_gap: int
) -> bool:
    """Whether a guest was away briefly, and what is known is at least the lower of the levels on both sides."""

    def level(span: BilledSpan) -> Fraction:
        counts = span.state.each(Machine)
        return Fraction(
            sum((meter.level(machine) or 0) * count for machine, count in counts), span.state.seconds
        )

    # A cluster has nothing before it is created and after it has gone, and its guest is away at both ends.
    sides = [
        sum(map(level, within(spans, moment, moment + 1)))
        for moment in (gap.start - 1, gap.end)
        if within(spans, moment, moment + 1) or not life.overlaps(moment, moment + 1)
    ]
    inside = within(spans, gap.start, gap.end)
    is_brief = gap.seconds <= max_gap and all(span.basis in ("unverified", "bridged") for span in inside)
    return (
        is_brief and len(spans) > len(inside) and all(level(span) >= min(sides, default=0) for span in inside)
    )


def without_history(records: Records, only_imported: Sequence[Life], window: Window) -> Iterator[Problem]:
    """A cluster that begins or ends just where all data does was probably cut off there."""
    lives = [life for life in only_imported if life.overlaps(window.start, window.end)]
    cut_short = [life for life in lives if life.start > window.start or life.end < window.end]
    if not cut_short or window.format_1_until is not None:
        return
    since, until = window.reach
    holes = [
        hole
        for hole in records.without_any_data(since, min(until, window.now))
        if hole.seconds > window.max_gap
    ]
    for life in cut_short:
        amendments = in_force(records.amendments[life.id])
        absences = union(Span(each.start_at, each.until) for each in amendments if each.kind == "ended")
        for hole in holes:
            # Series are scraped at different moments, so their edges differ by up to one sample's reach.
            if hole.start < life.start <= hole.end + HOLD_SECONDS:
                edge, lacking = "begin", Span(max(hole.start, window.start), life.start)
                is_stated = within(absences, life.start - 1, life.start)
            elif hole.start - HOLD_SECONDS <= life.end < hole.end:
                edge, lacking = "end", Span(life.end, min(hole.end, window.end))
                is_stated = within(absences, life.end, life.end + 1)
            else:
                continue
            if lacking.seconds > HOLD_SECONDS and not is_stated:
                yield _NO_HISTORY.of(life, lacking.start, lacking.end, edge=edge)


def not_accepted(found: Iterable[Problem], accepted: Iterable[Problem]) -> Iterator[Problem]:
    """What is left of a closed month's exceptions after those that a `close` accepted."""
    times: dict[tuple[str, str | None], list[Span]] = {}
    for problem in accepted:
        times.setdefault((problem.kind, problem.id or problem.subject), []).append(_time_of(problem))
    for problem in found:
        whole = _time_of(problem)
        covered = union(times.get((problem.kind, problem.id or problem.subject), ()))
        if next(uncovered(covered, whole.start, whole.end), None):
            yield replace(problem, detail=f"{problem.detail}; this corrects a closed month")


def _time_of(problem: Problem) -> Span:
    start = parse_time(problem.start)
    # Format 1 stored some exceptions that last no time.
    return Span(start, max(parse_time(problem.end), start + 1))


def missing_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"the price file has no {line.meter} rate in {charge.currency} for this usage"
    mend = [
        f"add a {line.meter} rate with `from: {line.start}` and no `match`; `prices check` shows what lacks one"
    ]
    return Problem("no_price", f"account {charge.account}", None, line.start, line.end, detail, mend)


def late_without_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"late usage is not charged: {line.period} was closed without a {line.meter} rate for it"
    mend = [f"{COMMAND} ledger amend CLUSTER --start {line.start} --end {line.end} --account A --reason TEXT"]
    return Problem(
        "late_without_price", f"account {charge.account}", None, line.start, line.end, detail, mend
    )
