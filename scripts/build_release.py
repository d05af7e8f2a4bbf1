"""Builds the wheel and the chart of a release into dist/. Run it as `make dist TAG=vX.Y.Z`."""

import subprocess
import sys
from pathlib import Path

import yaml

from exporter import __version__
from tests.support.programs import program

CHART = Path("deploy/chart")


def check(tag: str) -> None:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    versions = {
        "the version in exporter/__init__.py": __version__,
        "the chart's version": chart["version"],
        "the chart's appVersion": chart["appVersion"],
    }
    for what, version in versions.items():
        if tag != f"v{version}":
            sys.exit(f"the tag is {tag!r}, but {what} is {version}, which needs the tag v{version}")


if __name__ == "__main__":
    check(sys.argv[1])
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], check=True)
    subprocess.run([program("helm"), "package", CHART, "--destination=dist"], check=True)
