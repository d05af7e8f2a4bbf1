"""What people add to the ledger: `ledger amend`, `recover`, `waive`, `revoke` and `amendments`."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from sqlalchemy import Connection

from exporter.cli import ledger_options
from exporter.cli.entries import note_correction, note_option, print_granted, print_rerated
from exporter.cli.ledger_options import TEXT, decided
from exporter.cli.options import TIME, Parsed, format_option, ledger_option, option, option_group
from exporter.cli.output import already_done, print_note, print_text, terminal_width
from exporter.errors import InputError
from exporter.invoicing import amending
from exporter.invoicing.granting import Granted, withdraw
from exporter.invoicing.rerating import Rerated, revoke_rerating
from exporter.ledger.amendments import Amendment, AmendmentKind
from exporter.ledger.credits import MoneyEntry
from exporter.ledger.reratings import Rerating
from exporter.metering.observations import MAX_VCPUS
from exporter.migrations import open_ledger
from exporter.model.display import counted, hours
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER
from exporter.model.times import format_time
from exporter.rating.price_file import load_prices
from exporter.reports.amendments import effect_text, listing
from exporter.usage.lookup import find_cluster
from exporter.usage.rolling_up import settle


def _vcpus(text: str) -> int:
    if re.match(r"\s*[-+]", text):
        raise ValueError(f"it states the whole bill; to change the bill by {text.strip()}, use --add-vcpus")
    if not re.fullmatch(r"[0-9]{1,10}", text.strip()) or int(text) > MAX_VCPUS:
        raise ValueError(f"{text!r} is not a whole number from 0 to {MAX_VCPUS}")
    return int(text)


_change_options = option_group(
    option("--reason", type=TEXT, required=True, help="Why. It is internal; `explain` shows it."),
    option("--dry-run", is_flag=True, help="Show the effect and store nothing."),
    ledger_options.author_option,
    ledger_options.prices_option(),
    ledger_options.max_gap_option,
    ledger_option,
)
_decision_options = option_group(
    click.argument("cluster", type=TEXT),
    option("--start", type=TIME, required=True, help="From when."),
    option("--end", type=TIME, required=True, help="Until when, not included."),
    note_option,
    _change_options,
)


@click.command()
@click.argument("cluster", type=TEXT)
@option("--start", type=TIME, required=True, help="From when; with --ended, when the cluster ended.")
@option(
    "--end", type=TIME, help="Until when. Without it vCPUs are amended until now, the others from then on."
)
@option("--vcpus", type=Parsed("n", _vcpus), help="Bill this many vCPUs.")
@option(
    "--add-vcpus",
    type=click.IntRange(-MAX_VCPUS, MAX_VCPUS),
    metavar="N",
    help="Bill this many more, or fewer.",
)
@option("--account", type=TEXT, help="Bill this account.")
@option("--new-account", is_flag=True, help="The account is new, though its name is like a known one.")
@option("--ended", is_flag=True, help="Bill nothing: the cluster no longer existed.")
@note_option
@_change_options
def amend(
    start: int,
    end: int | None,
    vcpus: int | None,
    add_vcpus: int | None,
    account: str | None,
    ended: bool,
    **options: Any,
) -> None:
    """Repair the record, by appending to it.

    CLUSTER is an ID, NAME or NAMESPACE/NAME. An amendment beats what was recorded, and earlier amendments.
    """
    given: dict[AmendmentKind, object] = {
        "vcpus": vcpus,
        "add_vcpus": add_vcpus,
        "account": account,
        "ended": ended or None,
    }
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) != 1:
        raise InputError("give exactly one of --vcpus, --add-vcpus, --account and --ended")
    if add_vcpus == 0:
        raise InputError("--add-vcpus 0 would change nothing")
    now = int(time.time())
    if end is None and kinds[0] in ("vcpus", "add_vcpus"):
        end = now  # An amendment with no end would hide every later observation.
    _append(kinds[0], start, end, add_vcpus or vcpus, account, **options)


@click.command()
@_decision_options
def recover(**options: Any) -> None:
    """Bill what ran unbilled in a window, by its class.

    In a closed month this becomes a correction. Repeating it adds nothing, and what was waived stays so.
    """
    _decide("recover", **options)


@click.command()
@_decision_options
def waive(**options: Any) -> None:
    """Record the decision not to bill what ran unbilled in a window."""
    _decide("waive", **options)


@click.command()
@click.argument("number", type=click.IntRange(min=1))
@_change_options
def revoke(
    number: int,
    reason: str,
    prices_path: Path | None,
    max_gap: int,
    ledger: str | None,
    author: str,
    dry_run: bool,
) -> None:
    """Withdraw an amendment, a recovery, a waiver, a credit, a charge or a rerating.

    Both it and its revocation stay on record.
    """
    now, prices = int(time.time()), load_prices(prices_path) if prices_path else None

    def revocation(connection: Connection) -> Granted | Rerated | amending.Effect:
        return (
            withdraw(connection, number, reason, now, author)
            or revoke_rerating(connection, number, reason, now, author)
            or amending.revoke(connection, number, reason, now, max_gap, prices=prices, author=author)
        )

    result = decided(ledger, revocation, dry_run)
    if isinstance(result, Granted):
        print_granted(result, dry_run)
    elif isinstance(result, Rerated):
        print_rerated(result, dry_run)
    else:
        _finish(result, ledger, dry_run)


@click.command()
@ledger_options.period_option()
@option("--cluster", type=TEXT, help="Only this cluster: an ID, NAME or NAMESPACE/NAME.")
@format_option("table", "json", "csv")
@ledger_options.reading_options
def amendments(
    period: Period | None,
    cluster: str | None,
    output_format: str,
    max_gap: int,
    ledger: str | None,
    demo: bool,
) -> None:
    """List the amendments, recoveries, waivers, credits, charges, reratings and revocations."""
    start, end = (period.start, period.end) if period else (-FOREVER, FOREVER)
    with ledger_options.read_months(ledger, demo) as months:
        records = months.records
        wanted = [find_cluster(records, cluster, start, end)] if cluster else list(records.amendments)
        found: list[Amendment | MoneyEntry | Rerating] = [
            amendment
            for key in wanted
            for amendment in records.amendments[key]
            if amendment.start_at < end and amendment.until > start
        ]
        entries: list[MoneyEntry | Rerating] = [*months.credits, *months.one_offs, *months.closed.reratings]
        found += [entry for entry in entries if not cluster and period in (None, entry.period)]
        names = {lifetime.id: (lifetime.namespace, lifetime.name) for lifetime in records.lifetimes()}
    print_text(listing(sorted(found, key=lambda entry: entry.id), names, output_format, terminal_width()))


def _decide(kind: AmendmentKind, start: int, end: int, **options: Any) -> None:
    # Nobody can decide on Nodes that have not run yet.
    _append(kind, start, min(end, int(time.time())), None, None, **options)


def _append(
    kind: AmendmentKind,
    start: int,
    end: int | None,
    vcpus: int | None,
    account: str | None,
    cluster: str,
    reason: str,
    note: str | None,
    author: str,
    prices_path: Path | None,
    max_gap: int,
    ledger: str | None,
    dry_run: bool,
    new_account: bool = False,
) -> None:
    draft = Amendment(0, "", kind, start, end, vcpus, account, reason, int(time.time()), note, author=author)
    prices = load_prices(prices_path) if prices_path else None

    def amendment(connection: Connection) -> amending.Effect:
        return amending.amend(connection, cluster, draft, max_gap, prices=prices, new_account=new_account)

    effect = decided(ledger, amendment, dry_run)
    _finish(effect, ledger, dry_run)
    for remark in _notes(effect, max_gap):
        print_note(remark)


def _notes(effect: amending.Effect, max_gap: int) -> Iterator[str]:
    amendment, lifetime = effect.amendment, effect.lifetime
    if amendment.kind in ("recover", "waive"):
        if (unchecked := effect.before.unchecked_seconds) > max_gap:
            yield f"no Nodes are on record for {hours(unchecked)} hours of that time, so more may have run unbilled"
        return
    if lifetime.only_imported and amendment.kind == "ended":
        return
    if amendment.start_at < lifetime.start:
        yield f"it applies only from the cluster's creation at {format_time(lifetime.start)}"
    if amendment.end_at is not None and amendment.end_at > lifetime.end:
        yield f"it applies only until the cluster's end at {format_time(lifetime.end)}"
    elif (days := ((amendment.end_at or 0) - amendment.made_at) // DAY) > 0 and amendment.kind != "account":
        yield f"--end is {counted(days, 'day')} ahead, and until then this overrides what is recorded"
    if amendment.kind == "vcpus" and amendment.vcpus:
        advice = "--add-vcpus keeps the classes" if effect.before.billed.total() else "leave exempt ones out"
        yield f"these vCPUs have no class, so no `match` or exemption applies; {advice}"


def _finish(effect: amending.Effect, ledger: str | None, dry_run: bool) -> None:
    stored = not (dry_run or effect.is_idle)
    already_done(f"amendment {effect.amendment.id} was stored" if stored else "nothing was stored")
    print_text(effect_text(effect, dry_run=dry_run))
    note_correction(effect.corrected_in)
    if stored:
        # Rollups only speed up reading, and an error here would invite making the amendment twice.
        with suppress(InputError), open_ledger(ledger, "write") as database:
            settle(database, int(time.time()), only=effect.lifetime.id)
