"""Checks the FOCUS export with the FinOps Foundation's validator, and that the check can fail.

python -m tests.focus.check
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from exporter.demo.history import sample_fleet, seed_history
from exporter.model.period import Period
from exporter.model.times import format_time
from exporter.rating.price_file import EXAMPLE
from tests.support.processes import run_command
from tests.support.programs import fetch

APPLICABLE = (
    *("ACCOUNT_NAMING", "USAGE_MEASUREMENT", "UNIT_PRICING", "PUBLIC_PRICE_LIST", "NEGOTIATED_PRICING"),
    *(
        "BILLING_BASED_ON_PROVISIONED_RESOURCES",
        "RESOURCE_TYPE_ASSIGNMENT",
        "REGION",
        "MULTIPLE_PRICING_CATEGORIES",
    ),
)
# "Null without an invoice" and "not null with one". The validator cannot tell which applies, so it tests
# both and one always fails. Their parent rule, which needs either, is checked like any other.
EITHER_OR = {"InvoiceId-C-004-C", "InvoiceId-C-005-C"}


def install_validator():
    """It needs Python 3.12 and libraries that ours exclude, so it gets an environment of its own."""
    python = fetch(("python=3.12",)) / "python"
    venv, requirements = python.parents[1] / "focus-validator", Path(__file__).with_name("requirements.txt")
    subprocess.run([python, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", "-r", requirements], check=True)
    return venv


def command(*arguments):
    result = run_command(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def exports(folder):
    """By label: a closed month, and an open one with each kind of line and of correction, whole and by day."""
    ledger, prices = ("--ledger", folder / "ledger.db"), folder / "prices.yaml"
    month = Period.containing(time.time())
    closed = month.previous
    seed_history(str(ledger[1]), sample_fleet(), int(time.time()))
    contracts = EXAMPLE.read_text().replace("minimum: 6000", "minimum: 9000").replace("*-infra", "*-preview")
    prices.write_text(
        contracts.replace("    gpu:", "    node: {price: 7, per: month}\n    gpu:", 1).replace(
            "        cluster:", "        node: {price: 0.01}\n        cluster:"
        )
    )
    credit = ("ledger", "credit", "initech", "--amount", 5, "--currency", "USD", "--reason", "check", *ledger)
    command(*credit, "--period", closed, "--again")
    command("close", "--period", closed, "--prices", prices, *ledger)
    day = ("--start", format_time(closed.start), "--end", format_time(closed.start + 86400))
    for cluster, vcpus in (("acme-prod", 9000), ("globex-web", 0)):
        command("ledger", "amend", cluster, *day, "--vcpus", vcpus, "--reason", "check", *ledger)
    command(*credit, "--period", closed, "--again")
    return {
        f"{label}, {detail}": command(
            "report", "--period", period, "--prices", prices, "--format", "focus", "--detail", detail, *ledger
        )
        for label, period in (("closed month", closed), ("open month with corrections", month))
        for detail in ("monthly", "daily")
    }


def failed_rules(venv, export, folder):
    """Read from the validator's report, since it exits with 0 whatever it finds."""
    path = folder / "focus.csv"
    path.write_text(export)
    criteria = ",".join(f"{name}_SUPPORTED" for name in APPLICABLE)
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
    venv = install_validator()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        found = exports(folder)
        closed, *_, corrected = found.values()
        assert all(f",{kind}," in closed for kind in ("usage", "exempt", "minimum", "credit"))
        assert ",Other," in closed, "no prepaid usage"
        assert all(f",{category},Correction," in corrected for category in ("Usage", "Adjustment", "Credit"))
        cases = {
            **{label: (export, False) for label, export in found.items()},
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
