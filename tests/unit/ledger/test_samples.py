from exporter.ledger.rules.samples import Series, observations_from

LABELS = {"_id": "c1", "namespace": "acme", "name": "prod"}


def intervals(*all_samples, start=0, end=10_000):
    found = observations_from([Series(LABELS, samples) for samples in all_samples], start, end)
    return [(each.start, each.end, each.bill.vcpus if each.bill.known else None) for each in found]


def test_a_sample_holds_until_the_next_for_at_most_five_minutes():
    assert intervals([(0.4, 8), (30.4, 8), (60.4, 4), (1000, 4)]) == [
        (0, 60, 8),
        (60, 360, 4),
        (1000, 1300, 4),
    ]


def test_a_sample_from_before_the_start_carries_into_it():
    assert intervals([(0, 8), (200, 4)], start=100, end=250) == [(100, 200, 8), (200, 250, 4)]


def test_negative_and_senseless_values_are_unknown():
    samples = [(0, 8), (10, -1), (20, float("nan")), (30, float("inf")), (40, 0)]
    assert intervals(samples, end=50) == [(0, 10, 8), (10, 40, None), (40, 50, 0)]


def test_replicas_give_their_maximum_not_their_sum():
    one, other = [(0, 8), (60, -1), (120, 4)], [(30, 8), (90, 6), (150, 2)]
    assert intervals(one, other, end=200) == [(0, 90, 8), (90, 150, 6), (150, 200, 4)]


def test_the_namespace_is_the_exported_one_where_a_scrape_renamed_it():
    series = Series(LABELS | {"namespace": "monitoring", "exported_namespace": "acme"}, [(0, 8)])
    assert [each.holder.namespace for each in observations_from([series], 0, 10)] == ["acme"]
