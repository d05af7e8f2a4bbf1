"""Runs pytest on the newest Python, in an environment of its own with the pinned libraries.

python -m tests.newest_python PYTEST_ARGUMENT...
"""

import os
import subprocess
import sys

from tests.support.alerts.rules import ROOT
from tests.support.programs import fetch

NEWEST = "3.15"


def main():
    programs = fetch((f"python={NEWEST}", "uv"))  # uv installs the libraries in seconds.
    uv, python = programs / "uv", programs.parent / "unit-tests/bin/python"
    if not python.exists():
        subprocess.run(
            [uv, "venv", "--quiet", "--python", programs / "python", python.parents[1]], check=True
        )
    subprocess.run(
        [uv, "pip", "sync", "--quiet", "--python", python, "requirements/dev.txt"], check=True, cwd=ROOT
    )
    # uv writes no bytecode, and without any, each process that a test starts compiles the libraries again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Checkouts share the environment, so the project is not installed in it. Scripts must still find it.
    os.environ["PYTHONPATH"] = str(ROOT)
    sys.exit(subprocess.run([python, "-m", "pytest", *sys.argv[1:]], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
