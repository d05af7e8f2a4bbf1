"""Rewrites tests/unit/ledger/format_N with the release that wrote format N. It needs git history and pg_dump.

Run it from the repository's root: .venv/bin/python -m scripts.released.regenerate N
"""

import sys
from pathlib import Path

from tests.support.releases import COMMITS, run_python

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    number = int(sys.argv[1])
    run_python(
        list(COMMITS)[number - 1],
        HERE / "export.py",
        HERE.parents[1] / f"tests/unit/ledger/format_{number}",
    )
