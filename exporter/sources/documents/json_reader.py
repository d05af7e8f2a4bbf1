"""Read JSON through a sliding window. Only the outline is walked here, and `json` decodes each value in it."""

import json
import re
from collections.abc import Iterator
from typing import IO

from exporter.sources.documents.rules import UNREPEATABLE_KEYS, DocumentError, Gather, Items, repeated_key

_WHITESPACE = re.compile(r"\s*")
# This near the window's end, a number may go on, and an error may only mean that a word or an escape is cut.
_MARGIN = 32
_PIECE = 2**18


class JsonReader:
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
            if key in fields and key in UNREPEATABLE_KEYS:
                raise repeated_key(key, self._line(self._position))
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
        """At least double what is still unread, so that a long value is decoded only a few times."""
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
