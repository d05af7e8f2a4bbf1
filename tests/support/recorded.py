"""What a PostgreSQL ledger holds, read with plain SQL rather than through the code under test."""

import itertools
import json
from fractions import Fraction
from typing import NamedTuple

import msgspec
import psycopg

_INTERVALS = """
    SELECT cluster_id, i.start_at, i.end_at, i.state, source
    FROM (SELECT track_id, start_at, end_at, state FROM state_intervals
          UNION ALL SELECT id, start_at, end_at, state FROM state_tracks) AS i
    JOIN state_tracks t ON t.id = i.track_id JOIN objects ON objects.id = t.object_id
    WHERE known ORDER BY 1, 2
"""


class Interval(NamedTuple):
    start: int
    end: int
    vcpus: Fraction
    is_average: bool


def known_intervals(url):
    """By cluster ID and source, in order. Fails if one source has any instant twice."""
    with psycopg.connect(url) as connection:
        rows = connection.execute(_INTERVALS).fetchall()
        items = {key: json.loads(text) for key, text in connection.execute("SELECT id, document FROM items")}

    tracks = {}
    for cluster_id, start, end, state, source in rows:
        _, seconds, *pairs = msgspec.msgpack.decode(state)
        counted = [(items[key], count) for key, count in zip(pairs[::2], pairs[1::2], strict=True)]
        vcpus = Fraction(
            sum(item["size"][0] * n for item, n in counted if item["type"] == "machine"), seconds
        )
        tracks.setdefault((cluster_id, source), []).append(Interval(start, end, vcpus, seconds > 1))
    for intervals in tracks.values():
        for earlier, later in itertools.pairwise(intervals):
            assert earlier.end <= later.start, f"{earlier} overlaps {later}"
    return tracks


def observed_intervals(url):
    """By cluster ID, the join's (start, end, vcpus) in order."""
    return {
        cluster_id: [interval[:3] for interval in intervals]
        for (cluster_id, source), intervals in known_intervals(url).items()
        if source == "measured"
    }
