"""Every query of the dashboards, on a real Prometheus that scrapes two replicas and an operator."""

import contextlib
import re
import time
from functools import partial

import pytest
from aiohttp import web

from exporter.model.clusters import Node
from exporter.model.times import format_time
from tests.support import kubelet, objects
from tests.support.alerts.rules import ROOT
from tests.support.clock import real_time
from tests.support.dashboards import DASHBOARDS, interpolate, panels, variables
from tests.support.exporter import Exporter
from tests.support.objects import cluster_id, container, node, node_pool, pod
from tests.support.processes import eventually
from tests.support.prometheus import Prometheus
from tests.support.standin import StandIn, reply
from tests.unit.ledger.helpers import Ledger, reading

pytestmark = pytest.mark.usefixtures("mid_month")

GIB = 2**30
FLEET_HEADLINES = {
    "Billed vCPUs": 36,  # shop 24 and dark 12, but not lab's -1 nor the operator's figures
    "Unbilled vCPUs": 8,
    "Unbilled cost a day": pytest.approx(8 * 24 * 0.04275),
    "Uncomputable clusters": 1,
    "Clusters not checked": 2,
    "Coverage": 0,
}
PRICES = """
currency: USD
rates: [{from: 2025-01-01, vcpu: {price: 2, per: 4}, cluster: {price: 0.25}}]
accounts:
  clusters: {budget: 1}
  far: {budget: 1000}
  globex: {currency: EUR, budget: 900, terms: [{from: 2025-01-01, minimum: 500}]}
"""


def record_elsewhere(location):
    """Ten minutes of a cluster that has gone, with 24 vCPUs billed and 12 not."""
    ledger, start = Ledger(str(location)), int(time.time()) - 660
    gone = reading(24, id="gone", namespace="far", nodes=[Node("orphan", 12)], created_at=start)
    ledger.write(gone, start, start + 600, departed=True)
    ledger.database.close()


def populate(world, guest_kubeconfig):
    """`shop` has some of everything. `dark` and `lab` have no reachable guest, and `lab` has no bill."""
    world.add_cluster("shop", kubeconfig=guest_kubeconfig, karpenter=True, status_vcpus=4)
    world.management.apply(
        objects.hosted_cluster("dark", karpenter=True),
        objects.hosted_cluster("lab"),
        node_pool("shop-workers", "shop"),
        node_pool("dark-workers", "dark", replicas=3),
        node_pool("lab-workers", "lab", size="new.large"),
        pod("etcd", container(requests={"cpu": "300m", "memory": "1Gi"}), namespace="clusters-shop"),
    )
    world.backdate_clusters(time.time())
    app = container(requests={"cpu": "1500m", "memory": "1Gi"})
    killed = {"containerStatuses": [objects.oom_status("app", format_time(time.time()))]}
    api = objects.of_deployment("api")
    api["labels"]["team"] = "web"
    world.guest.apply(
        node("w1", pool="shop-workers"),
        node("w2", pool="shop-workers"),
        node("orphan", 8),
        *objects.karpenter_node("k1", 16),
        pod("api-1", app, metadata=api, status=killed),
        pod("api-2", app, metadata=api),
        pod("model", container(requests={"nvidia.com/gpu": "1", "nvidia.com/mig-3g.20gb": "2"})),
        pod("build", status=objects.evicted("The node was low on resource: inodes. ")),
    )


@pytest.fixture(scope="module")
def prometheus(shared_world, tmp_path_factory):
    async def operator(_request):
        labels = f'_id="{cluster_id("shop")}",name="shop",namespace="clusters",platform="AWS"'
        other = labels.replace(cluster_id("shop"), cluster_id("dark")).replace("shop", "dark")
        return web.Response(
            text=f"hypershift_cluster_vcpus{{{labels}}} 8\nhypershift_cluster_vcpus{{{other}}} 99\n"
        )

    folder = tmp_path_factory.mktemp("dashboards")
    with contextlib.ExitStack() as stack:
        stack.callback(shared_world.reset)
        front = stack.enter_context(StandIn(shared_world.guest))
        front.handlers = {
            "/stats/summary": reply(kubelet.summary(kubelet.pod_stats("api-1", rootfs=500))),
            "/configz": reply(kubelet.configz(evictionHard={"nodefs.inodesFree": "5%"})),
            "/operator": operator,
        }
        populate(shared_world, front.kubeconfig())
        common = ["--kubeconfig", shared_world.kubeconfig, "--node-stats", "--ledger", folder / "ledger.db"]
        common += ["--allocation-label", "team", "--prices", folder / "prices.yaml", "--money-interval", "5s"]
        (folder / "prices.yaml").write_text(PRICES)
        record_elsewhere(folder / "ledger.db")
        plain, shadow = (stack.enter_context(Exporter(folder, *common, *more)) for more in ([], ["--shadow"]))
        for exporter in (plain, shadow):
            exporter.wait_ready()
        shared_world.guest.patch(node("w1"), {"metadata": {"labels": {"makes": "an-event"}}})
        # A target's own `namespace` turns the exporter's into `exported_namespace`.
        targets = [
            {"targets": [plain.address]},
            {"targets": [shadow.address], "labels": {"namespace": "mon"}},
        ]
        jobs = [
            {"job_name": "exporter", "static_configs": targets},
            {
                "job_name": "operator",
                "scheme": "https",
                "metrics_path": "/operator",
                "tls_config": {"ca_file": str(shared_world.guest.folder / "ca.pem")},
                "static_configs": [{"targets": [front.url.removeprefix("https://")]}],
            },
        ]
        server = stack.enter_context(Prometheus(folder / "prometheus", config={"scrape_configs": jobs}))
        eventually(lambda: len(server.query("hypershift_exporter_ledger_last_commit_timestamp_seconds")) == 2)
        eventually(lambda: len(server.query('hypershift_node_signal_capacity{signal="pid.available"}')) == 8)
        eventually(lambda: len(server.query('hypershift_account_month_charge{account="clusters"}')) == 2)
        yield server


