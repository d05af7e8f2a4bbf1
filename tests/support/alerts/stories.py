"""What can happen to a cluster, and every alert that it should raise. All other alerts must stay quiet."""

from collections.abc import Callable

from attrs import evolve, frozen

from exporter.metrics import families as f
from exporter.model.clusters import Node
from exporter.model.spans import DAY
from tests.support.alerts.simulation import NEIGHBOUR, NOW, State


@frozen
class Fires:
    """An alert that is firing when the story ends. `summary` may hold {instance}, for one alert each, and {there}."""

    alert: str
    labels: dict
    summary: str
    when: Callable = lambda set_up: True


@frozen
class Story:
    phases: list  # (minutes, State)
    fires: tuple = ()


def story(*parts):
    phases = [part for part in parts if not isinstance(part, Fires)]
    return Story(phases, tuple(part for part in parts if isinstance(part, Fires)))


def reads_guests(set_up):
    return set_up.guests


def has_operator_and_guests(set_up):
    return set_up.operator and set_up.guests


def serving(*series, **state):
    return State(series=series, **state)


def labels_of(family, *values):
    return dict(zip((*family.subject, *family.more), values, strict=False))


def forbidden(*kinds, **state):
    return serving(
        *((f.WATCH_FAILING, ("management", "", "", kind, "forbidden"), 1) for kind in kinds), **state
    )


def underbilled(vcpus, component, when=lambda set_up: True):
    summary = f"Cluster shop runs {vcpus} vCPUs that are not billed ({component})."
    return Fires("HyperShiftClusterUnderbilled", SHOP | {"component": component}, summary, when)


def witness_down(witness, clusters, when=lambda set_up: True):
    name = {"cloud": "EC2", "machines": "their Machines"}[witness]
    summary = f"The bills of {clusters} clusters are not checked against {name}."
    return Fires("HyperShiftExporterWitnessDown", {"witness": witness}, summary, when)


def watch_failing(kind, when=lambda set_up: True):
    summary = f"An exporter cannot read {kind} objects in the management cluster."
    return Fires("HyperShiftExporterWatchFailing", {"plane": "management", "kind": kind}, summary, when)


def inodes(available):
    return serving(
        (f.SIGNAL_AVAILABLE, INODES, available),
        (f.SIGNAL_CAPACITY, INODES, 20_000_000),
        (f.THRESHOLD, (*INODES, "hard"), 600_000),
        (f.THRESHOLD, (*INODES, "soft"), 1_000_000),
    )


def oom_kills(*counts):
    return [(5, serving((f.OOM_KILLS, (*API, "app"), count))) for count in counts]


def evicted(count):
    return serving((f.EVICTED, (*API, "inodes"), count))


def month(forecast, budget=8000, unbilled=0, prices="new"):
    """The account also has a correction in euros, which no budget in dollars covers."""
    series = (
        (f.MONTH_INFO, ("main", prices), 1),
        (f.MONTH_FORECAST, ("acme", "EUR"), 9000),
        (f.MONTH_FORECAST, ("acme", "USD"), forecast),
        (f.MONTH_BUDGET, ("acme", "USD"), budget),
        (f.MONTH_UNBILLED, ("acme", "USD"), unbilled),
    )
    return State(money=tuple(each for each in series if each[-1] is not None))


def growing(step):
    """Each minute brings Nodes, while status is three minutes behind and the newest Node is not Ready."""
    behind = max(step - 3, 0)
    return State(
        pool_nodes=2 + step,
        replicas=2 + behind,
        karpenter_nodes=2 + step,
        status_vcpus=8 + 4 * behind,
        other_nodes=(Node("joining", 4, ready=False),),
    )


