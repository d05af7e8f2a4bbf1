from collections import Counter

from tests.simulation.run import simulate
from tests.support.postgres import Postgres


def test_every_month_is_the_truth_or_marked(tmp_path):
    # These seeds have IDs that are used again in an outage, and guests that flap while status is stale.
    seen = sum((simulate(seed, tmp_path) for seed in (4, 9, 40)), Counter())
    assert seen.keys() >= {
        *(
            "observed seconds",
            "estimated seconds",
            "incomplete seconds",
            "amended seconds",
            "refuted seconds",
        ),
        *("unbilled vCPU-seconds", "averages", "corrections", "rollups", "IDs used again"),
        *("later graduated tiers", "later volume tiers", "counts across a change of rate"),
        *("discounts", "minimums", "credits"),
    }
    assert seen["seconds that are only marked"] < seen["estimated seconds"] / 4


def test_on_postgresql_too(tmp_path):
    with Postgres() as server:
        assert simulate(28, tmp_path, server.fresh_database())["corrections"]
