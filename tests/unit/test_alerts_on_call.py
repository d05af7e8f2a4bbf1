"""What the person on call gets: how many alerts, where they are routed, and what they say."""

import json

from attrs import evolve

from exporter.metrics import families as f
from tests.support.alerts.rules import ALERTS
from tests.support.alerts.simulation import NEIGHBOUR, SetUp, State, input_series
from tests.support.alerts.stories import NO_EXPORTER, ORPHANED, STALE, oom_kills
from tests.unit.test_alerts import run_rule_tests

GONE = evolve(NO_EXPORTER, discovered=False)
# Its pods have the same job and instance as those of east.
WEST = State(name="far", neighbour=evolve(NEIGHBOUR, name="farther"), ledger_created_at=1_750_000_000)
UNDERBILLED = "HyperShiftClusterUnderbilled"
AWKWARD = 'a "b" \\ {{ $value }} %s é'


def selector(labels):
    return "{" + ", ".join(f"{key}={json.dumps(text)}" for key, text in labels.items()) + "}"


def all_that_fired(name, series, minute, *alerts, by="alertname, severity, management_cluster"):
    """Counts every alert that has fired by then, and those that still do."""
    firing = 'ALERTS{alertstate="firing"}'
    checks = [
        {
            "eval_time": f"{minute}m",
            "expr": f"count by ({by}) ({found}) # {name}",
            "exp_samples": [{"labels": selector(alert), "value": 1} for alert in alerts],
        }
        for found in (firing, f"max_over_time({firing}[1d])")
    ]
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": checks}


def critical(alert, place):
    return {"alertname": f"HyperShiftExporter{alert}", "severity": "critical", "management_cluster": place}


def test_losing_a_management_clusters_exporter_is_one_critical_alert_among_several(tmp_path):
    def central(set_up, west=((40, WEST),), **stories):
        return [
            series
            for name, story in (stories | {"west": west}).items()
            for series in input_series(story, evolve(set_up, management_cluster=name))
        ]

    lost, tests = critical("Absent", "east"), []
    healthy, large = (5, State()), SetUp(replicas=2, shards=3)
    for set_up in (SetUp(), large):
        unmarked = central(set_up, east=[healthy, (35, GONE)])
        cases = {
            "failing scrapes": (central(set_up, east=[healthy, (35, NO_EXPORTER)]), lost),
            "no targets": (central(set_up, east=[healthy, (35, GONE)]), lost),
            "no staleness markers": (
                [each | {"values": each["values"].replace("stale", "_")} for each in unmarked],
                lost,
            ),
            "never scraped": (central(set_up, east=[(40, NO_EXPORTER)]), lost),
            "both lost": (
                central(set_up, east=[healthy, (35, GONE)], west=[(5, WEST), (35, GONE)]),
                lost,
                critical("Absent", "west"),
            ),
            "a restart": (central(set_up, east=[healthy, (3, GONE), (32, State())]),),
            "newly named": (
                input_series([healthy, (1, GONE)], set_up) + central(set_up, east=[(5, GONE), (35, State())]),
            ),
        }
        tests += [all_that_fired(name, series, 39, *alerts) for name, (series, *alerts) in cases.items()]
    shard = central(large, east=[healthy, (35, State(shard_up=False))])
    replica = central(large, east=[healthy, (35, State(first_replica=GONE))])
    stale = central(SetUp(), east=[(40, STALE)])
    vanished = central(
        SetUp(), east=[healthy, (35, GONE)], west=[(5, WEST), (35, evolve(WEST, exists=False))]
    )
    missing = {
        "alertname": "HyperShiftClusterMetricsMissing",
        "severity": "warning",
        "management_cluster": "west",
    }
    tests += [
        all_that_fired("another's trouble is not hidden", vanished, 39, lost, missing),
        all_that_fired("one shard", shard, 39, critical("ShardMissing", "east")),
        all_that_fired("one replica", replica, 39),
        all_that_fired("a stale pod with another's address", stale, 39, critical("ManagementStale", "east")),
    ]
    run_rule_tests(tmp_path, tests)


