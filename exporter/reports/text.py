"""Tables, JSON and CSV as text. Users' text is escaped, so that no terminal or spreadsheet runs it."""

import csv
import functools
import io
import json
import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal

import msgspec

_FORMULA_STARTS = ("=", "+", "-", "@")
# Narrower than what `printable` spells out: a CSV or a page needs a name's no-break space as it is.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_TO_ESCAPE = re.compile(r"[^\x00-\x7e]+")
_COLUMN_GAP = "   "
_MOST_TEXTS_KEPT = 1000


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def without_controls(text: str) -> str:
    return _CONTROL.sub(lambda control: printable(control[0]), text)


def lines(*texts: str) -> str:
    return "".join(f"{printable(text)}\n" for text in texts)


def first_few(names: Sequence[str], most: int) -> str:
    """Like `a, b and 3 more`."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def upfirst(text: str) -> str:
    return text if text.startswith("vCPU") else text[:1].upper() + text[1:]


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Collection[str] = (),
    width: int | None = None,
) -> str:
    """`right` names the columns to align right. A None cell is unknown and shows as `?`."""
    columns = [_measured(column) for column in zip(headers, *rows, strict=True)]
    widths, sides = [max(sizes) for _, sizes in columns], [header in right for header in headers]
    total = sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1)
    if width is not None and total > width:
        return _folded(list(zip(*(cells for cells, _ in columns), strict=True)), sides, width)
    padded = (
        [" " * (most - size) + cell for cell, size in zip(*column, strict=True)]
        if is_right
        else [cell + " " * (most - size) for cell, size in zip(*column, strict=True)]
        for column, most, is_right in zip(columns, widths, sides, strict=True)
    )
    heading, *body = map(str.rstrip, map(_COLUMN_GAP.join, zip(*padded, strict=True)))
    return "\n".join([heading, "─" * total, *body, ""])


def _measured(column: Sequence[object]) -> tuple[list[str], list[int]]:
    """The cells as they are printed, and the width of each in a terminal."""
    from rich.cells import cell_len  # It is imported here, so that `serve` does not load it.

    cells = ["?" if cell is None else str(cell) for cell in column]
    if (whole := "".join(cells)).isascii() and whole.isprintable():
        return cells, list(map(len, cells))
    cells = list(map(printable, cells))
    return cells, list(map(cell_len, cells))


def _folded(cells: Sequence[Sequence[str]], right: Sequence[bool], width: int) -> str:
    """rich takes a millisecond for each row, so it is used only where a table must be made narrower."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    narrow = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header, is_right in zip(cells[0], right, strict=True):
        # Folded, never cut: half a figure would look like a whole one.
        narrow.add_column(Text(header), justify="right" if is_right else "left", overflow="fold")
    for row in cells[1:]:
        narrow.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=width, color_system=None, force_terminal=False).print(narrow)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def json_text(document: object) -> str:
    # The standard library escapes all that is not ASCII, but is ten times slower when it also indents.
    try:
        return msgspec.json.format(json.dumps(document), indent=2) + "\n"
    except msgspec.DecodeError:  # msgspec refuses half of a surrogate pair.
        return json.dumps(document, indent=2) + "\n"


def struct_text(document: msgspec.Struct) -> str:
    """The same text as `json_text`, made much faster. The struct must hold no float."""
    text = msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"
    if text.isascii() and "\x7f" not in text:
        return text
    return _TO_ESCAPE.sub(lambda found: json.dumps(found[0])[1:-1], text)


def csv_text(headers: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Pass figures as numbers: a string that a spreadsheet would run as a formula gets a leading quote."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, headers))
    as_text = functools.lru_cache(_MOST_TEXTS_KEPT)(_as_text)  # Most cells repeat.
    writer.writerows(
        [
            # This form of a number never has an exponent.
            as_text(cell) if isinstance(cell, str) else f"{cell:f}" if isinstance(cell, Decimal) else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def _as_text(cell: str) -> str:
    text = without_controls(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def for_terminal(stored: str) -> str:
    """Spell out the control characters in a closed month's stored text, but keep its line breaks."""
    return _CONTROL.sub(lambda control: control[0] if control[0] in "\r\n" else printable(control[0]), stored)


def money(amount: Decimal | None) -> str | None:
    return None if amount is None else f"{amount:,f}"


def number(amount: int | None, scale: int) -> int | float | None:
    """`amount / scale` for JSON or CSV, as an integer if it is whole."""
    if amount is None:
        return None
    return amount / scale if amount % scale else amount // scale
