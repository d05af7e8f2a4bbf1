"""Every metric family, declared once. Names and labels are public, and docs/metrics.md is checked against them."""

from functools import partial
from typing import Literal

from exporter.metrics.text import Family

CLUSTER = ("namespace", "name", "_id", "platform")
NODEPOOL = ("namespace", "name", "_id", "cluster_name", "platform")
PLANE = ("plane", "_id", "cluster_name")
WORKLOAD_NAME = ("workload_namespace", "workload_kind", "workload")
WORKLOAD = (*PLANE, *WORKLOAD_NAME)
NODE = ("_id", "cluster_name", "node")
ACCOUNT = ("account",)

ALL: list[Family] = []


def _declare(
    prefix: str,
    subject: tuple[str, ...],
    name: str,
    text: str,
    *more: str,
    kind: Literal["gauge", "histogram"] = "gauge",
) -> Family:
    family = Family(f"{prefix}_{name}", "counter" if name.endswith("_total") else kind, text, subject, more)
    ALL.append(family)
    return family


_cluster = partial(_declare, "hypershift_cluster", CLUSTER)
_shadow = partial(_declare, "hypershift_shadow_cluster", CLUSTER)
_workload = partial(_declare, "hypershift_workload", WORKLOAD)
_node = partial(_declare, "hypershift_node", NODE)
_month = partial(_declare, "hypershift_account_month", ACCOUNT)
_exporter = partial(_declare, "hypershift_exporter", ())
_delivery = partial(_declare, "hypershift_delivery", ())
_plane = partial(_declare, "hypershift_exporter", PLANE)

VCPUS = _cluster("vcpus", "Billed vCPUs, or -1 if they cannot be computed.")
ERROR = _cluster("vcpus_computation_error", "Why the billed vCPUs are -1.", "reason")
SHADOW_VCPUS = _shadow("vcpus", VCPUS.help)
SHADOW_ERROR = _shadow("vcpus_computation_error", ERROR.help, *ERROR.more)
REPORTED = _cluster("reported_vcpus", "vCPUs by the management cluster alone, or -1.")
COMPONENT = _cluster("component_vcpus", "The known parts of the bill.", "component")
LIVE = _cluster(
    "live_vcpus", "vCPUs of the guest's Nodes, and of machines that run without one.", "component"
)
TRANSITIONAL = _cluster(
    "transitional_vcpus", "Live above billed, on machines that are coming or going.", "component"
)
UNBILLED = _cluster("unbilled_vcpus", "Live above billed, on any other machine.", "component")
UNBILLED_FLOOR = _cluster("unbilled_is_floor", "Present while more may be unbilled than has been found.")
OVERBILLED = _cluster("overbilled_vcpus", "Billed above live.", "component")
GUEST_UP = _cluster("guest_up", "1 while the guest's Nodes are current.")
WITNESS_UP = _cluster("witness_up", "1 while a witness of the cluster's machines is read.", "witness")
CONTRADICTIONS = _cluster("contradictions", "Machines of which the guest says what cannot be true.")
AUTONODE_ENABLED = _cluster("autonode_enabled", "1 if spec.autoNode enables Karpenter.")
AUTONODE_STATUS = _cluster("autonode_status_vcpus", "status.autoNode.vcpus, where the HostedCluster has it.")
AUTONODE_CLAIMED = _cluster("autonode_claimed_vcpus", "vCPUs of the NodeClaims whose Node exists.")
SEED_SOURCE = _cluster("karpenter_seed_source", "Where the billed Karpenter vCPUs come from.", "source")
DELETING = _cluster("deleting", "1 once the HostedCluster has a deletion timestamp.")
DUPLICATE_ID = _cluster("duplicate_id", "Present while another HostedCluster has the same ID.")
VCPU_SECONDS = _cluster("vcpu_seconds_total", "Billed vCPU-seconds that this process observed.")
ACCOUNT_INFO = _cluster("account_info", "The account that a cluster is billed to.", "account")
PAGE_INFO = _cluster("page_info", "The address of a cluster's page.", "url")
HOURLY = _cluster("hourly_charge", "An hour of the cluster, at its present size and rates.", "currency")
UNBILLED_HOURLY = _cluster(
    "unbilled_hourly_charge", "What an hour of its unbilled Nodes is worth.", "currency"
)
NODEPOOL_VCPUS = _declare("hypershift_nodepool", NODEPOOL, "vcpus", "A NodePool's billed vCPUs, where known.")

