"""The exceptions that keep a month from closing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from exporter.counting.parts import KARPENTER, NO_COUNT
from exporter.invoicing.problems import (
    AMEND_ABSENT,
    AMEND_ENDED,
    AMEND_VCPUS,
    COMMAND,
    IMPORT,
    Doubt,
    ProblemCause,
    of_account,
)
from exporter.invoicing.report import Problem
from exporter.metering.meters import Meter
from exporter.metering.samples import HOLD_SECONDS
from exporter.metering.states import Missing
from exporter.model.machines import Machine
from exporter.model.spans import FOREVER, Span, uncovered, union, within
from exporter.model.times import format_time, parse_time
from exporter.rating.lines import Charge
from exporter.rating.tariff import Tariff
from exporter.usage.best_records import NOT_RESTORED
from exporter.usage.billed import BilledSpan, Window
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import Timeline
from exporter.usage.records import Records
from exporter.usage.trust import DOUBTED_SAMPLE, REFUTED_STATUS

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
# An import cannot fix these: the gauge showed the same wrong figure.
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
_DOUBTED = ProblemCause(
    "incomplete",
    "doubted_samples",
    "the imported samples show -1, or a figure that the join had refuted",
    [AMEND_VCPUS],
)
_NOT_RESTORED = ProblemCause("incomplete", "not_restored", NOT_RESTORED.reason, [AMEND_VCPUS])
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


def of_timeline(records: Records, timeline: Timeline) -> Iterator[Doubt]:
    lifetime, account = timeline.lifetime, timeline.account
    unknown = [span for span in timeline.spans if span.basis == "unknown"]
    for gap in union(unknown):
        if lifetime.end == FOREVER and (last := records.recorded_until(lifetime)) < gap.end:
            yield Doubt(_ABANDONED, lifetime, account, gap, {"last": format_time(last)})
        else:
            yield Doubt(_main_cause(within(unknown, gap.start, gap.end)), lifetime, account, gap)
    for time in union(span for span in timeline.spans if span.contested):
        yield Doubt(_DUPLICATE_ID, lifetime, account, time)


def seen_after_end(lifetime: Lifetime, window: Window, timelines: Sequence[Timeline]) -> Iterator[Doubt]:
    """Exceptions for a cluster seen after an amendment ended it, each for the account billed last before that."""
    for ending, seen_at in lifetime.contradictions:
        if Span(ending.start_at, seen_at).overlaps(window.start, window.end):
            time = Span(ending.start_at, max(ending.made_at, ending.start_at + 1))
            last = next(
                (own for own in timelines if within(own.spans, min(time.start, window.end) - 1, time.start)),
                None,
            )
            named, account = (last.lifetime, last.account) if last else (lifetime.named_at(time.start), None)
            yield Doubt(_SEEN_AFTER_END, named, account, time, {"number": ending.id})


def _main_cause(spans: Iterable[BilledSpan]) -> ProblemCause:
    seconds: Counter[str] = Counter()
    causes = {
        cause.code: cause
        for cause in (_UNRECORDED, _REFUTED, _NO_KARPENTER, _NO_COUNT, _NO_SIZE, _DOUBTED, _NOT_RESTORED)
    }
    for span in spans:
        missing = [item for item, _ in span.state.each(Missing)]
        if any(item.reason == REFUTED_STATUS for item in missing):
            cause = _REFUTED
        elif NOT_RESTORED in missing:
            cause = _NOT_RESTORED
        elif any(item.component == KARPENTER for item in missing):
            cause = _NO_KARPENTER
        elif any(item.reason == NO_COUNT for item in missing):
            cause = _NO_COUNT
        elif DOUBTED_SAMPLE in missing:
            cause = _DOUBTED
        else:
            cause = _NO_SIZE if any(item.pool for item in missing) else _UNRECORDED
        seconds[cause.code] += span.seconds
    return causes[seconds.most_common(1)[0][0]]


def unmetered(timeline: Timeline, tariff: Tariff, window: Window) -> Iterator[Doubt]:
    """Exceptions for time in which a priced meter was not recorded. Unknown vCPUs have their own exception."""
    for meter in tariff.meters:
        lacking = [
            span for span in timeline.spans if span.basis != "unknown" and not meter.is_known_in(span.state)
        ]
        if not lacking:
            continue
        priced = (
            time
            for time in tariff.rate_spans(window.start, window.end)
            if tariff.may_charge(meter, time.start)
        )
        lacking = [
            span
            for time in priced
            for span in within(lacking, time.start, time.end)
            if _lacks(meter, span, tariff)
        ]
        for gap in union(lacking):
            if not all(meter.key in span.estimated_meters for span in within(lacking, gap.start, gap.end)):
                cause = _UNMETERED if meter.measures is Machine else _UNCOUNTED
                yield Doubt(cause, timeline.lifetime, timeline.account, gap, {"meter": meter.key})


def _lacks(meter: Meter, span: BilledSpan, tariff: Tariff) -> bool:
    if meter.measures is not Machine:
        return True
    return any(not tariff.is_exempt(meter, unknown) for unknown in meter.unknown_classes(span.state))


def without_history(records: Records, only_imported: Sequence[Timeline], window: Window) -> Iterator[Doubt]:
    """Exceptions for imported clusters that begin or end where all data does, and so were probably cut off."""
    cut_short = [
        own for own in only_imported if own.lifetime.start > window.start or own.lifetime.end < window.end
    ]
    if not cut_short:
        return
    since, until = window.reach
    holes = [
        hole
        for hole in records.without_any_data(since, min(until, records.now))
        if hole.seconds > window.max_gap
    ]
    for timeline in cut_short:
        lifetime, amendments = timeline.lifetime, records.in_force(timeline.lifetime.id)
        absences = union(
            Span(amendment.start_at, amendment.until) for amendment in amendments if amendment.kind == "ended"
        )
        for hole in holes:
            # Series are scraped at different moments, so their edges differ by up to one sample's reach.
            if hole.start < lifetime.start == timeline.spans[0].start <= hole.end + HOLD_SECONDS:
                edge, lacking = "begin", Span(max(hole.start, window.start), lifetime.start)
                is_stated = within(absences, lifetime.start - 1, lifetime.start)
            elif hole.start - HOLD_SECONDS <= lifetime.end == timeline.spans[-1].end < hole.end:
                edge, lacking = "end", Span(lifetime.end, min(hole.end, window.end))
                is_stated = within(absences, lifetime.end, lifetime.end + 1)
            else:
                continue
            if lacking.seconds > HOLD_SECONDS and not is_stated:
                yield Doubt(_NO_HISTORY, lifetime, timeline.account, lacking, {"edge": edge})


def not_accepted(found: Iterable[Problem], accepted: Iterable[Problem]) -> Iterator[Problem]:
    """The exceptions of a closed month whose time is not wholly covered by accepted ones."""
    times: dict[tuple[str, str | None], list[Span]] = {}
    for problem in accepted:
        times.setdefault((problem.kind, problem.id or problem.subject), []).append(_time_of(problem))
    for problem in found:
        whole = _time_of(problem)
        covered = union(times.get((problem.kind, problem.id or problem.subject), ()))
        if next(uncovered(covered, whole.start, whole.end), None):
            yield replace(problem, detail=f"{problem.detail}; this corrects a closed month")


def _time_of(problem: Problem) -> Span:
    return Span(parse_time(problem.start), parse_time(problem.end))


def missing_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"the price file has no {line.meter} rate in {charge.currency} for this usage"
    fixes = [
        f"add a {line.meter} rate with `from: {line.start}` and no `match`; `prices check` shows what lacks one"
    ]
    return of_account("no_price", charge.account, line.start, line.end, detail, *fixes)


def late_without_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"late usage is not charged: {line.period} was closed without a {line.meter} rate for it"
    fixes = [
        f"{COMMAND} ledger rerate --period {line.period} --prices FILE --account A --reason TEXT",
        f"{COMMAND} ledger amend CLUSTER --start {line.start} --end {line.end} --account A --reason TEXT",
    ]
    return of_account("late_without_price", charge.account, line.start, line.end, detail, *fixes)
