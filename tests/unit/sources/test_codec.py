import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.fleet.settings import Settings
from exporter.model.clusters import Malformed, Node
from exporter.model.kinds import Kind
from exporter.sources.decode.codec import GarbledError, codecs
from tests.support import objects
from tests.support.fleets import altered

CODECS = codecs(Settings(resource_annotation="r", account_label="a"))
EXAMPLES = [
    objects.hosted_cluster(
        status_vcpus=4, karpenter=True, creationTimestamp="2026-01-01T00:00:00Z", labels={"a": "b"}
    ),
    objects.node_pool(),
    objects.size_config({"a": "1"}),
    objects.node("n", pool="p"),
    objects.node_claim("c", node="n"),
    objects.pod(
        "p",
        objects.container("app", {"memory": "1"}),
        metadata=objects.of_deployment("d") | {"annotations": {"r": "{}"}},
        status={"containerStatuses": [objects.oom_status("app", "2026-01-01T00:00:00Z")]},
    ),
    objects.volume_claim("v", "1"),
    objects.service("s", ips=["192.0.2.1"]),
    objects.job("j", metadata=objects.owned_by("CronJob", "c")),
]


def page(kind, *items):
    return CODECS[kind].page(json.dumps({"metadata": {"resourceVersion": "7"}, "items": items}).encode())


def test_one_bad_object_spoils_no_other():
    entries = page(Kind.Node, objects.node("a"), objects.node("b", "four"), 7, objects.node("c")).entries
    assert [(key, type(record)) for key, record, _ in entries] == [
        ("a", Node),
        ("b", Malformed),
        ("", Malformed),
        ("c", Node),
    ]


def test_null_is_absent():
    [entry] = page(
        Kind.Node, altered(altered(objects.node("a"), "metadata.labels", None), "spec", None)
    ).entries
    assert entry.record == Node("a", 4)


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"{}", b'{"kind":"Status","metadata":{}}', b'{"metadata":{},"items":[{']
)
def test_a_reply_that_is_no_list_is_not_an_empty_one(body):
    with pytest.raises(GarbledError):
        CODECS[Kind.Node].page(body)


def test_replicas_share_one_record():
    first, second = page(
        Kind.Pod, *(objects.pod(name, metadata=objects.of_deployment("d")) for name in "ab")
    ).entries
    assert first.record is second.record


def places(value):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield value, key
        yield from places(child)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("\ud800")
junk = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=1500)
@given(st.sampled_from(EXAMPLES), st.data(), junk)
def test_any_value_in_any_field_gives_a_record_or_a_garbled_line(example, data, value):
    codec, line = CODECS[Kind[example["kind"]]], json.loads(json.dumps({"type": "ADDED", "object": example}))
    parent, key = data.draw(st.sampled_from(list(places(line))))
    parent[key] = value
    dumped = codec.document(line["object"])
    assert "\ud800" not in dumped.key
    try:
        event = codec.event(json.dumps(line).encode())
    except GarbledError:
        return
    assert event.entry == dumped


@settings(max_examples=500)
@given(st.integers(0, 600), st.integers(0, 40), st.binary(max_size=6))
def test_a_corrupted_line_gives_an_event_or_is_garbled(start, length, noise):
    line = json.dumps({"type": "ADDED", "object": EXAMPLES[5]}).encode()
    try:
        event = CODECS[Kind.Pod].event(line[:start] + noise + line[start + length :])
    except GarbledError:
        return
    assert event.type == "ADDED"


def test_endless_nesting_is_garbled():
    with pytest.raises(GarbledError):
        CODECS[Kind.Pod].event(b'{"type":"ADDED","object":' + b"[" * 200_000 + b"]" * 200_000 + b"}")
