from collections import Counter

import pytest

from exporter.model.shard import Shard
from exporter.model.times import format_time, parse_duration, parse_time
from tests.support.objects import cluster_id

IDS = [cluster_id(str(number)) for number in range(600)]


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("5m", 300), ("1h30m", 5400), ("500ms", 0.5), ("0", 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "-5s", "5 minutes"])
def test_a_bad_duration_gets_an_example(text):
    with pytest.raises(ValueError, match="like 30s"):
        parse_duration(text)


@pytest.mark.parametrize("text", ["2026-11-01", "2026-11-01T00:00:00Z", "2026-11-01t02:00:00+02:00"])
def test_times_are_utc(text):
    assert format_time(parse_time(text)) == "2026-11-01T00:00:00Z"


def owners(count):
    return [[index for index in range(count) if Shard(index, count).owns(identity)] for identity in IDS]


def test_each_cluster_has_one_shard_and_the_shares_are_even():
    shares = Counter(index for [index] in owners(3))
    assert all(160 < share < 240 for share in shares.values())


def test_a_new_shard_only_takes_clusters():
    assert all(after in (before, [2]) for before, after in zip(owners(2), owners(3), strict=True))


def test_a_statefulset_pods_name_gives_its_ordinal():
    assert Shard.parse("hypershift-exporter-1-2/3") == Shard.parse("2/3") == Shard(2, 3)


@pytest.mark.parametrize("text", ["3/3", "0/0", "1", "-1/2", "exporter/3"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(ValueError, match="shard"):
        Shard.parse(text)
