"""Checks an amendment or a revocation, and works out its effect. Nothing is stored until `Effect.store`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from attrs import Factory, define, evolve, frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.closed import ClosedMonths
from exporter.invoicing.measuring import Measurement
from exporter.invoicing.payers import closest_account
from exporter.ledger.amendments import Amendment, append_amendment, in_force, next_number
from exporter.metering.meters import METERS
from exporter.metering.states import Decision
from exporter.model.accounts import Accounts
from exporter.model.display import hours
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER
from exporter.model.times import format_time
from exporter.rating.money import rounded, total
from exporter.rating.prices import Prices
from exporter.rating.tariff import Tariff
from exporter.usage.episodes import episodes_of, unchecked_seconds
from exporter.usage.lifetime import MAX_RECORD_AFTER_END, Lifetime, ended_by
from exporter.usage.lookup import find_cluster
from exporter.usage.query import timelines
from exporter.usage.records import Records
from exporter.usage.tally import amounts, quantities


@define
class InWindow:
    """One cluster's vCPU-seconds in the time of an amendment."""

    billed: Counter[str] = Factory(Counter)  # by account
    unbilled: Counter[Decision] = Factory(Counter)
    incomplete_seconds: int = 0  # This and the next are plain seconds.
    unchecked_seconds: int = 0


class AccountMonth(NamedTuple):
    usage: Mapping[str, Fraction]  # the cluster's seconds of each meter
    total: Decimal | None  # of all the account's clusters and terms, before credits; None without prices
    currency: str | None


@frozen
class Effect:
    amendment: Amendment
    lifetime: Lifetime  # with the amendment applied
    before: InWindow
    after: InWindow
    months: Sequence[tuple[Period, str, AccountMonth, AccountMonth]]  # changed: month, account, before, after
    corrected_in: Period | None  # set if a closed month changes

    @property
    def is_idle(self) -> bool:
        """Whether this is a recovery or waiver that found no unbilled usage, and so is not stored."""
        return self.amendment.kind in ("recover", "waive") and self.before == self.after

    def store(self, connection: Connection) -> None:
        if not self.is_idle:
            append_amendment(connection, self.amendment)


def amend(
    connection: Connection,
    reference: str,
    draft: Amendment,
    max_gap: int,
    *,
    new_account: bool = False,
    prices: Prices | None = None,
) -> Effect:
    """The effect of `draft`, whose `id` and `cluster_id` are filled in here."""
    start = draft.start_at
    if draft.kind != "account" and start > draft.made_at:
        raise InputError(f"--start {format_time(start)} is in the future")
    if start >= draft.until:
        raise InputError(f"--start must be before the end, {format_time(draft.until)}")
    records = Records(connection, draft.made_at)
    lifetime = records.lifetime(find_cluster(records, reference, start, draft.until))
    if draft.account and not new_account:
        _refuse_mistyped_account(draft.account, records, prices)
    # Retention may have cut the samples, and then only a person can say what came before or after them.
    extends_life = (lifetime.only_imported and draft.kind == "vcpus") or None
    amendment = evolve(draft, id=next_number(connection), cluster_id=lifetime.id, extends_life=extends_life)
    if amendment.ends_lifetime:
        _refuse_mistyped_end(start, lifetime.named_at(start), records.now)
    effect = _effect(records, amendment, amendment, max_gap, prices)
    _refuse_outside_lifetime(amendment, effect.lifetime)
    if amendment.kind == "add_vcpus" and (unknown := effect.before.incomplete_seconds):
        raise InputError(
            f"the bill of {lifetime.subject} is unknown for {hours(unknown)} hours of that time, so nothing can be "
            "added to it; first `import` that time, or state its whole bill with --vcpus"
        )
    return effect


def revoke(
    connection: Connection,
    number: int,
    reason: str,
    now: int,
    max_gap: int,
    *,
    prices: Prices | None = None,
    author: str | None = None,
) -> Effect:
    records = Records(connection, now)
    all_amendments = [amendment for amendments in records.amendments.values() for amendment in amendments]
    target = next((amendment for amendment in all_amendments if amendment.id == number), None)
    if target is None:
        raise InputError(f"there is no amendment {number}; `ledger amendments` lists them")
    if target.kind == "revoke":
        raise InputError(
            f"amendment {number} is a revocation; to restore amendment {target.revokes}, make it again"
        )
    if target not in in_force(all_amendments):
        raise InputError(f"amendment {number} is revoked already")
    times, key = (target.start_at, target.end_at), target.cluster_id
    revocation = Amendment(
        next_number(connection), key, "revoke", *times, None, None, reason, now, revokes=number, author=author
    )
    return _effect(records, revocation, target, max_gap, prices)


def _refuse_mistyped_account(account: str, records: Records, prices: Prices | None) -> None:
    known = records.known_accounts.union(prices.accounts if prices else ())
    if account not in known and (meant := closest_account(account, known, prices)):
        raise InputError(
            f"the ledger has no account {account!r}; did you mean {meant!r}? If it is a new one, add --new-account"
        )


