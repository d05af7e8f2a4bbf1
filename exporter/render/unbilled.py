"""Unbilled episodes, in each format."""

import shlex
from collections.abc import Sequence

import msgspec

from exporter.invoicing.problems import COMMAND
from exporter.invoicing.unbilled import EpisodeNode, PricedEpisode
from exporter.model.display import counted, hours
from exporter.render.report import totals
from exporter.render.text import csv_text, json_text, lines, money, table

_NODES_SHOWN = 3


def render(episodes: Sequence[PricedEpisode], output_format: str, width: int | None) -> str:
    if output_format == "json":
        return json_text({"episodes": msgspec.to_builtins(episodes)})
    if output_format == "csv":
        columns = PricedEpisode.__struct_fields__
        rows = ([*msgspec.structs.astuple(each)[:-1], "; ".join(map(_node, each.nodes))] for each in episodes)
        return csv_text(columns, rows)
    return _table(episodes, width) if episodes else lines("No unbilled episode is recorded for this month.")


def _table(episodes: Sequence[PricedEpisode], width: int | None) -> str:
    priced = any(each.currency for each in episodes)
    figures = ("vCPU-hours", "Worth") if priced else ("vCPU-hours",)

    def cells(each: PricedEpisode) -> list[object]:
        worth = None if each.amount is None else f"{money(each.amount)} {each.currency}"
        more = len(each.nodes) - _NODES_SHOWN
        nodes = ", ".join(map(_node, each.nodes[:_NODES_SHOWN])) + (f" and {more} more" if more > 0 else "")
        sizes = [hours(each.vcpu_seconds), worth][: len(figures)]
        return [
            each.account,
            f"{each.namespace}/{each.name}",
            each.start,
            each.end,
            *sizes,
            each.state,
            nodes,
        ]

    text = table(
        ("Account", "Cluster", "From", "To", *figures, "State", "Nodes"), map(cells, episodes), figures, width
    )
    if not (still_open := [each for each in episodes if each.state == "open"]):
        return text
    value = f", worth {totals((each.amount, each.currency) for each in still_open)}" if priced else ""
    size = hours(sum(each.vcpu_seconds for each in still_open))
    return text + lines(
        "",
        f"Open: {counted(len(still_open), 'episode')} of {size} vCPU-hours{value}.",
        "To bill the largest (or `waive` in place of `recover`):",
        f"  {recover_command(still_open[0])}",
    )


def recover_command(episode: PricedEpisode) -> str:
    window = f"--start {episode.start} --end {episode.end}"
    return f"{COMMAND} ledger recover {shlex.quote(episode.id)} {window} --reason TEXT"


def _node(node: EpisodeNode) -> str:
    details = ", ".join(filter(None, (node.instance_type, node.provider_id)))
    return (node.name or "further Nodes") + (f" ({details})" if details else "")
