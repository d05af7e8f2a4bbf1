"""The exporter's own health."""

from grafana_foundation_sdk.models.dashboard import Dashboard, VariableOption

from .panels import NONE_SEEN, Column, Panel, board, choice, coverage, graph, listing, number
from .queries import EXPORTERS

_CHOSEN = '{instance=~"$instance"}'


def build() -> Dashboard:
    instances = (
        choice("instance", "Exporter", EXPORTERS, "instance")
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(VariableOption(text="All", value="$__all"))
    )
    return board(
        "hypershift-exporter",
        "Exporter health",
        "Whether the exporter's figures can be trusted, and what it costs to run.",
        [instances],
        {"Now": _headlines(), "Watches": _watches(), "Ledger": _ledger(), "Process": _process()},
    )


def _own(name: str) -> str:
    return f"hypershift_exporter_{name}{_CHOSEN}"


def _rate(name: str, by: str) -> str:
    return f"sum by ({by}) (rate({_own(name)}[$__rate_interval]))"


def _headlines() -> list[Panel]:
    def count(name: str) -> str:
        """The sum by exporter, 0 if it has no such series: they appear only with the first occurrence."""
        return f"sum by (instance) ({_own(name)}) or 0 * max by (instance) ({_own('build_info')})"

    def clusters(state: str) -> str:
        return f'max by (instance) (hypershift_exporter_clusters{{instance=~"$instance", state="{state}"}})'

    guests = f"hypershift_cluster_guest_up and on (job, instance) {_own('guests_enabled')} == 1"
    process = f"max by (instance, shard, version) ({_own('build_info')})"
    return [
        number("Exporters", "Processes that Prometheus scrapes.", f"count({_own('build_info')})"),
        number(
            "Not ready",
            "Exporters whose first look at the fleet has not ended.",
            f"sum(1 - {_own('ready')})",
            warn_above_zero=True,
        ),
        coverage(),
        number(
            "Guests down",
            "Hosted clusters whose Nodes none of these exporters can read. Unknown under --no-guests.",
            f"sum(1 - max by (_id) ({guests}))",
            warn_above_zero=True,
        ),
        number(
            "Ledger",
            "Whether every exporter's last write succeeded. Unknown under --no-ledger.",
            f"min({_own('ledger_up')})",
            words={0: ("failing", "red"), 1: ("writable", "green")},
        ),
        number(
            "Oldest commit",
            "The longest time since an exporter committed to the ledger. Usually under a minute.",
            f"time() - min({_own('ledger_last_commit_timestamp_seconds')})",
            unit="s",
        ),
        listing(
            "Processes",
            "Malformed objects and errors are counted since the process started.",
            "instance, shard, version",
            *(
                Column(heading, f"{process} * on (instance) group_left () ({query})")
                for heading, query in {
                    "Clusters served": clusters("served"),
                    "Clusters waiting": clusters("waiting"),
                    "Guests over the series limit": count("series_limit_exceeded"),
                    "Malformed objects": count("objects_skipped_total"),
                    "Kubelet errors": count("kubelet_errors_total"),
                    "EC2 errors": count("ec2_errors_total"),
                }.items()
            ),
            width=24,
        ),
    ]


def _watches() -> list[Panel]:
    failing = "plane, cluster_name, _id, kind, reason"
    return [
        listing(
            "Failing watches",
            "Kinds that cannot be read now.",
            failing,
            Column("Exporters", f"count by ({failing}) ({_own('watch_failing')})"),
            empty=NONE_SEEN,
        ),
        graph(
            "Watch errors",
            "Lists, watches and Secret reads that failed.",
            {"{{plane}} {{kind}}: {{reason}}": _rate("watch_errors_total", "plane, kind, reason")},
            unit="ops",
            empty=NONE_SEEN,
        ),
        graph(
            "Watch age",
            "The longest time since a watch was confirmed. Compare it with --stale-after.",
            {"{{plane}} {{kind}}": f"max by (plane, kind) ({_own('watch_age_seconds')})"},
            unit="s",
            width=8,
        ),
        graph(
            "Events and lists",
            "Frequent lists mean that watches keep breaking.",
            {
                "{{plane}} events": _rate("watch_events_total", "plane"),
                "{{plane}} lists": _rate("lists_total", "plane"),
            },
            unit="ops",
            width=8,
        ),
        graph(
            "Objects in memory",
            "Memory grows with this number.",
            {"{{instance}}": f"sum by (instance) ({_own('objects')})"},
            unit="short",
            width=8,
        ),
    ]


def _ledger() -> list[Panel]:
    return [
        graph(
            "Commits",
            "A healthy exporter commits every few seconds.",
            {
                "{{instance}}": _rate("ledger_writes_total", "instance"),
                "{{instance}} failed": _rate("ledger_write_errors_total", "instance"),
            },
            unit="ops",
        ),
        graph(
            "Intervals not written",
            "Waiting intervals are written once the ledger is back. Lost ones are not.",
            {
                "{{instance}} waiting": _own("ledger_pending_intervals"),
                "{{instance}} lost": _own("ledger_dropped_intervals_total"),
            },
        ),
    ]


def _process() -> list[Panel]:
    def usage(title: str, description: str, query: str, unit: str) -> Panel:
        lines = {"{{instance}}": f"{query} and on (job, instance) {EXPORTERS}"}
        return graph(title, description, lines, unit=unit, width=6)

    def p99(name: str) -> str:
        return f"histogram_quantile(0.99, {_rate(f'{name}_seconds_bucket', 'instance, le')})"

    return [
        usage(
            "CPU",
            "Cores in use. One process can use about one.",
            f"rate(process_cpu_seconds_total{_CHOSEN}[$__rate_interval])",
            "none",
        ),
        usage("Memory", "Resident memory.", f"process_resident_memory_bytes{_CHOSEN}", "bytes"),
        usage("Open files", "Each guest takes several connections.", f"process_open_fds{_CHOSEN}", "short"),
        graph(
            "Latency, 99th percentile",
            "The time to prepare a scrape, and how late the event loop runs.",
            {"{{instance}} scrape": p99("render_duration"), "{{instance}} loop": p99("event_loop_lag")},
            unit="s",
            width=6,
        ),
    ]
