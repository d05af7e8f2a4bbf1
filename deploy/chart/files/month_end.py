"""Close last month, and write its statements only if it is then closed.

The arguments are `close`'s options, and then `--`, a folder and formats if statements are wanted.
`close` also exits with 0 before the month is due, when `report` would write figures that can still change.
"""

import json
import subprocess
import sys
from typing import Any

COMMAND = [sys.executable, "-m", "exporter"]


def close(period: str, *options: str) -> tuple[int, dict[str, Any]]:
    command = [*COMMAND, "close", f"--period={period}", "--format=json", *options]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if not result.stdout:
        sys.exit(result.returncode or 2)
    return result.returncode, json.loads(result.stdout)


def main(arguments: list[str]) -> int:
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, statements = arguments[:end], arguments[end + 1 :]
    status, outcome = close("last", "--dry-run", *options)
    period = outcome["period"]
    if outcome["status"] == "can_close":
        # Once a later month is closed, no metric or alert shows the one that was passed over.
        if outcome["skipped"]:
            print(
                f"cannot close {period}: {outcome['skipped']} is still open; close it first", file=sys.stderr
            )
            return 1
        status, outcome = close(period, *options)
    print(json.dumps(outcome), flush=True)
    for name in statements[1:] if outcome["checksum"] else ():
        command = [*COMMAND, "report", f"--period={period}", f"--format={name}", f"--split={statements[0]}"]
        status = subprocess.run(command, check=False).returncode or status
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
