"""YAML and JSON as people save them, with limits against input that is built to explode."""

import io
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO

from exporter.sources.documents.json_reader import JsonReader, NotJsonError
from exporter.sources.documents.rules import TOO_DEEP, DocumentError, Gather
from exporter.sources.documents.text import Text
from exporter.sources.documents.yaml_reader import YamlReader

__all__ = ["DocumentError", "parse_documents", "read_documents"]


def parse_documents(data: bytes) -> list[object]:
    return list(read_documents(io.BytesIO(data), lambda: io.BytesIO(data), lambda _fields: []))


def read_documents(
    stream: IO[bytes], read_again: Callable[[], IO[bytes] | None], gather: Gather
) -> Iterator[object]:
    """Yield each document, with its lists of objects passed through `gather`.

    What starts as JSON may turn out to be YAML. It is then read again, and `gather` sees some items twice.
    """
    text = Text(stream)
    if not text.first_character().startswith(("{", "[")):
        yield from YamlReader(text, gather).documents()
        return
    finished = 0
    try:
        for document in JsonReader(text, gather).documents():
            yield document
            finished += 1
    except RecursionError:
        raise DocumentError(TOO_DEEP) from None
    except NotJsonError as json_error:
        if (again := read_again()) is None:
            raise
        try:
            yield from islice(YamlReader(Text(again), gather).documents(), finished, None)
        except DocumentError:
            raise json_error from None
