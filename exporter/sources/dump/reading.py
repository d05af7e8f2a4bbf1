"""Read one dump, and decide what a fault in one of its files means for the whole."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from io import BufferedReader

import structlog

from exporter.errors import InputError
from exporter.model.kinds import Kind
from exporter.sources.decode.codec import Codec
from exporter.sources.documents import DocumentError, as_text
from exporter.sources.dump import layout
from exporter.sources.dump.contents import NOTES_API_VERSION, Contents
from exporter.sources.dump.files import DumpFile
from exporter.sources.dump.objects import ObjectReader, kind_named_like

log = structlog.get_logger()

_MAX_LINE = 2**20
_FIELD = re.compile(r"""(?<![\w./:-])["']?(apiVersion|kind|metadata|spec)["']?\s*:\s*["']?([^\s"',}]*)""")
_KIND_NAME = re.compile(r"[A-Z][A-Za-z0-9]{1,62}")
_PLACEHOLDER = re.compile(r"redact|remove|hidden|mask|x{3}", re.IGNORECASE)
_MARGIN = re.compile(r"[ \t]*(?:- +)*")
_OPENS_A_BLOCK = re.compile(r"""["']?(?!items\b)[\w./-]+["']?:\s*(?:[{\[]|[|>][-+0-9]*)?\s*""")


class DumpReader:
    def __init__(self, decoders: Mapping[Kind, Codec]) -> None:
        self.management = Contents()
        self.guests: dict[str, Contents] = {}  # by folder
        self.broken: list[str] = []  # each file that was passed over, with its fault
        self._decoders = decoders

    def read(self, file: DumpFile) -> None:
        resource = layout.resource_at(file.parts)
        expected = resource.kind if resource and resource.kind in self._decoders else None
        objects = ObjectReader(self._decoders, expected)
        try:
            objects.read(file)
            if expected and not objects.identified:
                raise DocumentError(f"it should hold {expected.plural}, but is empty or redacted")
        except DocumentError as error:
            if objects.contents or _could_hold_ours(file, resource, self._decoders):
                raise InputError(f"{file.name}: {error}") from None
            log.warning("passing over a broken file of other kinds", file=file.name, problem=str(error))
            self.broken.append(f"{file.name}: {error}")
            return
        if objects.unidentified:
            log.warning("passing over what has no kind", file=file.name, such_as=objects.unidentified)
        elif not (objects.identified or resource):
            log.warning("passing over an empty file", file=file.name)
        if objects.contents:
            folder = layout.guest_folder_in(file.parts)
            (self.guests.setdefault(folder, Contents()) if folder else self.management).add(objects.contents)


def _could_hold_ours(file: DumpFile, resource: layout.Resource | None, ours: Collection[Kind]) -> bool:
    """Judge a file that cannot be parsed. In doubt, it could.

    It cannot if each of its objects still shows a kind, none of them is ours, and no List is left open.
    """
    if resource:
        return resource.kind in ours
    if (content := file.read_again()) is None:
        return True
    fields: Counter[str] = Counter()
    last_kind, foreign, has_list = "", False, False
    for line in _outermost_lines(content):
        if len(line) > _MAX_LINE:
            return True
        for field, value in _FIELD.findall(line):
            fields[field] += 1
            if value == NOTES_API_VERSION or (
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


def _outermost_lines(content: BufferedReader) -> Iterator[str]:
    """Leave out what is indented below an object's own fields, where `kind` names an owner or a target."""
    block_column: int | None = None
    for line in iter(partial(as_text(content, "replace").readline, _MAX_LINE + 1), ""):
        column = margin.end() if (margin := _MARGIN.match(line)) else 0
        is_outermost = block_column is None or column <= block_column
        if len(line) > _MAX_LINE or (is_outermost and line.strip() and not line.startswith("#", column)):
            block_column = column if _OPENS_A_BLOCK.fullmatch(line, column) else None
            yield line
