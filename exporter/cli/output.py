"""Standard output, and notes on standard error. Either may be full or closed."""

import io
import os
import select
import shutil
import sys
from typing import Any, TextIO

from exporter.reports import text
from exporter.reports.text import printable

_done: list[str] = []  # what the command has changed so far


def already_done(change: str) -> None:
    """Note a change for any later OutputError to mention, so that nobody makes the change again."""
    _done.append(change)


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_text(rendered: str) -> None:
    sys.stdout.write(rendered)


def print_stored(body: str) -> None:
    """Print a closed month as UTF-8 in every locale, so that its checksum holds."""
    sys.stdout.flush()
    sys.stdout.buffer.write((text.for_terminal(body) if sys.stdout.isatty() else body).encode())


def print_line(line: str) -> None:
    print_text(text.lines(line))


def print_note(note: str) -> None:
    sys.stdout.flush()  # If the flush fails, its error is the only line.
    print("note:", printable(note), file=sys.stderr)


class OutputError(Exception):
    """Not an OSError, which Click would turn into a silent exit with status 1."""


def guard_streams() -> None:
    """From now on a failure of standard output raises OutputError, and one of standard error is ignored."""
    sys.stdout = _guarded(sys.stdout, essential=True)
    sys.stderr = _guarded(sys.stderr, essential=False)


def _guarded(stream: TextIO | None, *, essential: bool) -> TextIO:
    """Wrap a standard stream, which is None if it was closed at the start."""
    descriptor = _Descriptor(stream.fileno() if stream else -1, essential)
    return io.TextIOWrapper(
        io.BufferedWriter(descriptor),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",  # The locale may be unable to spell a name.
        line_buffering=not essential or descriptor.isatty(),
    )


class _Descriptor(io.RawIOBase):
    """A raw stream that drops whatever follows a failure, so that the flush at exit does not fail again."""

    def __init__(self, number: int, essential: bool) -> None:
        self._number = number
        self._essential = essential
        self._failed = False

    def fileno(self) -> int:
        return self._number

    def isatty(self) -> bool:
        return os.isatty(self._number)

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        while not self._failed:
            try:
                return os.write(self._number, data)
            except BlockingIOError:  # A slow reader has made its pipe non-blocking.
                select.select([], [self._number], [])
            except OSError as error:
                if not self._essential:
                    break  # A log's disk may have room again later.
                self._failed = True
                cause = error.strerror if self._number >= 0 else "it is closed"
                raise OutputError("; ".join([f"cannot write to standard output: {cause}", *_done])) from None
        return len(data)
