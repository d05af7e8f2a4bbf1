"""`serve`: start its parts as its options say, and stop them cleanly."""

import contextlib
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import click
import structlog

from exporter.cli.listening import Listener, listener_options, listening, price_file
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
from exporter.cli.source import Source, billing_options, source_options, workload_options
from exporter.demo import SAMPLE_LABELS
from exporter.errors import InputError
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.metrics.cluster_url import ClusterUrl
from exporter.metrics.collector import Collector
from exporter.metrics.exposition import Exposition
from exporter.model.shard import Shard
from exporter.pressure import parse_thresholds, split_flag
from exporter.service import runtime
from exporter.service.jobs import Job, running, stop_signal
from exporter.service.prices_in_force import PricesInForce
from exporter.service.recording import Recording
from exporter.sources.live.kubelets import KubeletPoller
from exporter.web.ledger_reader import LedgerReader
from exporter.web.ledger_sections import ledger_sections
from exporter.web.live.freshness import awaited
from exporter.web.live.pages import LivePages
from exporter.web.scrapes import metrics_section

log = structlog.get_logger()

_THRESHOLDS = Parsed("signal<amount,...", partial(split_flag, separator="<"))
_SETTINGS = Parsed("signal=value,...", partial(split_flag, separator="="))


async def _run(
    options: Mapping[str, Any],
    source: Source,
    kubelets: KubeletPoller | None,
    listener: Listener,
    prices: PricesInForce | None,
) -> None:
    stop = stop_signal()
    fleet, live, ec2 = await source.open(kubelets)
    workers, is_first = listener.workers, fleet.settings.shard.owns_management
    vital: list[Job] = [live.run] if live else []
    side: list[Job] = [runtime.collect_garbage, *(service.run for service in ec2)]
    side += [files.keep_current for files in (*listener.files, prices) if files]

    async with contextlib.AsyncExitStack() as stack:
        recording = None if options["no_ledger"] else _open_recording(fleet, options, stack)
        ledger, month, money, others = None, None, None, []
        # These parts are imported when they are used, since SQLAlchemy is a third of the start-up time.
        if recording:
            from exporter.service.upkeep import keep_up

            location = recording.location
            ledger = LedgerReader(location, workers, memory=listener.query_memory)
            vital.append(recording.run)
            side += [recording.run_showback, partial(keep_up, recording.recorder, location, workers)]
            others.append(recording.showback_health)
            if prices:
                from exporter.service.running_month import RunningMonth

                interval = options["money_interval"]
                month = RunningMonth(location, workers, prices, interval, serves_accounts=is_first)
                side.append(partial(month.keep_current, recording.has_recorded))
            if options["deliver"] and is_first:
                from exporter.service.delivering import Delivering

                delivering = Delivering(location, options["prices"], workers)
                side.append(partial(delivering.run, recording.has_recorded))
                others.append(delivering.blocks)
        if prices:
            from exporter.service.money_series import MoneySeries

            money = MoneySeries(fleet, prices, month)
        collector = Collector(
            fleet,
            recording.recorder if recording else None,
            shadow=options["shadow"],
            cluster_url=options["cluster_url"],
            others=others,
            money=money.blocks if money else None,
        )
        exposition = Exposition(collector)
        side.append(exposition.measure_loop_lag)

        sections = [
            *LivePages(fleet, ledger, money.hourly if money else None).sections(),
            *ledger_sections(ledger, prices, fleet),
            metrics_section(exposition),
        ]
        # Reviews share the fleet's login, since a second one could spend its refresh token.
        management = live.endpoint if live else None
        await stack.enter_async_context(listening(sections, listener, partial(awaited, fleet), management))

        async with running(vital=vital, side=side):
            await stop.wait()
            log.info("stopping")
            if recording:
                await recording.finish()


def _open_recording(fleet: Fleet, options: Mapping[str, Any], stack: contextlib.AsyncExitStack) -> Recording:
    location = options["ledger"]
    if _is_throw_away(options):
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hypershift-exporter-"))
        location = f"{folder}/ledger.db"
        if options["demo"]:
            from exporter.demo.history import seed_sample_ledger

            seed_sample_ledger(location, int(time.time()))
    return stack.enter_context(contextlib.closing(Recording(fleet, location)))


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
@option(
    "--cluster-url",
    type=Parsed("template", ClusterUrl.parse),
    help="The link to a cluster's page in alerts, over {namespace}, {name}, {id} and {shard}.",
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
@option("--deliver", is_flag=True, help="Make a pass of `deliver` each hour, on shard 0. It needs --prices.")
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
    if options["no_ledger"] and on_command_line("ledger"):
        raise InputError("--ledger and --no-ledger contradict each other")
    if options["deliver"] and (not options["prices"] or options["no_ledger"] or _is_throw_away(options)):
        raise InputError(
            "--deliver needs --prices, and a ledger that is kept, or it would forget what it has sent"
        )
    if options["deliver"] and options["demo"]:
        raise InputError("--deliver would bill real customers for the sample fleet")
    source, kubelets = _source(options), _kubelets(options)
    if options["money_interval"] < 1:
        raise InputError("--money-interval must be at least 1s")
    listener = Listener(options)
    prices = PricesInForce(path) if (path := price_file(options)) else None
    if options["no_ledger"] or _is_throw_away(options):
        listener.require_files()  # Nothing is lost by ending.
    runtime.run(_run(options, source, kubelets, listener, prices))


def _source(options: Mapping[str, Any]) -> Source:
    if options["auth_kubernetes"] and (options["demo"] or options["dumps"]):
        # The kubeconfig then names only the cluster that reviews tokens.
        options = {**options, "kubeconfig": None, "context": None}
    if options["demo"] and not options["allocation_labels"]:
        options = {**options, "allocation_labels": SAMPLE_LABELS}  # The sample history has these.
    return Source(options, is_recorded=not options["no_ledger"])


def _is_throw_away(options: Mapping[str, Any]) -> bool:
    # A ledger in the environment is probably the real one, from which sample clusters could never be removed.
    named = options["ledger"] and (not options["demo"] or on_command_line("ledger"))
    return bool(options["demo"] or options["dumps"]) and not named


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