SHOP = {"_id": "shop-id", "name": "shop"}
ACME = {"account": "acme", "currency": "USD"}
GUEST = ("guest", "shop-id", "shop")
API = (*GUEST, "web", "Deployment", "api")
INODES = ("shop-id", "shop", "w0", "nodefs.inodesFree")
HEALTHY = (5, State())
ORPHANED = State(other_nodes=(Node("orphan", 16),))
DRAINING = State(other_nodes=(Node("old", 4, "workers", cordoned=True),))
UNREACHABLE = serving((f.WATCH_FAILING, (*GUEST, "Node", "timeout"), 1), guest_up=False)
NO_EXPORTER = State(shard_up=False, other_shards_up=False)
STALE = serving((f.MANAGEMENT_UP, (), 0), (f.WATCH_AGE, ("management", "NodePool"), 600))
LEDGER_DOWN = serving((f.LEDGER_UP, (), 0), (f.LEDGER_PENDING, (), 7))
SURGE = [
    (4, State(other_nodes=(Node("new", 4, ready=False),))),
    (1, State(other_nodes=(Node("new", 4),))),  # the pool label comes late
    (1, State(pool_nodes=3)),
    (8, DRAINING),
    (2, State(replicas=3)),
]
UNDERBILLED = underbilled(16, "unattributed", reads_guests)
NO_MACHINES = forbidden(
    "Machine", "AWSMachine", machines_up=False, neighbour=evolve(NEIGHBOUR, machines_up=False)
)
SHRUNK = State(node_vcpus=1, cloud_up=True)
GUEST_DOWN = "The Nodes of cluster shop cannot be read, so its bill of {} vCPUs is not checked in full."
STATUS_LAG = "The live NodeClaims of cluster shop differ from its AutoNode status by {} vCPUs."
OTHER_SOURCE = "Another source of hypershift_cluster_vcpus is {} vCPUs short for cluster shop."
NO_SEED = "Cluster shop has Karpenter enabled, but its bill of 8 vCPUs has only NodePools."
MISSING = Fires(
    "HyperShiftClusterMetricsMissing", SHOP, "Cluster shop, last billed 16 vCPUs, is gone from Prometheus."
)

ORDINARY = {
    "a scale-up of 40 minutes": story(
        HEALTHY,
        *((1, growing(step)) for step in range(40)),
    ),
    "a rolling upgrade with surge": story(
        HEALTHY,
        *SURGE * 5,
    ),
    "a slow deletion": story(
        HEALTHY,
        (10, State(deleting=True, replicas=0, karpenter_nodes=0, other_nodes=ORPHANED.other_nodes)),
        (35, serving(*UNREACHABLE.series, deleting=True, guest_up=False, status_vcpus=None, cloud_up=False)),
        (20, State(exists=False)),
    ),
    "a new cluster": story(
        (2, serving((f.CLUSTERS, ("waiting",), 1), exists=False)),
        (20, State(guest_up=False, status_vcpus=None, replicas=0, pool_nodes=0, nodeless_machines=2)),
        (15, State()),
    ),
    "a restart of every exporter": story(
        HEALTHY,
        (3, NO_EXPORTER),
        (2, State(shard_up=False)),
        (15, State()),
    ),
    "short outages": story(
        HEALTHY,
        (3, STALE),
        (3, LEDGER_DOWN),
        (3, State(size="new.large", pool_nodes=0)),
        (3, State(twin=True)),
        (3, NO_MACHINES),
        (3, SHRUNK),
        (3, serving((f.SERIES_DROPPED, GUEST, 1))),
        HEALTHY,
    ),
    "an operator that cannot size the platform": story(
        (25, State(operator_vcpus=-1, autonode=False, karpenter_nodes=0, status_vcpus=None)),
    ),
    "old kills, counted again after a restart": story(*oom_kills(12, 12, 10, 10)),
    "inodes to spare": story((20, inodes(2_000_000))),
    "mapped MIG containers": story((20, serving((f.MIG_UNMAPPED, API, 0)))),
}

