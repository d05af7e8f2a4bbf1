"""What the YAML and the JSON reader have in common."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
# Repeating one would silently drop a value, as when two dumps are appended with no `---` between.
UNREPEATABLE_KEYS = frozenset({"apiVersion", "kind", "items", "spec", "status"})


class DocumentError(Exception):
    """The message names the place and the cause, and quotes none of the input, which may be a credential."""


class Items(Protocol):
    def append(self, item: object, /) -> None: ...


# Makes what stands for a list of objects: a document that is a list, or a document's `items`, and likewise within
# each of their items. It is given the fields that came before `items`, and None for a list on its own.
Gather = Callable[[Mapping[Any, object] | None], Items]


def repeated_key(key: object, line: int) -> DocumentError:
    return DocumentError(f"line {line} repeats the key {key!r}; put a `---` line between documents")
