"""What a PostgreSQL ledger holds, read with plain SQL rather than through the code under test."""

import itertools

import psycopg

_INTERVALS = """
    SELECT cluster_id, i.start_at, i.end_at, i.vcpus
    FROM (SELECT track_id, start_at, end_at, vcpus FROM intervals
          UNION ALL SELECT id, start_at, end_at, vcpus FROM tracks) AS i
    JOIN tracks ON tracks.id = i.track_id JOIN objects ON objects.id = tracks.object_id
    WHERE known ORDER BY 1, 2
"""


def observed_intervals(url):
    """By cluster ID, (start, end, vcpus) in order. Fails if any instant is recorded twice."""
    with psycopg.connect(url) as connection:
        rows = connection.execute(_INTERVALS).fetchall()
    clusters = {key: [row[1:] for row in group] for key, group in itertools.groupby(rows, lambda row: row[0])}
    for intervals in clusters.values():
        for earlier, later in itertools.pairwise(intervals):
            assert earlier[1] <= later[0], f"{earlier} overlaps {later}"
    return clusters
