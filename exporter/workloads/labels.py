"""Whose a pod or a workload is, by the chosen labels."""

import re
from collections.abc import Iterable, Sequence

from exporter.model.workloads import Holding, Labels, Pod

# Kubernetes allows no parentheses in a label's value, so no tenant can write these.
UNKNOWN = "(unknown)"
MIXED = "(mixed)"


def metric_label(key: str) -> str:
    return "label_" + re.sub(r"[^A-Za-z0-9_]", "_", key)


def label_value(key: str, own: Labels, inherited: Labels | None) -> str:
    """A label's own or inherited value, or empty. `inherited` is the Namespace's labels, or None while unknown."""
    return dict(own).get(key) or (UNKNOWN if inherited is None else dict(inherited).get(key, ""))


def workload_labels(
    keys: Sequence[str], members: Iterable[Pod | Holding], inherited: Labels | None
) -> tuple[str, ...]:
    """One value for each key. Finished pods hold nothing, so they count only where no other is left."""
    running: set[Labels] = set()
    finished: set[Labels] = set()
    for member in members:
        (finished if isinstance(member, Pod) and member.state == "finished" else running).add(member.labels)
    variants = running or finished or {()}
    return tuple(_agreed({label_value(key, own, inherited) for own in variants}) for key in keys)


def _agreed(values: set[str]) -> str:
    if len(values - {UNKNOWN}) > 1:
        return MIXED
    return UNKNOWN if UNKNOWN in values else values.pop()
