"""The rule files under `promtool`: every story, in every way of deploying the exporter."""

import json
import re
import shlex
import subprocess

import click
import pytest
import yaml

from exporter.cli.main import cli
from exporter.metrics.families import LEDGER_CREATED
from tests.support.alerts.collection import DAYS, LENGTH, LIMITS, STEP
from tests.support.alerts.rules import ALERTS, RECORDS, ROOT, RULE_FILES, RULES, SERVED, metrics_in
from tests.support.alerts.simulation import SetUp, State, input_series
from tests.support.alerts.stories import MONEY, ORDINARY, STALE, STORIES, WITNESSES
from tests.support.programs import system_program

SET_UPS = {
    "alone": SetUp(),
    "two replicas": SetUp(replicas=2),
    "three shards": SetUp(shards=3),
    "beside the operator": SetUp(operator=True),
    "no guests": SetUp(guests=False, operator=True),
    "named, shadow, exported_namespace, shards and replicas": SetUp(
        replicas=2, shards=3, operator=True, shadow=True, exported_namespace=True, management_cluster="east"
    ),
}
LOOKED_UP = {"account": "clusters", "cluster_url": "", "worth_per_hour": "unknown"}
COLLECTION = ROOT / "alerts/collection.yaml"
RUNBOOK = (ROOT / "docs/alerts.md").read_text()


