"""Amendments and their effects, in each format."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from attrs import asdict

from exporter.invoicing.amending import Effect
from exporter.invoicing.rerating import Rerated
from exporter.ledger.amendments import Amendment
from exporter.ledger.credits import MoneyEntry
from exporter.ledger.reratings import Rerating
from exporter.metering.meters import METERS
from exporter.model.display import hours
from exporter.model.spans import FOREVER
from exporter.model.times import format_time
from exporter.rating.money import rounded
from exporter.rating.price_file import decimals_of
from exporter.reports.text import csv_text, json_text, lines, money, table

_COLUMNS = (
    *("number", "id", "namespace", "name", "kind", "start", "end", "vcpus", "account"),
    *("reason", "note", "made_at", "revokes", "revoked_by", "period", "amount", "currency", "author"),
)


def time_or_none(moment: int | None) -> str | None:
    return None if moment is None or moment == FOREVER else format_time(moment)


def with_times(fields: Mapping[str, Any]) -> dict[str, object]:
    return {name: time_or_none(value) if name.endswith("_at") else value for name, value in fields.items()}


def describe(amendment: Amendment) -> str:
    start = format_time(amendment.start_at)
    if amendment.kind == "revoke":
        return f"revokes amendment {amendment.revokes}"
    if amendment.ends_lifetime:
        return f"ended at {start}"
    change = {
        "vcpus": f"{amendment.vcpus} vCPUs",
        "add_vcpus": f"{abs(amendment.vcpus or 0)} vCPUs {'more' if (amendment.vcpus or 0) > 0 else 'fewer'}",
        "account": f"account {amendment.account}",
        "ended": "did not exist",
        "recover": "unbilled usage is billed",
        "waive": "unbilled usage is waived",
    }
    until = "on" if amendment.end_at is None else f"to {format_time(amendment.end_at)}"
    return f"{change[amendment.kind]} from {start} {until}"


def effect_text(effect: Effect, *, dry_run: bool) -> str:
    amendment, before, after = effect.amendment, effect.before, effect.after
    if effect.is_idle:
        decided = [
            f"{hours(before.unbilled[decision])} vCPU-hours are {decision}"
            for decision in ("recovered", "waived")
            if before.unbilled[decision]
        ]
        already = f": {' and '.join(decided)} already" if decided else ""
        return lines(
            f"{effect.lifetime.subject} has no open unbilled usage in that time{already}. Nothing was stored."
        )
    title = "Dry run, nothing stored. Amendment" if dry_run else "Amendment"
    found = [f"{title} {amendment.id} to {effect.lifetime.subject}: {describe(amendment)}"]
    for period, account, was, now in effect.months:
        found.append(f"{period}, {account}:")
        for key, meter in METERS.items():
            if (old := was.usage.get(key, 0)) != (new := now.usage.get(key, 0)):
                title = "" if meter.unit.lower() in meter.title.lower() else f" of {meter.title}"
                found.append("  " + _change(f"{meter.unit}-hours{title}", old, new))
        if now.currency:
            old_total, new_total = (money(month.total) or "not priced" for month in (was, now))
            found.append(f"  The account's charges, in {now.currency}: {old_total} before, {new_total} after")
    if not effect.months:
        found.append("It changes no billed usage so far.")
    if before.unbilled["open"] != after.unbilled["open"]:
        found.append(_change("Open unbilled vCPU-hours", before.unbilled["open"], after.unbilled["open"]))
    return lines(*found)


def _change(what: str, before: Fraction | int, after: Fraction | int) -> str:
    return f"{what}: {hours(before)} before, {hours(after)} after"


def entry_text(entry: MoneyEntry | Rerating, *, dry_run: bool) -> str:
    title = "Dry run, nothing stored. Entry" if dry_run else "Entry"
    return lines(f"{title} {entry.id} for the account {entry.account}: {_describe_entry(entry)}")


def _describe_entry(entry: MoneyEntry | Rerating) -> str:
    if isinstance(entry, Rerating):
        what = f"rerating of {entry.period}"
    else:
        what = f"{entry.kind} of {money(entry.amount)} {entry.currency} for {entry.period}"
    return f"a {what}" if entry.revokes is None else f"revokes entry {entry.revokes}, the {what}"


def rerated_text(effect: Rerated, *, dry_run: bool) -> str:
    entry = effect.entry
    if effect.is_idle:
        return lines(
            f"These prices are in force already for {entry.account} in {entry.period}. Nothing was stored."
        )
    before, after = (
        {invoice.currency or "": invoice.total for invoice in invoices}
        for invoices in (effect.before, effect.after)
    )
    found = []
    for currency in sorted(before.keys() | after.keys()):
        decimals = decimals_of(currency)
        old, new = (by_currency.get(currency, rounded(0, decimals)) for by_currency in (before, after))
        change = (
            "" if old is None or new is None else f" ({rounded(Fraction(new) - Fraction(old), decimals):+,f})"
        )
        totals = f"{money(old) or 'not priced'} before, {money(new) or 'not priced'} after{change}"
        found.append(f"  The account's charges, in {currency}: {totals}")
    return entry_text(entry, dry_run=dry_run) + lines(*found or ["It changes no charge so far."])


def listing(
    entries: Sequence[Amendment | MoneyEntry | Rerating],
    names: Mapping[str, tuple[str, str]],
    output_format: str,
    width: int | None,
) -> str:
    """`names` has the namespace and name of each cluster ID."""
    revoked_by = {entry.revokes: entry.id for entry in entries}
    if output_format == "table":
        rows = [
            (
                entry.id,
                format_time(entry.made_at),
                entry.author or "",
                "/".join(names[entry.cluster_id])
                if isinstance(entry, Amendment)
                else f"account {entry.account}",
                (describe(entry) if isinstance(entry, Amendment) else _describe_entry(entry))
                + (f" (revoked by {revoked_by[entry.id]})" if entry.id in revoked_by else ""),
                entry.reason,
                entry.note or "",
            )
            for entry in entries
        ]
        headers = ("Number", "Made", "By", "For", "Change", "Reason", "Note")
        return table(headers, rows, right=("Number",), width=width) if rows else lines("No amendments.")

    def document(entry: Amendment | MoneyEntry | Rerating) -> dict[str, object]:
        fields = with_times(asdict(entry, recurse=False)) | {
            "number": entry.id,
            "revoked_by": revoked_by.get(entry.id),
        }
        if isinstance(entry, Amendment):
            fields |= dict(zip(("namespace", "name"), names[entry.cluster_id], strict=True))
            fields |= {"id": entry.cluster_id, "start": fields["start_at"], "end": fields["end_at"]}
        else:
            kind, amount = (
                (entry.kind, f"{entry.amount:f}") if isinstance(entry, MoneyEntry) else ("rerate", None)
            )
            fields |= {"id": None, "kind": kind if entry.revokes is None else "revoke"}
            fields |= {"period": str(entry.period), "amount": amount}
        return {column: fields.get(column) for column in _COLUMNS}

    if output_format == "json":
        return json_text({"amendments": list(map(document, entries))})
    return csv_text(_COLUMNS, (document(entry).values() for entry in entries))
