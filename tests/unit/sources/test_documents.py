"""Our readers against the libraries' own, which read a file whole."""

import io
import json
from unittest import mock

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from exporter.sources.documents import DocumentError, read_documents

KEYS = st.sampled_from(["items", "kind", "<<", "1", "true"]) | st.text(max_size=4)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=50),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=15,
)
DOCUMENTS = st.lists(st.lists(VALUES, max_size=3) | st.dictionaries(KEYS, VALUES, max_size=3), max_size=3)


def parse_documents(data):
    return list(read_documents(io.BufferedReader(io.BytesIO(data)), lambda _fields: []))


def trickled(data):
    """In the smallest pieces."""
    with mock.patch("exporter.sources.documents._PIECE", 1):
        return parse_documents(data)


@given(DOCUMENTS, st.sampled_from([None, 2]), st.booleans(), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_json_is_read_alike_wherever_it_is_cut_into_pieces(documents, indent, escaped, encoding):
    text = "\n".join(json.dumps(document, indent=indent, ensure_ascii=escaped) for document in documents)
    assert trickled(text.encode(encoding)) == documents


@given(DOCUMENTS, st.booleans())
@example([["NaN", "-Infinity"]], True)
@example([[float("inf")]], True)
def test_yaml_is_read_as_pyyaml_reads_it(documents, flow):
    text = yaml.safe_dump_all(documents, default_flow_style=flow, explicit_start=True)
    assert parse_documents(text.encode()) == list(yaml.safe_load_all(text))


@pytest.mark.parametrize(
    "text",
    [
        "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}",
        "items: &all\n- &one {a: 1}\n- *one\nagain: *all",
        "--- [0x1f, 010, 1_000, 1e3, 1.5e+3, yes, ~, '', '1', !!str 1, !!int '1', !!binary YQ==, ! 1]",
        '---\n{"a": 1}\n---\n{"b": 2,}\n---\nc: 3',
    ],
)
def test_yaml_that_people_write(text):
    assert parse_documents(text.encode()) == list(yaml.safe_load_all(text))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"items": [\n' + b'{"a": 1},\n' * 50 + b'{"a": x}]}', "JSON at line 52"),
        (b'{"items": [{"a": 1}', "JSON at line 1"),
        (b'{"a": 1} b', "JSON at line 1"),
        (b"a: \xc3\xa9\xc3\xa9\xff", "not UTF-8 text"),
        (b"a: \xc3", "not UTF-8 text"),
        ('{"a": "b'.encode("utf-16")[:-1], "not UTF-16 text"),
        (b"{a: 1}", "if it is YAML, begin it with a `---` line"),
        ("kind: List\n---\n\ufeffitems: []\nkind: List".encode(), "not valid YAML at line [34]"),
        (b"a: 1\nb: *missing", "YAML at line 2"),
        (b"? [a]\n: 1", "not valid YAML"),
        (b"a: {<<: 1}", "mapping to merge"),
        (b"a: !!bool maybe", "not valid YAML"),
    ],
)
def test_a_fault_is_placed(data, cause):
    with pytest.raises(DocumentError, match=cause):
        trickled(data)