def promtool(*arguments):
    result = subprocess.run([system_program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def run_rule_tests(folder, tests, rule_files=RULE_FILES, interval="1m"):
    document = {"rule_files": list(map(str, rule_files)), "evaluation_interval": interval, "tests": tests}
    (folder / "tests.json").write_text(json.dumps(document))
    promtool("test", "rules", folder / "tests.json")


def expected_alerts(fires, set_up):
    rule = ALERTS[fires.alert]
    targets = [{}]
    if "{instance}" in fires.summary:
        scraped = {"job": "exporter"} | ({"namespace": "exporter"} if set_up.exported_namespace else {})
        targets = [scraped | {"instance": instance} for instance in set_up.instances(set_up.shards - 1)]
    # An account or a ledger may span management clusters.
    name = "" if fires.labels.keys() & {"currency", "ledger"} else set_up.management_cluster
    place, there = ({"management_cluster": name}, f" in {name}") if name else ({}, "")
    looked_up = {key: text for key, text in LOOKED_UP.items() if key in rule["annotations"]}
    return [
        {
            "exp_labels": fires.labels | place | target | rule["labels"],
            "exp_annotations": rule["annotations"]
            | looked_up
            | {"summary": fires.summary.format(there=there, **target)},
        }
        for target in targets
    ]


def rule_test(name, story, set_up):
    end = f"{sum(minutes for minutes, _ in story.phases) - 1}m"
    firing = [fires for fires in story.fires if fires.when(set_up)]
    allowed = "|".join(fires.alert for fires in firing)
    ever_fired = f'max_over_time(ALERTS{{alertstate="firing", alertname!~"{allowed}"}}[1d])'
    return {
        "name": name,
        "interval": "1m",
        "input_series": input_series(story.phases, set_up),
        "alert_rule_test": [
            {"eval_time": end, "alertname": fires.alert, "exp_alerts": expected_alerts(fires, set_up)}
            for fires in firing
        ],
        "promql_expr_test": [{"eval_time": end, "expr": f"{ever_fired} # {name}", "exp_samples": []}],
    }


# The last set-up has both replicas and shards.
@pytest.mark.parametrize("name", [name for name in SET_UPS if name not in ("two replicas", "three shards")])
def test_each_story_raises_its_alerts_and_no_others(name, tmp_path):
    set_up = SET_UPS[name]
    # The money stories are long, and only the simplest and the fullest set-up tell them anything new.
    with_money = set_up == SetUp() or set_up.shadow
    # So are those of the witnesses, which also differ without guests.
    left_out = {} if with_money else MONEY | (WITNESSES if set_up.guests else {})
    names = [name for name in STORIES if name not in left_out]
    # No story delivers or closes, and those rules have stories of their own.
    files = [path for path in RULE_FILES if path != COLLECTION]
    run_rule_tests(tmp_path, [rule_test(name, STORIES[name], set_up) for name in names], files)


def test_the_fleet_total_counts_each_cluster_once_and_leaves_out_minus_one(tmp_path):
    story = [(1, State(operator_vcpus=100)), (1, State(size="new.large", pool_nodes=0))]
    total = "fleet:hypershift_cluster_vcpus:sum"
    checks = [
        {"eval_time": f"{minute}m", "expr": total, "exp_samples": [{"labels": total, "value": vcpus}]}
        for minute, vcpus in enumerate((32, 16))
    ]
    tests = [
        {"interval": "1m", "input_series": input_series(story, set_up), "promql_expr_test": checks}
        for set_up in SET_UPS.values()
    ]
    run_rule_tests(tmp_path, tests)


def test_a_stale_replica_hides_no_decrease_and_counts_where_it_is_alone(tmp_path):
    story = [(1, State(replicas=1, pool_nodes=1, first_replica=STALE))]
    bill = 'sum(cluster:hypershift_cluster_vcpus:max{name="shop"})'
    tests = [
        {
            "interval": "1m",
            "input_series": input_series(story, SetUp(replicas=replicas)),
            "promql_expr_test": [{"eval_time": "0m", "expr": bill, "exp_samples": [{"value": vcpus}]}],
        }
        for replicas, vcpus in ((2, 12), (1, 16))
    ]
    run_rule_tests(tmp_path, tests)


def test_a_replaced_ledger_is_noticed_across_pods_and_long_outages_for_a_day(tmp_path):
    day = 1440
    # Each pod as (first minute, last minute, when its ledger was created), and the ledgers named at some minutes.
    histories = {
        "a new pod": ([(0, 9, 100), (12, 30, 100)], {11: [], 30: []}),
        "a new pod with a new ledger": (
            [(0, 9, 100), (12, 30, 700), (33, 2 * day, 700)],
            {11: [], 16: [700], 32: [700], day: [700], day + 20: []},
        ),
        "a new ledger after a weekend": (
            [(0, 9, 100), (2 * day, 2 * day + 9, 700)],
            {day: [], 2 * day: [700]},
        ),
        "the wrong, older ledger": ([(0, 9, 700), (12, 30, 100)], {30: [100]}),
        "a restored backup": (
            [(0, day, 100), (day + 2, day + 30, 700), (day + 32, day + 60, 100)],
            {day + 30: [700], day + 40: []},
        ),
        "a second management cluster": ([(0, 30, 100), (12, 30, 700)], {30: []}),
        "one of two ledgers is away": ([(0, day + 9, 100), (0, day + 30, 700)], {day + 30: []}),
    }
    firing = 'count by (created) (ALERTS{alertname="HyperShiftExporterLedgerReplaced", alertstate="firing"})'
    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [
                {
                    "series": f'{LEDGER_CREATED.name}{{job="exporter", pod="p{pod}", instance="i{pod}"}}',
                    "values": f"{'_ ' * first}{created}x{last - first} stale",
                }
                for pod, (first, last, created) in enumerate(pods)
            ],
            "promql_expr_test": [
                {
                    "eval_time": f"{minute}m",
                    "expr": f"{firing} # {name}",
                    "exp_samples": [{"labels": f'{{created="{created}"}}', "value": 1} for created in named],
                }
                for minute, named in expected.items()
            ],
        }
        for name, (pods, expected) in histories.items()
    ]
    run_rule_tests(tmp_path, tests, [ROOT / "alerts/exporter.yaml"])


def test_money_counts_each_ledger_once_and_keeps_currencies_apart(tmp_path):
    def exporter(instance, ledger, **charges):
        target = f'job="exporter", instance="{instance}"'
        yield f'hypershift_exporter_month_figures_info{{{target}, ledger="{ledger}", prices="p"}}', 1
        for currency, amount in charges.items():
            yield (
                f'hypershift_account_month_charge{{{target}, account="acme", currency="{currency}"}}',
                amount,
            )

    def cluster(instance, name, account, amount):
        own = f'job="exporter", instance="{instance}", _id="{name}"'
        yield f'hypershift_cluster_account_info{{{own}, account="{account}"}}', 1
        yield f'hypershift_cluster_hourly_charge{{{own}, currency="USD"}}', amount

    series = [
        *exporter("east-a", "shared", USD=100, EUR=7),
        *exporter("east-b", "shared", USD=99, EUR=7),
        *exporter("west", "shared", USD=100, EUR=7),
        *exporter("island", "own", USD=20),
        # Its earlier prices have not gone stale yet.
        (
            'hypershift_exporter_month_figures_info{job="exporter", instance="island", ledger="own", prices="o"}',
            1,
        ),
        *cluster("east-a", "moving", "acme", 3),
        *cluster("east-b", "moving", "former", 2),
        *cluster("west", "other", "acme", 4),
    ]
    expected = {"account_month_charge": {"USD": 120, "EUR": 7}, "cluster_hourly_charge": {"USD": 7}}
    checks = [
        {
            "eval_time": "0m",
            "expr": f"account:hypershift_{name}:sum",
            "exp_samples": [
                {
                    "labels": f'account:hypershift_{name}:sum{{account="acme", currency="{currency}"}}',
                    "value": amount,
                }
                for currency, amount in amounts.items()
            ],
        }
        for name, amounts in expected.items()
    ]
    inputs = [{"series": name, "values": str(value)} for name, value in series]
    run_rule_tests(tmp_path, [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}])


