"""Build values straight from the YAML parser's events.

PyYAML's own loader first makes a node for every value of a whole document, which takes fifty times the file's size
in memory, and libyaml's composer crashes on deep input.
"""

from collections.abc import Collection, Iterator
from typing import IO, Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from exporter.sources.documents.rules import (
    MAX_DEPTH,
    TOO_DEEP,
    UNREPEATABLE_KEYS,
    DocumentError,
    Gather,
    Items,
    repeated_key,
)

# Values that aliases may add to a file. kubectl writes none, and hand-written files use a handful.
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_IN_A_VALUE = 64  # A long string weighs as much as many values.
_WORDS_REMEMBERED = 4096

_TAG = "tag:yaml.org,2002:"
# As in Kubernetes, times and a bare `=` are strings.
_STRING_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "merge")}
_COLLECTION_TAGS = {None, "!", *(_TAG + name for name in ("map", "seq", "set", "omap", "pairs"))}
_UNFINISHED = object()


class YamlReader:
    def __init__(
        self, text: IO[str] | bytes, gather: Gather, unrepeatable: Collection[str] = UNREPEATABLE_KEYS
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
            except (
                yaml.constructor.ConstructorError
            ) as error:  # It would quote a token that looks like a tag.
                raise _invalid(error.problem_mark, "found an unknown or unfitting tag") from None
            except yaml.MarkedYAMLError as error:
                raise _invalid(error.problem_mark, error.problem) from None
            except yaml.reader.ReaderError as error:
                raise DocumentError(f"not valid YAML in UTF-8: {error.reason}") from None
            except (ValueError, LookupError, TypeError, ArithmeticError):
                raise DocumentError("not valid YAML: it holds a value that YAML does not allow") from None
            yield document

    def _value(self, event: Any, depth: int, in_outline: bool = False) -> object:
        """The outline is the part of a document whose lists are gathered."""
        if type(event) is AliasEvent:
            return self._alias(event)
        if event.anchor:
            self._anchors[event.anchor] = _UNFINISHED
            in_outline = False  # An alias will need all of it.
        if type(event) is ScalarEvent:
            value = self._scalar(event)
        elif depth > MAX_DEPTH:
            raise DocumentError(TOO_DEEP)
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
                raise repeated_key(key, key_event.start_mark.line + 1)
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
