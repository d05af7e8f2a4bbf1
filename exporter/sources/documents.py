"""YAML and JSON as people save them, with limits against input that is built to explode."""

import codecs
import json
import re
from collections.abc import Iterator

import yaml

MAX_DEPTH = 100
# Values that aliases may add to a file. kubectl writes none, and hand-written files use a handful.
MAX_ALIASED_VALUES = 1_000_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WHITESPACE = re.compile(r"\s*")
_BaseLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class DocumentError(Exception):
    """The message names the place and the cause, and quotes none of the input, which may be a credential."""


class _Loader(_BaseLoader):  # type: ignore[misc,valid-type]
    """As in Kubernetes, times and a bare `=` are strings."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)


def parse_documents(data: bytes) -> list[object]:
    text = _decode_text(data)
    if text.lstrip().startswith(("{", "[")):
        try:
            return list(_json_documents(text))
        except RecursionError:
            raise DocumentError(f"nested more than {MAX_DEPTH} levels deep") from None
        except ValueError as json_error:
            try:
                return _yaml_documents(text)  # flow style, or JSON documents between `---` lines
            except DocumentError:
                raise DocumentError(f"not valid JSON: {json_error}") from None
    return _yaml_documents(text)


def _decode_text(data: bytes) -> str:
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        # Files joined with `cat` keep a mark at the start of each.
        return data.decode(encoding).removeprefix("\ufeff").replace("\n\ufeff", "\n")
    except UnicodeDecodeError as error:
        raise DocumentError(
            f"not {encoding.upper()} text (at byte {error.start}); save it as UTF-8"
        ) from None


def _json_documents(text: str) -> Iterator[object]:
    decoder, position = json.JSONDecoder(), 0
    while (gap := _WHITESPACE.match(text, position)) and gap.end() < len(text):
        document, position = decoder.raw_decode(text, gap.end())
        yield document


def _yaml_documents(text: str) -> list[object]:
    try:
        _check_shape(text)
        return list(yaml.load_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise DocumentError(f"not valid YAML at line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, LookupError, RecursionError):
        raise DocumentError(
            "not valid YAML: it holds a character or a value that YAML does not allow"
        ) from None


class _Collection:
    """A mapping or sequence that the parser is inside of."""

    def __init__(self, anchor: str | None, is_mapping: bool, values_before: int) -> None:
        self.anchor = anchor
        self.keys: set[str] | None = set() if is_mapping else None
        self.values_before = values_before
        self.children = 0


def _check_shape(text: str) -> None:
    """Walk the parser's events, which takes no recursion: libyaml's composer would crash on deep input."""
    stack: list[_Collection] = []
    sizes: dict[str | None, int] = {}
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = stack.pop()
            sizes[closed.anchor] = values - closed.values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        if stack:
            _count_child(stack[-1], event)
        values += 1
        if isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, 0)
            values, aliased = values + size, aliased + size
            if aliased > MAX_ALIASED_VALUES or any(event.anchor == outer.anchor for outer in stack):
                raise DocumentError(f"its YAML aliases expand to more than {MAX_ALIASED_VALUES} values")
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(event.anchor, isinstance(event, yaml.MappingStartEvent), values))
            if len(stack) > MAX_DEPTH:
                raise DocumentError(f"nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.ScalarEvent) and event.anchor:
            sizes[event.anchor] = len(event.value) // 64  # a long string weighs as much as many values


def _count_child(parent: _Collection, event: yaml.NodeEvent) -> None:
    """A repeated key would silently drop a value, as when two dumps are appended with no `---` between."""
    parent.children += 1
    if parent.keys is not None and parent.children % 2 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys and event.value in ("apiVersion", "kind", "items", "spec", "status"):
            line = event.start_mark.line + 1 if event.start_mark else "?"
            raise DocumentError(
                f"line {line} repeats the key {event.value!r}; put a `---` line between documents"
            )
        parent.keys.add(event.value)