@pytest.mark.parametrize("limits", [True, False], ids=["with limits", "as shipped"])
def test_delivery_and_the_months_end_raise_their_alerts_and_no_others(limits, tmp_path):
    rules = yaml.safe_load(COLLECTION.read_text())
    for rule in (rule for group in rules["groups"] for rule in group["rules"]):
        if limits and rule.get("record") in LIMITS:
            rule["expr"] = f"vector({LIMITS[rule['record']]})"
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))

    def check(name, day):
        expected, end = {}, f"{LENGTH}s"
        for alert, labels, summary in day.fires:
            rule = ALERTS[alert]
            expected.setdefault(alert, []).append(
                {
                    "exp_labels": labels | rule["labels"],
                    "exp_annotations": rule["annotations"] | {"summary": summary},
                }
            )
        others = f'max_over_time(ALERTS{{alertstate="firing", alertname!~"{"|".join(expected)}"}}[1d])'
        return {
            "name": name,
            "interval": f"{STEP}s",
            "input_series": day.series,
            "alert_rule_test": [
                {"eval_time": end, "alertname": alert, "exp_alerts": each} for alert, each in expected.items()
            ],
            "promql_expr_test": [{"eval_time": end, "expr": f"{others} # {name}", "exp_samples": []}],
        }

    tests = [check(name, day) for name, day in DAYS.items() if day.limits == limits]
    run_rule_tests(tmp_path, tests, [tmp_path / "rules.yaml"], f"{STEP}s")


def test_the_rule_files_are_valid():
    promtool("check", "rules", "--lint-fatal", *RULE_FILES)


def test_every_alert_has_a_story_and_ordinary_life_raises_none():
    told = {fires.alert for story in STORIES.values() for fires in story.fires}
    assert told | {name for day in DAYS.values() for name, *_ in day.fires} == set(ALERTS)
    assert not any(story.fires for story in ORDINARY.values())


def test_rules_and_runbook_read_only_metrics_that_exist():
    for text in (RUNBOOK, *(rule["expr"] for rule in RULES)):
        assert metrics_in(text) - SERVED - RECORDS == set()
    assert metrics_in(RUNBOOK) >= RECORDS


def test_every_alert_has_a_runbook_section_with_its_severity_its_wait_and_commands():
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", RUNBOOK, re.MULTILINE | re.DOTALL))
    assert set(sections) == set(ALERTS)
    for name, rule in ALERTS.items():
        wait = f"after {rule['for']}" if "for" in rule else "at once"
        assert sections[name].strip().startswith(f"{rule['labels']['severity'].capitalize()}, {wait}."), name
        assert "```" in sections[name], name
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{name.lower()}"


@pytest.mark.parametrize("page", ["alerts.md", "deploy.md"])
def test_the_exporter_commands_in_the_docs_exist(page):
    text = (ROOT / "docs" / page).read_text().replace("\\\n", "")
    lines = re.findall(r"(?:^| -- )hypershift-exporter ([^|#>\n]+)", text, re.MULTILINE)
    assert lines
    for line in lines:
        command, words = cli, shlex.split(line)
        while isinstance(command, click.Group) and not words[0].startswith("--"):
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        flags = {word for word in words if word.startswith("--")}
        assert flags <= {flag for option in command.params for flag in option.opts}, line
        required = {p.opts[0] for p in command.params if p.required and isinstance(p, click.Option)}
        assert flags >= required, line
