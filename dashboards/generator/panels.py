"""The three kinds of panel, and the frame around them."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from . import queries

Panel = stat.Panel | table.Panel | timeseries.Panel
SomePanel = TypeVar("SomePanel", stat.Panel, table.Panel, timeseries.Panel)
Variable = dashboard.QueryVariable | dashboard.TextBoxVariable
Words = Mapping[int, tuple[str, str]]  # the text and colour that stand for a value

UNKNOWN = "unknown"
NONE_SEEN = "none seen"
UNCOMPUTABLE: Words = {-1: ("uncomputable", "red")}
WITNESS_STATES: Words = {0: ("down", "red"), 1: ("up", "green"), 2: ("not read", "text")}
WITNESS_TITLES = {"guest": "Guest", "machines": "Machines", "cloud": "EC2"}
_DATA_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAG = "hypershift-exporter"
_CLUSTER_URL = (
    "/d/hypershift-cluster?var-cluster=${__data.fields.Cluster:percentencode}"
    "&var-id=${__data.fields.ID:percentencode}&${datasource:queryparam}&${__url_time_range}"
)
_HEADINGS = {
    "_id": "ID",
    "name": "Cluster",
    "cluster_name": "Cluster",
    "workload_namespace": "Namespace",
    "workload_kind": "Kind",
    "workload_container": "Container",
}


class Column(NamedTuple):
    heading: str
    query: str
    unit: str = "none"
    words: Words | None = None


def number(
    title: str,
    description: str,
    query: str,
    *,
    unit: str = "none",
    words: Words | None = None,
    warn_above_zero: bool = False,
    decimals: int = 0,
) -> stat.Panel:
    """One big number. Its query is instant, so that a value that has gone is not shown as current."""
    steps = [model.Threshold(color="text")]
    if warn_above_zero:
        steps.append(model.Threshold(value=1e-9, color="orange"))
    return (
        _described(stat.Panel(), title, description, width=4, height=4)
        .with_target(_query(query, 0).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .color_mode(style.BigValueColorMode.VALUE)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .mappings(_mappings(words))
        .unit(unit)
        .decimals(decimals)
        .no_value(UNKNOWN)
    )


def coverage() -> stat.Panel:
    return number(
        "Coverage",
        "Totals are too low while a shard is missing or clusters wait, and old while an exporter is stale.",
        queries.coverage(),
        words={
            0: ("complete", "green"),
            1: ("clusters waiting", "orange"),
            2: ("stale", "red"),
            3: ("shard missing", "red"),
        },
    )


def graph(
    title: str,
    description: str,
    lines: Mapping[str, str],
    *,
    unit: str = "none",
    width: int = 12,
    stacked: bool = False,
    empty: str = UNKNOWN,
) -> timeseries.Panel:
    """`lines` has a query for each legend. Unknown time is a gap."""
    panel = _described(timeseries.Panel(), title, description, width=width, height=9)
    for position, (legend, query) in enumerate(lines.items()):
        panel.with_target(_query(query, position).range().legend_format(legend))
    stacking = style.StackingMode.NORMAL if stacked else style.StackingMode.NONE
    return (
        panel.unit(unit)
        .no_value(empty)
        .axis_soft_min(0)
        .span_nulls(False)
        .line_interpolation(style.LineInterpolation.STEP_AFTER)
        .fill_opacity(30 if stacked else 0)
        .stacking(common.StackingConfig().mode(stacking))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI))
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(style.LegendDisplayMode.LIST)
            .placement(style.LegendPlacement.BOTTOM)
        )
    )


def listing(
    title: str,
    description: str,
    labels: str,
    *columns: Column,
    width: int = 12,
    empty: str = UNKNOWN,
) -> table.Panel:
    """A table with a row for each combination of `labels`, sorted by its first column.

    Every query must group by `labels`.
    """
    panel = _described(table.Panel(), title, description, width=width, height=9)
    headings = {label: _HEADINGS.get(label, label.capitalize()) for label in labels.split(", ")}
    for position, column in enumerate(columns):
        panel.with_target(_query(column.query, position).instant().format(PromQueryFormat.TABLE))
        headings["Value" if len(columns) == 1 else f"Value #{ascii_uppercase[position]}"] = column.heading
        settings = {"unit": column.unit, "mappings": _mappings(column.words)}
        panel.override_by_name(column.heading, [model.DynamicConfigValue(*item) for item in settings.items()])
    if "_id" in headings:
        link = {"title": "Open the cluster", "url": _CLUSTER_URL}
        panel.override_by_name("Cluster", [model.DynamicConfigValue("links", [link])])
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {field: position for position, field in enumerate(headings)},
        "renameByName": headings,
    }
    return (
        panel.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=arrangement))
        .sort_by([common.TableSortByFieldState().display_name(columns[0].heading).desc(True)])
        .filterable(True)
        .no_value(empty)
    )


def choice(name: str, title: str, series: str, label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(_DATA_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def board(
    uid: str, title: str, description: str, variables: Sequence[Variable], rows: Mapping[str, Sequence[Panel]]
) -> model.Dashboard:
    others = (
        dashboard.DashboardLink("HyperShift")
        .type(model.DashboardLinkType.DASHBOARDS)
        .tags([_TAG])
        .include_vars(True)
        .keep_time(True)
    )
    builder = (
        dashboard.Dashboard(f"HyperShift / {title}")
        .uid(uid)
        .description(description)
        .tags([_TAG])
        .timezone("utc")
        .time("now-24h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for variable in variables:
        builder.with_variable(variable)
    for heading, panels in rows.items():
        builder.with_row(dashboard.Row(heading))
        for panel in panels:
            builder.with_panel(panel)
    built = builder.build()
    for position, item in enumerate(built.panels or (), start=1):
        item.id_val = position
    return built


def _described(panel: SomePanel, title: str, description: str, *, width: int, height: int) -> SomePanel:
    return panel.title(title).description(description).datasource(_DATA_SOURCE).span(width).height(height)


def _query(expression: str, position: int) -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(expression).ref_id(ascii_uppercase[position]).datasource(_DATA_SOURCE)


def _mappings(words: Words | None) -> list[model.ValueMapping]:
    results = {
        str(value): model.ValueMappingResult(text=text, color=color)
        for value, (text, color) in (words or {}).items()
    }
    return [model.ValueMap(options=results)] if results else []
