"""Figures from /proc, and a scrape as Prometheus makes it."""

import compileall
import gzip
import os
import re
import time
from pathlib import Path


def compile_exporter():
    """An installed package and the image have their bytecode, while a checkout may never write any."""
    compileall.compile_dir(Path(__file__).parents[2] / "exporter", quiet=1)


def cpu_seconds(process):
    """With that of the child processes that have ended."""
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(process, field="VmHWM"):
    """VmHWM is the peak; VmRSS the present."""
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def timed_scrape(process, path="/metrics"):
    """The seconds until the last byte, and the text."""
    start = time.perf_counter()
    body = process.get(path, {"Accept-Encoding": "gzip"})
    return time.perf_counter() - start, gzip.decompress(body).decode()


def values(text, name):
    """The values of one family. A full parser would take longer than the scrape."""
    start = text.find(f"\n{name}")
    end = text.find("\n", text.rfind(f"\n{name}") + 1)
    return [float(value) for value in re.findall(rf"\n{name}(?:{{.*}})? (\S+)", text[start:end])]


def show(label, figure, remark=""):
    print(f"  {label:<58}{figure:>16}   {remark}", flush=True)
