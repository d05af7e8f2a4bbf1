"""Standard output, and notes on standard error."""

import shutil
import sys
from collections.abc import Iterable, Sequence

from exporter.cli import streams
from exporter.reports import text
from exporter.reports.text import printable


def already_done(deed: str) -> None:
    """Should printing fail from here on, its error adds this, so that nobody repeats a change that was made."""
    streams.deeds.append(deed)


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_text(rendered: str) -> None:
    sys.stdout.write(rendered)


def print_stored(body: str) -> None:
    """A closed month has the same bytes in every locale, so that its checksum holds."""
    sys.stdout.flush()
    sys.stdout.buffer.write((text.for_terminal(body) if sys.stdout.isatty() else body).encode())


def print_line(line: str = "") -> None:
    print_text(text.lines(line))


def print_json(document: object) -> None:
    print_text(text.json_text(document))


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print_text(text.csv_text(headers, rows))


def print_note(note: str) -> None:
    sys.stdout.flush()  # If the flush fails, its error is the only line.
    print("note:", printable(note), file=sys.stderr)
