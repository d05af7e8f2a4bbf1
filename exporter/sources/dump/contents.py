"""What a dump holds: records, and the notes that `dump` writes beside them.

With the notes, reading the objects gives what the live cluster gave.
"""

from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

import msgspec
from attrs import Factory, define

from exporter.fleet.store import Failure
from exporter.model.kinds import HOLDER_KINDS, Kind
from exporter.sources.documents import DocumentError

NOTES_API_VERSION = "hypershift-exporter/v1"
CREDENTIALS = "Secret"
NO_CRD = "no_crd"


class _Note(msgspec.Struct, tag_field="kind", rename="camel", frozen=True, kw_only=True):
    api_version: str = NOTES_API_VERSION


class Dump(_Note, tag=True, frozen=True):
    finished: bool
    taken_at: int
    resource_annotation: str | None  # the only annotation that pods have kept
    allocation_labels: tuple[str, ...] = ()  # the labels that workloads and Namespaces have kept


class Gap(_Note, tag=True, frozen=True):
    """Why a kind was not listed."""

    of: str  # a kind's name, or CREDENTIALS for all of a guest
    reason: str  # a Failure's, or NO_CRD
    message: str = ""
    namespace: str = ""  # empty for all

    @property
    def failure(self) -> Failure:
        return Failure(self.reason, self.message)


def read_note(document: object) -> Dump | Gap:
    try:
        note: Dump | Gap = msgspec.convert(document, Dump | Gap)
    except msgspec.ValidationError as error:
        raise DocumentError(f"a note of the dump command is unreadable: {error}") from None
    return note


def write_notes(path: Path, notes: Iterable[Dump | Gap]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(notes))


@define
class Contents:
    """What a dump holds of one API server."""

    records: dict[Kind, dict[str, Any]] = Factory(dict)  # by key; a missing kind is unknown, not empty
    gaps: list[Gap] = Factory(list)
    dumps: list[Dump] = Factory(list)
    taken_at: int | None = None  # when a guest's objects were saved, if their dump tells

    def __bool__(self) -> bool:
        return bool(self.records or self.gaps or self.dumps)

    def add(self, more: "Contents") -> None:
        for kind, records in more.records.items():
            self.records.setdefault(kind, {}).update(records)
        self.gaps += more.gaps
        self.dumps += more.dumps
        self.note_time(more.taken_at)

    def note_time(self, moment: int | None) -> None:
        """Note that the objects were saved at `moment` or later."""
        self.taken_at = max(filter(None, (self.taken_at, moment)), default=None)

    def supersede(self, later: "Contents") -> None:
        """Add a later dump, and drop the gaps for the kinds that it could list."""
        listed = {CREDENTIALS, *(kind.name for kind in later.records)} if later.records else set()
        self.gaps = [gap for gap in self.gaps if gap.of not in listed or gap.namespace]
        self.add(later)
        self.taken_at = later.taken_at

    def forget_workloads(self, later: "Contents") -> None:
        """Drop the kinds that the later dump has, in each namespace where it has any workload."""
        kinds = later.records.keys() & set(HOLDER_KINDS)
        namespaces = {key.partition("/")[0] for kind in kinds for key in later.records[kind]}
        self.forget_within(namespaces, kinds)

    def forget_within(self, namespaces: Container[str], kinds: Iterable[Kind]) -> None:
        for kind in self.records.keys() & kinds:
            self.records[kind] = {
                key: record
                for key, record in self.records[kind].items()
                if key.partition("/")[0] not in namespaces
            }

    def forget(self, kinds: Iterable[Kind]) -> None:
        for kind in kinds:
            self.records.pop(kind, None)

    def gap(self, name: str, namespace: str = "") -> Gap | None:
        """The latest gap of this kind that touches the namespace. The empty namespace stands for all."""
        touching = (gap for gap in reversed(self.gaps) if not namespace or gap.namespace in ("", namespace))
        return next((gap for gap in touching if gap.of == name), None)