BILLING_TROUBLE = {
    "an orphan Node": story(HEALTHY, (32, ORPHANED), UNDERBILLED),
    "an orphan Node across a restart": story((20, ORPHANED), (3, NO_EXPORTER), (10, ORPHANED), UNDERBILLED),
    "an unknown instance type": story(
        HEALTHY,
        (17, State(size="new.large", pool_nodes=0)),
        Fires(
            "HyperShiftClusterBillUncomputable",
            SHOP | {"reason": "unknown instance type"},
            "The bill of cluster shop is -1: unknown instance type.",
        ),
    ),
    "an erased AutoNode status": story(
        HEALTHY,
        (32, State(status_vcpus=None)),
        Fires("HyperShiftAutoNodeStatusLagging", SHOP, STATUS_LAG.format("+8"), reads_guests),
        Fires("HyperShiftOtherSourceUnderbilling", SHOP, OTHER_SOURCE.format(8), has_operator_and_guests),
        Fires("HyperShiftKarpenterVCPUsUnknown", SHOP, NO_SEED, lambda set_up: not set_up.guests),
    ),
    "a HyperShift that has no AutoNode status": story(
        (32, State(status_vcpus=None)),
        Fires("HyperShiftOtherSourceUnderbilling", SHOP, OTHER_SOURCE.format(8), has_operator_and_guests),
        Fires("HyperShiftKarpenterVCPUsUnknown", SHOP, NO_SEED, lambda set_up: not set_up.guests),
    ),
    "a status that misses a scale-down": story(
        HEALTHY,
        (28, State(karpenter_nodes=1)),
        Fires("HyperShiftAutoNodeStatusLagging", SHOP, STATUS_LAG.format("-4"), reads_guests),
    ),
    "neither a guest nor a status": story(
        (32, State(guest_up=False, status_vcpus=None)),
        Fires("HyperShiftKarpenterVCPUsUnknown", SHOP, NO_SEED),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(8), reads_guests),
    ),
    "an operator that omits Karpenter": story(
        (17, State(operator_vcpus=8)),
        Fires("HyperShiftOtherSourceUnderbilling", SHOP, OTHER_SOURCE.format(8), lambda s: s.operator),
    ),
    "a cluster that vanishes undeleted": story(HEALTHY, (17, State(exists=False)), MISSING),
    "an unreachable guest": story(
        HEALTHY,
        (32, UNREACHABLE),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(16), reads_guests),
    ),
    "replicas without Nodes": story(
        (62, State(replicas=5)),
        Fires(
            "HyperShiftClusterOverbilled",
            SHOP | {"component": "nodepools"},
            "Cluster shop is billed 12 vCPUs more than it runs (nodepools).",
            reads_guests,
        ),
    ),
    "a shared ID": story(
        (62, State(twin=True)),
        Fires(
            "HyperShiftClusterIDDuplicated",
            SHOP,
            "Cluster shop, billed 16 vCPUs, shares its ID with another HostedCluster.",
        ),
    ),
}

ABSENT = "No hypershift-exporter is being scraped{there}, so no cluster's bill is known there."
NO_VIEW = "Exporter {instance} has had no current view of the management cluster "
EXPORTER_TROUBLE = {
    "no exporter": story(HEALTHY, (20, NO_EXPORTER), Fires("HyperShiftExporterAbsent", {}, ABSENT)),
    "a shard down": story(
        HEALTHY,
        (17, State(shard_up=False)),
        Fires("HyperShiftExporterAbsent", {}, ABSENT, lambda set_up: set_up.shards == 1),
        Fires(
            "HyperShiftExporterShardMissing",
            {"shards": "3"},
            "Only 2 of 3 shards of hypershift-exporter are being scraped{there}.",
            lambda set_up: set_up.shards > 1,
        ),
    ),
    "one replica down": story(
        HEALTHY,
        (20, State(first_replica=NO_EXPORTER)),
        Fires("HyperShiftExporterAbsent", {}, ABSENT, lambda set_up: set_up.replicas == 1),
    ),
    "one replica cut off from a guest": story(
        (32, State(first_replica=UNREACHABLE)),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(16), lambda s: s.guests and s.replicas == 1),
        Fires(
            "HyperShiftExporterWatchFailing",
            labels_of(f.WATCH_FAILING, *GUEST, "Node"),
            "An exporter cannot read Node objects in shop.",
            lambda set_up: set_up.guests and set_up.replicas > 1,
        ),
    ),
    "forbidden management pods": story((32, forbidden("Pod")), watch_failing("Pod")),
    "a stale management watch": story(
        HEALTHY, (7, STALE), Fires("HyperShiftExporterManagementStale", {}, NO_VIEW + "for 10m 0s.")
    ),
    "an unwritable ledger": story(
        (17, serving(*LEDGER_DOWN.series, (f.SHOWBACK_UP, (), 0))),
        Fires(
            "HyperShiftExporterLedgerUnwritable",
            {},
            "Exporter {instance} cannot write the ledger; 7 intervals wait in memory.",
        ),
    ),
    "showback that cannot be written": story(
        (17, serving((f.SHOWBACK_UP, (), 0))),
        Fires("HyperShiftExporterShowbackFailing", {}, "Exporter {instance} cannot record what pods hold."),
    ),
    "lost intervals": story(
        HEALTHY,
        (2, serving((f.LEDGER_DROPPED, (), 9))),
        Fires(
            "HyperShiftExporterLedgerIntervalsLost",
            {},
            "Exporter {instance} lost 9 intervals of usage in the last hour.",
        ),
    ),
    "a ledger that is begun again": story(
        HEALTHY,
        (2, NO_EXPORTER),
        (7, State(ledger_created_at=1_800_000_000)),
        Fires(
            "HyperShiftExporterLedgerReplaced",
            {"job": "exporter", "created": "1800000000"},
            "The ledger of exporter has been replaced by one created at 2027-01-15 08:00:00 +0000 UTC.",
        ),
    ),
    "clusters without an ID": story(
        (32, serving((f.CLUSTERS, ("waiting",), 2))),
        Fires("HyperShiftExporterClustersWaiting", {}, "2 HostedClusters have no bill yet."),
    ),
}

