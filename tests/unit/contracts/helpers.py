"""Price files, clusters with classes, and commands run in this process."""

import csv
import io
import json
import tempfile
from decimal import Decimal
from pathlib import Path

from click.testing import CliRunner

from exporter.cli.main import cli
from exporter.invoicing.granting import grant
from exporter.ledger.credits import Credit
from exporter.ledger.decisions import decide
from exporter.model.clusters import MachineLabels, Node, NodeClaim, NodePool
from exporter.rating.price_file import load_prices
from tests.unit.ledger.helpers import LATER, SIZES, reading

GENERAL = """
currency: USD
rates:
  - from: 2025-01-01
    vcpu: {price: 0.171, per: 4}
    cluster: {price: 0.25}
    gpu: {price: 0.50}
  - from: 2025-01-01
    match: {capacity_type: spot}
    vcpu: {price: 0.10, per: 4}
exempt:
  - {pool: "*-infra"}
"""
A_DOLLAR = "currency: USD\nrates: [{from: 2025-01-01, vcpu: {price: 1}}]\n"


def prices(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "prices.yaml")).write_text(text)
        return load_prices(path)


def cluster(pools=None, karpenter=(), *, id="c1", account="acme", name=None, **options):
    """`pools` gives each pool's number of m5.xlarge, and `karpenter` each claim's type and capacity type."""
    made = [
        NodePool(account, pool, id, "AWS", "m5.xlarge", replicas=count, capacity_type="on-demand")
        for pool, count in (pools or {}).items()
    ]
    nodes = [Node(f"{pool.name}-{n}", 4, pool.name) for pool in made for n in range(pool.replicas)]
    claims = [
        NodeClaim(
            f"k{n}", SIZES.table[size].vcpus, f"k{n}", labels=MachineLabels("", size, "", capacity_type)
        )
        for n, (size, capacity_type) in enumerate(karpenter)
    ]
    nodes += [Node(claim.name, claim.vcpus) for claim in claims]
    return reading(0, pools=made, nodes=nodes, claims=claims, id=id, name=name, namespace=account, **options)


def amounts(report, account="acme"):
    return [(line.kind, str(line.amount)) for invoice, line in report.lines() if invoice.account == account]


def total(report, account="acme"):
    return sum((each.total for each in report.accounts if each.account == account), Decimal(0))


def credit(ledger, amount, period, account="acme", currency="USD", with_prices=None, note=None):
    draft = Credit(0, account, period, Decimal(amount), currency, "internal reason", LATER, note)
    return decide(ledger.database, lambda connection: grant(connection, draft, with_prices, again=True))


def command(ledger, *arguments, status=0):
    """Its standard output. An InputError is raised as it is."""
    result = CliRunner().invoke(
        cli, [*map(str, arguments), "--ledger", ledger.location], catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result.stdout


def document(ledger, *arguments):
    return json.loads(command(ledger, *arguments, "--format", "json"))


def sheet(text):
    return list(csv.DictReader(io.StringIO(text)))
