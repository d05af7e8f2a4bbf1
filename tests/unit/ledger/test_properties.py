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
    def first(second, wanted):
        found = (vcpus for kind, (start, end), vcpus in facts if kind == wanted and start <= second < end)
        return next(found, None)

    def recorded(second):
        known, partial, paused, sample = (
            first(second, kind) for kind in ("known", "partial", "paused", "import")
        )
        if known is not None or (paused is not None and partial is None):
            return paused if known is None else known, "observed"
        return max(sample or 0, partial or 0), "incomplete" if sample is None else "estimated"

    def stated(second):
        return [vcpus for kind, (start, end), vcpus in facts if kind == "amend" and start <= second < end]

    def size(second):
        """A cluster has nothing outside its life. Time that was made free says nothing of its size."""
        return [recorded(second)[0], *filter(None, stated(second))][-1] if 0 <= second < LIFE else 0

    def short_gaps(is_unknown):
        runs = (list(run) for unknown, run in itertools.groupby(range(LIFE), is_unknown) if unknown)
        return [(run[0] - 1, run, run[-1] + 1) for run in runs if len(run) <= max_gap]

    seconds = [recorded(second) for second in range(LIFE)]
    whole = short_gaps(lambda second: seconds[second][1] == "incomplete")
    pieces = short_gaps(lambda second: seconds[second][1] == "incomplete" and not stated(second))
    pieces = [piece for piece in pieces if [0] not in (stated(piece[0])[-1:], stated(piece[2])[-1:])]
    # A piece that amendments leave of a long gap is a gap of its own. In a short one it keeps the estimate.
    for before, gap, after in (*pieces, *whole):
        for second in gap:
            seconds[second] = max(recorded(second)[0], min(size(before), size(after))), "estimated"
    return [(stated(second)[-1], "observed") if stated(second) else seconds[second] for second in range(LIFE)]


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
