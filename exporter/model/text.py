"""Users' text on its way into a database."""


def storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which a database refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
