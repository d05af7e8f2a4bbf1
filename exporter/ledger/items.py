"""States as they are stored: each distinct item once, and a state as a short list of item numbers and counts."""

import hashlib
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Self

import msgspec
from sqlalchemy import Connection, bindparam, func, insert, select

from exporter.errors import CorruptError
from exporter.ledger.database import among
from exporter.ledger.schema import items
from exporter.metering.states import Item, Setting, State

_MAX_REMEMBERED = 50_000
_READ_AT_ONCE = 5000
_NUMBERED = select(items).where(items.c.id.in_(bindparam("numbers", expanding=True)))
_ITEM = msgspec.json.Decoder(Item | Setting)
_DAMAGED = "the ledger is corrupt: an interval's items are missing or changed"
_NUMBERS = msgspec.msgpack.Decoder(list[int])


def digest(document: str) -> int:
    return int.from_bytes(hashlib.sha256(document.encode()).digest()[:8], signed=True)


class ItemTable:
    """Encodes and decodes states. It remembers items, since a row of that table never changes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._numbers: dict[Item | Setting, int] = {}
        self._items: dict[int, Item | Setting] = {}
        self._encoded: dict[State, bytes] = {}

    def use(self, connection: Connection) -> Self:
        """Go on in another transaction on the same ledger."""
        self._connection = connection
        if len(self._items) > _MAX_REMEMBERED:
            self._numbers, self._items = {}, {}
        return self

    def prepare(self, states: Iterable[State]) -> None:
        """Encode a commit's states together, reusing those of the commit before."""
        earlier, wanted = self._encoded, set(states)
        self._encoded = {state: earlier[state] for state in wanted if state in earlier}
        new = wanted - self._encoded.keys()
        self._store({item for state in new for item in _items_of(state)})
        self._encoded |= {state: self.encode(state) for state in new}

    def encode(self, state: State) -> bytes:
        if encoded := self._encoded.get(state):
            return encoded
        self._store(_items_of(state))
        pairs = chain.from_iterable((self._numbers[item], count) for item, count in state.counts)
        return msgspec.msgpack.encode([self._numbers[state.setting], state.seconds, *pairs])

    def decode_all(self, encoded: Iterable[bytes]) -> dict[bytes, State]:
        return {packed: self.state(numbers) for packed, numbers in self.unpack(encoded).items()}

    def unpack(self, encoded: Iterable[bytes]) -> dict[bytes, list[int]]:
        """The numbers of each state. Their items are read now, so that `state` need not ask the database."""
        try:
            lists = {packed: _NUMBERS.decode(packed) for packed in set(encoded)}
            self._load(set(chain.from_iterable(numbers[::2] for numbers in lists.values())))
        except (msgspec.DecodeError, TypeError):
            raise CorruptError(_DAMAGED) from None
        return lists

    def state(self, numbers: list[int]) -> State:
        try:
            setting, counted = self._items[numbers[0]], map(self._items.__getitem__, numbers[2::2])
            if type(setting) is Setting and numbers[1] > 0:
                return State(setting, tuple(zip(counted, numbers[3::2], strict=True)), numbers[1])  # type: ignore[arg-type]
        except (LookupError, ValueError):
            pass
        raise CorruptError(_DAMAGED)

    def _load(self, numbers: set[int]) -> None:
        missing = [number for number in numbers if number not in self._items]
        for start in range(0, len(missing), _READ_AT_ONCE):
            rows = self._connection.execute(_NUMBERED, {"numbers": missing[start : start + _READ_AT_ONCE]})
            for number, stored_digest, document in rows.all():
                if digest(document) == stored_digest:
                    item = self._items[number] = _ITEM.decode(document)
                    self._numbers[item] = number

    def _store(self, wanted: Collection[Item | Setting]) -> None:
        documents = {item: msgspec.json.encode(item).decode() for item in wanted if item not in self._numbers}
        if not documents:
            return
        # A tenant chooses names, and so could make two digests alike. The digest only finds the candidates.
        found = select(items.c.document, items.c.id).where(
            among(items.c.digest, map(digest, documents.values()))
        )
        numbers: dict[str, int] = dict(self._connection.execute(found).all())
        # Every state has the short documents, so they get the low numbers, which take fewer bytes.
        if new := sorted((document for document in documents.values() if document not in numbers), key=len):
            last = self._connection.scalar(select(func.max(items.c.id))) or 0
            numbers |= {document: number for number, document in enumerate(new, last + 1)}
            rows = [
                {"id": numbers[document], "digest": digest(document), "document": document}
                for document in new
            ]
            self._connection.execute(insert(items), rows)
        for item, document in documents.items():
            self._numbers[item] = numbers[document]
            self._items[numbers[document]] = item


def _items_of(state: State) -> list[Item | Setting]:
    return [state.setting, *(item for item, _ in state.counts)]