MONTH_CHARGE = _month("charge", "The running month's total so far, over the whole ledger.", "currency")
MONTH_FORECAST = _month("forecast", "Its total at the end, if every cluster stays as it is.", "currency")
MONTH_BUDGET = _month("budget", "The account's budget in the price file.", "currency")
MONTH_UNBILLED = _month("unbilled_charge", "The worth of the month's open unbilled episodes.", "currency")
MONTH_EXCEPTIONS = _month("exceptions", "Exceptions that put the month's total in doubt.")

DELIVERY_IN_DOUBT = _delivery(
    "in_doubt_records", "Records that are neither accepted nor refused.", "destination"
)
DELIVERY_NEEDS_PERSON = _delivery(
    "unsettled_records", "Those of them that only a person can settle.", "destination"
)
DELIVERY_OLDEST = _delivery(
    "oldest_waiting_timestamp_seconds", "The hour of the oldest that is still being sent.", "destination"
)
DELIVERY_OUTSTANDING = _delivery(
    "outstanding_units", "Units or invoices that are due and in no record.", "destination", "dimension"
)
DELIVERY_STOPPED = _delivery(
    "stopped", "Present while an account is not being collected.", "destination", "account", "reason"
)

REQUESTS = _workload("resource_requests", "What a workload holds while it runs.", "resource")
RESERVED = _workload("resource_reserved", "What the scheduler sets aside for a workload.", "resource")
LABELS = _workload("labels", "A workload's allocation labels, each as label_KEY.")
PODS = _workload("pods", "Pods that have not finished.", "state")
MIG_INSTANCES = _workload("mig_instances", "MIG instances reserved.", "profile")
MIG_SLICES = _workload("mig_compute_slices", "MIG compute slices reserved.")
MIG_UNMAPPED = _workload("mig_unmapped_containers", "Containers that InstaSlice's webhook skipped.")
OOM_KILLS = _workload("oom_kills_total", "Out-of-memory kills seen.", "workload_container")
RECOMMENDATION = _workload(
    "memory_recommendation_bytes", "Memory to try after an out-of-memory kill.", "workload_container"
)
EVICTED = _workload("evicted_pods", "Evicted pods, by what the node was low on.", "resource")

SIGNAL_AVAILABLE = _node("signal_available", "What is left of an eviction signal.", "signal")
SIGNAL_CAPACITY = _node("signal_capacity", "An eviction signal's capacity.", "signal")
THRESHOLD = _node("eviction_threshold", "An eviction threshold, in its signal's unit.", "signal", "severity")
THRESHOLD_MET = _node("eviction_threshold_met", "1 while an eviction threshold is met.", "signal", "severity")
TOP_CONSUMER = _node(
    "top_consumer", "Bytes or inodes of a node's largest workloads.", "signal", *WORKLOAD_NAME
)

