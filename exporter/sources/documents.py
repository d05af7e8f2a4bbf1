"""YAML and JSON, with limits against input that is built to explode."""

import codecs
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import IO, Any, Protocol

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

_MAX_DEPTH = 100
_TOO_DEEP = f"nested more than {_MAX_DEPTH} levels deep"
# Repeating one of these would silently drop a value, as when two dumps are joined with no `---`.
_UNREPEATABLE_KEYS = frozenset({"apiVersion", "kind", "items", "spec", "status"})
_WHITESPACE = re.compile(r"\s*")
# This near the window's end, a number may go on, and an error may only mean that a word or an escape is cut.
_MARGIN = 32
_PIECE = 2**18
# Values that aliases may add to a file. kubectl writes none, and hand-written files use a handful.
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_IN_A_VALUE = 64  # A long string weighs as much as many values.
_WORDS_REMEMBERED = 4096

_TAG = "tag:yaml.org,2002:"
# As in Kubernetes, times and a bare `=` are strings.
_STRING_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}
_COLLECTION_TAGS = {None, "!", *(_TAG + name for name in ("map", "seq", "set", "omap", "pairs"))}
_UNFINISHED = object()


class DocumentError(Exception):
    """The message names the place and the cause, and quotes none of the input, which may be a credential."""


class Items(Protocol):
    def append(self, item: object, /) -> None: ...


# Makes the collector for a list of objects: a document that is a list, a document's `items`, or either of these
# nested in an item. It gets the fields that came before `items`, or None for a bare list.
Gather = Callable[[Mapping[Any, object] | None], Items]


def _repeated_key(key: object, line: int) -> DocumentError:
    return DocumentError(f"line {line} repeats the key {key!r}; put a `---` line between documents")


def read_documents(stream: io.BufferedReader, gather: Gather) -> Iterator[object]:
    """Yield each document, with its lists of objects passed through `gather`. JSON is what begins with a bracket."""
    text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek()), newline="\n")
    try:
        start = codecs.getincrementaldecoder(text.encoding)().decode(stream.peek())
        reader = _JsonReader if start.lstrip().startswith(("{", "[")) else _YamlReader
        yield from reader(text, gather).documents()
    except UnicodeError:
        raise DocumentError(f"not {text.encoding.upper()} text; save it as UTF-8") from None
    except RecursionError:
        raise DocumentError(_TOO_DEEP) from None


def first_document(data: bytes) -> object:
    """Parse a small file as kubectl does: JSON is YAML too, and the last of a repeated key counts."""
    return next(_YamlReader(data, lambda _fields: [], unrepeatable=()).documents(), None)


class _JsonReader:
    """Reads through a sliding window. Only the outline is walked here, and `json` decodes each value in it."""

    def __init__(self, text: IO[str], gather: Gather) -> None:
        self._text = text
        self._gather = gather
        self._decoder = json.JSONDecoder(parse_constant=str)  # NaN is not JSON, and YAML reads it as text
        self._window = ""
        self._position = 0
        self._lines_passed = 0

    def documents(self) -> Iterator[object]:
        while start := self._peek():
            if start in "{[":
                yield self._outline()
            else:
                for dash in "---":
                    self._expect(dash, "another document")

    def _outline(self) -> object:
        match self._peek():
            case "[":
                return self._list(self._gather(None))
            case "{":
                return self._object()
        return self._value()

    def _list(self, items: Items) -> Items:
        for _ in self._members("]"):
            items.append(self._outline())
        return items

    def _object(self) -> dict[object, object]:
        fields: dict[object, object] = {}
        for _ in self._members("}"):
            if self._peek() != '"':
                raise self._error("Expecting a key in double quotes", self._position)
            key = self._value()
            if key in fields and key in _UNREPEATABLE_KEYS:
                raise _repeated_key(key, self._line(self._position))
            self._expect(":", "':'")
            is_list = self._peek() == "[" and key == "items"
            fields[key] = self._list(self._gather(fields)) if is_list else self._value()
        return fields

    def _members(self, closing: str) -> Iterator[None]:
        """Step over the brackets and commas, and pause before each member."""
        self._position += 1
        if self._peek() != closing:
            yield
            while self._peek() != closing:
                self._expect(",", f"',' or {closing!r}")
                yield
        self._position += 1

    def _value(self) -> object:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._window, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos + _MARGIN > len(self._window) or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._slide()):
                    raise self._error(error.msg.removesuffix(" at"), error.pos) from None
            except ValueError:
                raise self._error("A number is too long", self._position) from None
            else:
                if end + _MARGIN <= len(self._window) or not self._slide():
                    self._position = end
                    return value

    def _expect(self, character: str, what: str) -> None:
        if self._peek() != character:
            raise self._error(f"Expecting {what}", self._position)
        self._position += 1

    def _peek(self) -> str:
        """Skip white space, and return the next character. It is empty at the end."""
        while gap := _WHITESPACE.match(self._window, self._position):
            self._position = gap.end()
            if self._position < len(self._window) or not self._slide():
                break
        return self._window[self._position : self._position + 1]

    def _slide(self) -> bool:
        """Return whether more was read. The unread text at least doubles, so a long value is decoded few times."""
        unread = self._window[self._position :]
        if piece := self._text.read(max(len(unread), _PIECE)):
            self._lines_passed = self._line(self._position) - 1
            self._window, self._position = unread + piece, 0
        return bool(piece)

    def _line(self, position: int) -> int:
        return self._lines_passed + self._window.count("\n", 0, position) + 1

    def _error(self, problem: str, position: int) -> DocumentError:
        advice = "if it is YAML, begin it with a `---` line"
        return DocumentError(f"not valid JSON at line {self._line(position)}: {problem}; {advice}")


