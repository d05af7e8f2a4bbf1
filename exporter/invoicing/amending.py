"""Repairs the record by appending to it, and says what each repair does."""

from collections import Counter
from collections.abc import Sequence

from attrs import Factory, define, evolve, frozen
from sqlalchemy import Connection

from exporter.errors import InputError
from exporter.invoicing.payers import closest_account
from exporter.ledger.amendments import Amendment, append_amendment, in_force, next_number
from exporter.ledger.objects import RecordedObject
from exporter.metering.observations import IMPORTED_UID
from exporter.metering.states import Decision
from exporter.model.display import hours
from exporter.model.period import Period
from exporter.model.spans import DAY, FOREVER
from exporter.model.times import format_time
from exporter.usage.episodes import episodes_of, unchecked_seconds
from exporter.usage.life import MAX_RECORD_AFTER_END, Life
from exporter.usage.query import timelines
from exporter.usage.records import Records


@define
class Quantities:
    """One cluster's vCPU-seconds in the time of an amendment."""

    billed: Counter[str] = Factory(Counter)  # by account
    unbilled: Counter[Decision] = Factory(Counter)
    incomplete_seconds: int = 0  # of the clock, like the next
    unchecked_seconds: int = 0


@frozen
class Effect:
    amendment: Amendment
    life: Life  # with the amendment applied
    before: Quantities
    after: Quantities
    corrected_in: Period | None  # if it bears on a closed month

    @property
    def is_idle(self) -> bool:
        """A decision on unbilled usage that finds none is not worth keeping."""
        return self.amendment.kind in ("recover", "waive") and self.before == self.after


def amend(
    connection: Connection,
    reference: str,
    draft: Amendment,
    max_gap: int,
    *,
    dry_run: bool = False,
    new_account: bool = False,
) -> Effect:
    """Append `draft`, whose `id` and `cluster_id` are filled in here."""
    start = draft.start_at
    if draft.kind != "account" and start > draft.made_at:
        raise InputError(f"--start {format_time(start)} is in the future")
    if start >= draft.until:
        raise InputError(f"--start must be before the end, {format_time(draft.until)}")
    records = Records(connection, draft.made_at)
    life = records.life(records.find(reference, start, draft.until))
    if draft.account and not new_account:
        _refuse_mistyped_account(draft.account, records)
    # Retention may have cut the samples, and then only a person can say what came before or after them.
    extends_life = (life.only_imported and draft.kind == "vcpus") or None
    amendment = evolve(draft, id=next_number(connection), cluster_id=life.id, extends_life=extends_life)
    if amendment.ends_life:
        _refuse_mistyped_end(start, life, records.objects[life.id])
    effect = _effect(records, amendment, amendment, max_gap)
    _refuse_outside_life(amendment, effect.life)
    if amendment.kind == "add_vcpus" and (unknown := effect.before.incomplete_seconds):
        raise InputError(
            f"the bill of {life.subject} is unknown for {hours(unknown)} hours of that time, so nothing can be "
            "added to it; first `import` that time, or state its whole bill with --vcpus"
        )
    if not (dry_run or effect.is_idle):
        append_amendment(connection, amendment)
    return effect


def revoke(
    connection: Connection, number: int, reason: str, now: int, max_gap: int, *, dry_run: bool = False
) -> Effect:
    records = Records(connection, now)
    all_amendments = [each for amendments in records.amendments.values() for each in amendments]
    target = next((each for each in all_amendments if each.id == number), None)
    if target is None:
        raise InputError(f"there is no amendment {number}; `ledger amendments` lists them")
    if target.kind == "revoke":
        raise InputError(
            f"amendment {number} is a revocation; to restore amendment {target.revokes}, make it again"
        )
    if target not in in_force(all_amendments):
        raise InputError(f"amendment {number} is revoked already")
    revocation = Amendment(
        next_number(connection),
        target.cluster_id,
        "revoke",
        target.start_at,
        target.end_at,
        None,
        None,
        reason,
        now,
    )
    effect = _effect(records, evolve(revocation, revokes=number), target, max_gap)
    if not dry_run:
        append_amendment(connection, effect.amendment)
    return effect


def _refuse_mistyped_account(account: str, records: Records) -> None:
    known = records.known_accounts
    if account not in known and (meant := closest_account(account, known)):
        raise InputError(
            f"the ledger has no account {account!r}; did you mean {meant!r}? If it is a new one, add --new-account"
        )


def _effect(records: Records, amendment: Amendment, about: Amendment, max_gap: int) -> Effect:
    if about.ends_life:  # An end that is later than the recorded one changes the time before it.
        recorded_end = max(each.last_seen_at for each in records.objects[about.cluster_id])
        about = evolve(about, start_at=min(about.start_at, recorded_end, records.life(about.cluster_id).end))
    before = _quantities(records, about, max_gap)
    records = records.assuming({amendment.cluster_id: [*records.amendments[amendment.cluster_id], amendment]})
    is_closed = any(about.start_at < period.end and about.until > period.start for period in records.closed)
    return Effect(
        amendment,
        records.life(amendment.cluster_id),
        before,
        _quantities(records, about, max_gap),
        max(records.closed).next if is_closed else None,
    )


def _quantities(records: Records, amendment: Amendment, max_gap: int) -> Quantities:
    found = Quantities()
    for window in records.windows(amendment.start_at, amendment.until, max_gap):
        for timeline in timelines(records, window, cluster_ids=[amendment.cluster_id]):
            for span in timeline.spans:
                found.billed[span.account] += span.vcpu_seconds
                found.incomplete_seconds += span.seconds if span.quality == "incomplete" else 0
            found.unchecked_seconds += unchecked_seconds(timeline.spans)
            for episode in episodes_of(timeline):
                found.unbilled[episode.decision] += episode.vcpu_seconds
    return found


def _refuse_mistyped_end(end: int, life: Life, objects: Sequence[RecordedObject]) -> None:
    if life.last_seen_at > end + MAX_RECORD_AFTER_END:
        raise InputError(
            f"{life.subject} was recorded until {format_time(life.last_seen_at)}, "
            f"{(life.last_seen_at - end) // DAY} days after --start; "
            "check the date, or give --end to bill nothing for all that time"
        )
    gone_at = max((each.gone_at or FOREVER for each in objects if each.uid != IMPORTED_UID), default=FOREVER)
    if end > gone_at + MAX_RECORD_AFTER_END:
        raise InputError(
            f"{life.subject} was seen to be gone at {format_time(gone_at)}, "
            f"{(end - gone_at) // DAY} days before --start; check the date"
        )


def _refuse_outside_life(amendment: Amendment, life: Life) -> None:
    start, end = amendment.start_at, amendment.until
    if amendment.ends_life:
        if start < life.start:
            raise InputError(f"{life.subject} was not created until {format_time(life.start)}")
        return
    # Saying that an imported cluster did not exist beyond its samples is how `no_history` is mended.
    if life.overlaps(start, end) or (life.only_imported and amendment.kind == "ended"):
        return
    if end <= life.start:
        raise InputError(f"{life.subject} was not created until {format_time(life.start)}")
    ended_at = max(each.end for each in life.existences if each.end <= start)
    hint = (
        "; if it lived longer, first give its real end with --ended"
        if ended_at == life.end
        else ", and was created again only later"
    )
    raise InputError(f"{life.subject} ended at {format_time(ended_at)}{hint}")
