"""`report --split`: a file for each account."""

from collections.abc import Callable
from pathlib import Path

from exporter.errors import InputError
from exporter.questions.files import file_names
from exporter.render.documents import Documents


def write_each(documents: Documents, folder: Path, file_name: Callable[[str], str]) -> list[Path]:
    """A file appears whole or not at all, and replaces one of the same name."""
    written = []
    try:
        for account, name in file_names(documents.accounts).items():
            text = documents.text(account)
            folder.mkdir(parents=True, exist_ok=True)
            path, draft = folder / file_name(name), folder / f".{file_name(name)}.draft"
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
