"""Tables, JSON and CSV on standard output, in which users' text stays text."""

import csv
import json
import sys
from collections.abc import Collection, Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_UNLIMITED_WIDTH = 10_000


def printable(text: str) -> str:
    """Spell out control characters, which could otherwise drive the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def print_line(text: str = "") -> None:
    print(printable(text))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()
) -> None:
    """`right` names the columns to align right. A None cell is unknown and shows as `?`."""
    from rich import box  # here, so that `serve` does not load it
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        # Folded, never cut: half a figure would look like a whole one.
        table.add_column(
            Text(printable(header)), justify="right" if header in right else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text("?" if cell is None else printable(str(cell))) for cell in row))
    on_terminal = sys.stdout.isatty()  # not FORCE_COLOR: a closed month stores its table
    console = Console(width=None if on_terminal else _UNLIMITED_WIDTH, force_terminal=on_terminal)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip())


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Pass figures as numbers: a string that a spreadsheet would run as a formula gets a leading quote."""
    writer = csv.writer(sys.stdout)
    writer.writerow(headers)
    writer.writerows([_as_text(cell) for cell in row] for row in rows)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
