"""The ledger against a model that keeps one value for each second."""

import itertools

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from exporter.invoicing.verify import find_faults
from exporter.metering.limits import EXACT_CHANGES
from tests.unit.ledger.helpers import LATER, T0, Writer, reading

LIFE = 120
_ids = (f"c{number}" for number in itertools.count())
# Examples share a ledger, each with a cluster of its own.
shared_ledger = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])

sizes = st.integers(0, 5)
stretches = st.tuples(st.integers(0, LIFE - 1), st.integers(1, 30)).map(
    lambda pair: (pair[0], min(LIFE, pair[0] + pair[1]))
)
facts = st.lists(
    st.tuples(st.sampled_from(["known", "partial", "paused", "import", "amend"]), stretches, sizes),
    max_size=10,
)


def write_facts(ledger, facts):
    id = next(_ids)
    ledger.write(reading(id=id), T0 + LIFE, T0 + LIFE, departed=True)
    for kind, (start, end), vcpus in facts:
        start, end = T0 + start, T0 + end
        if kind == "import":
            ledger.import_(vcpus, start, end, id)
        elif kind == "amend":
            ledger.amend(start, end, id=id, vcpus=vcpus)
        elif kind == "partial":
            ledger.write(reading(None, seed=vcpus, id=id), start, end)
        else:
            ledger.write(reading(vcpus, id=id, paused=kind == "paused"), start, end)
    return id


def modelled(facts, max_gap):
    def at(second):
        values = {}
        for kind, (start, end), vcpus in facts:
            if start <= second < end and (kind == "amend" or kind not in values):
                values[kind] = vcpus
        for kind in ("amend", "known") if "partial" in values else ("amend", "known", "paused"):
            if kind in values:
                return values[kind], "observed"
        known_parts = values.get("partial", 0)
        return (
            (max(values["import"], known_parts), "estimated") if "import" in values else (known_parts, None)
        )

    seconds = [at(second) for second in range(LIFE)]
    result, padded = [], [0, *(vcpus for vcpus, _ in seconds), 0]
    for unknown, group in itertools.groupby(seconds, lambda second: second[1] is None):
        run = list(group)
        lower = min(padded[len(result)], padded[len(result) + len(run) + 1])
        if unknown and len(run) <= max_gap:
            run = [(max(lower, vcpus), "estimated") for vcpus, _ in run]
        result += [(vcpus, quality or "incomplete") for vcpus, quality in run]
    return result


def by_second(spans):
    return [(vcpus, quality) for start, end, vcpus, quality in spans for _ in range(start, end)]


@shared_ledger
@given(facts, st.integers(0, 40))
def test_the_three_qualities_add_up_to_the_life_and_each_second_follows_the_rules(ledger, facts, max_gap):
    id = write_facts(ledger, facts)
    assert by_second(ledger.spans(id, max_gap=max_gap)) == modelled(facts, max_gap)


@shared_ledger
@given(facts, st.integers(0, 40), st.lists(st.integers(0, LIFE), max_size=4))
def test_months_add_up_to_the_whole_wherever_they_are_cut(ledger, facts, max_gap, cuts):
    id = write_facts(ledger, facts)
    months = itertools.pairwise([0, *sorted(cuts), LIFE])
    pieces = [
        span
        for start, end in months
        for span in ledger.spans(id, start=T0 + start, end=T0 + end, max_gap=max_gap)
    ]
    assert by_second(pieces) == by_second(ledger.spans(id, max_gap=max_gap))


events = st.tuples(st.sampled_from(["commit", "commit", "restart", "resize", "import"]), st.integers(0, 1))


@settings(shared_ledger, max_examples=30)
@given(st.lists(st.tuples(events, st.integers(1, 8)), max_size=25))
def test_any_interleaving_of_writers_restarts_and_imports_bills_each_instant_once(ledger, script):
    id, now, size = next(_ids), 0, 4
    writers, started = [Writer(ledger), Writer(ledger)], [0, 0]
    truth, committed = [], set()
    for (event, which), seconds in script:
        for writer in writers:
            writer.see(now, now + seconds - 1, reading(size, id=id))
        truth += [size] * seconds
        now += seconds
        if event == "commit":
            writers[which].commit()
        elif event == "restart":
            writers[which], started[which] = Writer(ledger), now
        elif event == "resize":
            size += size < 4 + EXACT_CHANGES
        else:
            ledger.import_(1, T0, T0 + now, id)
    for writer, start in zip(writers, started, strict=True):
        writer.see(now, now, reading(size, id=id)).commit(final=True)
        committed.update(range(start, now))

    billed = by_second(ledger.spans(id, end=T0 + now))
    assert len(billed) == now
    observed = {second for second, (_, quality) in enumerate(billed) if quality == "observed"}
    assert observed >= committed
    assert [billed[second][0] for second in sorted(observed)] == [
        truth[second] for second in sorted(observed)
    ]
    assert list(find_faults(ledger.database, LATER, deep=True)) == []
