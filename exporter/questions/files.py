"""Names for answers that are saved."""

import hashlib
from collections import Counter
from collections.abc import Collection
from urllib.parse import quote

_SUFFIXES = {"table": "txt", "focus": "focus.csv"}
_LONGEST_NAME = 120


def file_name(output_format: str, *parts: object) -> str:
    """Parts that are None or empty are left out."""
    return f"{'-'.join(str(part) for part in parts if part)}.{_SUFFIXES.get(output_format, output_format)}"


def safe_name(text: str | None) -> str:
    return quote(text or "", safe="")[:_LONGEST_NAME]


def file_names(accounts: Collection[str]) -> dict[str, str]:
    """Names that stay in the folder, and differ also on a file system that ignores case."""
    names = {account: safe_name(account) for account in accounts}
    alike = Counter(name.lower() for name in names.values())
    return {
        account: name
        if alike[name.lower()] == 1
        else f"{name}-{hashlib.sha256(account.encode()).hexdigest()[:8]}"
        for account, name in names.items()
    }
