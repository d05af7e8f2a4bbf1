"""Counts of what happened while reading. They outlive the clusters they happened to."""

from collections import Counter

from attrs import Factory, define


@define
class ReadCounts:
    lists: Counter[tuple[str, str]] = Factory(Counter)  # plane, kind
    events: Counter[tuple[str, str]] = Factory(Counter)
    skipped: Counter[tuple[str, str]] = Factory(Counter)
    watch_errors: Counter[tuple[str, str, str]] = Factory(Counter)  # plane, kind, reason
    bad_annotations: Counter[tuple[str]] = Factory(Counter)  # plane
    kubelet_errors: Counter[tuple[str, str]] = Factory(Counter)  # endpoint, reason
    workload_drops: Counter[tuple[str]] = Factory(Counter)  # reason
    ec2_errors: int = 0
