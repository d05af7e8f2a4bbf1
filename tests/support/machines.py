"""Builders of Cluster API's objects, and of what EC2 lists."""

import time

from exporter.fleet.cloud import Listing
from exporter.model.clusters import MachineLabels
from exporter.model.kinds import Kind
from exporter.model.times import format_time
from exporter.model.witnesses import Instance
from tests.support.objects import POOL_LABEL

TYPE_LABEL = "node.kubernetes.io/instance-type"
LONG_AGO = 1_700_000_000


def machine(
    name, pool="workers", *, joined=True, created_at=LONG_AGO, kind="AWSMachine", provider_id=None, **metadata
):
    """It matches `objects.node(name)` in the cluster `objects.hosted_cluster()`."""
    dated = {"creationTimestamp": format_time(created_at)} if created_at else {}
    annotations = {POOL_LABEL: f"clusters/{pool}"}
    return {
        "apiVersion": Kind.Machine.api_version,
        "kind": "Machine",
        "metadata": {
            "name": name,
            "namespace": "clusters-c1",
            "annotations": annotations,
            **dated,
            **metadata,
        },
        "spec": {
            "clusterName": "c1-infra",
            "bootstrap": {"dataSecretName": "user-data"},
            "infrastructureRef": {"apiGroup": Kind[kind].group, "kind": kind, "name": name},
            "providerID": provider_id or f"aws:///{name}",
        },
        "status": {"phase": "Running", "nodeRef": {"name": name}} if joined else {"phase": "Provisioned"},
    }


def infrastructure(name, kind="AWSMachine", status=None, **spec):
    return {
        "apiVersion": Kind[kind].api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "clusters-c1"},
        "spec": spec,
        "status": status or {"ready": True},
    }


def aws_machine(name, size="m5.xlarge", state="running", *, spec=None, **options):
    """A Machine and its AWSMachine."""
    details = infrastructure(name, status={"instanceState": state}, instanceType=size, **spec or {})
    return [machine(name, **options), details]


def instance(name, size="m5.xlarge", *, running=True, started_at=LONG_AGO, capacity_type="on-demand"):
    labels = MachineLabels("", size, "amd64", capacity_type, "default")
    return Instance(
        name, provider_id=f"aws:///zone/{name}", labels=labels, running=running, started_at=started_at
    )


def list_instances(fed, *instances, tags=None):
    """As if EC2 had just answered. Without `tags`, each has the first cluster's."""
    by_id = {each.name: each for each in instances}
    tags = {name: ["c1-infra"] for name in by_id} if tags is None else tags
    for place in fed.fleet.cloud.follow(fed.fleet.own_clusters()):
        listing = Listing(by_id, tags, frozenset(["123456789012"]), fed.wall_time)
        fed.fleet.cloud.take(place, listing, time.monotonic() + 3600)