class Viewer:
    """Opens a dashboard as Grafana does: each variable's query in turn, then the panels' queries."""

    def __init__(self, prometheus, name, **chosen):
        self._prometheus = prometheus
        self.panels = {panel["title"]: panel for panel in panels(name)}
        self.options = {}
        self._values = {"__rate_interval": "1m"}
        for variable in variables(name):
            key, default = variable["name"], variable["query"]
            if variable["type"] == "query":
                series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", default).groups()
                match = {"match[]": interpolate(series, self._values)}
                self.options[key] = prometheus.api(f"label/{label}/values", **match)
                default = variable.get("allValue") or self.options[key][0]
            self._values[key] = chosen.get(key, default)

    def results(self, title):
        """For each of the panel's queries, its series as (labels, latest value)."""
        return [self._run(target) for target in self.panels[title]["targets"]]

    def headlines(self):
        shown = {}
        for title, panel in self.panels.items():
            if panel["type"] == "stat":
                [series] = self.results(title)
                assert len(series) <= 1, title
                shown[title] = series[0][1] if series else None
        return shown

    def values(self, title, label="_id"):
        return [{labels.get(label): value for labels, value in series} for series in self.results(title)]

    def _run(self, target):
        query = interpolate(target["expr"], self._values)
        if target["instant"]:
            return self._prometheus.query(query)
        now = real_time()
        result = self._prometheus.api("query_range", query=query, start=now - 2, end=now, step=1)["result"]
        return [(row["metric"], float(row["values"][-1][1])) for row in result]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_has_data_with_the_labels_that_its_panel_shows(prometheus, name):
    viewer = Viewer(prometheus, name, cluster="shop", currency="USD", price="2")

    def check(title, panel):
        for target, series in zip(panel["targets"], viewer.results(title), strict=True):
            assert series, f"{title}: {target['expr']}"
            labels = set(series[0][0])
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels, title
            if panel["type"] == "table":
                columns = panel["transformations"][-1]["options"]["renameByName"]
                assert labels == {column for column in columns if not column.startswith("Value")}, title

    for title, panel in viewer.panels.items():
        if "delivery" in panel["targets"][0]["expr"]:  # These exporters do not deliver.
            assert not any(viewer.results(title)), title
        else:
            eventually(lambda title=title, panel=panel: check(title, panel), timeout=10)


def test_the_fleet_counts_each_cluster_once_and_never_adds_minus_one(prometheus):
    viewer = Viewer(prometheus, "fleet", price="0.04275")

    assert viewer.headlines() == FLEET_HEADLINES
    assert viewer.values("Billed vCPUs by component", "component") == [{"karpenter": 16, "nodepools": 20}]
    assert viewer.values("What other counts miss") == [{None: 12}, {None: 16}]
    unbilled, cost, billed, live, *_ = viewer.values("Worst clusters", "name")
    assert (unbilled, cost, live) == ({"shop": 8}, {"shop": 8.21}, {"shop": 32})
    assert billed == {"shop": 24, "dark": 12, "lab": -1}
    assert Viewer(prometheus, "fleet").headlines()["Unbilled cost a day"] is None


def test_the_fleet_tells_a_witness_that_is_down_from_one_that_is_off(prometheus):
    viewer, everywhere = Viewer(prometheus, "fleet"), partial(dict.fromkeys, ("shop", "dark", "lab"))

    contradictions, guest, machines, cloud = viewer.values("Witnesses by cluster", "name")
    assert (contradictions, guest) == ({"shop": 0}, {"shop": 1, "dark": 0, "lab": 0})
    assert (machines, cloud) == (everywhere(0), everywhere(2))
    assert viewer.values("Clusters by witness", "witness") == [
        {"guest": 2, "machines": 3},
        {"guest": 1, "machines": 0},
    ]


