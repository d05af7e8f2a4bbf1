"""The real servers and tools that tests run, fetched from conda-forge on first use."""

import asyncio
import fcntl
import functools
import hashlib
import os
import shutil
from pathlib import Path

import pytest

PACKAGES = (
    "etcd=3.4.16",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=3.19.0",
    "kubernetes-server=1.34.3",
    "postgresql=17.10",
    "prometheus=2.34.0",
)


def cache_folder():
    # PostgreSQL refuses to run as root, and the user it runs as cannot enter root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/hypershift-exporter")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hypershift-exporter"


async def install(prefix, packages, **options):
    import rattler

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False, **options)


@functools.cache
def fetch(packages=PACKAGES):
    prefix = cache_folder() / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(install(prefix, packages))
            (prefix / "complete").touch()
    return prefix / "bin"


def program(name):
    """The path of a fetched program."""
    return str(fetch() / name)


def system_program(name):
    """The path of a program that conda-forge lacks. Without it a test is skipped, or fails in CI."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path


if __name__ == "__main__":
    print(fetch())
