"""One hosted cluster: its bill, its workloads and its Nodes."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .panels import (
    NONE_SEEN,
    UNCOMPUTABLE,
    WITNESS_STATES,
    WITNESS_TITLES,
    Column,
    Panel,
    board,
    choice,
    graph,
    listing,
    number,
)
from .queries import (
    bill,
    guest_sum,
    idle_vcpus,
    in_full,
    requested_vcpus,
    total,
    unbilled_in_full,
    witness_state,
)

_ID = '_id="$id"'
_THIS = f"{{{_ID}}}"
_WORKLOAD = "workload_namespace, workload_kind, workload"
_LIVE = in_full("hypershift_cluster_live_vcpus", _THIS)
_NEEDS_NODE_STATS = "unknown; needs --node-stats"
_TOP = 20


def build() -> Dashboard:
    return board(
        "hypershift-cluster",
        "Cluster",
        "One hosted cluster's bill, workloads and node pressure.",
        [
            choice("cluster", "Cluster", "hypershift_cluster_reported_vcpus", "name"),
            choice("id", "ID", 'hypershift_cluster_reported_vcpus{name="$cluster"}', "_id"),
        ],
        {
            "Now": _headlines(),
            "Witnesses": _witnesses(),
            "Bill": _bill(),
            "Namespaces and idle": _namespaces(),
            "Workloads": _workloads(),
            "GPUs": _gpus(),
            "Trouble": _trouble(),
            "Node pressure": _pressure(),
        },
    )


def _series(family: str, **labels: str) -> str:
    matchers = "".join(f', {label}="{value}"' for label, value in labels.items())
    return f'hypershift_{family}{{_id="$id"{matchers}}}'


def _value(family: str, by: str = "_id", **labels: str) -> str:
    return f"max by ({by}) ({_series(family, **labels)})"


def _guest_total(family: str, **labels: str) -> str:
    return total(_series(f"workload_{family}", plane="guest", **labels), _WORKLOAD)


def _headlines() -> list[Panel]:
    found = total(_series("cluster_unbilled_vcpus"), "_id, component", by="_id")
    by_claims, by_status = (
        _value("cluster_karpenter_seed_source", source=source) for source in ("nodeclaims", "status")
    )
    # Without NodeClaims, only EC2 can put Karpenter's part above the status.
    seed = _value("cluster_component_vcpus", component="karpenter")
    by_cloud = f"group by (_id) ({seed} > ({_value('cluster_autonode_status_vcpus')} or 0 * {seed}))"
    return [
        number("Billed vCPUs", "Karpenter's vCPUs plus each NodePool's.", bill(_THIS), words=UNCOMPUTABLE),
        number("Live vCPUs", "Of all machines that run, with a Node or without.", _LIVE),
        number(
            "Unbilled vCPUs, at least",
            "Running, not transitional and not billed. Without the guest, only what Machines and EC2 found.",
            f"{unbilled_in_full(_THIS)} or {found} > 0",
            warn_above_zero=True,
        ),
        number(
            "Reported vCPUs",
            "What status alone gives, as the HyperShift operator counts.",
            _value("cluster_reported_vcpus"),
            words=UNCOMPUTABLE,
        ),
        number(
            "Contradictions",
            "Machines of which the guest says what cannot be true. Unknown without the guest. `audit` names them.",
            _value("cluster_contradictions"),
            warn_above_zero=True,
        ),
        number(
            "Karpenter billed from",
            "Where Karpenter's vCPUs come from. With no source they count as 0.",
            f"0 * {by_claims} or 4 * {by_cloud} or {by_status} or 2 + {_value('cluster_autonode_enabled')}",
            words={
                0: ("NodeClaims", "green"),
                1: ("status", "text"),
                2: ("not enabled", "text"),
                3: ("no source", "red"),
                4: ("EC2", "text"),
            },
        ),
    ]


def _witnesses() -> list[Panel]:
    reads = {
        "guest": "the Nodes. They are not read under --no-guests",
        "machines": "Cluster API's Machines. They are not read under --no-machines, or on a platform that has none",
        "cloud": "EC2's instances. They are read only on AWS, under --ec2-inventory",
    }
    return [
        number(
            title,
            f"Whether an exporter has a current view of {reads[witness]}.",
            witness_state(witness, _ID),
            words=WITNESS_STATES,
        )
        .span(8)
        .height(3)
        for witness, title in WITNESS_TITLES.items()
    ]


def _bill() -> list[Panel]:
    return [
        graph(
            "Billed against live vCPUs",
            "A gap is time in which the figure was unknown or uncomputable.",
            {
                "billed": f"{bill(_THIS)} >= 0",
                "live": _LIVE,
                "reported": f"{_value('cluster_reported_vcpus')} >= 0",
            },
        ),
        graph(
            "Differences",
            "Where the bill and the machines that run disagree, in vCPUs.",
            {
                f"{state}: {{{{component}}}}": _value(f"cluster_{state}_vcpus", by="component")
                for state in ("unbilled", "transitional", "overbilled")
            },
        ),
        graph(
            "NodePools",
            "Billed vCPUs. A pool whose size is unknown is not shown.",
            {"{{name}}": _value("nodepool_vcpus", by="name")},
            stacked=True,
            empty=NONE_SEEN,
        ),
        graph(
            "Karpenter",
            "In vCPUs. The lines coincide when all is well.",
            {
                "NodeClaims": _value("cluster_autonode_claimed_vcpus"),
                "AutoNode status": _value("cluster_autonode_status_vcpus"),
                "live": _value("cluster_live_vcpus", component="karpenter"),
            },
        ),
    ]


def _namespaces() -> list[Panel]:
    def requests(resource: str) -> str:
        return guest_sum("resource_requests", "workload_namespace", _ID, f'resource="{resource}"')

    billed = f"{bill(_THIS)} >= 0"
    return [
        graph(
            "Idle vCPUs",
            "Billed, and requested by no pod. It includes what Nodes keep for themselves. "
            "A gap is time in which the pods or the bill were unknown.",
            {"idle": idle_vcpus(_ID), "requested": requested_vcpus(_ID), "billed": billed},
            width=8,
        ),
        graph(
            "CPU requests by namespace",
            "In cores, for the guest's pods.",
            {"{{workload_namespace}}": requests("cpu")},
            width=8,
            stacked=True,
        ),
        listing(
            "Namespaces",
            "What each of the guest's namespaces requests. The shares pass 100% where requests are above the bill.",
            "workload_namespace",
            Column("CPU cores", requests("cpu")),
            Column(
                "Of billed vCPUs", f"{requests('cpu')} / on () group_left () ({billed} > 0)", "percentunit"
            ),
            Column("Memory", requests("memory"), "bytes"),
            width=8,
            empty=NONE_SEEN,
        ),
    ]


def _largest(title: str, plane: str) -> Panel:
    def requests(resource: str) -> str:
        return _value("workload_resource_requests", by=_WORKLOAD, plane=plane, resource=resource)

    top = f"(topk({_TOP}, {requests('cpu')}) or topk({_TOP}, {requests('memory')}))"
    return listing(
        title,
        f"The {_TOP} that request the most CPU, and the {_TOP} that request the most memory.",
        _WORKLOAD,
        Column("CPU cores", f"{requests('cpu')} and {top}"),
        Column("Memory", f"{requests('memory')} and {top}", "bytes"),
        empty=NONE_SEEN,
    )


def _workloads() -> list[Panel]:
    def held(resource: str) -> dict[str, str]:
        return {
            "requested": _guest_total("resource_requests", resource=resource),
            "reserved": _guest_total("resource_reserved", resource=resource),
        }

    memory = total(_series("node_signal_capacity", signal="memory.available"), "node")
    pods = total(_series("workload_pods", plane="guest"), f"{_WORKLOAD}, state", by="state")
    return [
        graph(
            "CPU requests against capacity",
            "In cores. Reserved includes init containers. Capacity is the live vCPUs, more than Nodes can allocate.",
            held("cpu") | {"capacity": _LIVE},
            width=8,
        ),
        graph(
            "Memory requests against capacity",
            "Capacity needs --node-stats, and covers the Nodes whose kubelet answered.",
            held("memory") | {"capacity of polled Nodes": memory},
            unit="bytes",
            width=8,
        ),
        graph("Pods", "The guest's pods that have not finished.", {"{{state}}": pods}, width=8, stacked=True),
        _largest("Top workloads", "guest"),
        _largest("Top control-plane workloads", "management"),
    ]


def _gpus() -> list[Panel]:
    resources = ".+/gpu|.+[.]deviceclass[.]resource[.]k8s[.]io/devices"
    whole = f'hypershift_workload_resource_requests{{{_ID}, plane="guest", resource=~"{resources}"}}'
    instances = _series("workload_mig_instances", plane="guest")
    return [
        graph(
            "GPUs and MIG instances",
            "Whole GPUs and DRA devices, by resource, and MIG instances reserved, by profile.",
            {
                "{{resource}}": total(whole, f"{_WORKLOAD}, resource", by="resource"),
                "MIG {{profile}}": total(instances, f"{_WORKLOAD}, profile", by="profile"),
            },
            empty=NONE_SEEN,
        ),
        listing(
            "MIG workloads",
            "Skipped containers still ask for nvidia.com/mig-* in a pod that InstaSlice rewrote.",
            _WORKLOAD,
            Column("Compute slices", _value("workload_mig_compute_slices", by=_WORKLOAD, plane="guest")),
            Column(
                "Skipped containers", _value("workload_mig_unmapped_containers", by=_WORKLOAD, plane="guest")
            ),
            empty=NONE_SEEN,
        ),
    ]


def _trouble() -> list[Panel]:
    container, eviction = f"plane, {_WORKLOAD}, workload_container", f"plane, {_WORKLOAD}, resource"
    return [
        listing(
            "Out-of-memory kills",
            "Kills that the exporter has seen since it started, for containers killed in the last 24 hours.",
            container,
            Column("Kills", _value("workload_oom_kills_total", by=container)),
            Column("Memory to try", _value("workload_memory_recommendation_bytes", by=container), "bytes"),
            empty=NONE_SEEN,
        ),
        listing(
            "Evicted pods",
            "Evicted pods that still exist, by what their node was low on.",
            eviction,
            Column("Pods", _value("workload_evicted_pods", by=eviction)),
            empty=NONE_SEEN,
        ),
    ]


def _pressure() -> list[Panel]:
    signal, consumer = "node, signal", f"node, signal, {_WORKLOAD}"
    available = f"min by ({signal}) ({_series('node_signal_available')})"
    threshold, capacity = (
        _value(f"node_{name}", by=signal) for name in ("eviction_threshold", "signal_capacity")
    )

    def consumers(title: str, measure: str, heading: str, unit: str) -> Panel:
        used = f'max by ({consumer}) (hypershift_node_top_consumer{{_id="$id", signal=~".+{measure}"}})'
        return listing(
            title,
            "The largest workloads on each Node's filesystems.",
            consumer,
            Column(heading, f"topk({_TOP}, {used})", unit),
            empty=_NEEDS_NODE_STATS,
        )

    return [
        graph(
            "Headroom before eviction",
            "For each signal, the Node nearest to its threshold, as a share of capacity. Below 0 pods are evicted.",
            {"{{signal}}": f"min by (signal) (({available} - {threshold}) / ({capacity} > 0))"},
            unit="percentunit",
            empty=_NEEDS_NODE_STATS,
        ),
        graph(
            "Nodes past a threshold",
            "Nodes on which a hard or soft eviction threshold is met.",
            {"{{signal}}": total(_series("node_eviction_threshold_met"), signal, by="signal")},
            empty=_NEEDS_NODE_STATS,
        ),
        consumers("Top inode consumers", "inodesFree", "Inodes", "short"),
        consumers("Top disk consumers", "available", "Used", "bytes"),
    ]
