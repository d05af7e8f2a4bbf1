"""Judge whether a file that cannot be parsed could hold a kind that we read. In doubt, it could."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import IO

from exporter.model.kinds import Kind
from exporter.sources.documents.text import Text
from exporter.sources.dump import notes
from exporter.sources.dump.kinds import kind_named_like

_MAX_LINE = 2**20
_FIELD = re.compile(r"""(?<![\w./:-])["']?(apiVersion|kind|metadata|spec)["']?\s*:\s*["']?([^\s"',}]*)""")
_KIND_NAME = re.compile(r"[A-Z][A-Za-z0-9]{1,62}")
_PLACEHOLDER = re.compile(r"redact|remove|hidden|mask|x{3}", re.IGNORECASE)
_MARGIN = re.compile(r"[ \t]*(?:- +)*")
_OPENS_A_BLOCK = re.compile(r"""["']?(?!items\b)[\w./-]+["']?:\s*(?:[{\[]|[|>][-+0-9]*)?\s*""")


def could_hold_ours(content: IO[bytes], ours: Collection[Kind]) -> bool:
    """It cannot if each of its objects still shows a kind, none of them is ours, and no List is left open."""
    fields: Counter[str] = Counter()
    last_kind, foreign, has_list = "", False, False
    for line in _outermost_lines(content):
        if len(line) > _MAX_LINE:
            return True
        for field, value in _FIELD.findall(line):
            fields[field] += 1
            if value == notes.API_VERSION or (
                field == "kind" and value != "List" and not _is_foreign(value, ours)
            ):
                return True
            if field == "kind":
                last_kind = value
                has_list |= value == "List"
                foreign |= value != "List"
    return not foreign or fields["kind"] < max(fields.values()) or (has_list and last_kind != "List")


def _is_foreign(name: str, ours: Collection[Kind]) -> bool:
    is_a_name = _KIND_NAME.fullmatch(name) and not _PLACEHOLDER.search(name)
    return bool(is_a_name) and kind_named_like(name.removesuffix("List")) not in ours


def _outermost_lines(content: IO[bytes]) -> Iterator[str]:
    """Leave out what is indented below an object's own fields, where `kind` names an owner or a target."""
    block_column: int | None = None
    for line in _lines(Text(content, errors="replace")):
        column = margin.end() if (margin := _MARGIN.match(line)) else 0
        if not line.strip() or line[column:].startswith("#"):
            continue
        if block_column is None or column <= block_column or len(line) > _MAX_LINE:
            block_column = column if _OPENS_A_BLOCK.fullmatch(line, column) else None
            yield line


def _lines(text: Text) -> Iterator[str]:
    rest = ""
    while len(rest) <= _MAX_LINE and (piece := text.read()):
        *lines, rest = (rest + piece).split("\n")
        yield from lines
    yield rest
