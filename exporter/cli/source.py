"""The SOURCE options, shared by the commands that read a fleet."""

import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import structlog

from exporter.cli.logs import log_options
from exporter.cli.options import DURATION, LABEL_KEY, Parsed, option, option_group, size
from exporter.errors import InputError
from exporter.fleet.budget import in_units
from exporter.fleet.fleet import Fleet
from exporter.fleet.settings import Settings
from exporter.model.clusters import HostedCluster
from exporter.service import runtime
from exporter.sources.services.ec2 import Ec2Sizes, packaged_sizes
from exporter.workloads.labels import metric_label

# Each source is imported when it is chosen. A dump, above all, needs no HTTP client.
if TYPE_CHECKING:
    from exporter.sources.live.credentials.guest import GuestAccess
    from exporter.sources.live.kubelets import KubeletPoller
    from exporter.sources.live.management import LiveSource
    from exporter.sources.services.ec2_inventory import Ec2Inventory

log = structlog.get_logger()
_EXAMPLE_CLUSTER = HostedCluster("namespace", "name", id="id")
_DEFAULTS = Settings()


def _secret_template(text: str) -> str:
    from exporter.sources.live.credentials.guest import fill_template

    parts = fill_template(text, _EXAMPLE_CLUSTER).split("/")
    if len(parts) > 2 or not all(parts):
        raise ValueError(f"{text!r} should read NAME or NAMESPACE/NAME")
    return text


def _server_template(text: str) -> str:
    from exporter.sources.live.credentials.guest import fill_template, https_server
    from exporter.sources.live.credentials.kubeconfig import KubeconfigError

    try:
        https_server(fill_template(text, _EXAMPLE_CLUSTER))
    except KubeconfigError as error:
        raise ValueError(str(error).replace("its server", "it", 1)) from None
    return text


def _proxy_url(text: str) -> str:
    from exporter.sources.live.credentials.guest import proxy_url

    return proxy_url(text)


def _role_template(text: str) -> str:
    if not re.fullmatch(
        r"arn:[\w-]+:iam::([0-9]{12}|\{aws_account\}):role/([\w+=,.@/-]|\{aws_account\})+", text
    ):
        raise ValueError(f"{text!r} should read like arn:aws:iam::{{aws_account}}:role/NAME")
    return text


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not a namespace's name; repeat the option to select several")
    return text


def _allocation_labels(keys: Iterable[str]) -> tuple[str, ...]:
    by_name: dict[str, str] = {}
    for key in sorted(keys):
        name = metric_label(key)
        if by_name.setdefault(name, key) != key:
            raise InputError(
                f"the allocation labels {by_name[name]} and {key} would both be {name}; choose one"
            )
    return tuple(by_name.values())


source_options = option_group(
    option(
        "--kubeconfig",
        metavar="FILE",
        help="The management cluster's kubeconfig. Default: as kubectl finds it.",
    ),
    option("--context", metavar="NAME", help="The kubeconfig's context to use."),
    option(
        "--from",
        "dumps",
        type=click.Path(path_type=Path),
        multiple=True,
        help="Read a dump instead: a YAML or JSON file, a folder or an archive. Repeatable; the later wins.",
    ),
    option("--demo", is_flag=True, help="Read the sample fleet instead."),
    option(
        "--namespace",
        "namespaces",
        type=Parsed("name", _namespace),
        multiple=True,
        help="Only the HostedClusters of this namespace. Repeatable.",
    ),
    option(
        "--no-guests",
        is_flag=True,
        help="Read no Secret and no guest. Bill by status, and check that against the other witnesses.",
    ),
    option("--no-machines", is_flag=True, help="Do not check the bills against Cluster API's Machines."),
    option(
        "--guest-secret",
        type=Parsed("[namespace/]name", _secret_template),
        help="The Secret with each guest's kubeconfig, as a template over {namespace}, {name}, {id} and "
        "{control_plane_namespace}. Default: the admin kubeconfig that the HostedCluster names.",
    ),
    option(
        "--guest-server",
        type=Parsed("url", _server_template),
        help="Each guest's address, as such a template, where {service_port} is the port of its Service "
        "kube-apiserver. Default: the one in its kubeconfig.",
    ),
    option(
        "--guest-proxy",
        type=Parsed("url", _proxy_url),
        help="Reach every guest through this HTTP proxy: http://[USER:PASSWORD@]HOST:PORT. "
        "HTTPS_PROXY never applies to guests.",
    ),
    option(
        "--stale-after",
        type=DURATION,
        default="60s",
        help="How long an unconfirmed view still counts as current.",
    ),
    option(
        "--max-guest-objects",
        type=click.IntRange(min=1),
        default=_DEFAULTS.max_guest_objects,
        help="Most objects of one workload kind to hold for a guest.",
    ),
    option(
        "--max-guest-memory",
        type=size(least=2**20),
        default=in_units(_DEFAULTS.max_guest_memory),
        help="Most memory for one guest's workloads and node stats. Past it they are dropped, but not its bill.",
    ),
    option(
        "--max-workload-memory",
        type=size(least=2**20),
        default=in_units(_DEFAULTS.max_workload_memory),
        help="Most memory for all guests' workloads and Nodes together. Past it the largest are dropped.",
    ),
    log_options,
)

cluster_option = option(
    "--cluster",
    "clusters",
    metavar="NAME|ID",
    multiple=True,
    help="Only this hosted cluster, also as NAMESPACE/NAME. No other guest is read. Repeatable.",
)

