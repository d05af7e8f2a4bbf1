"""What a person should look at before closing a month. These stop only `close --strict`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from msgspec import UNSET
from msgspec.structs import replace

from exporter.invoicing.credits import Payer
from exporter.invoicing.payers import misdirected_contracts, misspelt_accounts
from exporter.invoicing.problems import AMEND_ENDED, COMMAND, IMPORT, ProblemCause, of_account
from exporter.invoicing.report import ClusterUsage, Problem
from exporter.metering.meters import traits_of
from exporter.metering.states import UNCLASSED_VCPU
from exporter.model.accounts import Accounts
from exporter.model.display import hours
from exporter.model.machines import MachineClass
from exporter.model.spans import FOREVER, Span, hull
from exporter.model.times import format_time
from exporter.rating.lines import Charge
from exporter.rating.prices import Prices
from exporter.rating.review import missing_pers, near_misses
from exporter.rating.tariff import Tariff
from exporter.usage.billed import Window
from exporter.usage.episodes import DEFAULT_MIN_DURATION, episodes_of
from exporter.usage.query import Timeline
from exporter.usage.records import Records

_DECIDE = f"{COMMAND} ledger %s {{cluster}} --start {{start}} --end {{end}} --reason TEXT"
_UNUSED = "unused_account"

_UNVERIFIED = ProblemCause(
    "unverified",
    "unverified",
    "for longer than --max-gap in all, its guest could not be read and its bill is estimated",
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
    [
        "if it is right, correct what is recorded from now on, such as the account label",
        f"if it was wrong from its start, run `{COMMAND} ledger revoke {{number}} --reason TEXT`",
    ],
)


def stops_strict(warning: Problem) -> bool:
    """All but an unused contract, which may be signed long before its first cluster. Typos warn separately."""
    return warning.kind != _UNUSED


def of_timeline(timeline: Timeline, tariff: Tariff | None, window: Window) -> Iterator[Problem]:
    lifetime, spans = timeline.lifetime, timeline.spans
    lasting = [(_UNVERIFIED, [span for span in spans if span.basis == "unverified"])]
    if tariff and (
        tariff.prices.exempt or any(rate.match for rate in (*tariff.contract.rates, *tariff.general.rates))
    ):
        unclassed = (span for span in spans if UNCLASSED_VCPU in traits_of(span.state).unknown_parts)
        lasting.append((_UNCLASSED, [span for span in unclassed if span.basis != "amended"]))
    for cause, affected in lasting:
        if sum(span.seconds for span in affected) > window.max_gap:
            yield cause.of(lifetime, affected[0].start, affected[-1].end)
    for episode in episodes_of(timeline):
        if episode.decision == "open" and episode.end - episode.start >= DEFAULT_MIN_DURATION:
            yield _OPEN_UNBILLED.of(lifetime, episode.start, episode.end, hours=hours(episode.vcpu_seconds))
    overridden: dict[int, Span] = {}
    for span in spans:
        for number in span.overrides:
            overridden[number] = hull(overridden.get(number, span), span)
    for number, time in overridden.items():
        yield _OVERRIDE.of(lifetime, time.start, time.end, number=number)


def of_unseen_ends(records: Records, window: Window, accounts: Accounts) -> Iterator[Problem]:
    for cluster_id in records.clusters_of(accounts):
        objects = records.objects[cluster_id]
        for gap in (Span(held.last_seen_at, held.gone_at) for held in objects if held.gone_at is not None):
            if gap.seconds <= window.max_gap or not gap.overlaps(window.start, window.end):
                continue
            lifetime, amendments = records.lifetime(cluster_id), records.in_force(cluster_id)
            is_stated = any(
                amendment.ends_lifetime and amendment.start_at == gap.start for amendment in amendments
            )
            if not is_stated and any(existence.end == gap.start for existence in lifetime.existences):
                yield _UNSEEN_END.of(lifetime.named_at(gap.start), gap.start, gap.end)


def of_stopped_records(records: Records, window: Window, accounts: Accounts) -> Iterator[Problem]:
    """Warnings for clusters whose record has stopped in the running month. Once it ends, they are exceptions."""
    if window.start <= records.now < window.end:
        for lifetime in records.silent(window.max_gap, accounts):
            yield _RECORD_STOPPED.of(lifetime, lifetime.last_seen_at, records.now)


def of_prices(
    prices: Prices, clusters: Sequence[ClusterUsage], credit_left: Mapping[Payer, Fraction], window: Window
) -> Iterator[Problem]:
    def warning(kind: str, account: str | None, detail: str, fix: str) -> Problem:
        problem = of_account(
            kind, account or "", format_time(window.start), format_time(window.end), detail, fix
        )
        return problem if account else replace(problem, subject="the general rates", account=UNSET)

    # A misspelt account would silently lose its prepaid cover and its rates.
    unused = prices.accounts.keys() - {row.account for row in clusters}
    meant_for = dict(misdirected_contracts(prices, unused, clusters))
    for account in unused - meant_for.keys():
        detail = "it is in the price file, but has no usage"
        yield warning(_UNUSED, account, detail, "nothing, if its contract has not begun or has ended")
    for account, meant in meant_for.items():
        detail = f"it has no usage, and may be meant for {meant!r}, which is not in the price file"
        fix = f"correct its name in the price file, or list {meant!r} under `accounts` too"
        yield warning("misspelt_contract", account, detail, fix)
    for account, meant in misspelt_accounts(prices.accounts, {row.account for row in clusters}):
        detail = f"it is not in the price file, and may be a misspelling of {meant!r}"
        fix = "correct its label and use `ledger amend --account`, or list it under `accounts`"
        yield warning("misspelt_account", account, detail, fix)
    for mistake in missing_pers(prices):
        if Span(mistake.rate.since, mistake.rate.until or FOREVER).overlaps(window.start, window.end):
            yield warning("missing_per", mistake.account, str(mistake), "state `per`, even if it is 1")
    for (account, currency), left in credit_left.items():
        if left and currency != Tariff(prices, account).currency:
            detail = f"it has credit left in {currency}, in which it is no longer charged"
            yield warning(
                "unusable_credit", account, detail, "grant what is left anew, in its present currency"
            )


def of_matches(prices: Prices, classes: Collection[MachineClass], window: Window) -> Iterator[Problem]:
    times = format_time(window.start), format_time(window.end)
    for dimension, pattern, value in near_misses(prices, classes):
        detail = f"the {dimension} {pattern!r} fits nothing, but {value!r} was recorded"
        problem = of_account("idle_match", "", *times, detail, "correct the `match`")
        yield replace(problem, subject="the price file", account=UNSET)


def of_tiers(charges: Iterable[Charge]) -> Iterator[Problem]:
    """Warnings for tiers that restart in mid-month under another rate, which can make a lower price cost more."""
    tiered = [(account, line) for account, _, line in charges if line.rate and line.rate.tier]
    ends = {(account, line.meter, line.end) for account, line in tiered}
    starts = {(account, line.meter, line.start, line.end) for account, line in tiered if not line.note}
    for account, meter, start, end in starts:
        if (account, meter, start) in ends:
            detail = f"its {meter} tiers begin again in mid-month, under a rate of another list or `match`"
            yield of_account("tiers_restart", account, start, end, detail, "start that rate on a 1st")
