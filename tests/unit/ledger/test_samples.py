from exporter.metering.samples import Series, needed_for, observations_from, without_coarse

LABELS = {"_id": "c1", "namespace": "acme", "name": "prod"}
HOUR = 3600
STALE = float("nan")


def intervals(*all_samples, start=0, end=20_000, resolution=0):
    found = observations_from([Series(LABELS, samples) for samples in all_samples], start, end, resolution)
    return [
        (each.start, each.end, each.reading.state.vcpus if each.reading.known else None) for each in found
    ]


def test_a_sample_holds_until_the_next_and_the_last_for_one_scrape():
    assert intervals([(0.4, 8), (30.4, 8), (60.4, 4), (1000, 4)]) == [
        (0, 60, 8),
        (60, 90, 4),
        (1000, 1300, 4),
    ]


def test_a_sample_from_before_the_start_carries_into_it():
    assert intervals([(0, 8), (200, 4)], start=100, end=250) == [(100, 200, 8), (200, 250, 4)]


def test_negative_and_senseless_values_are_unknown():
    samples = [(0, 8), (10, -1), (20, 2.0**40), (30, float("inf")), (40, 0)]
    assert intervals(samples, end=50) == [(0, 10, 8), (10, 40, None), (40, 50, 0)]


def test_replicas_give_their_maximum_not_their_sum():
    one, other = [(0, 8), (60, -1), (120, 4)], [(30, 8), (90, 6), (150, 2)]
    assert intervals(one, other, end=200) == [(0, 90, 8), (90, 150, 6), (150, 180, 4), (180, 200, 2)]


def test_the_namespace_is_the_exported_one_where_a_scrape_renamed_it():
    series = Series(LABELS | {"namespace": "monitoring", "exported_namespace": "acme"}, [(0, 8)])
    assert [each.reading.cluster.namespace for each in observations_from([series], 0, 10)] == ["acme"]


def test_a_staleness_marker_ends_a_series():
    assert intervals([(0, 8), (60, 8), (90, STALE), (200, 4), (230, STALE)]) == [(0, 90, 8), (200, 230, 4)]


def hourly(*values, first=1):
    """As Thanos dates them: at the last millisecond of each hour."""
    return [(hour * HOUR - 0.001, value) for hour, value in enumerate(values, first)]


def test_a_downsampled_sample_stands_for_the_window_before_it():
    assert intervals(hourly(2, 8, 4, -1, first=0), resolution=HOUR) == [
        (0, HOUR, 8),
        (HOUR, 2 * HOUR, 4),
        (2 * HOUR, 3 * HOUR, None),
    ]


def test_a_mean_keeps_its_sum_also_between_replicas():
    one, other = hourly(8, 8.25, first=0), hourly(8, 8.1, first=0)
    assert intervals(one, other, resolution=HOUR) == [(0, 2700, 8), (2700, HOUR, 9)]


def test_downsampled_samples_bill_nothing_before_a_cluster_is_first_seen_or_after_it_is_last_seen():
    samples = [*hourly(8, 8), (2 * HOUR + 600, 8), (2 * HOUR + 630, STALE)]
    assert intervals(samples, resolution=HOUR) == [(HOUR - 1, 2 * HOUR + 600, 8)]


def test_a_missing_window_is_not_filled():
    samples = hourly(8, 8, first=0) + hourly(4, 4, first=3)
    assert intervals(samples, resolution=HOUR) == [(0, HOUR, 8), (3 * HOUR - 1, 4 * HOUR, 4)]


def test_a_new_downsampled_series_takes_over_where_the_old_one_ended():
    old, new = [*hourly(8, 8, first=0), (HOUR + 900, 8)], hourly(4, 4, first=2)
    assert intervals(old, new, resolution=HOUR) == [(0, HOUR + 900, 8), (HOUR + 900, 3 * HOUR, 4)]


def test_downsampled_time_is_the_same_however_it_is_cut():
    samples = [(hour * HOUR - 7 * (hour % 5), 8 + hour / 7) for hour in (0, 1, 2, 4, 5)]

    def each_second(chunk):
        for start in range(0, 5 * HOUR, chunk):
            since, until = needed_for(start, start + chunk, HOUR)
            seen = [each for each in samples if since <= each[0] <= until]
            for first, last, vcpus in intervals(seen, start=start, end=start + chunk, resolution=HOUR):
                yield from ((second, vcpus) for second in range(first, last))

    assert list(each_second(600)) == list(each_second(5 * HOUR)) != []


def test_samples_are_too_coarse_only_while_no_series_is_finer():
    thinned = Series(LABELS, [(0, 8), (HOUR, 8), (HOUR + 30, STALE), (2 * HOUR, 8)])
    fine = Series(LABELS, [(2 * HOUR, 4), (2 * HOUR + 300, 4)])
    kept, passed_over = without_coarse([thinned, fine], 0)
    assert sorted(passed_over) == [0, HOUR]
    assert [at for at, _ in kept[0].samples] == [HOUR + 30, 2 * HOUR]
    assert without_coarse([thinned, fine], HOUR) == ([thinned, fine], [])