WITNESSES = {
    "Machines without Nodes, also while the guest is away": story(
        (10, State(nodeless_machines=2, machine_age=DAY)),
        (22, State(nodeless_machines=2, machine_age=DAY, guest_up=False)),
        underbilled(8, "nodepools"),
    ),
    "an instance that only EC2 knows, while the guest is away": story(
        (32, State(stray_instances=1, machine_age=DAY, cloud_up=True, guest_up=False)),
        underbilled(4, "unattributed"),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(16), reads_guests),
    ),
    "Nodes that shrink, across a restart": story(
        (20, SHRUNK),
        (3, NO_EXPORTER),
        (10, SHRUNK),
        Fires(
            "HyperShiftClusterContradictions",
            SHOP,
            "The guest of cluster shop says what cannot be true of 2 machines.",
            reads_guests,
        ),
    ),
    "a status that falls in an outage": story(
        (32, State(guest_up=False, replicas=0, machine_age=DAY)),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(16), reads_guests),
        Fires("HyperShiftOtherSourceUnderbilling", SHOP, OTHER_SOURCE.format(8), has_operator_and_guests),
        underbilled(8, "nodepools", lambda set_up: not set_up.guests),
    ),
    "neither a guest nor a status, but EC2": story(
        (32, State(guest_up=False, status_vcpus=None, cloud_up=True)),
        Fires("HyperShiftGuestDown", SHOP, GUEST_DOWN.format(16), reads_guests),
        Fires("HyperShiftOtherSourceUnderbilling", SHOP, OTHER_SOURCE.format(8), has_operator_and_guests),
        Fires("HyperShiftKarpenterVCPUsUnknown", SHOP, NO_SEED, lambda set_up: not set_up.guests),
    ),
    "a drain that outlasts the limit": story(
        (32, State(other_nodes=(Node("old", 4, "workers", cordoned=True, out_of_service_at=NOW - DAY),))),
        underbilled(4, "nodepools", reads_guests),
    ),
    "one drain after another": story(
        (362, DRAINING),
        Fires(
            "HyperShiftClusterNodesStuckInTransition",
            SHOP,
            "Cluster shop has 4 vCPUs that are not billed because their machines are coming or going.",
            reads_guests,
        ),
    ),
    "forbidden Machines, across a restart": story(
        (20, NO_MACHINES), (3, NO_EXPORTER), (10, NO_MACHINES), witness_down("machines", 2)
    ),
    "forbidden Machines": story((32, NO_MACHINES), witness_down("machines", 2)),
    "one replica without Machines": story(
        (32, State(first_replica=forbidden("Machine", machines_up=False))),
        witness_down("machines", 1, lambda set_up: set_up.replicas == 1),
        watch_failing("Machine", lambda set_up: set_up.replicas > 1),
    ),
    "forbidden AWSMachines and a malformed Machine": story(
        (32, forbidden("AWSMachine", machines_up=False)),
        witness_down("machines", 1),
        watch_failing("AWSMachine"),
    ),
    "a refused role": story((32, State(cloud_up=False)), witness_down("cloud", 1)),
    "Machines that are lost with the management cluster": story(
        (32, evolve(STALE, machines_up=False)),
        Fires("HyperShiftExporterManagementStale", {}, NO_VIEW + "for 10m 0s."),
    ),
}

