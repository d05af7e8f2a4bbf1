"""The real servers and tools that tests run, fetched from conda-forge or Debian on first use."""

import asyncio
import fcntl
import functools
import getpass
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = (
    "etcd=3.4.16",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=3.19.0",
    "kubernetes-server=1.34.3",
    "openshift-cli=4.20.2",
    "postgresql=17.10",
    "prometheus=2.34.0",
)
# Each program's path, and then its packages.
_FROM_DEBIAN = {
    "chromium": ("usr/lib/chromium/chromium", "chromium", "chromium-common", "fonts-dejavu-core"),
    "promtool": ("usr/bin/promtool", "prometheus"),
    "victoria-metrics": ("usr/bin/victoria-metrics", "victoria-metrics"),
}
# An unpacked program finds neither its libraries nor any font by itself.
_LAUNCHER = """#!/bin/sh
root=$(dirname "$0")
libraries="$root/usr/lib/{machine}-linux-gnu"
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$root/lib/{machine}-linux-gnu"
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/{path}" "$@"
"""
_FONTS = """<fontconfig>
<dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>"""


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


def cached(name, inputs, fill):
    """A folder that `fill` fills once for these inputs."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                print(f"fetching {name}", flush=True)
                shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
                partial.mkdir()
                fill(partial)
                partial.rename(folder)
    return folder


def unpack_debian(packages, folder):
    """With the dependencies that this machine lacks. Installing them would need root, and start services."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for part in ("lists", "archives"):
            Path(scratch, part, "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-oDebug::NoLocking=1", f"-oAPT::Sandbox::User={getpass.getuser()}"]
        apt += [f"-oDir::State::lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        subprocess.run([*apt, "update"], check=True)
        options = ("--download-only", "--reinstall", "--no-install-recommends")
        subprocess.run([*apt, "install", *options, *packages], check=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


@functools.cache
def system_program(name):
    """The path of a program that conda-forge lacks: the one on PATH, or else Debian's."""
    if path := shutil.which(name):
        return path
    if name not in _FROM_DEBIAN or not shutil.which("apt-get"):
        raise FileNotFoundError(f"{name} is not on PATH, and cannot be fetched here; install it")
    path, *packages = _FROM_DEBIAN[name]

    def fill(folder):
        unpack_debian(packages, folder)
        (folder / "fonts.conf").write_text(_FONTS)
        (folder / name).write_text(_LAUNCHER.format(path=path, machine=platform.machine()))
        (folder / name).chmod(0o755)

    return str(cached(f"debian/{name}", (packages, _LAUNCHER, _FONTS), fill) / name)


if __name__ == "__main__":
    if packages := tuple(sys.argv[1:]):
        print(fetch(packages))
    else:
        print(fetch(), *map(system_program, _FROM_DEBIAN), sep="\n")
