"""Made-up histories of April and May whose true cause is known. A vCPU-hour costs 1."""

import random
import re
from decimal import Decimal
from itertools import pairwise

import pytest

from exporter.invoicing.months import Months
from exporter.model.display import day_and_month
from exporter.reports.causes.levels import Levels
from exporter.reports.compare import ReportWithDetails, compare
from tests.unit.contracts.helpers import A_DOLLAR, prices
from tests.unit.ledger.helpers import APRIL, DAY, HOUR, LATER, MAY, T0, Ledger, reading

SEEDS = range(12)


@pytest.fixture
def causes_of(tmp_path):
    def find(vcpus_by_day):
        ledger = Ledger(str(tmp_path / "ledger.db"))
        for (start, end), vcpus in zip(pairwise(range(T0, MAY.end + 1, DAY)), vcpus_by_day, strict=True):
            ledger.write(reading(vcpus), start, end)
        with ledger.database.reading() as connection:
            months = Months(connection, LATER)
            reports = (months.report(each, prices(A_DOLLAR), 6 * HOUR) for each in (APRIL, MAY))
            [found] = compare(*(ReportWithDetails(each, months.details(each)) for each in reports), LATER)
        assert found.difference == 24 * (sum(vcpus_by_day[30:]) - sum(vcpus_by_day[:30]))
        assert all(abs(each.amount) < 0.05 for each in found.causes if each.kind == "rounding")
        return [each for each in found.causes if each.kind == "usage"]

    return find


def steps_in(causes):
    pattern = r"(?:grew|shrank) from (?:about )?([\d.]+) to (?:about )?([\d.]+) vCPUs (.*)"
    found = ((re.search(pattern, each.text), each.amount) for each in causes)
    return [(float(m[1]), float(m[2]), m[3], amount) for m, amount in found if m]


def with_spikes(chance, sizes, spared):
    """Two, of up to three days, and away from the day `spared`."""
    for start in chance.sample([day for day in range(1, 57, 8) if abs(day - spared) > 8], 2):
        for day in range(start, start + chance.randint(1, 3)):
            sizes[day] += 500
    return sizes


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_step_that_lasted_is_found_among_larger_spikes(causes_of, seed, noise):
    chance = random.Random(seed)
    day, old = chance.randint(8, 52), chance.randint(100, 200)
    new = old + chance.choice([-1, 1]) * chance.randint(30, 60)
    sizes = [(new if each >= day else old) + chance.randint(-noise, noise) for each in range(61)]
    [(was, now, when, amount)] = steps_in(causes_of(with_spikes(chance, sizes, day)))
    assert when == f"on {day_and_month(T0 + day * DAY)}"
    assert abs(was - old) <= noise >= abs(now - new)
    # May's hours since the step or, for one in April, at the share of April that came before it.
    hours = 24 * (61 - day) if day >= 30 else Decimal(744 * day) / 30
    assert abs(amount - (new - old) * hours) <= 2 * noise * hours + Decimal("0.01")


@pytest.mark.parametrize("shape", ["noise", "spikes", "weekends", "growth"])
@pytest.mark.parametrize("seed", SEEDS[:4])
def test_no_step_is_made_up(causes_of, seed, shape):
    chance = random.Random(seed)
    sizes = {
        "noise": [chance.randint(50, 150) for _ in range(61)],
        "spikes": with_spikes(chance, [100] * 61, 100),
        "weekends": [40 if (day + seed) % 7 < 2 else 100 for day in range(61)],
        "growth": [100 + (seed + 1) * day for day in range(61)],
    }[shape]
    assert steps_in(causes_of(sizes)) == []


def test_a_size_that_wanders_before_it_settles_has_no_single_date():
    """Otherwise a large step and a large rest would cancel each other."""
    sizes = [200] * 10 + [41, 8, 8, 8, 53, 112, 60, 71, 16, 64, 123] + [104] * 40
    assert Levels(sizes).steps == [(200, 104, range(10, 21))]
