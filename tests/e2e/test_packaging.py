"""The wheel holds all that the command needs, with no checkout beside it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_serves_and_audits_the_demo(tmp_path, start_exporter):
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        Path(__file__).parents[2],
    ]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("hypershift_exporter-*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, **elsewhere
        ).stdout

    assert python("-c", "import exporter; print(exporter.__file__)").startswith(str(tmp_path))
    assert "globex-web" in python("-m", "exporter", "audit", "--demo")
    assert "acme" in python("-m", "exporter", "report", "--demo")
    assert b"<svg" in start_exporter("--demo", **elsewhere).get("/clusters/acme/acme-ml")
