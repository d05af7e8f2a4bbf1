"""The exceptions that keep a month from closing, each with the commands that mend it."""

import shlex
from collections.abc import Iterator

from exporter.ledger.rules.invoice import Charge
from exporter.ledger.rules.report import Problem
from exporter.ledger.rules.spans import FOREVER, coalesce
from exporter.ledger.rules.timeline import Timeline, Window
from exporter.model.times import format_time

_COMMAND = "hypershift-exporter"


def cluster_problems(timeline: Timeline, window: Window) -> Iterator[Problem]:
    life = timeline.life
    subject = f"{life.namespace}/{life.name}"

    def amend(change: str, bounds: str) -> str:
        return f"{_COMMAND} ledger amend {shlex.quote(life.id)} {bounds} {change} --reason TEXT"

    for span in coalesce((span for span in timeline.spans if span.basis == "unknown"), key=lambda _: None):
        start, end = format_time(span.start), format_time(span.end)
        bounds = f"--start {start} --end {end}"
        mend = [f"{_COMMAND} import --prometheus URL {bounds}", amend("--vcpus N", bounds)]
        detail = "the bill is unknown, for longer than --max-gap or with no end yet"
        if life.end == FOREVER and timeline.recorded_until < span.end:
            last = format_time(timeline.recorded_until)
            detail = f"nothing has been recorded since {last}, and no exporter has seen the cluster go"
            mend.append(amend("--ended", f"--start {last}"))
        yield Problem("incomplete", subject, life.id, start, end, detail, mend)

    for span in timeline.contested:
        start, end = format_time(span.start), format_time(span.end)
        detail = "two unpaused HostedClusters held this ID, and only the one recorded first is billed"
        mend = [amend("--vcpus N", f"--start {start} --end {end}")]
        yield Problem("duplicate_id", subject, life.id, start, end, detail, mend)

    if (ending := life.revived_by) and ending.made_at < window.end:
        start, end = format_time(ending.start_at), format_time(ending.made_at)
        detail = f"amendment {ending.id} ended it, so it is not billed, but it has been seen since"
        mend = [amend("--ended", f"--start {start} --end {end}"), amend("--ended", f"--start {start}")]
        yield Problem("seen_after_end", subject, life.id, start, end, detail, mend)


def missing_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"the price file has no {line.meter} rate for this usage"
    mend = [f"add a {line.meter} rate with `from: {line.start}` to the price file"]
    return Problem("no_price", f"account {charge.account}", None, line.start, line.end, detail, mend)


def late_without_price(charge: Charge) -> Problem:
    line = charge.line
    detail = f"late usage is not charged: {line.period} was closed without a {line.meter} rate for it"
    mend = [
        f"{_COMMAND} ledger amend CLUSTER --start {line.start} --end {line.end} --account A --reason TEXT"
    ]
    return Problem(
        "late_without_price", f"account {charge.account}", None, line.start, line.end, detail, mend
    )
