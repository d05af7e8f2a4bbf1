"""Look at a reply before it is decoded, since a value as short as `{}` then takes a hundred times its length."""

import msgspec


class _Items(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


def has_more_values(body: bytes | bytearray, most: int) -> bool:
    return len(body) > most and body.count(b",") > most


def has_more_items(page: bytes | bytearray, most: int) -> bool:
    try:
        return len(msgspec.json.decode(page, type=_Items).items or ()) > most
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False  # The codec will say what is wrong with it.