def _effect(
    records: Records, amendment: Amendment, about: Amendment, max_gap: int, prices: Prices | None
) -> Effect:
    key = amendment.cluster_id
    amended = records.assuming({key: [*records.amendments[key], amendment]})
    # An amendment can change the estimate of a gap beside it, and one that moves the cluster's end can change more.
    reach = max([max_gap, *records.closed.values()]) + 1
    start, end = (
        (-FOREVER, FOREVER) if about.kind == "ended" or about.extends_life else (about.start_at, about.until)
    )
    periods = {
        Period.containing(window.start)
        for version in (records, amended)
        for window in version.windows(start - reach, end + reach)
    }
    months = [
        change
        for period in sorted(periods)
        for change in _changes(records, amended, key, period, max_gap, prices)
    ]
    is_closed = any(period in records.closed for period, *_ in months)
    before, after = (_in_window(version, about, max_gap) for version in (records, amended))
    return Effect(
        amendment,
        amended.lifetime(key).named_at(about.start_at if about.ends_lifetime else about.start_at + 1),
        before,
        after,
        months,
        max(records.closed).next if is_closed else None,
    )


def _changes(
    before: Records, after: Records, cluster_id: str, period: Period, max_gap: int, prices: Prices | None
) -> Iterator[tuple[Period, str, AccountMonth, AccountMonth]]:
    window = before.window(period, max_gap)

    def usage(records: Records) -> dict[str, dict[str, Fraction]]:
        sums = {
            own.account: amounts(own.spans).items()
            for own in timelines(records, window, cluster_ids=[cluster_id])
        }
        return {
            account: {
                key: sum(quantities(meter, pairs).values(), Fraction()) for key, meter in METERS.items()
            }
            for account, pairs in sums.items()
        }

    old, new = usage(before), usage(after)
    for account in sorted(old.keys() | new.keys()):
        due = ClosedMonths(before).prices_of(period, account) if period in before.closed else prices

        def month(
            records: Records,
            seconds: Mapping[str, Fraction],
            account: str = account,
            due: Prices | None = due,
        ) -> AccountMonth:
            if due is None:
                return AccountMonth(seconds, None, None)
            tariff, charges = (
                Tariff(due, account),
                Measurement(records, window, due, Accounts.named([account])).charges(period),
            )
            lines = [charge.line.amount for charge in charges if charge.account == account]
            return AccountMonth(seconds, total([rounded(0, tariff.decimals), *lines]), tariff.currency)

        was, now = month(before, old.get(account, {})), month(after, new.get(account, {}))
        if was != now:
            yield period, account, was, now


def _in_window(records: Records, amendment: Amendment, max_gap: int) -> InWindow:
    found = InWindow()
    for window in records.windows(amendment.start_at, amendment.until, max_gap):
        for timeline in timelines(records, window, cluster_ids=[amendment.cluster_id]):
            for span in timeline.spans:
                found.billed[span.account] += span.vcpu_seconds
                found.incomplete_seconds += span.seconds if span.quality == "incomplete" else 0
            found.unchecked_seconds += unchecked_seconds(timeline.spans)
            for episode in episodes_of(timeline):
                found.unbilled[episode.decision] += episode.vcpu_seconds
    return found


def _refuse_mistyped_end(end: int, lifetime: Lifetime, now: int) -> None:
    ended = ended_by(end, lifetime.holders, lifetime.start)
    seen_at = max((held.last_seen_at for held in ended), default=0)
    if min(seen_at, now) > end + MAX_RECORD_AFTER_END:
        raise InputError(
            f"{lifetime.subject} was recorded until {format_time(seen_at)}, "
            f"{(seen_at - end) // DAY} days after --start; "
            "check the date, or give --end to bill nothing for all that time"
        )
    gone_at = max((held.gone_at or FOREVER for held in ended), default=FOREVER)
    if end > gone_at + MAX_RECORD_AFTER_END:
        raise InputError(
            f"{lifetime.subject} was seen to be gone at {format_time(gone_at)}, "
            f"{(end - gone_at) // DAY} days before --start; check the date"
        )


def _refuse_outside_lifetime(amendment: Amendment, lifetime: Lifetime) -> None:
    start, end = amendment.start_at, amendment.until
    if amendment.ends_lifetime:
        if start < lifetime.start:
            raise InputError(f"{lifetime.subject} was not created until {format_time(lifetime.start)}")
        return
    # Saying that an imported cluster did not exist beyond its samples is how `no_history` is fixed.
    if lifetime.overlaps(start, end) or (lifetime.only_imported and amendment.kind == "ended"):
        return
    if end <= lifetime.start:
        raise InputError(f"{lifetime.subject} was not created until {format_time(lifetime.start)}")
    ended_at = max(existence.end for existence in lifetime.existences if existence.end <= start)
    hint = (
        "; if it lived longer, first give its real end with --ended"
        if ended_at == lifetime.end
        else ", and was created again only later"
    )
    raise InputError(f"{lifetime.subject} ended at {format_time(ended_at)}{hint}")
