import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.fleet.settings import Settings
from exporter.model.clusters import Malformed, Node
from exporter.model.kinds import Kind
from exporter.sources.decode import pods
from exporter.sources.decode.codec import CrowdedError, GarbledError, codecs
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
    assert entry[1] == Node("a", 4)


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
    assert first[1] is second[1]


@pytest.mark.parametrize("cpus", [4, "four"])
def test_a_page_may_have_only_so_many_objects(cpus):
    body = json.dumps({"metadata": {}, "items": [objects.node("a", cpus)] * 3}).encode()
    assert len(CODECS[Kind.Node].page(body, 3).entries) == 3
    with pytest.raises(CrowdedError):
        CODECS[Kind.Node].page(body, 2)


def test_pods_that_differ_in_one_resource_do_not_share_a_cached_record():
    asked, given = {"requests": {"cpu": "1"}}, {"resources": {"requests": {"cpu": "2"}}}
    pod = objects.pod(
        "p",
        objects.container("app", {"cpu": "1"}),
        init=[objects.container("side", {"cpu": "1"}, sidecar=True)],
        spec={"resources": asked},
        status={"containerStatuses": [{"name": "app", **given}], **given},
    )
    more = {"requests": {"cpu": "3"}}
    changes = {
        "spec.containers": [objects.container("app", {"cpu": "3"})],
        "spec.initContainers": [objects.container("side", {"cpu": "1"})],
        "spec.resources": more,
        "spec.overhead": {"cpu": "3"},
        "status.containerStatuses": [{"name": "app", "allocatedResources": {"cpu": "3"}}],
        "status.initContainerStatuses": [{"name": "side", "resources": more}],
        "status.resources": more,
        "status.allocatedResources": {"cpu": "4"},
        "status.conditions": [{"type": "PodResizePending", "reason": "Infeasible"}],
        "metadata.annotations": {"r": '{"cpu": 3}'},
    }
    variants = [pod, *(altered(pod, path, value) for path, value in changes.items())]

    cached = [record.resources for _, record, _ in page(Kind.Pod, *variants).entries]
    assert len(set(cached)) == len(variants)
    for variant, resources in zip(variants, cached, strict=True):
        pods._resources.cache_clear()
        assert CODECS[Kind.Pod].document(variant)[1].resources == resources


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
    assert "\ud800" not in dumped[0]
    try:
        event = codec.event(json.dumps(line).encode())
    except GarbledError:
        return
    assert event.entry == dumped
    if line["type"] == "ADDED":
        assert page(Kind[example["kind"]], line["object"]).entries == [dumped]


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
