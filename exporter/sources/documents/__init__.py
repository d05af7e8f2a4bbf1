"""YAML and JSON, with limits against input that is built to explode."""

import io
import json
from collections.abc import Iterator

from exporter.sources.documents.json_reader import JsonReader
from exporter.sources.documents.rules import TOO_DEEP, DocumentError, Gather
from exporter.sources.documents.yaml_reader import YamlReader

__all__ = ["DocumentError", "as_text", "first_document", "read_documents"]


def as_text(stream: io.BufferedReader, errors: str = "strict") -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek()), errors, newline="\n")


def read_documents(stream: io.BufferedReader, gather: Gather) -> Iterator[object]:
    """Yield each document, with its lists of objects passed through `gather`. JSON is what begins with a bracket."""
    text = as_text(stream)
    start = stream.peek().decode(text.encoding, "ignore")  # It may end in the middle of a character.
    reader = JsonReader if start.lstrip().startswith(("{", "[")) else YamlReader
    try:
        yield from reader(text, gather).documents()
    except UnicodeError:
        raise DocumentError(f"not {text.encoding.upper()} text; save it as UTF-8") from None
    except RecursionError:
        raise DocumentError(TOO_DEEP) from None


def first_document(data: bytes) -> object:
    """Parse a small file as kubectl does: JSON is YAML too, and the last of a repeated key counts."""
    return next(YamlReader(data, lambda _fields: [], unrepeatable=()).documents(), None)