def test_a_cluster_shows_its_own_figures(prometheus):
    viewer = Viewer(prometheus, "cluster", cluster="shop")

    assert viewer.options == {"cluster": ["dark", "lab", "shop"], "id": [cluster_id("shop")]}
    assert list(viewer.headlines().values()) == [24, 32, 8, 12, 0, 0, 1, 0, 2]
    assert viewer.values("CPU requests against capacity") == [{None: 3}, {None: 3}, {cluster_id("shop"): 32}]
    assert viewer.values("Top workloads", "workload") == [{"api": 3}, {"api": 2 * GIB}]
    assert viewer.values("Top control-plane workloads", "workload") == [{"etcd": 0.3}, {"etcd": GIB}]
    assert viewer.values("MIG workloads", "workload")[0] == {"model": 6}
    assert viewer.values("Headroom before eviction", "signal") == [{"nodefs.inodesFree": 0.55}]


def test_idle_is_billed_less_requested_and_only_where_pods_are_known(prometheus):
    fleet, shop, dark = (
        Viewer(prometheus, "fleet", price="0.04275"),
        *(Viewer(prometheus, "cluster", cluster=name) for name in ("shop", "dark")),
    )

    idle, cost, share, requested, billed = fleet.values("Most idle clusters", "name")
    assert (idle, cost, share, requested) == ({"shop": 21}, {"shop": 21.55}, {"shop": 0.875}, {"shop": 3})
    assert billed == {"shop": 24, "dark": 12, "lab": -1}
    assert fleet.values("Largest namespaces", "workload_namespace") == [{"default": 3}]
    assert shop.values("Idle vCPUs") == [{cluster_id("shop"): value} for value in (21, 3, 24)]
    assert shop.values("Namespaces", "workload_namespace") == [{"default": v} for v in (3, 0.125, 2 * GIB)]
    assert dark.values("Idle vCPUs") == [{}, {}, {cluster_id("dark"): 12}]


def test_revenue_counts_replicas_once_and_keeps_each_currency_to_itself(prometheus):
    dollars, euros = (Viewer(prometheus, "revenue", currency=each) for each in ("USD", "EUR"))

    assert dollars.options == {"currency": ["EUR", "USD"]}
    shown = dollars.headlines()
    forecast, so_far, budget, _, unbilled = dollars.values("Accounts", "account")
    # `clusters` has begun its first unit and its first control-plane hour. `far` has used one of each.
    assert (so_far, budget) == ({"clusters": 2.25, "far": 2.25}, {"clusters": 1, "far": 1000})
    assert (forecast["far"], unbilled) == (2.25, {"far": 1})
    assert shown.pop("Forecast") == pytest.approx(forecast["clusters"] + 2.25, abs=2.25)
    assert shown.pop("Their age") is not None
    assert shown == {
        "Month so far": 4.5,
        "Charge an hour": 12.25,  # `dark` lacks its Karpenter figure, and `lab` has no bill
        "Open unbilled usage": 1,
        "Unbilled an hour": 4,
        "Forecasts over budget": 1,
        "Accounts with exceptions": 2,  # `clusters`, and `globex`, which has a minimum but was never seen
        "Unpriced clusters": 2,
        "Month's figures": 1,
        "Price file": 1,
        "Coverage": 0,
        "Delivery": None,
        "Last pass": None,
        "Oldest waiting record": None,
        "Accounts not collected": None,
        "Month left open": 0,
        "Last backup": -1,
    }
    assert list(euros.headlines().values())[:6] == [500, 500, None, 0, None, 0]


def test_the_documented_query_groups_by_label(prometheus):
    [query] = re.findall(r"```promql\n(.*?)```", (ROOT / "docs/dashboards.md").read_text(), re.DOTALL)

    assert prometheus.query(query) == [({"label_team": "web"}, 3)]


def test_what_is_unknown_of_a_cluster_has_no_value(prometheus):
    dark, lab = (Viewer(prometheus, "cluster", cluster=name) for name in ("dark", "lab"))

    assert list(dark.headlines().values()) == [12, None, None, 12, None, 3, 0, 0, 2]
    assert list(lab.headlines().values()) == [-1, None, None, -1, None, 2, 0, 0, 2]
    assert lab.results("Billed against live vCPUs") == [[], [], []]


def test_the_health_dashboard_counts_exporters_and_guests(prometheus):
    headlines = Viewer(prometheus, "exporter").headlines()

    assert headlines.pop("Oldest commit") is not None
    assert headlines == {"Exporters": 2, "Not ready": 0, "Coverage": 0, "Guests down": 2, "Ledger": 1}


def test_without_an_exporter_no_headline_has_a_value(tmp_path):
    with Prometheus(tmp_path) as empty:
        assert Viewer(empty, "fleet").headlines() == dict.fromkeys(FLEET_HEADLINES)


def test_a_missing_shard_is_shown_beside_the_total(start_exporter, tmp_path):
    shard = start_exporter("--demo", "--no-ledger", "--shard", "0/2")

    with Prometheus(tmp_path / "prometheus", [shard.address]) as prometheus:
        viewer = Viewer(prometheus, "fleet")
        eventually(lambda: viewer.headlines()["Coverage"] is not None)
        shown = viewer.panels["Coverage"]["fieldConfig"]["defaults"]["mappings"][0]["options"]
        assert shown[f"{viewer.headlines()['Coverage']:.0f}"]["text"] == "shard missing"