class _YamlReader:
    """Builds values straight from the parser's events.

    PyYAML's own loader first makes a node for every value of a whole document, which takes fifty times the file's
    size in memory, and libyaml's composer crashes on deep input.
    """

    def __init__(
        self, text: IO[str] | bytes, gather: Gather, unrepeatable: Collection[str] = _UNREPEATABLE_KEYS
    ) -> None:
        self._loader: Any = yaml.CSafeLoader(text)
        self._next_event: Any = self._loader.get_event
        self._gather = gather
        self._unrepeatable = unrepeatable
        self._anchors: dict[str, object] = {}
        self._aliased_values = 0
        self._words: dict[str, object] = {}  # Most unquoted scalars recur, and telling their type is slow.

    def documents(self) -> Iterator[object]:
        while True:
            try:
                event = self._next_event()
                if event is None:
                    return
                if not isinstance(event, yaml.DocumentStartEvent):
                    continue
                self._anchors.clear()
                document = self._value(self._next_event(), 1, in_outline=True)
            except UnicodeError:
                raise
            except yaml.constructor.ConstructorError as error:
                # Its message would quote a token that looks like a tag.
                raise _invalid(error.problem_mark, "found an unknown or unfitting tag") from None
            except yaml.MarkedYAMLError as error:
                raise _invalid(error.problem_mark, error.problem) from None
            except yaml.reader.ReaderError as error:
                raise DocumentError(f"not valid YAML in UTF-8: {error.reason}") from None
            except (ValueError, LookupError, TypeError, ArithmeticError):
                raise DocumentError("not valid YAML: it holds a value that YAML does not allow") from None
            yield document

    def _value(self, event: Any, depth: int, in_outline: bool = False) -> object:
        """Build the value that begins with `event`. `in_outline` says that its lists go through `gather`."""
        if type(event) is AliasEvent:
            return self._alias(event)
        if event.anchor:
            self._anchors[event.anchor] = _UNFINISHED
            in_outline = False  # An alias will need all of it.
        if type(event) is ScalarEvent:
            value = self._scalar(event)
        elif depth > _MAX_DEPTH:
            raise DocumentError(_TOO_DEEP)
        elif event.tag not in _COLLECTION_TAGS:
            raise _invalid(event.start_mark, "found an unknown tag")
        elif type(event) is MappingStartEvent:
            value = self._mapping(depth + 1, in_outline)
        else:
            value = self._sequence(self._gather(None) if in_outline else [], depth + 1, in_outline)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _sequence(self, items: Items, depth: int, in_outline: bool) -> Items:
        while type(event := self._next_event()) is not SequenceEndEvent:
            items.append(self._value(event, depth, in_outline))
        return items

    def _mapping(self, depth: int, in_outline: bool) -> dict[object, object]:
        fields: dict[object, object] = {}
        inherited: dict[object, object] = {}
        while type(key_event := self._next_event()) is not MappingEndEvent:
            key, event = self._value(key_event, depth), self._next_event()
            if key in fields and key in self._unrepeatable:
                raise _repeated_key(key, key_event.start_mark.line + 1)
            if key == "<<" and not getattr(key_event, "style", None):
                inherited |= _merged(self._value(event, depth), event)
            elif in_outline and key == "items" and _is_ordinary_sequence(event):
                fields[key] = self._sequence(self._gather(fields), depth + 1, in_outline)
            else:
                fields[key] = self._value(event, depth)
        return inherited | fields if inherited else fields

    def _scalar(self, event: Any) -> object:
        text = event.value
        if event.tag is None:
            if event.style:
                return text
            if text in self._words:
                return self._words[text]
            if text.startswith("\N{BYTE ORDER MARK}"):  # As part of a key, it would hide that field.
                raise _invalid(
                    event.start_mark, "found the byte order mark of a second file; keep the files apart"
                )
        untagged = event.tag in (None, "!")
        tag = self._loader.resolve(yaml.ScalarNode, text, event.implicit) if untagged else event.tag
        if tag in _STRING_TAGS:
            value = text
        else:
            value = self._loader.construct_document(yaml.ScalarNode(tag, text, event.start_mark))
        if event.tag is None and len(text) <= _CHARACTERS_IN_A_VALUE:
            if len(self._words) >= _WORDS_REMEMBERED:
                self._words.clear()
            self._words[text] = value
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise _invalid(event.start_mark, "found an undefined alias")
        pending = [self._anchors[event.anchor]]
        while pending:
            value = pending.pop()
            self._aliased_values += 1
            if isinstance(value, str | bytes):
                self._aliased_values += len(value) // _CHARACTERS_IN_A_VALUE
            elif isinstance(value, dict):
                pending += [*value, *value.values()]
            elif isinstance(value, list):
                pending += value
            if value is _UNFINISHED or self._aliased_values > MAX_ALIASED_VALUES:
                raise DocumentError(f"its YAML aliases expand to more than {MAX_ALIASED_VALUES} values")
        return self._anchors[event.anchor]


def _is_ordinary_sequence(event: Any) -> bool:
    return type(event) is yaml.SequenceStartEvent and not (event.anchor or event.tag)


def _merged(value: object, event: Any) -> dict[object, object]:
    """The fields that `<<` brings in. Of several mappings, the first wins."""
    fields: dict[object, object] = {}
    for mapping in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(mapping, dict):
            raise _invalid(event.start_mark, "expected a mapping to merge")
        fields |= mapping
    return fields


def _invalid(mark: Any, problem: str | None) -> DocumentError:
    return DocumentError(f"not valid YAML at line {mark.line + 1 if mark else '?'}: {problem}")
