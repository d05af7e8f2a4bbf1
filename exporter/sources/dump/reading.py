"""Read one dump, and decide what a fault in one of its files means for the whole."""

from collections.abc import Collection, Mapping
from pathlib import Path

import structlog

from exporter.errors import InputError
from exporter.model.kinds import Kind
from exporter.sources.decode.codec import Codec
from exporter.sources.documents import DocumentError
from exporter.sources.dump import layout
from exporter.sources.dump.broken import could_hold_ours
from exporter.sources.dump.contents import Contents
from exporter.sources.dump.files import DumpFile, read_files
from exporter.sources.dump.objects import ObjectReader

log = structlog.get_logger()


class DumpReader:
    def __init__(self, decoders: Mapping[Kind, Codec]) -> None:
        self.management = Contents()
        self.guests: dict[str, Contents] = {}  # by folder
        self.broken: list[str] = []  # each file that was passed over, with its fault
        self._decoders = decoders

    def read(self, path: Path) -> None:
        read_files(path, self._read_file)

    def _read_file(self, file: DumpFile) -> None:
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
    if resource:
        return resource.kind in ours
    content = file.read_again()
    return content is None or could_hold_ours(content, ours)
