import random
from collections import Counter
from itertools import pairwise

from tests.simulation import product
from tests.simulation.contracts import Contracts
from tests.simulation.pricing import Usage, month_totals
from tests.simulation.world import ACCOUNTS, MONTHS


def some_usage(rng, contracts, month):
    edges = [month[0], *(moment for moment in contracts.changes if month[0] < moment < month[1]), month[1]]
    return [
        Usage(start, account, meter, rng.randrange(most * (end - start)), is_spot)
        for account in (*ACCOUNTS, "umbrella")
        for meter, is_spot, most in (("vcpu", False, 30), ("vcpu", True, 10), ("cluster", False, 3))
        for start, end in pairwise(edges)
        if rng.random() < 0.8
    ]


def test_generated_contracts_cost_what_the_model_says(tmp_path):
    seen, price_file = Counter(), tmp_path / "prices.yaml"
    for seed in range(60):
        rng = random.Random(seed)
        contracts, month = Contracts(rng), rng.choice(MONTHS)
        price_file.write_text(contracts.price_file())
        usage = some_usage(rng, contracts, month)
        assert product.totals(price_file, month, usage) == month_totals(contracts, month, usage, seen), seed
    assert (+seen).keys() == {
        *(
            "later graduated tiers",
            "later volume tiers",
            "counts across a change of rate",
            "prices for a month",
        ),
        *("prepaid seconds", "discounts", "minimums"),
    }
