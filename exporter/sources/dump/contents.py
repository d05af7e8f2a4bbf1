"""What a dump holds of one API server."""

from typing import Any

from attrs import Factory, define

from exporter.model.kinds import Kind
from exporter.sources.dump.notes import CREDENTIALS, Dump, Gap


@define
class Contents:
    records: dict[Kind, dict[str, Any]] = Factory(
        dict
    )  # by key; a kind that is missing is unknown, not empty
    gaps: list[Gap] = Factory(list)
    dumps: list[Dump] = Factory(list)
    taken_at: int | None = None  # This is when a guest's objects were saved, if their dump says.

    def __bool__(self) -> bool:
        return bool(self.records or self.gaps or self.dumps)

    def add(self, more: "Contents") -> None:
        for kind, records in more.records.items():
            self.records.setdefault(kind, {}).update(records)
        self.gaps += more.gaps
        self.dumps += more.dumps

    def supersede(self, later: "Contents") -> None:
        """As `add`, but what the later dump could list is no longer missing."""
        listed = {CREDENTIALS, *(kind.name for kind in later.records)} if later.records else set()
        self.gaps = [gap for gap in self.gaps if gap.of not in listed or gap.namespace]
        self.add(later)
        self.taken_at = later.taken_at

    def gap(self, name: str, namespace: str = "") -> Gap | None:
        """The latest that touches the namespace. The empty one stands for all."""
        touching = (gap for gap in reversed(self.gaps) if not namespace or gap.namespace in ("", namespace))
        return next((gap for gap in touching if gap.of == name), None)
