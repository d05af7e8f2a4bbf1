"""The committed dashboards, and their queries as Grafana sends them."""

import json
import re

from tests.support.alerts.rules import ROOT

FILES = sorted((ROOT / "dashboards").glob("*.json"))
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in FILES}


def panels(name):
    return [panel for panel in DASHBOARDS[name]["panels"] if panel["type"] != "row"]


def variables(name):
    return DASHBOARDS[name]["templating"]["list"]


def interpolate(query, values):
    """A variable without a value is a KeyError. `$1` belongs to label_replace."""
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], query)
