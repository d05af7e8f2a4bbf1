"""`audit`: one look at the fleet."""

import sys
import time
from typing import Any

import click
import structlog

from exporter.cli.logs import configure_logging
from exporter.cli.options import format_option, option
from exporter.cli.output import print_text, terminal_width
from exporter.cli.source import Source, billing_options, cluster_option, source_options
from exporter.fleet.billed import BilledCluster
from exporter.reports.audit import CSV_COLUMNS, as_table, cluster_document, csv_row, document
from exporter.reports.text import csv_text, json_text

log = structlog.get_logger()


@click.command()
@source_options
@billing_options
@cluster_option
@option("--strict", is_flag=True, help="Also exit with 1 for a cluster that could not be fully checked.")
@format_option("table", "json", "csv")
def audit(strict: bool, output_format: str, **options: Any) -> None:
    """Compare billed with running vCPUs, and explain each difference.

    Exits with 1 if any vCPUs are unbilled or any bill cannot be computed.
    """
    configure_logging(options["log_level"] or "warning", options["log_format"])
    fleet = Source(options).read_once()
    clusters = sorted(fleet.billed(time.monotonic()), key=BilledCluster.worst_first)
    without_id = fleet.without_id()
    for cluster in without_id:
        log.warning("not billed: it has no spec.clusterID", cluster=cluster.full_name)
    for pool in () if fleet.settings.clusters else fleet.roster.pools_without_cluster():
        log.warning("not billed: its HostedCluster is missing", pool=f"{pool.namespace}/{pool.name}")

    documents = (cluster_document(billed, time.time()) for billed in clusters)
    if output_format == "json":
        print_text(json_text(document(list(documents), without_id)))
    elif output_format == "csv":
        print_text(csv_text(CSV_COLUMNS, map(csv_row, documents)))
    else:
        print_text(as_table(clusters, without_id, time.time(), terminal_width()))

    wrong = any(billed.bill.error or billed.bill.has_unbilled for billed in clusters)
    # A new cluster lacks its ID for a moment. One that is malformed or has workers is going unbilled.
    missed = any(
        cluster.problem
        or cluster.autonode_vcpus
        or any(pool.replicas for pool in fleet.roster.pools_of(cluster))
        for cluster in without_id
    )
    unchecked = without_id or not all(billed.bill.checked and not billed.cloud_trouble for billed in clusters)
    sys.exit(1 if wrong or missed or (strict and unchecked) else 0)
