"""Builds the dashboards' JSON with the Grafana foundation SDK."""

import json

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import cluster, exporter, fleet


def render() -> dict[str, str]:
    """Each file's content, by its name."""
    boards = {"fleet.json": fleet.build(), "cluster.json": cluster.build(), "exporter.json": exporter.build()}
    return {
        name: json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for name, board in boards.items()
    }
