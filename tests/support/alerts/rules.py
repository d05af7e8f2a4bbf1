"""The rule files, and what a query reads."""

import re
from pathlib import Path

import yaml

from exporter.metrics import families

ROOT = Path(__file__).parents[3]
RULE_FILES = sorted((ROOT / "alerts").glob("*.yaml"))
GROUPS = [group for path in RULE_FILES for group in yaml.safe_load(path.read_text())["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
# Of two rules with one name, the later is here.
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
RECORDS = {rule["record"] for rule in RULES if "record" in rule}
SERVED = {
    family.name + suffix
    for family in families.ALL
    for suffix in (("_bucket", "_count", "_sum") if family.type == "histogram" else ("",))
}


def metrics_in(query):
    return set(re.findall(r"[\w:]*hypershift_[\w:]+", query))
