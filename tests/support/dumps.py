"""Write a dump's files, and read bills from them in this process."""

import time

import yaml

from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.sources.dump.load import load_dumps
from tests.support.fleets import SIZES


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump_all(content) if isinstance(content, list) else content
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def bills(*paths, **settings):
    fleet = Fleet(Settings(**settings), SIZES, lambda: None)
    load_dumps(fleet, paths)
    return {billed.cluster.name: billed.bill for billed in fleet.billed(time.monotonic())}
