"""Checks the FOCUS export with the FinOps Foundation's validator, and that the check can fail.

python -m tests.focus.check VALIDATOR_VENV
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from exporter.ledger.demo import sample_fleet, seed_history
from exporter.ledger.price_file import EXAMPLE
from exporter.ledger.rules.period import Period
from exporter.model.times import format_time
from tests.support.processes import run_command

APPLICABLE = "ACCOUNT_NAMING,USAGE_MEASUREMENT,UNIT_PRICING,PUBLIC_PRICE_LIST,NEGOTIATED_PRICING"
# "Null without an invoice" and "not null with one". The validator cannot tell which applies, so it tests
# both and one always fails. Their parent rule, which needs either, is checked like any other.
EITHER_OR = {"InvoiceId-C-004-C", "InvoiceId-C-005-C"}


def command(*arguments):
    result = run_command(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def exports(folder):
    """A closed month, and an open one with corrections both ways."""
    ledger = ("--ledger", folder / "ledger.db")
    month = Period.containing(time.time())
    closed = month.previous
    seed_history(str(ledger[1]), sample_fleet(time.time()))
    command("close", "--period", closed, "--prices", EXAMPLE, *ledger)
    day = ("--start", format_time(closed.start), "--end", format_time(closed.start + 86400))
    for cluster, vcpus in (("acme-prod", 0), ("globex-web", 100)):
        command("ledger", "amend", cluster, *day, "--vcpus", vcpus, "--reason", "check", *ledger)
    return [
        command("report", "--period", period, "--prices", EXAMPLE, "--format", "focus", *ledger)
        for period in (closed, month)
    ]


def failed_rules(venv, export, folder):
    """Read from the validator's report, since it exits with 0 whatever it finds."""
    path = folder / "focus.csv"
    path.write_text(export)
    criteria = ",".join(f"{name}_SUPPORTED" for name in APPLICABLE.split(","))
    options = ["--validate-version=1.2", "--block-download", f"--applicability-criteria={criteria}"]
    report = subprocess.run(
        [venv / "bin/focus-validator", f"--data-file={path}", *options],
        cwd=next(venv.glob("lib/*/site-packages")),  # it finds its list of currencies by a relative path
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    totals = re.search(r"Pass: ([1-9]\d*) \| Fail: (\d+)", report)
    failed = set(re.findall(r"(\S+): FAIL", report))
    if not totals or len(failed) != int(totals[2]):
        sys.exit(f"cannot read the validator's report:\n{report}")
    return int(totals[1]), sorted(failed - EITHER_OR)


def main():
    venv = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        closed, corrected = exports(folder)
        assert "Correction" in corrected
        cases = {
            "closed month": (closed, False),
            "open month with corrections": (corrected, False),
            "spoilt charge category": (closed.replace(",Usage,", ",Use,"), True),
            "negative price": (closed.replace(",0.171,", ",-0.171,"), True),
        }
        wrong = False
        for label, (export, must_fail) in cases.items():
            passed, failed = failed_rules(venv, export, folder)
            wrong |= bool(failed) != must_fail
            verdict = "as it should be" if bool(failed) == must_fail else f"WRONG {failed}"
            print(f"{label}: {passed} rules pass, {len(failed)} fail, {verdict}")
    sys.exit(wrong)


if __name__ == "__main__":
    main()
