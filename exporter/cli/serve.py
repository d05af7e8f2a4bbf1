"""`serve`: its options."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
from attrs import evolve

from exporter.cli.listening import Listener, listener_options
from exporter.cli.logs import configure_logging
from exporter.cli.options import (
    DURATION,
    LABEL_KEY,
    RELOADED_FILE,
    Parsed,
    ledger_option,
    on_command_line,
    option,
)
from exporter.cli.service import LedgerChoice, run_service
from exporter.cli.source import Source, billing_options, source_options, workload_options
from exporter.demo import SAMPLE_LABELS
from exporter.errors import InputError
from exporter.fleet.settings import Settings
from exporter.model.shard import Shard
from exporter.pressure.thresholds import parse_thresholds, split_flag
from exporter.rating.price_file import EXAMPLE
from exporter.service import runtime
from exporter.service.prices_in_force import PricesInForce
from exporter.sources.live.kubelets import KubeletPoller

_THRESHOLDS = Parsed("signal<amount,...", partial(split_flag, separator="<"))
_SETTINGS = Parsed("signal=value,...", partial(split_flag, separator="="))


@click.command()
@listener_options
@source_options
@billing_options
@option(
    "--shadow", is_flag=True, help="Serve the bill as hypershift_shadow_cluster_vcpus, beside the operator's."
)
@option(
    "--shard",
    type=Parsed("i/n", Shard.parse),
    help="Serve only the I-th of N shares of the clusters, counted from 0. I may be a StatefulSet pod's name.",
)
@workload_options
@option(
    "--max-guest-series",
    type=click.IntRange(min=1),
    default=Settings().max_guest_series,
    help="Most workload series to serve for a guest.",
)
@ledger_option
@option("--no-ledger", is_flag=True, help="Record nothing.")
@option(
    "--prices",
    type=RELOADED_FILE,
    metavar="FILE",
    help="Add money to the pages and metrics. Reloaded when it changes.",
)
@option(
    "--money-interval",
    type=DURATION,
    default="60s",
    help="The least time between two workings-out of the month's charges for the metrics.",
)
@option("--no-showback", is_flag=True, help="Record the bills, but not what pods hold.")
@option(
    "--account-label",
    metavar="KEY",
    help="The HostedCluster label that names its account. Default: its namespace.",
)
@option(
    "--meter-label",
    "meter_labels",
    type=LABEL_KEY,
    multiple=True,
    help="Also record usage by this NodePool label, as the dimension label:KEY. Repeatable.",
)
@option("--node-stats", is_flag=True, help="Poll guest kubelets for eviction signals. Needs nodes/proxy.")
@option("--node-stats-interval", type=DURATION, default="60s", help="How often to poll each kubelet.")
@option(
    "--eviction-hard", type=_THRESHOLDS, default="", help="Hard thresholds, for kubelets without configz."
)
@option("--eviction-soft", type=_THRESHOLDS, default="", help="Soft thresholds, likewise.")
@option("--eviction-soft-grace-period", type=_SETTINGS, default="", help="Their grace periods.")
@option(
    "--eviction-minimum-reclaim", type=_SETTINGS, default="", help="What must be freed beyond a threshold."
)
def serve(**options: Any) -> None:
    """Watch the fleet, serve its metrics and record its usage."""
    configure_logging(options["log_level"] or "info", options["log_format"])
    source, metering = _source(options), _metering(options)
    live_options = evolve(
        source.live_options, kubelets=_kubelets(options), identify_management=metering is not None
    )
    settings = evolve(source.settings, records_showback=metering is not None and not options["no_showback"])
    if options["demo"] and not settings.allocation_labels:
        # The sample history was recorded with these labels.
        settings = evolve(settings, allocation_labels=SAMPLE_LABELS)
    source = evolve(source, live_options=live_options, settings=settings)
    if (interval := options["money_interval"]) < 1:
        raise InputError("--money-interval must be at least 1s")
    listener, prices = Listener.from_options(options), _prices(options)
    if not metering or metering.throw_away:
        listener.require_files()  # Nothing is lost by ending.
    runtime.run(
        run_service(source, listener, metering, prices, shadow=options["shadow"], money_interval=interval)
    )


def _source(options: Mapping[str, Any]) -> Source:
    if options["auth_kubernetes"] and (options["demo"] or options["dumps"]):
        # The kubeconfig then names only the cluster that reviews tokens.
        options = {**options, "kubeconfig": None, "context": None}
    return Source.from_options(options)


def _prices(options: Mapping[str, Any]) -> PricesInForce | None:
    path = options["prices"] or (EXAMPLE if options["demo"] else None)
    return PricesInForce(path) if path else None


def _metering(options: Mapping[str, Any]) -> LedgerChoice | None:
    if options["no_ledger"] and on_command_line("ledger"):
        raise InputError("--ledger and --no-ledger contradict each other")
    if options["no_ledger"]:
        return None
    # A ledger in the environment is probably the real one, from which sample clusters could never be removed.
    named = options["ledger"] and (not options["demo"] or on_command_line("ledger"))
    throw_away = bool(options["demo"] or options["dumps"]) and not named
    return LedgerChoice(options["ledger"], throw_away, with_sample_history=throw_away and options["demo"])


def _kubelets(options: Mapping[str, Any]) -> KubeletPoller | None:
    try:
        fallback = parse_thresholds(
            options["eviction_hard"],
            options["eviction_soft"],
            options["eviction_soft_grace_period"],
            options["eviction_minimum_reclaim"],
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    if not options["node_stats"]:
        return None
    if options["no_guests"]:
        raise InputError("--node-stats reads the guests, which --no-guests rules out")
    if options["node_stats_interval"] < 1:
        raise InputError("--node-stats-interval must be at least 1s")
    return KubeletPoller(options["node_stats_interval"], fallback)
