"""What can be checked of the dashboards without a Prometheus."""

import re
from collections import Counter

import pytest

from dashboards.generator import render
from tests.support.alerts.rules import SERVED, metrics_in
from tests.support.dashboards import DASHBOARDS, FILES, panels

each_dashboard = pytest.mark.parametrize("name", DASHBOARDS)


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
