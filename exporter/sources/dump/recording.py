"""Save the lists that one API server gives to the live source's own feeds.

The feeds page, retry and enforce limits as they do for `audit`, so a dump knows just what `audit` would.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from exporter.fleet.store import Failure, Store
from exporter.model.kinds import Kind
from exporter.sources.dump import notes
from exporter.sources.dump.redaction import Redactor
from exporter.sources.live.api import Api, ApiError, Endpoint


class _Page(msgspec.Struct):
    items: list[dict[str, Any]] | None


class _ListFile:
    """A typed list, so that an empty one still makes its kind known. It has one object on each line."""

    def __init__(self, path: Path, kind: Kind, redactor: Redactor) -> None:
        self.path = path
        self._kind = kind
        self._redactor = redactor
        self._separator = b""

    def start(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(
            f'{{"apiVersion":"{self._kind.api_version}","kind":"{self._kind.name}List","items":['
        )
        self._separator = b"\n"

    def add_page(self, body: bytearray) -> None:
        with self.path.open("ab") as file:
            for item in msgspec.json.decode(body, type=_Page).items or ():
                file.write(self._separator + msgspec.json.encode(self._redactor.redact(item)))
                self._separator = b",\n"

    def finish(self) -> None:
        with self.path.open("ab") as file:
            file.write(b"\n]}\n")


class RecordingApi(Api):
    def __init__(self, endpoint: Endpoint, folder: Path, redactors: Mapping[Kind, Redactor]) -> None:
        super().__init__(endpoint)
        self._folder = folder
        self._redactors = redactors
        self._files: dict[tuple[str, str], _ListFile] = {}  # by the list's newest path and field selector
        self._newest_paths: dict[str, str] = {}  # by the path of any version
        self._disk_error: OSError | None = None

    def record(self, kinds: Iterable[Kind], namespace: str = "") -> None:
        """Save these lists when they are asked for. No other reply, such as a Secret, is ever saved."""
        folder = self._folder / "namespaces" / namespace if namespace else self._folder
        for kind in kinds:
            paths = kind.paths(namespace)
            self._newest_paths |= dict.fromkeys(paths, paths[0])
            self._files[_address(kind, namespace)] = _ListFile(
                folder / f"{kind.plural}.json", kind, self._redactors[kind]
            )

    async def get(self, path: str, query: Mapping[str, str] | None = None, **options: Any) -> bytearray:
        body = await super().get(path, query, **options)
        if file := self._files.get(
            (self._newest_paths.get(path, ""), (query or {}).get("fieldSelector", ""))
        ):
            try:
                if "continue" not in (query or {}):
                    file.start()
                file.add_page(body)
            except (msgspec.MsgspecError, ValueError, RecursionError):
                raise ApiError("garbled", "a reply is not a list of objects") from None
            except OSError as error:
                self._disk_error = error  # A feed would take it for the server's fault.
                raise ApiError("internal", "the dump cannot be written") from None
        return body

    def finish(self, stores: Iterable[tuple[str, Store[Any]]]) -> list[notes.Gap]:
        """Keep the files of the lists that were read to their end. Each store comes with its namespace."""
        if self._disk_error:
            raise self._disk_error
        gaps = []
        for namespace, store in stores:
            if store.confirmed_at is None and store.unused:
                continue
            if store.confirmed_at is None or store.crd_absent:
                failure = store.failure or Failure(notes.NO_CRD if store.crd_absent else "internal", "")
                gaps.append(notes.Gap(store.kind.name, failure.reason, failure.message, namespace))
            else:
                self._files.pop(_address(store.kind, namespace)).finish()
        for file in self._files.values():
            file.path.unlink(missing_ok=True)
        return gaps


def _address(kind: Kind, namespace: str) -> tuple[str, str]:
    return kind.paths(namespace)[0], kind.field_selector(namespace)
