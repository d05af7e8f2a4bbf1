"""Which accounts each OIDC group may see, by the price file."""

from collections.abc import Iterable
from pathlib import Path

from exporter.rating.price_file import parse_viewers
from exporter.service.watched_files import WatchedFiles
from exporter.web.errors import RequestError


class Viewers(WatchedFiles):
    """Reads the viewers apart from the prices, so that a mistake in a rate does not keep a removed viewer in."""

    _reloads_on_thread = True

    def __init__(self, path: Path) -> None:
        self._by_group: dict[str, set[str]] | None = None
        super().__init__("price file's viewers", path)

    def accounts_of(self, groups: Iterable[str]) -> frozenset[str]:
        if (by_group := self._by_group) is None:
            raise RequestError(503, "which accounts you may see cannot be told at the moment")
        return frozenset(account for group in groups for account in by_group.get(group, ()))

    def _load(self, content: bytes) -> None:
        by_group: dict[str, set[str]] = {}
        for account, groups in parse_viewers(content, self._paths[0]).items():
            for group in groups:
                by_group.setdefault(group, set()).add(account)
        self._by_group = by_group
