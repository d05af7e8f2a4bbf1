"""What the accounts are charged this month, in one currency at a time."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .panels import NONE_SEEN, Column, Panel, board, choice, coverage, graph, listing, number

_CHOSEN = '{currency="$currency"}'
_CLUSTER = "name, _id, account"
_TOP = 10
# Where no staleness marker arrives, an info series overlaps the one that replaces it, which would fail a join.
_INFO = "topk without (ledger, prices) (1, hypershift_exporter_month_figures_info)"
_ACCOUNT = "topk without (account) (1, hypershift_cluster_account_info)"
_LAST_PASS = "hypershift_exporter_delivery_last_pass_timestamp_seconds"
_PASSED_LATELY = f"{_LAST_PASS} > time() - 2 * 3600"
_UP = "hypershift_exporter_delivery_up"
_BLOCKING = "hypershift_exporter_blocking_exceptions"


def _month(figure: str, selector: str = _CHOSEN) -> str:
    """A figure of the month, by account. Exporters that share a ledger repeat it, and separate ledgers add up."""
    series = f"hypershift_account_month_{figure}{selector}"
    of_ledger = f"{series} * ignoring (account, currency, ledger, prices) group_left (ledger) {_INFO}"
    return f"sum by (account) (max by (ledger, account) ({of_ledger}))"


def _hourly(figure: str) -> str:
    """An hourly figure, by cluster. topk picks one replica, since two may briefly disagree about the account."""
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
            "Delivery and the month's end": [*_collection_headlines(), *_collection_tables()],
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
            "The worth of the machines that now run unbilled. Clusters that are not checked may have more.",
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
            "Accounts with exceptions",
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
            "Of accounts in any currency. `close --dry-run` lists each, with its fix.",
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


def _by_ledger(series: str, *labels: str) -> str:
    """The highest value in each ledger, since exporters that share a ledger repeat its figures."""
    by = ", ".join(["ledger", *labels])
    return f"max by ({by}) (({series}) * on (job, instance) group_left (ledger) {_INFO})"


def _recent(figure: str) -> str:
    """A delivery figure, only from exporters with a recent pass. One whose passes fail serves old figures."""
    return f"hypershift_delivery_{figure} and on (job, instance) {_PASSED_LATELY}"


def _delivery(figure: str, *labels: str) -> str:
    return f"sum by ({', '.join(labels)}) ({_by_ledger(_recent(figure), *labels)})"


def _collection_headlines() -> list[Panel]:
    backup = _by_ledger("hypershift_exporter_ledger_last_backup_timestamp_seconds")
    ledgers = _by_ledger(f"group by (job, instance) ({_BLOCKING})")
    return [
        number(
            "Delivery",
            "Failing if some exporter's last pass failed or lacked credentials. Unknown without `--deliver`.",
            f"min({_UP} == 0) or 2 * group({_UP} unless {_PASSED_LATELY}) or group({_UP})",
            words={0: ("failing", "red"), 1: ("working", "green"), 2: ("no recent pass", "orange")},
        ),
        number(
            "Last pass",
            "The longest that an exporter has gone without one. There is one at least each hour.",
            f"time() - min({_LAST_PASS})",
            unit="s",
        ),
        number(
            "Oldest waiting record",
            "Since its hour began. It is first sent after one hour, and a marketplace takes it for 24 at most.",
            f"time() - min({_recent('oldest_waiting_timestamp_seconds')})"
            f" or 0 * group({_recent('in_doubt_records')})",
            unit="s",
            words={0: ("none", "green")},
            warn_above_zero=True,
        ),
        number(
            "Accounts not collected",
            "Their delivery is refused, held or blocked.",
            f"count(group by (account) ({_recent('stopped')})) or 0 * group({_recent('in_doubt_records')})",
            warn_above_zero=True,
        ),
        number(
            "Month left open",
            "Since the end of the oldest month that waits to be closed.",
            f"time() - min(hypershift_exporter_oldest_open_month_end_timestamp_seconds) or 0 * group({_BLOCKING})",
            unit="s",
            words={0: ("none", "green")},
        ),
        number(
            "Last backup",
            "Since `ledger backup` took a good one, for the ledger that has waited longest.",
            f"-1 * group({ledgers} unless {backup}) or time() - min({backup})",
            unit="s",
            words={-1: ("none recorded", "orange")},
        ),
    ]


def _collection_tables() -> list[Panel]:
    return [
        listing(
            "Records in doubt",
            "Neither accepted nor refused. Those to settle are no longer sent, and need `deliveries settle`.",
            "destination",
            Column("In doubt", _delivery("in_doubt_records", "destination")),
            Column("To settle", _delivery("unsettled_records", "destination")),
        ),
        listing(
            "Outstanding",
            "Units of each dimension, or invoices, that are due and were refused.",
            "destination, dimension",
            Column("Outstanding", _delivery("outstanding_units", "destination", "dimension")),
        ),
        listing(
            "Stopped accounts",
            "`deliveries --account` gives each one's cause.",
            "account, destination, reason",
            Column(
                "State",
                f"group by (account, destination, reason) ({_recent('stopped')})",
                words={1: ("stopped", "orange")},
            ),
            empty=NONE_SEEN,
        ),
        listing(
            "Exceptions that block a close",
            "Deferred ones too. `close --dry-run` lists each, with its fix.",
            "period",
            Column("Exceptions", f"sum by (period) ({_by_ledger(_BLOCKING, 'period')})"),
        ),
    ]
