"""PromQL that several dashboards share. It reads the exporter's series only, never a recording rule."""

EXPORTERS = "hypershift_exporter_build_info"


def bill(selector: str = "", by: str = "_id") -> str:
    """May be -1. The operator serves hypershift_cluster_vcpus too, but no reported vCPUs beside it."""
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
