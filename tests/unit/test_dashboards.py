"""What can be checked of the dashboards without a Prometheus."""

import json
import re
import subprocess
from collections import Counter

import pytest
from attrs import evolve

from dashboards.generator import render
from dashboards.generator.queries import idle_vcpus
from exporter.metrics import families as f
from exporter.model.spans import DAY, HOUR
from tests.support.alerts.collection import BACKED_UP, LENGTH, NEGLECTED, STEP, delivering, figures
from tests.support.alerts.rules import SERVED, metrics_in
from tests.support.alerts.simulation import SetUp, State, input_series
from tests.support.dashboards import DASHBOARDS, FILES, interpolate, panels
from tests.support.programs import system_program

each_dashboard = pytest.mark.parametrize("name", DASHBOARDS)


def run_query_tests(folder, tests):
    (path := folder / "test.json").write_text(json.dumps({"tests": tests}))
    result = subprocess.run(
        [system_program("promtool"), "test", "rules", path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_json_is_what_the_generator_writes():
    assert {path.name: path.read_text() for path in FILES} == render(), "run `make dashboards`"


@each_dashboard
def test_queries_read_only_the_exporters_own_metrics(name):
    for panel in panels(name):
        for target in panel["targets"]:
            assert metrics_in(target["expr"]) - SERVED == set(), panel["title"]


@each_dashboard
def test_panels_have_a_description_units_and_the_chosen_data_source(name):
    for panel in panels(name):
        config = panel["fieldConfig"]
        settings = [setting["id"] for override in config["overrides"] for setting in override["properties"]]
        assert panel["description"], panel["title"]
        assert "unit" in config["defaults"] or settings.count("unit") == len(panel["targets"]), panel["title"]
        assert {part["datasource"]["uid"] for part in (panel, *panel["targets"])} == {"${datasource}"}


@each_dashboard
def test_no_data_is_shown_as_words_and_never_as_an_earlier_value(name):
    for panel in panels(name):
        assert re.match("unknown|none seen", panel["fieldConfig"]["defaults"]["noValue"]), panel["title"]
        assert all(target["instant"] == (panel["type"] != "timeseries") for target in panel["targets"])


@each_dashboard
def test_panels_fill_the_grid_without_overlap(name):
    boxes = [panel["gridPos"] for panel in DASHBOARDS[name]["panels"]]
    cells = Counter(
        (box["x"] + x, box["y"] + y) for box in boxes for x in range(box["w"]) for y in range(box["h"])
    )
    height = max(box["y"] + box["h"] for box in boxes)
    assert cells == {(x, y): 1 for x in range(24) for y in range(height)}


def test_links_lead_to_dashboards_and_variables_that_exist():
    by_uid = {board["uid"]: board for board in DASHBOARDS.values()}
    links = [link for path in FILES for link in re.findall(r'"/d/([\w-]+)\?([^"]*)"', path.read_text())]
    assert links
    for uid, query in links:
        assert set(re.findall(r"var-(\w+)", query)) <= {v["name"] for v in by_uid[uid]["templating"]["list"]}
    for board in by_uid.values():
        assert all(board["links"][0]["tags"] == other["tags"] for other in by_uid.values())


def test_idle_vcpus_are_right_across_shards_and_never_negative(tmp_path):
    def cluster(name, instance, billed, **cpu):
        own = f'_id="{name}", instance="{instance}"'
        for family in ("vcpus", "reported_vcpus"):
            yield f'hypershift_cluster_{family}{{{own}, name="{name}"}}', billed
        for workload, cores in cpu.items():
            labels = f'{own}, plane="guest", cluster_name="{name}", workload="{workload}"'
            yield f"hypershift_workload_pods{{{labels}}}", 1
            if cores:
                yield f'hypershift_workload_resource_requests{{{labels}, resource="cpu"}}', cores

    series = [
        # These replicas disagree about a workload's name, as they do until both know its owner.
        *cluster("shop", "0-a", 8, job=3),
        *cluster("shop", "0-b", 8, cronjob=3),
        *cluster("full", "1-a", 4, web=6),
        *cluster("free", "1-a", 4, web=0),
        *cluster("dark", "1-a", 4),
        *cluster("lab", "1-a", -1, web=1),
    ]
    idle = {"shop": 5, "full": 0, "free": 4}
    expected = [
        {"labels": f'{{_id="{name}", name="{name}"}}', "value": value} for name, value in idle.items()
    ]
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": str(value)} for name, value in series],
        "promql_expr_test": [{"eval_time": "0m", "expr": idle_vcpus(), "exp_samples": expected}],
    }
    run_query_tests(tmp_path, [test])


def test_what_the_other_witnesses_find_is_shown_and_never_passes_for_a_full_check(tmp_path):
    away = State(guest_up=False, machine_age=DAY)
    titles = (
        "Unbilled vCPUs, at least",
        "Contradictions",
        "Karpenter billed from",
        "Guest",
        "Machines",
        "EC2",
    )
    shown = {
        State(node_vcpus=1): (0, 2, 0, 1, 1, 2),
        away: (None, None, 1, 0, 1, 2),
        evolve(away, nodeless_machines=2, cloud_up=False): (8, None, 1, 0, 1, 0),
        evolve(away, stray_instances=1, cloud_up=True, status_vcpus=None): (4, None, 4, 0, 1, 1),
    }

    def check(board, title, value, labels='{_id="shop-id"}'):
        [query] = [panel["targets"][0]["expr"] for panel in panels(board) if panel["title"] == title]
        samples = [] if value is None else [{"labels": labels, "value": value}]
        return {"eval_time": "0m", "expr": interpolate(query, {"id": "shop-id"}), "exp_samples": samples}

    tests = [
        {
            "interval": "1m",
            "input_series": input_series([(1, state)], SetUp(replicas=2)),
            "promql_expr_test": [
                *(check("cluster", *pair) for pair in zip(titles, values, strict=True)),
                check("fleet", "Clusters not checked", int(not state.guest_up), "{}"),
            ],
        }
        for state, values in shown.items()
    ]
    in_every_component = [
        {"series": f'hypershift_cluster_unbilled_vcpus{{_id="shop-id", component="{each}"}}', "values": "4"}
        for each in ("karpenter", "nodepools", "unattributed")
    ]
    tests.append(
        {
            "interval": "1m",
            "input_series": input_series([(1, away)], SetUp()) + in_every_component,
            "promql_expr_test": [check("fleet", "Clusters not checked", 1, "{}")],
        }
    )
    run_query_tests(tmp_path, tests)


def test_delivery_and_the_months_end_count_each_ledger_once_and_believe_no_old_pass(tmp_path):
    trouble = [
        (f.DELIVERY_IN_DOUBT, 5, "card"),
        (f.DELIVERY_NEEDS_PERSON, 2, "card"),
        (f.DELIVERY_OLDEST, LENGTH - 4 * HOUR, "card"),
        (f.DELIVERY_OUTSTANDING, 9, "aws", "vcpu"),
        (f.DELIVERY_STOPPED, 1, "aws", "acme", "refused"),
    ]
    aws, card = '{destination="aws"}', '{destination="card"}'
    # Each has a panel's title and its queries' results. A number stands for one series with no labels.
    cases = [
        (
            delivering(*trouble, by="abc") + figures(*NEGLECTED) + figures(BACKED_UP, ledger="other", by="c"),
            {
                "Delivery": [1],
                "Last pass": [0],
                "Oldest waiting record": [4 * HOUR],
                "Accounts not collected": [1],
                "Month left open": [6 * DAY],
                "Last backup": [3 * DAY],
                "Records in doubt": [{aws: 0, card: 10}, {card: 4}],
                "Outstanding": [{'{destination="aws", dimension="vcpu"}': 18}],
                "Stopped accounts": [{'{account="acme", destination="aws", reason="refused"}': 1}],
                "Exceptions that block a close": [{'{period="2026-11"}': 3, '{period="2026-12"}': 0}],
            },
        ),
        (
            delivering() + figures(BACKED_UP) + figures(ledger="other", by="c"),
            {
                "Oldest waiting record": [0],
                "Accounts not collected": [0],
                "Month left open": [0],
                "Last backup": [-1],
            },
        ),
        (
            delivering(*trouble, last_pass=0),
            {"Delivery": [2], "Accounts not collected": [{}], "Month left open": [{}], "Last backup": [{}]},
        ),
        (delivering(by="a") + delivering(up=0, by="b"), {"Delivery": [0]}),
        (delivering(by="a") + delivering(last_pass=None, by="b"), {"Delivery": [2]}),
    ]
    targets = {panel["title"]: panel["targets"] for panel in panels("revenue")}

    def check(target, result):
        rows = result if isinstance(result, dict) else {"{}": result}
        samples = [{"labels": labels, "value": value} for labels, value in rows.items()]
        return {"eval_time": f"{LENGTH}s", "expr": target["expr"], "exp_samples": samples}

    tests = [
        {
            "interval": f"{STEP}s",
            "input_series": series,
            "promql_expr_test": [
                check(*pair) for title in shown for pair in zip(targets[title], shown[title], strict=True)
            ],
        }
        for series, shown in cases
    ]
    run_query_tests(tmp_path, tests)
