"""PromQL that several dashboards share. It reads the exporter's series only, never a recording rule."""

EXPORTERS = "hypershift_exporter_build_info"


def bill(selector: str = "", by: str = "_id") -> str:
    """The billed vCPUs, or -1. Matching on reported vCPUs leaves out the operator's series of the same name."""
    return (
        f"max by ({by}) (hypershift_shadow_cluster_vcpus{selector}"
        f" or (hypershift_cluster_vcpus{selector} and hypershift_cluster_reported_vcpus{selector}))"
    )


def total(series: str, identity: str, by: str = "") -> str:
    """A sum in which replicas count once. `identity` lists the labels that tell two series apart."""
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(max by ({identity}) ({series}))"


def in_full(family: str, selector: str = "", by: str = "_id") -> str:
    """A cluster's sum over its three components; absent unless all are known."""
    parts = f"max by ({by}, component) ({family}{selector})"
    return f"(sum by ({by}) ({parts}) and count by ({by}) ({parts}) == 3)"


def unbilled_in_full(selector: str = "") -> str:
    """A cluster's unbilled vCPUs; absent without the guest, since Machines and EC2 may find only some."""
    return (
        f"({in_full('hypershift_cluster_unbilled_vcpus', selector)}"
        f" and {in_full('hypershift_cluster_live_vcpus', selector)})"
    )


def witness_state(witness: str, *matchers: str, by: str = "_id") -> str:
    """1 if a replica reads the witness, 0 if none can, and 2 if it is off or does not cover the platform."""
    selector = ", ".join([*matchers, f'witness="{witness}"'])
    return (
        f"max by ({by}) (hypershift_cluster_witness_up{{{selector}}})"
        f" or 2 * group by ({by}) (hypershift_cluster_reported_vcpus{{{', '.join(matchers)}}})"
    )


def guest_sum(family: str, by: str, *matchers: str) -> str:
    """Each exporter's sum over the guests' workloads, and then the highest, so that replicas count once."""
    selector = ", ".join(['plane="guest"', *matchers])
    return f"max by ({by}) (sum by (job, instance, {by}) (hypershift_workload_{family}{{{selector}}}))"


def requested_vcpus(*matchers: str) -> str:
    """The vCPUs that pods request, by `name` and `_id`: 0 if they request none, absent if they are unknown."""
    by = "cluster_name, _id"
    cpu = guest_sum("resource_requests", by, 'resource="cpu"', *matchers)
    known = f"{cpu} or 0 * {guest_sum('pods', by, *matchers)}"
    return f'max by (name, _id) (label_replace({known}, "name", "$1", "cluster_name", "(.+)"))'


def idle_vcpus(*matchers: str) -> str:
    """The vCPUs that are billed and not requested, by `name` and `_id`; absent unless both are known."""
    billed = bill(f"{{{', '.join(matchers)}}}" if matchers else "", by="name, _id")
    return f"clamp_min(({billed} >= 0) - {requested_vcpus(*matchers)}, 0)"


def _shards_missing() -> str:
    """1 if, for some N of `--shard I/N`, fewer than N shards answer. count_values makes the count a label."""
    labelled = f'label_replace({EXPORTERS}, "shards", "$1", "shard", ".+/(.+)")'
    present = f"count by (shards) (max by (shard, shards) ({labelled}))"
    return (
        f'group(label_replace({present}, "present", "$1", "shards", "(.+)")'
        f' unless on (shards, present) count_values by (shards) ("present", {present}))'
    )


def coverage() -> str:
    """The worst that holds: 3 a shard is missing, 2 an exporter is stale, 1 clusters have no bill yet, 0 none."""
    return (
        f"3 * {_shards_missing()}"
        " or 2 * group(hypershift_exporter_management_up == 0)"
        ' or group(hypershift_exporter_clusters{state="waiting"} > 0)'
        f" or 0 * group({EXPORTERS})"
    )
