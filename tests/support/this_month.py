"""What the real command says of a ledger's running month. Use it with the fixture `within_one_month`."""

import json
import time

from tests.support.processes import run_command


def ledger_says(ledger, *command):
    month = time.strftime("%Y-%m", time.gmtime())
    result = run_command(*command, "--ledger", ledger, "--period", month, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
