"""Builds the dashboards' JSON with the Grafana foundation SDK."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import cluster, exporter, fleet, revenue


def render() -> dict[str, str]:
    """Each file's content, by its name."""
    boards = {"fleet": fleet, "cluster": cluster, "revenue": revenue, "exporter": exporter}
    return {
        f"{name}.json": json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, board in boards.items()
    }
