"""What the accounts are charged this month, in one currency at a time."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .panels import NONE_SEEN, Column, Panel, board, choice, coverage, graph, listing, number

_CHOSEN = '{currency="$currency"}'
_CLUSTER = "name, _id, account"
_TOP = 10
# Where no staleness marker arrives, an info series overlaps the one that replaces it, which would fail a join.
_INFO = "topk without (ledger, prices) (1, hypershift_exporter_month_figures_info)"
_ACCOUNT = "topk without (account) (1, hypershift_cluster_account_info)"


def _month(figure: str, selector: str = _CHOSEN) -> str:
    """By account. Exporters that share a ledger repeat its figures, and separate ledgers add up."""
    series = f"hypershift_account_month_{figure}{selector}"
    of_ledger = f"{series} * ignoring (account, currency, ledger, prices) group_left (ledger) {_INFO}"
    return f"sum by (account) (max by (ledger, account) ({of_ledger}))"


def _hourly(figure: str) -> str:
    """By cluster. topk picks one replica, since two may briefly disagree about its account."""
    series = f"hypershift_cluster_{figure}{_CHOSEN}"
    named = f"{series} * ignoring (account, currency) group_left (account) {_ACCOUNT}"
    return f"max by ({_CLUSTER}) (topk by (_id) (1, {named}))"


_CHARGE, _FORECAST, _UNBILLED = map(_month, ("charge", "forecast", "unbilled_charge"))
_HOURLY, _UNBILLED_HOURLY = map(_hourly, ("hourly_charge", "unbilled_hourly_charge"))
_BUDGET = f"max by (account) (hypershift_account_month_budget{_CHOSEN})"
_EXCEPTIONS = _month("exceptions", "")


def build() -> Dashboard:
    priced = '{__name__=~"hypershift_account_month_forecast|hypershift_cluster_hourly_charge"}'
    return board(
        "hypershift-revenue",
        "Revenue",
        "The running month under each account's contract. It needs `serve --prices`. Nothing is converted.",
        [choice("currency", "Currency", priced, "currency")],
        {
            "This month, in $currency": _headlines(),
            "How complete that is, in all currencies": _completeness(),
            "Accounts and clusters, in $currency": _tables(),
            "Over time, in $currency": _history(),
        },
    )


def _amount(title: str, description: str, query: str, *, warn: bool = False) -> Panel:
    return number(title, description, f"sum({query})", unit="locale", decimals=2, warn_above_zero=warn)


def _headlines() -> list[Panel]:
    return [
        _amount(
            "Month so far", "As in `report`. A monthly minimum counts in full from the first day.", _CHARGE
        ),
        _amount("Forecast", "The month's total if every cluster stays as it is.", _FORECAST),
        _amount("Charge an hour", "At present sizes and rates, before prepaid cover and terms.", _HOURLY),
        _amount(
            "Open unbilled usage",
            "The worth of this month's episodes that are neither recovered nor waived.",
            _UNBILLED,
            warn=True,
        ),
        _amount(
            "Unbilled an hour",
            "The worth of the machines that now run unbilled. Unchecked clusters may have more.",
            _UNBILLED_HOURLY,
            warn=True,
        ),
        number(
            "Forecasts over budget",
            "Of the accounts that have both.",
            f"sum({_FORECAST} > bool {_BUDGET})",
            warn_above_zero=True,
        ),
    ]


def _completeness() -> list[Panel]:
    clusters = "group by (_id) (hypershift_cluster_account_info)"
    return [
        number(
            "Accounts in doubt",
            "They have unknown time or usage with no price, so the totals may be too low or leave them out.",
            f"sum({_EXCEPTIONS} > bool 0)",
            warn_above_zero=True,
        ),
        number(
            "Unpriced clusters",
            "Their hourly charge is unknown, and left out of the charge an hour.",
            f"count({clusters} unless on (_id) hypershift_cluster_hourly_charge) or 0 * count({clusters})",
            warn_above_zero=True,
        ),
        number(
            "Month's figures",
            "While an exporter has none, the month's totals lack its ledger, unless another serves that too.",
            "min(hypershift_exporter_month_figures_up)",
            words={0: ("some missing", "red"), 1: ("current", "green")},
        ),
        number(
            "Their age",
            "Since the ledger was read for the oldest. A larger ledger is read less often.",
            "time() - min(hypershift_exporter_month_figures_timestamp_seconds)",
            unit="s",
        ),
        number(
            "Price file",
            "An exporter that cannot load its price file keeps the last good one, if it has had any.",
            "min(hypershift_exporter_prices_up)",
            words={0: ("rejected", "red"), 1: ("in force", "green")},
        ),
        coverage(),
    ]


def _tables() -> list[Panel]:
    return [
        listing(
            "Accounts",
            "The largest forecast first. The budget also reads unknown for an account that has none.",
            "account",
            Column("Forecast", _FORECAST, "locale"),
            Column("So far", _CHARGE, "locale"),
            Column("Budget", _BUDGET, "locale"),
            Column("Forecast of budget", f"{_FORECAST} / ({_BUDGET} > 0)", "percentunit"),
            Column("Open unbilled", _UNBILLED, "locale"),
            width=16,
        ),
        listing(
            "Exceptions",
            "Of accounts in any currency. `close --dry-run` lists each, with its mend.",
            "account",
            Column("Exceptions", f"{_EXCEPTIONS} > 0"),
            width=8,
            empty=NONE_SEEN,
        ),
        listing(
            "Clusters",
            "The dearest first, at their present size and rates.",
            _CLUSTER,
            Column("Charge an hour", _HOURLY, "locale"),
            Column("Unbilled an hour", _UNBILLED_HOURLY, "locale"),
            width=24,
        ),
    ]


def _history() -> list[Panel]:
    return [
        graph(
            "The month and its forecast",
            "Both start again with each month.",
            {"so far": f"sum({_CHARGE})", "forecast": f"sum({_FORECAST})"},
            unit="locale",
        ),
        graph(
            "Charge an hour by account",
            f"The {_TOP} largest at each moment.",
            {"{{account}}": f"topk({_TOP}, sum by (account) ({_HOURLY}))"},
            unit="locale",
        ),
    ]
