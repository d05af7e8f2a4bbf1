"""Runs the commands of docs/closing-a-month.md in order, and compares what they print with the page."""

import re
import shlex
import subprocess
from pathlib import Path

from exporter.model.clusters import MachineLabels, Node, NodePool
from exporter.model.period import Period
from exporter.model.times import parse_time
from tests.support.processes import COMMAND
from tests.unit.ledger.helpers import Ledger, reading

GUIDE = (Path(__file__).parents[2] / "docs/closing-a-month.md").read_text()


def record_the_story(location):
    ledger, created_at = Ledger(str(location)), Period(2026, 10).start
    orphan = Node("ip-10-2-9-99", 16, provider_id="i-0f3c", labels=MachineLabels("default", "m5.4xlarge"))
    prod, web = ("7c1e4a52", "acme", "prod"), ("5d90b3f7", "globex", "web")
    for (id, account, name), start, end, replicas, more in (
        (prod, "10-01", "11-10", 3, []),
        (prod, "11-10", "11-14T02:00", 8, []),
        (prod, "11-14T11:00", "12-03", 8, []),
        (web, "10-01", "11-20", 2, []),
        (web, "11-20", "11-23", 2, [orphan]),
        (web, "11-23", "12-03", 2, []),
    ):
        pool = NodePool(account, "workers", name, "AWS", "m5.xlarge", replicas=replicas)
        nodes = [*(Node(f"w{number}", 4, "workers") for number in range(replicas)), *more]
        seen = reading(
            0, pools=[pool], nodes=nodes, id=id, namespace=account, name=name, created_at=created_at
        )
        ledger.write(seen, parse_time(f"2026-{start}"), parse_time(f"2026-{end}"), departed=end == "12-03")
    ledger.database.close()


def as_pattern(shown):
    """An ellipsis stands for anything, and columns may be of any width."""
    return ".*".join(re.escape(" ".join(piece.split())) for piece in shown.split("…"))


def test_each_command_prints_what_the_guide_shows(tmp_path, monkeypatch):
    record_the_story(tmp_path / "ledger.db")
    monkeypatch.setenv("HYPERSHIFT_EXPORTER_LEDGER", str(tmp_path / "ledger.db"))
    (tmp_path / "prices.yaml").write_text(re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1])
    sessions = "".join(re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL))
    steps = [step.partition("\n") for step in sessions.split("$ hypershift-exporter ")[1:]]
    assert len(steps) > 10
    for line, _, shown in steps:
        result = subprocess.run([*COMMAND, *shlex.split(line)], cwd=tmp_path, capture_output=True, text=True)
        printed = result.stdout + result.stderr
        assert re.fullmatch(as_pattern(shown), " ".join(printed.split())), f"{line}\n{printed}"
        assert result.returncode == ("cannot close" in shown)
    assert len(list((tmp_path / "statements").iterdir())) == 4
