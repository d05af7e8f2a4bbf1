"""Decode a stream of bytes piece by piece, in whichever Unicode encoding it was saved."""

import codecs
from typing import IO

from exporter.sources.documents.rules import DocumentError

_PIECE_BYTES = 2**18
_MARK = "\ufeff"
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class Text:
    def __init__(self, stream: IO[bytes], errors: str = "strict") -> None:
        self._stream = stream
        start = stream.read(4)
        self._encoding = _encoding_of(start)
        self._decoder = codecs.getincrementaldecoder(self._encoding)(errors)
        self._offset = 0
        self._last_character = "\n"
        self._ahead = self._decode(start)

    def first_character(self) -> str:
        """The first that is not white space. It remains to be read."""
        while not self._ahead.strip() and len(self._ahead) < _PIECE_BYTES and (piece := self._next_piece()):
            self._ahead += piece
        return self._ahead.lstrip()[:1]

    def read(self, _size: int = -1) -> str:
        """The next piece, of any length. It is empty only at the end."""
        ahead, self._ahead = self._ahead, ""
        return ahead or self._next_piece()

    def _next_piece(self) -> str:
        while True:
            data = self._stream.read(_PIECE_BYTES)
            if (piece := self._decode(data)) or not data:
                return piece

    def _decode(self, data: bytes) -> str:
        self._offset += len(data)
        try:
            piece = self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            at = self._offset - len(error.object) + error.start
            raise DocumentError(
                f"not {self._encoding.upper()} text (at byte {at}); save it as UTF-8"
            ) from None
        # Files joined with `cat` keep a mark at the start of each.
        piece = (self._last_character + piece).replace(f"\n{_MARK}", "\n")
        self._last_character = piece[-1]
        return piece[1:]


def _encoding_of(start: bytes) -> str:
    for mark, name in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return name
    if b"\0" in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8"
