"""What each account's part of each cluster cost in machines, by a cloud's bill."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from exporter.model.spans import FOREVER, START, Span, within
from exporter.usage.cloud.comparison import TOLERANCE, Export
from exporter.usage.cloud.owners import is_on_aws
from exporter.usage.machines import machines_of
from exporter.usage.query import Timeline, timelines
from exporter.usage.records import Records

# The export must explain this much of the billed vCPU-seconds. A Node outlasts its instance by a little.
_ENOUGH = Fraction(99, 100)
_MAYBE_AWS = ("AWS", "")  # Imported time has no platform.


class MachineCost(NamedTuple):
    amount: Fraction  # of the instances that the export has, with a cost
    is_whole: bool


class _AccountSpan(Span, frozen=True, gc=False):
    account: str


def machine_costs(records: Records, export: Export, only: str | None) -> dict[tuple[str, str], MachineCost]:
    """Return the costs by cluster and account. A cluster that is not on AWS has none."""
    found: dict[tuple[str, str], MachineCost] = {}
    for cluster_id in records.clusters_of(records.viewer.scope(only)):
        parts = list(timelines(records, export.month, cluster_ids=[cluster_id]))
        platforms = {span.state.setting.platform for part in parts for span in part.spans}
        may_be_aws = "AWS" in platforms or platforms.issubset(_MAYBE_AWS)
        if parts and (may_be_aws or cluster_id in export.owners.instances):
            found |= {(cluster_id, account): cost for account, cost in _costs(records, export, parts)}
    return found


def _costs(records: Records, export: Export, parts: Sequence[Timeline]) -> Iterator[tuple[str, MachineCost]]:
    cluster_id, account_spans, covers = parts[0].lifetime.id, _account_spans(parts), export.grid.time
    amounts, explained = defaultdict[str, Fraction](Fraction), defaultdict[str, Fraction](Fraction)
    unknown = set[str]()
    for instance in export.owners.instances.get(cluster_id, ()):
        used = sum(run.used for run in instance.runs)
        for run in instance.runs if used else ():
            size = export.size_of(cluster_id, instance.instance_id, run.instance_type)
            for span in within(account_spans, run.start, run.end):
                seconds = Fraction(run.used * span.seconds, run.seconds)
                amounts[span.account] += Fraction(instance.cost or 0) * seconds / used
                explained[span.account] += seconds * (size.vcpus if size else 0)
                if instance.cost is None:
                    unknown.add(span.account)
    billed = Counter[str]()
    for cluster in machines_of(records, export.month, cluster_id=cluster_id):
        billed[cluster.account] = cluster.unnamed
        for use in cluster.uses:
            if is_on_aws(use.sighting) and use.key not in export.owners.in_bill and use.seconds > TOLERANCE:
                unknown.add(cluster.account)
            billed[cluster.account] += use.vcpu_seconds
    for part in parts:
        account = part.account
        is_covered = all(
            covers.start <= span.start and span.end <= covers.end
            for span in part.spans
            if span.state.vcpu_count or span.quality == "incomplete"
        )
        is_whole = is_covered and account not in unknown and explained[account] >= _ENOUGH * billed[account]
        yield account, MachineCost(amounts[account], is_whole)


def _account_spans(parts: Sequence[Timeline]) -> list[_AccountSpan]:
    """Which account pays when. The spans cover all time, since an instance that outlives its cluster still costs."""
    spans = sorted((span for part in parts for span in part.spans), key=START)
    edges = [-FOREVER, *(span.start for span in spans[1:]), FOREVER]
    return [_AccountSpan(edges[at], edges[at + 1], span.account) for at, span in enumerate(spans)]
