"""Reads a `match`. A value that can fit nothing is refused, since the usage would quietly take another rate."""

import re
from collections.abc import Mapping, Sequence

from yaml import Node, ScalarNode, SequenceNode

from exporter.metering.meters import STORAGE, Meter
from exporter.model.machines import DIMENSIONS, LABEL_PREFIX, Machine
from exporter.rating.matching import value_fits
from exporter.rating.prices import Match
from exporter.rating.yaml_values import MistakeError, entries_of, hint, is_null, text_of

# The platforms and architectures are those of HyperShift's API, with its feature gates open.
CHOICES: Mapping[str, Sequence[str]] = {
    "component": ("nodepools", "karpenter"),
    "arch": ("amd64", "arm64", "ppc64le", "s390x"),
    "capacity_type": ("on-demand", "spot", "reserved"),
    "image_type": ("Linux", "Windows"),
    "tenancy": ("default", "dedicated", "host"),
    "platform": ("AWS", "Azure", "GCP", "IBMCloud", "PowerVS", "OpenStack", "KubeVirt", "Agent", "None"),
}
_OBJECT_NAMES = ("pool", "karpenter_pool", "storage_class")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9.*-]")
_NOT_IN_A_LABEL = re.compile(r"[^A-Za-z0-9._*-]")
_OF_OTHER_PATTERNS = re.compile(r"[?\[\]{}|^$\\;]")


def match_of(node: Node, what: str, meters: Sequence[Meter]) -> Match:
    """Parse a match, which must be able to fit something on each of the meters."""
    entries = entries_of(node, what)
    if not entries:
        raise MistakeError(node, f"{what} is empty, so it would fit everything")
    for number, (name, (key, value)) in enumerate(entries.items()):
        if name in DIMENSIONS or (name.startswith(LABEL_PREFIX) and name != LABEL_PREFIX):
            continue
        # Between braces, YAML reads `pool: a, b` as a pool a and a key b.
        if number and is_null(value):
            raise MistakeError(key, f"{name!r} follows a comma; write several values as a list, like [a, b]")
        raise MistakeError(key, f"unknown dimension {name!r}; {hint(name, (*DIMENSIONS, 'label:KEY'))}")
    match = {name: _patterns(name, value) for name, (_, value) in entries.items()}

    needed = [name for name, patterns in match.items() if "" not in patterns]
    for meter in meters:
        for name in needed:
            if not _has_dimension(meter, name):
                cause = f"{meter.key} has no {name}, so {what} would never fit it"
                fix = f"; give {meter.key} an entry of its own" if len(meters) > 1 else ""
                raise MistakeError(entries[name][0], cause + fix)
    of_pools = [name for name in needed if name == "pool" or name.startswith(LABEL_PREFIX)]
    components = {pattern.lower() for pattern in match.get("component", ())}
    of_pools += ["component nodepools"] * (components == {"nodepools"})
    of_karpenter = [name for name in needed if name == "karpenter_pool"]
    of_karpenter += ["component karpenter"] * (components == {"karpenter"})
    if of_pools and of_karpenter:
        cause = f"only a NodePool's machines have {of_pools[0]}, and only Karpenter's have {of_karpenter[0]}"
        raise MistakeError(node, f"{what} would fit nothing: {cause}")
    return match


def _has_dimension(meter: Meter, name: str) -> bool:
    if name == "storage_class":
        return meter is STORAGE
    return meter.measures is Machine or name in ("platform", "region")


def _patterns(dimension: str, node: Node) -> list[str]:
    values = node.value if isinstance(node, SequenceNode) else [node]
    if not values:
        raise MistakeError(node, f"{dimension} is an empty list, so it would fit nothing")
    return [_pattern(dimension, value) for value in values]


def _pattern(dimension: str, node: Node) -> str:
    if isinstance(node, ScalarNode) and node.value == "" and not is_null(node):
        return ""
    text = text_of(node, dimension)
    if "," in text:
        as_list = ", ".join(f'"{part.strip()}"' for part in text.split(",") if part.strip())
        raise MistakeError(node, f"{dimension} {text!r} has a comma; write a list, like [{as_list}]")
    if found := _OF_OTHER_PATTERNS.search(text):
        cause = f"{dimension} {text!r} has {found[0]!r}; only * is special, and several values are a list"
        raise MistakeError(node, cause)
    choices = CHOICES.get(dimension)
    if choices and not any(value_fits(dimension, text, choice) for choice in choices):
        raise MistakeError(node, f"unknown {dimension} {text!r}; it takes {', '.join(choices)}")
    if dimension in _OBJECT_NAMES and _NOT_IN_A_NAME.search(text):
        cause = "a name in Kubernetes has only letters, digits, - and ."
        raise MistakeError(node, f"{dimension} {text!r} would fit nothing: {cause}")
    if dimension in ("region", "instance_type") and len(text.split()) > 1:
        cause = f"{dimension} {text!r} has a space; write several values as a list, and a real space as *"
        raise MistakeError(node, cause)
    if dimension.startswith(LABEL_PREFIX) and _NOT_IN_A_LABEL.search(text):
        cause = "a label's value has only letters, digits, -, _ and ."
        raise MistakeError(node, f"{dimension} {text!r} would fit nothing: {cause}")
    return text