billing_options = option_group(
    option(
        "--count",
        type=click.Choice(["join", "status"]),
        default="join",
        help="Bill by the join on live Nodes, or by status alone as the HyperShift operator does.",
    ),
    option(
        "--ec2-region", metavar="REGION", help="Ask the EC2 API for instance sizes (needs the extra `aws`)."
    ),
    option(
        "--ec2-inventory",
        is_flag=True,
        help="Check the bills against EC2's instances (needs the extra `aws`).",
    ),
    option(
        "--ec2-role",
        type=Parsed("arn", _role_template),
        help="A role to assume for --ec2-inventory, as a template over {aws_account}.",
    ),
    option(
        "--transition-limit",
        type=DURATION,
        default="1h",
        help="How long a machine that comes or goes may run without being billed. After that it is unbilled.",
    ),
)

workload_options = option_group(
    option(
        "--workloads",
        type=click.Choice(["all", "management", "guests", "none"]),
        default="all",
        help="Whose pods, volume claims, Services and ResourceClaims to read.",
    ),
    option(
        "--resource-annotation",
        metavar="KEY",
        help="Let this pod annotation, a JSON map of quantities, replace the pod's totals. Tenants can write it.",
    ),
    option(
        "--allocation-label",
        "allocation_labels",
        type=LABEL_KEY,
        multiple=True,
        help="A label that says whose a workload is. It is taken from the pod, else from its Namespace. Repeatable.",
    ),
)


class Source:
    def __init__(self, options: Mapping[str, Any], *, is_recorded: bool = False) -> None:
        """Options that a command does not have keep their defaults."""
        live = options["kubeconfig"] or options["context"]
        if sum(map(bool, (live, options["dumps"], options["demo"]))) > 1:
            raise InputError("choose one source: --kubeconfig and --context, or --from, or --demo")
        if options["stale_after"] < 2:
            raise InputError(
                "--stale-after must be at least 2s, since a watch is confirmed at most once a second"
            )
        if options.get("ec2_role") and not options["ec2_inventory"]:
            raise InputError("--ec2-role is for --ec2-inventory, which is not given")
        if options.get("ec2_inventory") and options["demo"]:
            raise InputError("--ec2-inventory would look for the sample fleet in a real account")
        workloads = options.get("workloads", "none")
        self.settings = Settings(
            namespaces=frozenset(options["namespaces"]),
            clusters=frozenset(options.get("clusters", ())),
            shard=options.get("shard") or _DEFAULTS.shard,
            read_guests=not options["no_guests"],
            read_machines=not options["no_machines"],
            ec2_inventory=options.get("ec2_inventory", False),
            ec2_role=options.get("ec2_role"),
            transition_limit=options.get("transition_limit", _DEFAULTS.transition_limit),
            count_status=options.get("count") == "status",
            stale_after=options["stale_after"],
            account_label=options.get("account_label"),
            meter_labels=frozenset(options.get("meter_labels", ())),
            allocation_labels=_allocation_labels(options.get("allocation_labels", ())),
            records_showback=is_recorded and not options["no_showback"],
            management_workloads=workloads in ("all", "management"),
            guest_workloads=workloads in ("all", "guests"),
            resource_annotation=options.get("resource_annotation"),
            max_guest_objects=options["max_guest_objects"],
            max_guest_memory=options["max_guest_memory"],
            max_workload_memory=options["max_workload_memory"],
            max_guest_series=options.get("max_guest_series", _DEFAULTS.max_guest_series),
        )
        self._access = options["guest_secret"], options["guest_server"], options["guest_proxy"]
        self._dumps, self._is_demo = options["dumps"], options["demo"]
        self.kubeconfig, self.context = options["kubeconfig"], options["context"]
        self.ec2_region = options.get("ec2_region")
        self._is_recorded = is_recorded

    @property
    def access(self) -> "GuestAccess":
        from exporter.sources.live.credentials.guest import GuestAccess

        return GuestAccess(*self._access)

    async def open(
        self, kubelets: "KubeletPoller | None" = None, *, once: bool = False
    ) -> "tuple[Fleet, LiveSource | None, list[Ec2Sizes | Ec2Inventory]]":
        """Return the fleet and the sources that must be run to fill it. A dump is already loaded."""
        is_dump = self._is_demo or self._dumps
        fleet = Fleet(self.settings, packaged_sizes(), wall_clock=(lambda: None) if is_dump else time.time)
        ec2: list[Ec2Sizes | Ec2Inventory] = [Ec2Sizes(fleet, self.ec2_region)] if self.ec2_region else []
        if self.settings.ec2_inventory:
            from exporter.sources.services import ec2_inventory

            ec2.append(ec2_inventory.Ec2Inventory(fleet))
        if is_dump:
            from exporter.sources.dump.load import DEMO, load_dumps

            load_dumps(fleet, self._dumps or (DEMO,))
            return fleet, None, ec2
        from exporter.sources.live.credentials.management import management_endpoint
        from exporter.sources.live.management import LiveSource

        endpoint = await management_endpoint(self.kubeconfig, self.context)
        live = LiveSource(fleet, endpoint, self.access, kubelets, identifies=self._is_recorded, once=once)
        return fleet, live, ec2

    def read_once(self) -> Fleet:
        async def read() -> Fleet:
            fleet, live, ec2 = await self.open(once=True)
            if live:
                await live.read_once()
            for service in ec2:
                await service.read_once()
            return fleet

        fleet = runtime.run(read())
        aliases = (cluster.aliases for cluster in fleet.selected_clusters())
        if mistyped := self.settings.clusters.difference(*aliases):
            raise InputError(f"no hosted cluster has the name or ID {min(mistyped)!r}")
        in_use = {cluster.namespace for cluster in fleet.roster.clusters}
        for namespace in sorted(self.settings.namespaces - in_use):
            log.warning("this --namespace has no HostedCluster", namespace=namespace)
        return fleet