WORKLOAD_TROUBLE = {
    "an OOM loop": story(
        *oom_kills(1, 2, 3, 4),
        Fires(
            "HyperShiftWorkloadOOMLooping",
            labels_of(f.OOM_KILLS, *API, "app") | {"account": "clusters"},
            "Container app of web/api in shop ran out of memory at least 3 times in 30 minutes.",
        ),
    ),
    "inodes near the soft threshold": story(
        (17, inodes(1_900_000)),
        Fires(
            "HyperShiftNodeInodesLow",
            labels_of(f.SIGNAL_AVAILABLE, *INODES),
            "Node w0 of cluster shop has 1900000 inodes left (nodefs.inodesFree).",
        ),
    ),
    "new evictions beside old ones": story(
        (35, evicted(2)),
        (2, NO_EXPORTER),
        (25, evicted(2)),
        (6, evicted(5)),
        Fires(
            "HyperShiftWorkloadPodsEvicted",
            labels_of(f.EVICTED, *API, "inodes"),
            "web/api in shop has 3 newly evicted pods (inodes).",
        ),
    ),
    "skipped MIG containers": story(
        (17, serving((f.MIG_UNMAPPED, API, 2))),
        Fires(
            "HyperShiftWorkloadMIGUnmapped",
            labels_of(f.MIG_UNMAPPED, *API),
            "InstaSlice skipped 2 containers of web/api in shop.",
        ),
    ),
    "a sample limit that the workloads trip": story(
        (17, State(workloads_scraped=False)),
        Fires(
            "HyperShiftWorkloadScrapeFailing",
            {},
            "Prometheus cannot scrape the workloads of exporter {instance}.",
        ),
    ),
    "too many workloads": story(
        (17, serving((f.SERIES_DROPPED, GUEST, 1))),
        Fires(
            "HyperShiftWorkloadSeriesDropped",
            {"_id": "shop-id", "cluster_name": "shop"},
            "All workload series of cluster shop are dropped, because there are too many.",
        ),
    ),
}

BUDGET = Fires(
    "HyperShiftAccountBudgetAtRisk", ACME, "Account acme is forecast to pass its budget by 250.50 USD."
)
OPEN = "Account acme has unbilled usage worth {} USD this month."
MONEY = {
    "a budget that is just met, and a trifle unbilled": story((62, month(8000, unbilled=60))),
    "a short burst above the budget": story((45, month(9000)), (17, month(7000))),
    "a forecast above the budget, across a restart": story(
        (30, month(8250.5)), (3, NO_EXPORTER), (29, month(8250.5)), BUDGET
    ),
    "unbilled usage of a small account": story(
        (62, month(400, unbilled=5)), Fires("HyperShiftAccountUnbilledUsageOpen", ACME, OPEN.format("5.00"))
    ),
    "unbilled usage of a large account": story(
        (62, month(90_000, budget=None, unbilled=492.48)),
        Fires("HyperShiftAccountUnbilledUsageOpen", ACME, OPEN.format("492.48")),
    ),
    "a bad price file": story(
        (32, serving((f.PRICES_UP, (), 0))),
        Fires(
            "HyperShiftExporterPricesRejected",
            {},
            "Exporter {instance} cannot load its price file.",
        ),
    ),
    "a replica with other prices": story(
        (32, State(money=month(1).money, first_replica=month(2, prices="old"))),
        Fires(
            "HyperShiftExporterPricesDiffer",
            {"ledger": "main"},
            "Exporters that share a ledger have 2 different price files.",
            lambda set_up: set_up.replicas > 1,
        ),
    ),
    "a month that cannot be worked out": story(
        (32, serving((f.MONTH_UP, (), 0))),
        Fires(
            "HyperShiftExporterMonthFiguresMissing",
            {},
            "Exporter {instance} cannot work out the month's charges.",
        ),
    ),
}

STORIES = ORDINARY | BILLING_TROUBLE | MONEY | EXPORTER_TROUBLE | WITNESSES | WORKLOAD_TROUBLE
