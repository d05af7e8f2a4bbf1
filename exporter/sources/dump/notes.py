"""What `dump` records beside the objects, so that reading them gives what the live cluster gave."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from exporter.fleet.store import Failure
from exporter.sources.documents import DocumentError

API_VERSION = "hypershift-exporter/v1"
CREDENTIALS = "Secret"
NO_CRD = "no_crd"


class _Note(msgspec.Struct, tag_field="kind", rename="camel", frozen=True, kw_only=True):
    api_version: str = API_VERSION


class Dump(_Note, tag=True, frozen=True):
    finished: bool
    taken_at: int
    resource_annotation: str | None  # the only one that pods have kept
    allocation_labels: tuple[str, ...] = ()  # those that workloads and Namespaces have kept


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
