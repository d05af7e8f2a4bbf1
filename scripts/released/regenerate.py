"""Rewrites tests/unit/ledger/format_N with the release that wrote format N. It needs git history and pg_dump.

Run it from the repository's root: .venv/bin/python scripts/released/regenerate.py N
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASES = {"1": "baf2171", "2": "71fa219"}
HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def main(number: str) -> None:
    archive = subprocess.run(
        ["git", "archive", RELEASES[number]], cwd=ROOT, check=True, stdout=subprocess.PIPE
    ).stdout
    with tempfile.TemporaryDirectory() as release:
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        subprocess.run(
            [sys.executable, HERE / "export.py", ROOT / f"tests/unit/ledger/format_{number}"],
            cwd=release,
            env=os.environ | {"PYTHONPATH": release},
            check=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
