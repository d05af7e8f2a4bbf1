"""A report in each of its formats."""

import io
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from decimal import Decimal

import msgspec

from exporter.cli.output import print_csv, print_json, print_line, print_table, printable
from exporter.ledger import focus
from exporter.ledger.rules.invoice import total
from exporter.ledger.rules.life import Amendment
from exporter.ledger.rules.report import ClusterUsage, Line, Problem, Report
from exporter.model.times import format_time

_METERS = {"vcpu": "vCPU", "cluster": "control plane"}
_EXCEPTIONS_SHOWN = 10
_USAGE_COLUMNS = ("vCPU-hours", "Observed h", "Estimated h", "Incomplete h")
_CHARGE_COLUMNS = ("Hours", "Prepaid", "Units", "Unit price", "Amount")
_CSV_COLUMNS = (
    *("period", "status", "kind", "account", "id", "namespace", "name", "vcpu_seconds"),
    *("observed_seconds", "estimated_seconds", "incomplete_seconds", "cluster_seconds"),
    *("meter", "start", "end", "seconds", "prepaid_seconds", "units", "per", "price", "amount", "currency"),
)


def hours(seconds: int) -> str:
    """To two places, but never 0.00 for something."""
    rounded = round(Decimal(seconds) / 3600, 2)
    if seconds and not rounded:
        return "<0.01" if seconds > 0 else ">-0.01"
    return f"{rounded:,}"


def print_usage(rows: Sequence[ClusterUsage]) -> None:
    print_table(
        ("Account", "Cluster", *_USAGE_COLUMNS),
        (
            (
                row.account,
                f"{row.namespace}/{row.name}",
                *map(
                    hours,
                    (row.vcpu_seconds, row.observed_seconds, row.estimated_seconds, row.incomplete_seconds),
                ),
            )
            for row in rows
        ),
        right=_USAGE_COLUMNS,
    )


def print_exceptions(exceptions: Sequence[Problem]) -> None:
    for each in exceptions:
        print_line(_headline(each))
        for number, mend in enumerate(each.mend):
            print_line(f"  {'or' if number else 'mend':>4}: {mend}")


def describe_amendment(amendment: Amendment) -> str:
    start = format_time(amendment.start_at)
    if amendment.kind == "ended" and amendment.end_at is None:
        return f"ended at {start}"
    change = {
        "vcpus": f"{amendment.vcpus} vCPUs",
        "account": f"account {amendment.account}",
        "ended": "did not exist",
    }
    until = "on" if amendment.end_at is None else f"to {format_time(amendment.end_at)}"
    return f"{change[amendment.kind]} from {start} {until}"


def totals(report: Report) -> str:
    currencies = sorted({invoice.currency for invoice in report.accounts if invoice.currency})
    sums = [total([each.total for each in report.accounts if each.currency == code]) for code in currencies]
    return (
        ", ".join(f"{_money(amount) or '?'} {code}" for amount, code in zip(sums, currencies, strict=True))
        or "0"
    )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _headline(exception: Problem) -> str:
    return f"{exception.subject}, {exception.start} to {exception.end}: {exception.detail}"


def _money(amount: Decimal | None) -> str | None:
    return None if amount is None else f"{amount:,f}"


def _table(report: Report) -> None:
    print_line(f"{report.period}: {f'closed at {report.closed_at}' if report.closed_at else 'open'}")
    print_line()
    if report.clusters:
        print_usage(report.clusters)
    else:
        print_line("The ledger has no cluster in this month.")
    if report.prices and report.accounts:
        rows: list[Sequence[object]] = []
        for invoice in report.accounts:
            rows += [(invoice.account, _item(line, invoice.lines), *_figures(line)) for line in invoice.lines]
            rows.append(
                (invoice.account, f"total, {invoice.currency}", "", "", "", "", _money(invoice.total))
            )
        print_line()
        print_table(("Account", "Item", *_CHARGE_COLUMNS), rows, right=_CHARGE_COLUMNS)
        print_line()
        print_line(f"Total: {totals(report)}")
    if report.exceptions:
        print_line()
        exceptions = counted(len(report.exceptions), "exception")
        if report.status == "closed":
            print_line(f"Closed with {exceptions}: {report.accepted_gaps}")
        else:
            print_line(f"{exceptions}, so the figures may be wrong. `close --dry-run` lists what to mend.")
        for each in report.exceptions[:_EXCEPTIONS_SHOWN]:
            print_line(f"  {_headline(each)}")
        if more := len(report.exceptions[_EXCEPTIONS_SHOWN:]):
            print_line(f"  and {more} more")


def _item(line: Line, all_lines: Sequence[Line]) -> str:
    item = _METERS[line.meter]
    if sum((each.period, each.meter) == (line.period, line.meter) for each in all_lines) > 1:
        item += f" from {line.start.removesuffix('T00:00:00Z')}"
    return f"{item}, correction of {line.period}" if line.kind == "correction" else item


def _figures(line: Line) -> tuple[object, ...]:
    return (
        hours(line.seconds),
        hours(line.prepaid_seconds) if line.prepaid_seconds else "",
        None if line.units is None else f"{line.units:,}",
        None if line.price is None else f"{line.price:f}/{line.per:f}h",
        _money(line.amount),
    )


def _csv(report: Report) -> None:
    """One sheet: a row of kind `cluster` for each cluster, then the invoice lines."""
    rows = [msgspec.structs.asdict(row) | {"kind": "cluster"} for row in report.clusters]
    rows += [
        msgspec.structs.asdict(line) | {"account": invoice.account, "currency": invoice.currency}
        for invoice, line in report.lines()
    ]
    month = {"period": report.period, "status": report.status}
    print_csv(_CSV_COLUMNS, ([(row | month).get(column) for column in _CSV_COLUMNS] for row in rows))


def _json(report: Report) -> None:
    print_json(msgspec.to_builtins(report))


def _focus(report: Report) -> None:
    print_csv(focus.COLUMNS, list(focus.focus_rows(report)))


FORMATS: dict[str, Callable[[Report], None]] = {"table": _table, "json": _json, "csv": _csv, "focus": _focus}


def render_all(report: Report) -> dict[str, str]:
    """The text of every format, untouched by the terminal that happens to be attached."""
    bodies = {}
    for name, print_report in FORMATS.items():
        with redirect_stdout(io.StringIO()) as captured:
            print_report(report)
        bodies[name] = captured.getvalue()
    return bodies


def print_verbatim(body: str) -> None:
    """The same bytes in every locale."""
    sys.stdout.buffer.write(body.encode())


def warn_of_unused_accounts(report: Report) -> None:
    """A misspelt account would silently lose its prepaid cover and its rates."""
    used = {row.account for row in report.clusters}
    if unused := sorted(set(report.prices.accounts if report.prices else ()) - used):
        print_note(f"accounts in the price file with no usage in {report.period}: {', '.join(unused)}")


def print_note(text: str) -> None:
    print("note:", printable(text), file=sys.stderr)
