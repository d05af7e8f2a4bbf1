"""Rewrites tests/unit/ledger/format_1 with the release that wrote format 1. It needs git history and pg_dump.

Run it from the repository's root: .venv/bin/python scripts/format_1/regenerate.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "baf2171"
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def main() -> None:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        subprocess.run(
            [sys.executable, HERE / "export.py", ROOT / "tests/unit/ledger/format_1"],
            cwd=release,
            env=os.environ | {"PYTHONPATH": release},
            check=True,
        )


if __name__ == "__main__":
    main()
