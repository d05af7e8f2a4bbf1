"""The released versions, to run beside the working tree. It needs a clone with their commits."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Oldest first. No other file names these commits.
COMMITS = {
    "0.1.0": "baf2171",  # ledger format 1
    "0.2.0": "71fa219",  # ledger format 2
}
*_, LATEST = COMMITS
_ROOT = Path(__file__).parents[2]


@functools.cache
def _scratch():
    """Not made on import: the node's sandbox imports this, and then may no longer remove it."""
    return tempfile.TemporaryDirectory(prefix="releases-")


@functools.cache
def tree_of(version):
    archive = subprocess.run(
        ["git", "archive", COMMITS[version]], cwd=_ROOT, check=True, stdout=subprocess.PIPE
    )
    (folder := Path(_scratch().name, version)).mkdir()
    subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
    return folder


def in_tree_of(version):
    """Options for `subprocess` with which Python imports that version, and today's libraries."""
    return {"cwd": tree_of(version), "env": os.environ | {"PYTHONPATH": str(tree_of(version))}}


def run_python(version, *arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, **in_tree_of(version))
