"""All that the node needs from the network. It is fetched first, because the sandbox has none."""

import asyncio
import os
import shutil
import subprocess
import tomllib

from tests.support.alerts.rules import ROOT
from tests.support.programs import cached, fetch, install, unpack_debian
from tests.support.releases import COMMITS, LATEST

RELEASED = COMMITS[LATEST]
_DEBIAN_PACKAGES = ("buildah", "busybox-static", "containerd", "debootstrap", "iproute2", "runc")
_BASE_SUITE, _BASE_PYTHON = "bookworm", "python=3.11"  # those of the Dockerfile's own BASE


def _run(*arguments, **options):
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, **options).stdout


def tools():
    return cached("node/tools", _DEBIAN_PACKAGES, lambda folder: unpack_debian(_DEBIAN_PACKAGES, folder))


def tool(name):
    return next(
        path for folder in ("usr/bin", "usr/sbin", "bin") if (path := tools() / folder / name).exists()
    )


def environment():
    """In it the unpacked tools find each other, and a folder that the sandbox lets them write to."""
    return {"PATH": f"{tools()}/usr/bin:{tools()}/usr/sbin:/usr/sbin:/usr/bin", "TMPDIR": "/var/lib"}


def run_tool(name, *arguments, **variables):
    command = [tool(name), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=environment() | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def base_files():
    """Stands in for the official Python image, and like it is Debian with a Python in /usr/local."""

    def bootstrap(folder):
        _run(
            # debootstrap mounts and starts things in its folder, and they end with these namespaces.
            *("unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"),
            *(tool("debootstrap"), "--variant=minbase", _BASE_SUITE, folder),
            env=os.environ | {"DEBOOTSTRAP_DIR": str(tools() / "usr/share/debootstrap")},
        )
        for unneeded in (
            "var/cache/apt",
            "var/lib/apt/lists",
            "usr/share/doc",
            "usr/share/locale",
            "usr/local",
        ):
            shutil.rmtree(folder / unneeded)
        python = (_BASE_PYTHON, "pip")
        asyncio.run(install(folder / "usr/local", python, alternative_target_prefix="/usr/local"))
        for bytecode in list((folder / "usr/local").rglob("__pycache__")):
            shutil.rmtree(bytecode)

    return cached("node/base", (_BASE_SUITE, _BASE_PYTHON), bootstrap)


def released_source():
    def export(folder):
        _run("tar", "--extract", "--directory", folder, input=_run("git", "archive", RELEASED, cwd=ROOT))

    return cached("node/release", RELEASED, export)


def wheels(source):
    """What pip asks for while the Dockerfile in `source` is built."""
    pinned = source / "requirements/runtime.txt"
    backend = tomllib.loads((source / "pyproject.toml").read_text())["build-system"]["requires"]

    def download(folder):
        # The base's own Python decides which markers hold and which wheels fit.
        pip = (base_files() / "usr/local/bin/python", "-IB", "-m", "pip", "download", "--only-binary=:all:")
        _run(*pip, "--dest", folder, "--no-deps", "--requirement", pinned)
        _run(*pip, "--dest", folder, *backend)

    return cached("node/wheels", (_BASE_PYTHON, pinned.read_text(), backend), download)


def fetch_all():
    fetch()
    for source in (ROOT, released_source()):
        wheels(source)
