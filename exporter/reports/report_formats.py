"""A report in each of its formats."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

import msgspec

from exporter.invoicing.closed import STATEMENT
from exporter.invoicing.detail import Detail
from exporter.invoicing.problems import Group, grouped
from exporter.invoicing.report import ClusterUsage, Problem, Report
from exporter.invoicing.statement import statements
from exporter.model.display import counted, hours
from exporter.progress import tracked
from exporter.rating.lines import Line
from exporter.rating.money import total
from exporter.reports import focus, words
from exporter.reports.text import csv_text, first_few, lines, money, struct_text, table

_CHARGE_COLUMNS = ("Hours", "Prepaid", "Units", "Unit price", "Amount")
_CSV_COLUMNS = (
    *("period", "status", "kind", "account", "id", "namespace", "name", "vcpu_seconds"),
    *("observed_seconds", "estimated_seconds", "incomplete_seconds", "cluster_seconds"),
    *("meter", "start", "end", "seconds", "prepaid_seconds", "units", "per", "price", "amount", "currency"),
    *("amended_seconds", "unverified_seconds", "unbilled_vcpu_seconds", "overbilled_vcpu_seconds"),
    *("reported_vcpu_seconds", "join_gain_vcpu_seconds"),
    *("line_period", "corrects", "description", "rate", "list_price"),
)
_HEADLINES_SHOWN = 10
_SUBJECTS_SHOWN = 5


def usage_table(rows: Sequence[ClusterUsage], width: int | None = None, *, for_customer: bool = False) -> str:
    """The columns for amended and unbilled time appear only where there is some."""
    columns: dict[str, Callable[[ClusterUsage], int | None]] = {
        "vCPU-hours": lambda row: row.vcpu_seconds,
        "Observed h": lambda row: max(row.observed_seconds - row.amended_seconds, 0),
        "Amended h": lambda row: row.amended_seconds,
        "Estimated h": lambda row: row.estimated_seconds,
        "Incomplete h": lambda row: row.incomplete_seconds,
        "Unbilled vCPU-h": lambda row: row.unbilled_vcpu_seconds,
    }
    for optional in ("Amended h", "Unbilled vCPU-h"):
        if not any(map(columns[optional], rows)) or (for_customer and optional.startswith("Unbilled")):
            del columns[optional]
    figures = (
        (row.account, row.subject, *(_hours(seconds_of(row)) for seconds_of in columns.values()))
        for row in rows
    )
    return table(("Account", "Cluster", *columns), figures, right=columns, width=width)


def by_currency(amounts: Iterable[tuple[Decimal | None, str | None]]) -> dict[str, Decimal | None]:
    """The sum in each currency. An amount without a currency was not priced, and is left out."""
    found = defaultdict[str, list[Decimal | None]](list)
    for amount, currency in amounts:
        if currency:
            found[currency].append(amount)
    return {currency: total(found[currency]) for currency in sorted(found)}


def totals(amounts: Iterable[tuple[Decimal | None, str | None]]) -> str:
    """One sum for each currency."""
    return ", ".join(f"{money(amount) or '?'} {code}" for code, amount in by_currency(amounts).items()) or "0"


def report_totals(report: Report) -> str:
    return totals((invoice.total, invoice.currency) for invoice in report.accounts)


def _hours(seconds: int | None) -> str | None:
    return None if seconds is None else hours(seconds)


def as_table(report: Report, width: int | None = None) -> str:
    status = {
        "open": "open",
        "closed": f"closed at {report.closed_at}",
        "forecast": "forecast, if every cluster stays as it is; the rest of the month counts as estimated",
    }
    whose = "" if report.account is None else f", {report.account}"
    sections = [
        lines(f"{report.period}{whose}: {status[report.status]}"),
        usage_table(report.clusters, width, for_customer=bool(whose))
        if report.clusters
        else lines("The ledger has no cluster in this month."),
    ]
    if report.prices and report.accounts:
        sections += [_charges_table(report, width), lines(f"Total: {report_totals(report)}")]
    if workings := list(_workings(report)):
        sections.append(lines(*workings))
    if report.notes:
        sections.append(
            lines(*(f"Note on {note.name}, {note.start} to {note.end}: {note.text}" for note in report.notes))
        )
    if report.join_gains:
        sections.append(_join_gain(report))
    if report.exceptions:
        sections.append(lines(_exceptions_heading(report)) + _headlines(report.exceptions))
    if report.warnings:
        sections.append(lines(f"{counted(len(report.warnings), 'warning')}:") + _headlines(report.warnings))
    return "\n".join(sections)


def _workings(report: Report) -> Iterator[str]:
    for invoice, line in report.lines():
        if texts := words.workings(line):
            yield f"{invoice.account}, {words.item(line)}, {money(line.amount)}:"
            yield from (f"  {text}" for text in texts)


def _exceptions_heading(report: Report) -> str:
    exceptions = counted(len(report.exceptions), "exception")
    if report.account is not None:
        return f"{exceptions}:"
    if report.status == "closed":
        count = sum(bool(problem.deferred) for problem in report.exceptions)
        carried = f", {count} deferred to the next month" if count else ""
        return f"Closed with {exceptions}{carried}: {report.accepted_gaps or ''}".rstrip()
    return f"{exceptions}, so the figures may be wrong. `close --dry-run` lists what to fix."


def with_fixes(problems: Sequence[Problem], prefix: str = "") -> str:
    found = []
    for group in grouped(problems):
        found.append(prefix + _headline(group))
        found += [f"  {'or' if number else 'fix':>3}: {fix}" for number, fix in enumerate(group.problem.mend)]
    return lines(*found)


def _headlines(problems: Sequence[Problem]) -> str:
    groups = grouped(problems)
    more = sum(len(group.subjects) for group in groups[_HEADLINES_SHOWN:])
    return lines(
        *(f"  {_headline(group)}" for group in groups[:_HEADLINES_SHOWN]),
        *[f"  and {more} more"][: bool(more)],
    )


def _headline(group: Group) -> str:
    problem, subjects = group
    named = "" if list(subjects) == [problem.subject] else f" ({first_few(subjects, _SUBJECTS_SHOWN)})"
    return f"{problem.subject}{named}, {problem.start} to {problem.end}: {problem.detail}"


def _charges_table(report: Report, width: int | None) -> str:
    rows: list[Sequence[object]] = []
    for invoice in report.accounts:
        rows += [
            (invoice.account, words.item(line), *_figures(line), words.basis(line)) for line in invoice.lines
        ]
        left = f"a credit of {money(invoice.credit_left)} carries over" if invoice.credit_left else ""
        remark = ", ".join(filter(None, ("a credit note" * invoice.is_credit_note, left)))
        rows.append(
            (invoice.account, f"total, {invoice.currency}", "", "", "", "", money(invoice.total), remark)
        )
    charges = table(("Account", "Item", *_CHARGE_COLUMNS, "By"), rows, right=_CHARGE_COLUMNS, width=width)
    collected = [words.collection(invoice.collected) for invoice in report.accounts if invoice.collected]
    is_statement = len({invoice.account for invoice in report.accounts}) == 1
    return charges + (lines("", *collected) if collected and is_statement else "")


def _join_gain(report: Report) -> str:
    seconds = sum(gain.vcpu_seconds for gain in report.join_gains)
    if not seconds:
        return lines("The join billed the same vCPU-hours as status alone would have.")
    value = (
        f", worth {totals((gain.amount, gain.currency) for gain in report.join_gains)}"
        if report.prices
        else ""
    )
    more = "more" if seconds > 0 else "fewer"
    return lines(
        f"The join billed {hours(abs(seconds))} vCPU-hours {more} than status alone would have{value}."
    )


def _figures(line: Line) -> tuple[object, ...]:
    if line.about != "usage":
        return hours(line.seconds) if line.meter else "", "", "", "", money(line.amount)
    return (
        hours(line.seconds),
        hours(line.prepaid_seconds) if line.prepaid_seconds else "",
        None if line.quantity is None else f"{line.quantity:,f}",
        None
        if line.price is None
        else f"{line.price:f}/" + ("month" if line.per_month else f"{line.per:f}h"),
        money(line.amount),
    )


def _as_csv(report: Report) -> str:
    """One sheet: a row of kind `cluster` for each cluster, then the invoice lines."""
    rows = [msgspec.structs.asdict(row) | {"kind": "cluster"} for row in report.clusters]
    rows += [
        msgspec.structs.asdict(line)
        | {"account": invoice.account, "currency": invoice.currency, "units": line.quantity}
        | {"line_period": line.period, "description": words.item(line), "rate": words.basis(line)}
        for invoice, line in report.lines()
    ]
    month = {"period": report.period, "status": report.status}
    return csv_text(_CSV_COLUMNS, (map((row | month).get, _CSV_COLUMNS) for row in rows))


FORMATS: Mapping[str, Callable[[Report], str]] = {
    "table": as_table,
    "json": struct_text,
    "csv": _as_csv,
}
STORED_FORMATS = (*FORMATS, "focus")


def render_all(report: Report, details: Mapping[str, Detail]) -> Iterator[tuple[str, str]]:
    """The name and text of each document that a closed month stores.

    Each statement's JSON is stored too, so that its checksum never changes.
    """
    for account, statement in tracked(statements(report).items(), "Storing statements"):
        yield STATEMENT + account, FORMATS["json"](statement)
    for name, render in tracked(FORMATS.items(), "Storing formats"):
        yield name, render(report)
    yield "focus", focus.render(report, details, report.prices)
