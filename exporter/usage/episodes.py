"""Episodes: unbroken spans in which some of a cluster's Nodes ran without being billed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from attrs import frozen

from exporter.metering.meters import traits_of
from exporter.metering.states import Decision, Item, UnbilledNode
from exporter.model.spans import union, within
from exporter.usage.billed import BilledSpan
from exporter.usage.lifetime import Lifetime
from exporter.usage.query import Timeline

DEFAULT_MIN_DURATION = 300  # a new Node is unbilled for the moment in which it has no label


@frozen
class Episode:
    lifetime: Lifetime
    account: str
    decision: Decision
    spans: Sequence[BilledSpan]

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def end(self) -> int:
        return self.spans[-1].end

    def node_seconds(self, start: int, end: int) -> Counter[UnbilledNode]:
        seconds: Counter[UnbilledNode] = Counter()
        for span in within(self.spans, start, end):
            for item, amount in span.state.item_seconds(span.start, span.end):
                if isinstance(item, UnbilledNode) and item.decision == self.decision:
                    seconds[item] += amount
        return seconds

    def machine_seconds(self, start: int, end: int) -> Counter[Item]:
        """The machine-seconds that recovering this part of the episode would add to the bill."""
        seconds: Counter[Item] = Counter()
        for node, amount in self.node_seconds(start, end).items():
            seconds[node.machine] += amount
        return seconds

    @property
    def vcpu_seconds(self) -> int:
        nodes = self.node_seconds(self.start, self.end)
        return sum(node.machine.size.vcpus * seconds for node, seconds in nodes.items())


def unchecked_seconds(spans: Iterable[BilledSpan]) -> int:
    """The time in which a Node may have run unbilled without anyone seeing it."""
    return sum(span.seconds for span in spans if not span.has_view_of_nodes)


def episodes_of(timeline: Timeline) -> Iterator[Episode]:
    """The timeline's episodes. Open, recovered and waived time are separate episodes."""
    unbilled = [(span, found) for span in timeline.spans if (found := traits_of(span.state).decisions)]
    for decision in get_args(Decision) if unbilled else ():
        spans = [span for span, decisions in unbilled if decision in decisions]
        for time in union(spans):
            yield Episode(timeline.lifetime, timeline.account, decision, within(spans, time.start, time.end))
