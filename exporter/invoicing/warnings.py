"""What a person should look at before closing a month. These stop only `close --strict`."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from exporter.invoicing.credits import Payer
from exporter.invoicing.problems import AMEND_ENDED, COMMAND, IMPORT, ProblemCause
from exporter.invoicing.report import ClusterUsage, Problem
from exporter.ledger.amendments import in_force
from exporter.model.accounts import Accounts
from exporter.model.display import hours
from exporter.model.period import Period
from exporter.model.spans import FOREVER, Span
from exporter.model.times import format_time
from exporter.rating.prices import Prices
from exporter.rating.review import missing_pers
from exporter.rating.tariff import Tariff
from exporter.usage.billed import BilledSpan
from exporter.usage.episodes import DEFAULT_MIN_DURATION, episodes_of
from exporter.usage.life import Life
from exporter.usage.records import Records
from exporter.usage.timeline import Timeline, Window
from exporter.usage.unrecorded import unrecorded_clusters

_DECIDE = f"{COMMAND} ledger %s {{cluster}} --start {{start}} --end {{end}} --reason TEXT"

_UNVERIFIED = ProblemCause(
    "unverified",
    "unverified",
    "for longer than --max-gap in all, its guest could not be read and it is billed by status",
    ["restore access to the guest, and compare that time with the cloud provider's records"],
)
_UNCLASSED = ProblemCause(
    "unclassed",
    "unclassed",
    "this time was imported or recorded without classes, so no `match` and no exemption applies to it",
    ["if that charges too much, grant the difference with `ledger credit`"],
)
_OPEN_UNBILLED = ProblemCause(
    "unbilled",
    "unbilled",
    "{hours} vCPU-hours ran without being billed",
    [_DECIDE % "recover", _DECIDE % "waive"],
)
_UNSEEN_END = ProblemCause(
    "unseen_end",
    "unseen_end",
    "it went at some time in this gap, of which nothing is billed",
    [IMPORT, AMEND_ENDED.replace("{start}", "TIME")],
)
_RECORD_STOPPED = ProblemCause(
    "record_stopped",
    "record_stopped",
    "nothing has been recorded for it since, so these figures leave that time out",
    ["check that its exporter runs and can write to the ledger", AMEND_ENDED],
)
_OVERRIDE = ProblemCause(
    "amendment_overrides",
    "amendment_overrides",
    "amendment {number} overrides what was recorded after it was made",
    [f"{COMMAND} ledger revoke {{number}} --reason TEXT"],
)


def of_unverified(
    life: Life, row: ClusterUsage, spans: Sequence[BilledSpan], window: Window
) -> Iterator[Problem]:
    """The spans are those of one cluster and account."""
    if row.unverified_seconds > window.max_gap:
        unverified = [span for span in spans if span.basis == "unverified"]
        yield _UNVERIFIED.of(life, unverified[0].start, unverified[-1].end)


def of_cluster(timeline: Timeline) -> Iterator[Problem]:
    life = timeline.life
    for episode in episodes_of(timeline):
        if episode.decision == "open" and episode.end - episode.start >= DEFAULT_MIN_DURATION:
            yield _OPEN_UNBILLED.of(life, episode.start, episode.end, hours=hours(episode.vcpu_seconds))
    overridden: dict[int, Span] = {}
    for amendment, span in timeline.overridden:
        overridden[amendment.id] = Span(overridden.get(amendment.id, span).start, span.end)
    for number, span in overridden.items():
        yield _OVERRIDE.of(life, span.start, span.end, number=number)


def of_unseen_ends(records: Records, window: Window, accounts: Accounts) -> Iterator[Problem]:
    for cluster_id in records.clusters_of(accounts):
        objects = records.objects[cluster_id]
        for gap in (Span(each.last_seen_at, each.gone_at) for each in objects if each.gone_at is not None):
            if gap.seconds <= window.max_gap or not gap.overlaps(window.start, window.end):
                continue
            life, amendments = records.life(cluster_id, window), in_force(records.amendments[cluster_id])
            is_stated = any(each.ends_life and each.start_at == gap.start for each in amendments)
            if not is_stated and any(each.end == gap.start for each in life.existences):
                yield _UNSEEN_END.of(life, gap.start, gap.end)


def of_stopped_records(records: Records, window: Window, accounts: Accounts) -> Iterator[Problem]:
    """Once the month has ended, such time is an exception."""
    if window.is_running and window.start <= records.now:
        for each in unrecorded_clusters(records, Period.containing(window.start), window.max_gap, accounts):
            yield _RECORD_STOPPED.of(records.life(each.id), each.since, records.now)


def of_unclassed(
    life: Life, spans: Sequence[BilledSpan], tariff: Tariff, window: Window
) -> Iterator[Problem]:
    if tariff.prices.exempt or any(rate.match for rate in (*tariff.contract.rates, *tariff.general_rates)):
        unclassed = [span for span in spans if span.of_format_1 or span.basis in ("imported", "downsampled")]
        if sum(span.seconds for span in unclassed) > window.max_gap:
            yield _UNCLASSED.of(life, unclassed[0].start, unclassed[-1].end)


def of_prices(
    prices: Prices, clusters: Sequence[ClusterUsage], credit_left: Mapping[Payer, Fraction], window: Window
) -> Iterator[Problem]:
    def warning(kind: str, account: str | None, detail: str, mend: str) -> Problem:
        subject = "the general rates" if account is None else f"account {account}"
        return Problem(
            kind, subject, None, format_time(window.start), format_time(window.end), detail, [mend], kind
        )

    # A misspelt account would silently lose its prepaid cover and its rates.
    for account in prices.accounts.keys() - {row.account for row in clusters}:
        detail = "it is in the price file, but has no usage"
        yield warning(
            "unused_account", account, detail, "check its spelling against the accounts of the report"
        )
    for each in missing_pers(prices):
        if Span(each.rate.since, each.rate.until or FOREVER).overlaps(window.start, window.end):
            yield warning("missing_per", each.account, str(each), "state `per`, even if it is 1")
    for (account, currency), left in credit_left.items():
        if left and currency != Tariff(prices, account).currency:
            detail = f"it has credit left in {currency}, in which it is no longer charged"
            yield warning(
                "unusable_credit", account, detail, "grant what is left anew, in its present currency"
            )
