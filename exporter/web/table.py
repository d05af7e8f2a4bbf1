"""A table that can be searched, filtered, sorted and paged. All of its state is in the page's address."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from attrs import frozen

from exporter.reports.options import one_of
from exporter.time_slices import TimeSlicer
from exporter.web.errors import parameter
from exporter.web.links import Links

Row = TypeVar("Row")
# One sort of very many rows would hold the event loop, so they are sorted in runs and then merged.
_RUN = 2000


@frozen
class Column(Generic[Row]):
    """Numbers sort largest first. An unknown one is None, and comes last in either direction."""

    key: str
    title: str  # A column without one has no header, but can still be sorted by.
    value: Callable[[Row], Any] | None = None  # what it sorts by
    numeric: bool = False
    newest_first: bool = False  # sorts in descending order at first, as numbers do
    unit: Callable[[Row], str] | None = None  # Numbers in different currencies are never ranked together.

    def sort_value(self, *, descending: bool) -> str:
        return f"-{self.key}" if descending else self.key


@frozen
class Filter(Generic[Row]):
    key: str
    title: str
    admits: Callable[[Row], object]
    tone: str = ""  # "bad" or "warn"


@frozen
class Table(Generic[Row]):
    """Its parameters are `q`, `show`, `sort` and `page`. A page with several tables gives each a prefix."""

    id: str
    columns: Sequence[Column[Row]]
    default_sort: str  # a column's key, after "-" for descending order
    tie: Callable[[Row], Any]  # orders the rows that are equal in the sorted column
    text: Callable[[Row], str] | None = None  # what a search looks in
    filters: Sequence[Filter[Row]] = ()
    page_size: int = 100
    prefix: str = ""

    @staticmethod
    def in_order(id: str) -> "Table[tuple[int, Any]]":
        """A table that is only paged. Its rows come from `enumerate`."""
        columns = [Column[tuple[int, Any]]("place", "", lambda row: row[0])]
        return Table(id, columns, "place", tie=lambda row: row[0], page_size=10, prefix=f"{id}_")

    async def view(self, links: Links, rows: Iterable[Row]) -> "TableView[Row]":
        query, prefix, slicer = links.query, self.prefix, TimeSlicer()
        sorts = {
            column.sort_value(descending=descending): (column, descending)
            for column in self.columns
            for descending in (False, True)
            if column.value
        }
        sort = parameter(query, f"{prefix}sort", one_of(sorts), self.default_sort)
        show = parameter(query, f"{prefix}show", one_of([choice.key for choice in self.filters]), "")
        page = parameter(query, f"{prefix}page", _page_number, 1)
        search = query.get(f"{prefix}q", "").strip()

        words, matching, counts, count = set(search.lower().split()), [], Counter[str](), 0
        exact: set[int] = set()  # the rows that match whole words, which come first in the default order
        async for row in slicer.over(rows):
            count += 1
            text = self.text(row).lower() if words and self.text else None
            if text is None or all(word in text for word in words):
                keys = ["", *(choice.key for choice in self.filters if choice.admits(row))]
                counts.update(keys)
                if show in keys:
                    matching.append(row)
                    if text and sort == self.default_sort and _has_whole(text, words):
                        exact.add(id(row))

        # Rows come and go, so a page beyond the end is no error.
        pages = max(math.ceil(len(matching) / self.page_size), 1)
        page = min(page, pages)
        first = (page - 1) * self.page_size
        ordered: list[Row] = []
        for is_exact in (True, False):
            group = [row for row in matching if (id(row) in exact) == is_exact]
            ordered += await self._sorted(group, *sorts[sort], limit=first + self.page_size - len(ordered))
        return TableView(
            self, links, ordered[first:], matching, count, counts, search, show, sort, page, pages
        )

    async def _sorted(self, rows: list[Row], column: Column[Row], descending: bool, limit: int) -> list[Row]:
        def key(row: Row) -> tuple[Any, ...]:
            value = column.value(row) if column.value else None
            if not column.numeric:
                return value, self.tie(row)
            unit = column.unit(row) if column.unit else ""
            return value is None, unit, -(value or 0) if descending else value or 0, self.tie(row)

        reverse, slicer = descending and not column.numeric, TimeSlicer()
        runs = [
            sorted(rows[start : start + _RUN], key=key, reverse=reverse)
            async for start in slicer.over(range(0, len(rows), _RUN))
        ]
        return [row async for row in slicer.over(islice(heapq.merge(*runs, key=key, reverse=reverse), limit))]


@frozen
class TableView(Generic[Row]):
    """A table as one request asks for it. The macros in table.html show it."""

    table: Table[Row]
    links: Links
    rows: Sequence[Row]  # of this page
    matching: Sequence[Row]  # of all pages, for totals
    count: int  # before the search and the filter
    counts: Mapping[str, int]  # of the rows that the search found, by filter; "" is all of them
    search: str
    show: str
    sort: str
    page: int
    pages: int

    @property
    def first(self) -> int:
        return (self.page - 1) * self.table.page_size + 1

    @property
    def is_narrowed(self) -> bool:
        return bool(self.search or self.show)

    def href(self, **changes: object) -> str:
        """The address of this table with `changes`. It is on the first page unless they name another."""
        prefix = self.table.prefix
        address = self.links.here(
            {prefix + name: value for name, value in ({"page": None} | changes).items()}
        )
        return f"{address}#{self.table.id}-top" if prefix else address

    def direction(self, column: Column[Row]) -> str | None:
        return {column.key: "ascending", f"-{column.key}": "descending"}.get(self.sort)

    def sort_href(self, column: Column[Row]) -> str:
        direction = self.direction(column)
        descending = direction == "ascending" if direction else column.numeric or column.newest_first
        sort = column.sort_value(descending=descending)
        return self.href(sort=None if sort == self.table.default_sort else sort)

    def kept_by_search(self) -> dict[str, str]:
        own = {self.table.prefix + name for name in ("q", "page")}
        return {name: value for name, value in self.links.query.items() if name not in own}


def _has_whole(text: str, words: set[str]) -> bool:
    return words <= {*text.split(), *text.replace("/", " ").split()}


def _page_number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ValueError(f"{text!r} is not a page number; they count from 1")
    return int(text)