def test_an_underbilling_alert_says_whose_it_is_what_it_is_worth_and_where_to_look(tmp_path):
    subject = {"management_cluster": "east", "_id": AWKWARD, "name": "shop"}

    def served(family, values, instance="a", **labels):
        own = subject | {"job": "exporter", "instance": instance} | labels
        return {"series": family.name + selector(own), "values": values}

    def worth(values, **labels):
        return served(f.UNBILLED_HOURLY, values, currency="EUR", **labels)

    floor, url = served(f.UNBILLED_FLOOR, "1x31"), "https://billing.example/history/a%20b"
    cases = {
        "nothing known": ([], {}),
        "priced": ([worth("2.736x31")], {"worth_per_hour": "2.74 EUR"}),
        "a trifle": ([worth("0.004x31")], {"worth_per_hour": "0.004 EUR"}),
        "exempt": ([worth("0x31")], {"worth_per_hour": "0.00 EUR"}),
        "a floor": ([worth("3x31"), floor], {"worth_per_hour": "at least 3.00 EUR"}),
        "a floor of nothing": ([worth("0x31"), floor], {}),
        "priced by a replica that sees nothing": ([worth("0x31", instance="b")], {}),
        "priced elsewhere": ([worth("5x31", management_cluster="west")], {}),
        "the latest account, once its series has ended": (
            [
                served(f.ACCOUNT_INFO, "1x9 stale", account="a"),
                served(f.ACCOUNT_INFO, "_x10 1x9 stale", account="z"),
                served(f.ACCOUNT_INFO, "_x20 1x7 stale", account="m"),
            ],
            {"account": "m"},
        ),
        "a new account and price do not restart the wait": (
            [
                served(f.ACCOUNT_INFO, "1x27 stale", account="former"),
                served(f.ACCOUNT_INFO, "_x28 1x3", account=AWKWARD),
                served(f.PAGE_INFO, "1x31", url=url),
                worth("1x27 stale 7x2"),
            ],
            {"account": AWKWARD, "cluster_url": url, "worth_per_hour": "7.00 EUR"},
        ),
    }
    rule = ALERTS[UNDERBILLED]
    bare = rule["annotations"] | {
        "summary": "Cluster shop runs 16 vCPUs that are not billed (karpenter).",
        "account": "unknown",
        "cluster_url": "",
        "worth_per_hour": "unknown",
    }
    labels = subject | {"component": "karpenter"} | rule["labels"]
    tests = [
        {
            "name": name,
            "interval": "1m",
            "input_series": [served(f.UNBILLED, "16x31", component="karpenter"), *series],
            "alert_rule_test": [
                {
                    "eval_time": "30m",
                    "alertname": UNDERBILLED,
                    "exp_alerts": [{"exp_labels": labels, "exp_annotations": bare | said}],
                }
            ],
        }
        for name, (series, said) in cases.items()
    ]
    run_rule_tests(tmp_path, tests)


def test_the_exporter_marks_unbilled_vcpus_as_a_floor_only_where_it_cannot_compare_all():
    def is_floor(state):
        return any(f.UNBILLED_FLOOR.name in each["series"] for each in input_series([(1, state)], SetUp()))

    assert is_floor(State(nodeless_machines=2, machine_age=86400, guest_up=False))
    assert not is_floor(ORPHANED)
    assert not is_floor(State(guest_up=False))


def test_only_a_guests_oom_loop_goes_to_the_tenant_and_stays_there_without_the_exporter(tmp_path):
    def kills(plane, cluster):
        labels = {"plane": plane, "_id": cluster, "workload": "api"}
        return [{"series": f.OOM_KILLS.name + selector(labels), "values": "1+1x25"}]

    def case(name, series, *alerts):
        return all_that_fired(name, series, 25, *alerts, by="alertname, severity, audience, account")

    loop = {"alertname": "HyperShiftWorkloadOOMLooping"}
    tenants = loop | {"severity": "info", "audience": "tenant"}
    absent = {"alertname": "HyperShiftExporterAbsent", "severity": "critical"}
    healthy = input_series([(26, State())], SetUp())
    lost = input_series([*oom_kills(1, 2, 3, 4)[:-1], (1, oom_kills(4)[0][1]), (10, GONE)], SetUp())
    tests = [
        case("a control plane", healthy + kills("management", "shop-id"), loop | {"severity": "warning"}),
        case("no known account", healthy + kills("guest", "new-id"), tenants),
        case("a lost exporter", lost, tenants | {"account": "clusters"}, absent),
    ]
    run_rule_tests(tmp_path, tests)
