"""`report --split`: a file for each account."""

import hashlib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from urllib.parse import quote

from exporter.errors import InputError
from exporter.render.documents import Documents

_SUFFIXES = {"table": "txt", "focus": "focus.csv"}
_LONGEST_NAME = 120


def write_each(documents: Documents, folder: Path, prefix: str, output_format: str) -> list[Path]:
    """A file appears whole or not at all, and replaces one of the same name."""
    suffix, written = _SUFFIXES.get(output_format, output_format), []
    try:
        for account, name in file_names(documents.accounts).items():
            text = documents.text(account)
            folder.mkdir(parents=True, exist_ok=True)
            path, draft = folder / f"{prefix}-{name}.{suffix}", folder / f".{prefix}-{name}.draft"
            try:
                draft.write_bytes(text.encode())
                written.append(draft.replace(path))
            finally:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write into {folder}: {error.strerror}; {len(written)} files were written"
        ) from None
    return written


def file_names(accounts: Collection[str]) -> dict[str, str]:
    """Names that stay in the folder, and differ also on a file system that ignores case."""
    names = {account: quote(account, safe="")[:_LONGEST_NAME] for account in accounts}
    alike = Counter(name.lower() for name in names.values())
    return {
        account: name
        if alike[name.lower()] == 1
        else f"{name}-{hashlib.sha256(account.encode()).hexdigest()[:8]}"
        for account, name in names.items()
    }
