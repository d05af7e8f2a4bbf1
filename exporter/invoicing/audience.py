"""Which account is told of a cluster's notes and exceptions, where the cluster may change accounts."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from exporter.invoicing.report import ExceptionSpan, Note, Problem
from exporter.ledger.amendments import Amendment, in_force
from exporter.model.spans import FOREVER, Span, union, within
from exporter.model.times import format_time, parse_time
from exporter.usage.amended import apply_statements
from exporter.usage.billed import BilledSpan
from exporter.usage.life import Life
from exporter.usage.timeline import Timeline, Window


def with_parts(problem: Problem, life: Life, spans: Sequence[BilledSpan], known: Collection[str]) -> Problem:
    """Share an exception out by the accounts' time. `known` are the names that no other account may see."""
    whole = Span(parse_time(problem.start), parse_time(problem.end))
    inside = within(spans, whole.start, whole.end)
    about = inside or _nearest(spans, whole.start)
    parts = []
    for account in sorted({span.account for span in about}):
        named = _named(life, spans, account)
        subject = named.name if named.namespace != account and named.namespace in known else named.subject
        times = union(span for span in inside if span.account == account) or [whole]
        parts += [
            ExceptionSpan(account, subject, format_time(each.start), format_time(each.end)) for each in times
        ]
    return replace(problem, subject=life.named_for(about).subject, parts=tuple(parts))


def notes(timeline: Timeline, amendments: Sequence[Amendment], window: Window) -> Iterator[Note]:
    """Each goes to the accounts that are billed for its time, or else to the one that was billed last."""
    life, spans = timeline.life, timeline.spans
    for each in in_force(amendments):
        start, end = max(each.start_at, window.start), min(each.until, window.end)
        if each.note and start < end:
            about = within(spans, start, end) or _nearest(spans, start)
            for account in sorted(_written_for(each, about, amendments)):
                times = map(format_time, (start, end, each.made_at))
                yield Note(account, life.id, _named(life, spans, account).name, each.note, *times)


def _written_for(noted: Amendment, spans: Sequence[BilledSpan], amendments: Sequence[Amendment]) -> set[str]:
    """The spans' accounts, without those that got the time only by a later amendment or revocation."""
    then = [each for each in in_force([a for a in amendments if a.id <= noted.id]) if each.account]
    now = [each for each in in_force(amendments) if each.account]
    if then == now:
        return {span.account for span in spans}

    def as_recorded(span: BilledSpan) -> BilledSpan:
        is_moved = any(each.id in span.amendments for each in now)
        return replace(span, account=span.state.setting.account) if is_moved else span

    return {
        span.account
        for span in spans
        for earlier in apply_statements([as_recorded(span)], then)
        if earlier.account == span.account
    }


def _nearest(spans: Sequence[BilledSpan], moment: int) -> Sequence[BilledSpan]:
    return within(spans, -FOREVER, moment)[-1:] or spans[:1]


def _named(life: Life, spans: Sequence[BilledSpan], account: str) -> Life:
    return life.named_for([span for span in spans if span.account == account])