BUILD_INFO = _exporter("build_info", "The exporter's version and shard.", "version", "shard")
GUESTS_ENABLED = _exporter("guests_enabled", "0 under --no-guests.")
READY = _exporter("ready", "1 once /readyz succeeds.")
MANAGEMENT_UP = _exporter("management_up", "1 while HostedClusters and NodePools are current.")
CLUSTERS = _exporter(
    "clusters", "HostedClusters that are served, or that wait for an ID or their guest.", "state"
)
WATCH_AGE = _exporter("watch_age_seconds", "Longest time since a watch was confirmed.", "plane", "kind")
WATCH_FAILING = _plane("watch_failing", "Present while a kind cannot be read.", "kind", "reason")
SERIES_DROPPED = _plane("series_limit_exceeded", "Present while a guest's workload series are dropped.")
WORKLOADS_DROPPED = _plane(
    "workloads_dropped", "Present while a guest's workloads and node stats are dropped.", "reason"
)
WORKLOAD_DROPS = _exporter("workload_drops_total", "Times that a guest's workloads were dropped.", "reason")
GUEST_MEMORY = _plane("guest_memory_bytes", "Memory that a guest's workloads and node stats take.")
MEMORY_LIMIT = _exporter(
    "workload_memory_limit_bytes", "The limit on that memory, for a guest and for the fleet.", "scope"
)
OBJECTS = _exporter("objects", "Objects held in memory.", "plane", "kind")
LISTS = _exporter("lists_total", "Lists completed.", "plane", "kind")
EVENTS = _exporter("watch_events_total", "Watch events applied.", "plane", "kind")
WATCH_ERRORS = _exporter(
    "watch_errors_total", "Lists, watches and Secret reads that failed.", "plane", "kind", "reason"
)
SKIPPED = _exporter("objects_skipped_total", "Malformed objects.", "plane", "kind")
BAD_ANNOTATIONS = _exporter("bad_annotations_total", "Pods whose resource annotation was ignored.", "plane")
KUBELET_ERRORS = _exporter("kubelet_errors_total", "Kubelet polls that failed.", "endpoint", "reason")
EC2_ERRORS = _exporter("ec2_errors_total", "EC2 look-ups and lists that failed and will be repeated.")
LEDGER_UP = _exporter("ledger_up", "1 if the ledger's last write succeeded.")
LEDGER_WRITES = _exporter("ledger_writes_total", "Ledger commits.")
LEDGER_ERRORS = _exporter("ledger_write_errors_total", "Ledger commits that failed.")
LEDGER_PENDING = _exporter("ledger_pending_intervals", "Intervals that wait in memory for the ledger.")
LEDGER_DROPPED = _exporter("ledger_dropped_intervals_total", "Intervals lost because too many were waiting.")
LEDGER_LAST_COMMIT = _exporter("ledger_last_commit_timestamp_seconds", "When the ledger last committed.")
LEDGER_CREATED = _exporter("ledger_created_timestamp_seconds", "When the ledger was begun.")
LAST_BACKUP = _exporter("ledger_last_backup_timestamp_seconds", "When the last good backup was taken.")
OLDEST_OPEN = _exporter(
    "oldest_open_month_end_timestamp_seconds", "The end of the oldest month that waits to be closed."
)
BLOCKING = _exporter("blocking_exceptions", "Exceptions that will keep a month from closing.", "period")
SHOWBACK_UP = _exporter("showback_up", "1 if the last write of what pods hold succeeded.")
SHOWBACK_DROPPED = _exporter(
    "showback_dropped_seconds_total", "Seconds of recorded requests given up because the ledger fell behind."
)
PRICES_UP = _exporter("prices_up", "0 while the price file cannot be loaded. Any older prices stay in force.")
PRICES_LOADED = _exporter("prices_loaded_timestamp_seconds", "When the prices in force were loaded.")
MONTH_UP = _exporter("month_figures_up", "1 while the running month's figures are current.")
MONTH_AS_OF = _exporter("month_figures_timestamp_seconds", "When the ledger was read for them.")
MONTH_INFO = _exporter(
    "month_figures_info", "Digests of the ledger and prices behind them.", "ledger", "prices"
)
DELIVERY_UP = _exporter("delivery_up", "0 if the last delivery pass failed, or could not use a destination.")
DELIVERY_LAST_PASS = _exporter("delivery_last_pass_timestamp_seconds", "When a delivery pass last ended.")
TASKS = _exporter("tasks", "Running asyncio tasks.")
RENDER_SECONDS = _exporter(
    "render_duration_seconds", "Time to bring the exposition up to date.", kind="histogram"
)
LOOP_LAG = _exporter("event_loop_lag_seconds", "How late the event loop ran a timer.", kind="histogram")
