from collections import Counter
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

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


@pytest.mark.parametrize(
    ("text", "instant"),
    [
        ("20261102", "2026-11-02T00:00:00Z"),
        ("2026-W45", "2026-11-02T00:00:00Z"),
        ("2026W452T0830", "2026-11-03T08:30:00Z"),
        ("2026-W45-2 08", "2026-11-03T08:00:00Z"),
        ("2026-11-02Z", "2026-11-02T00:00:00Z"),
        ("2026-11-02+02:00", "2026-11-01T22:00:00Z"),
        ("20261102+0200", "2026-11-01T22:00:00Z"),
        ("2026-11-02 -05:00", "2026-11-02T05:00:00Z"),
        ("2026-11-02T24:00", "2026-11-03T00:00:00Z"),
        ("2026-11-02T08.00", "2026-11-02T08:00:00Z"),
        ("2026-11-02_08:30", "2026-11-02T08:30:00Z"),
        ("2026-11-02/08:30", "2026-11-02T08:30:00Z"),
        ("20261102-083015", "2026-11-02T08:30:15Z"),
        ("2026-11-02+08:30:15", "2026-11-02T08:30:15Z"),
        ("2026-11-02+08:30+02:00", "2026-11-02T06:30:00Z"),
        ("2026-11-02-08:30Z", "2026-11-02T08:30:00Z"),
        ("20261102T083015123", "2026-11-02T08:30:15Z"),
        ("2026-11-02T08:30:15.999999999Z", "2026-11-02T08:30:15Z"),
        ("2026-11-02 08:30:15,5 -0330", "2026-11-02T12:00:15Z"),
    ],
)
def test_other_spellings_are_read_rightly(text, instant):
    assert format_time(parse_time(text)) == instant


@pytest.mark.parametrize(
    "text",
    [
        *("2026-11-02T08.30", "2026-11-02T08,5", "2026-11-02T08:30.5", "20261102T0830.5", "2026-11-02.12"),
        *("1790121212", "1790121212121", "179012121212121", "202611020830", "2026-11-02108:30"),
        *("2026-11-02-05:00", "2026-11-02\u221205:00", "2026-11-02Z08", "2026-11-02/03", "2026-W45-12:00"),
        *("2026-11-02T08:30+02.30", "2026-11-02T08:30+02:75", "2026-11-02T08:30+24", "2026-11-02T08:30P+02"),
        *("2026-11-02T24:01", "2026-11-02T08:60", "2026-02-30", "2025-W53", "2026-306", "2026-11", ""),
        *("\u0662\u0660\u0662\u0666-11-02", "2026-11-02\u066008:30", "0001-01-01T00:00+02:00"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(text)


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-1439, 1439), st.sampled_from("T "))  # noqa: DTZ001
def test_every_rfc_3339_time_is_read(local, offset_minutes, separator):
    moment = local.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    assert parse_time(moment.isoformat(separator)) == moment.replace(microsecond=0).timestamp()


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
