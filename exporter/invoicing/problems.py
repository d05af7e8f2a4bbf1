"""Builds exceptions and warnings, with the commands that fix them, and groups similar ones."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from exporter.invoicing.report import ExceptionSpan, Problem
from exporter.model.display import counted
from exporter.model.spans import Span
from exporter.model.times import format_time, parse_time
from exporter.usage.lifetime import Lifetime

COMMAND = "hypershift-exporter"
_BOUNDS = "--start {start} --end {end}"
IMPORT = f"{COMMAND} import --prometheus URL {_BOUNDS}"
AMEND_VCPUS = f"{COMMAND} ledger amend {{cluster}} {_BOUNDS} --vcpus N --reason TEXT"
AMEND_ABSENT = f"{COMMAND} ledger amend {{cluster}} {_BOUNDS} --ended --reason TEXT"
AMEND_ENDED = f"{COMMAND} ledger amend {{cluster}} --start {{start}} --ended --reason TEXT"
# Exporters reach their guests one after another, so one outage does not end at one second for all.
_SAME_TIME_WITHIN = 120


class ProblemCause(NamedTuple):
    kind: str
    code: str
    detail: str
    fixes: Sequence[str]  # templates over {cluster}, {start} and {end}

    def of(self, lifetime: Lifetime, start: int, end: int, **facts: object) -> Problem:
        """A problem of this cause for one cluster. `facts` fill the templates' other fields."""
        times = {"start": format_time(start), "end": format_time(end)}
        fixes = [
            template.format(cluster=shlex.quote(lifetime.id), **times, **facts) for template in self.fixes
        ]
        detail = self.detail.format(**facts)
        return Problem(
            self.kind, lifetime.subject, lifetime.id, times["start"], times["end"], detail, fixes, self.code
        )


class Doubt(NamedTuple):
    """One account's part of a cluster's exception."""

    cause: ProblemCause
    lifetime: Lifetime
    account: str | None
    time: Span
    facts: Mapping[str, object] = {}


def joined(doubts: Iterable[Doubt], accounts: Collection[str]) -> Iterator[Problem]:
    """Join adjacent doubts into one exception, with a part for each account. No part names another of `accounts`."""

    def part(doubt: Doubt, account: str) -> ExceptionSpan:
        lifetime = doubt.lifetime
        subject = (
            lifetime.name
            if lifetime.namespace != account and lifetime.namespace in accounts
            else lifetime.subject
        )
        return ExceptionSpan(account, subject, format_time(doubt.time.start), format_time(doubt.time.end))

    def kind(doubt: Doubt) -> tuple[str, str, str]:
        return doubt.lifetime.id, doubt.cause.code, repr(doubt.facts)

    runs: list[list[Doubt]] = []
    for doubt in sorted(doubts, key=lambda doubt: (kind(doubt), doubt.time.start)):
        if not (runs and (kind(runs[-1][-1]), runs[-1][-1].time.end) == (kind(doubt), doubt.time.start)):
            runs.append([])
        runs[-1].append(doubt)
    for run in runs:
        last = run[-1]
        parts = [part(doubt, doubt.account) for doubt in run if doubt.account is not None]
        whole = last.cause.of(last.lifetime, run[0].time.start, last.time.end, **last.facts)
        yield replace(whole, parts=tuple(sorted(parts, key=lambda part: part.account)))


def of_account(kind: str, account: str, start: str, end: str, detail: str, *fixes: str) -> Problem:
    return Problem(kind, f"account {account}", None, start, end, detail, list(fixes), kind, account=account)


class Group(NamedTuple):
    problem: Problem  # stands for the whole group
    subjects: Sequence[str]


def grouped(problems: Iterable[Problem]) -> list[Group]:
    """Group, for display, the problems of several clusters or accounts that share a cause and a time."""
    groups: list[list[Problem]] = []
    # By cause and the slot in which they end: when each group begins and ends, and its members.
    recent: defaultdict[tuple[str, str, int], list[tuple[int, int, list[Problem]]]] = defaultdict(list)
    for problem in sorted(problems, key=lambda problem: (problem.start, problem.subject)):
        start, end = parse_time(problem.start), parse_time(problem.end)
        keys = [(problem.kind, problem.detail, end // _SAME_TIME_WITHIN + step) for step in (0, -1, 1)]
        for key in keys:
            recent[key] = [entry for entry in recent[key] if start - entry[0] <= _SAME_TIME_WITHIN]
        alike = (
            members
            for key in keys
            for _, until, members in recent[key]
            if abs(until - end) <= _SAME_TIME_WITHIN
        )
        has_owner = problem.id or problem.account
        if (group := next(alike, None) if has_owner else None) is None:
            groups.append(group := [])
            if has_owner:
                recent[keys[0]].append((start, end, group))
        group.append(problem)
    return sorted(map(_merged, groups), key=lambda group: (group.problem.start, group.problem.subject))


def _merged(group: Sequence[Problem]) -> Group:
    first, subjects = group[0], sorted({problem.subject for problem in group})
    if len(group) == 1:
        return Group(first, subjects)
    end = max(problem.end for problem in group)
    if first.account:
        names = sorted({name for problem in group for name in problem.accounts})
        subject = counted(len(names), "account")
        return Group(replace(first, subject=subject, account=UNSET, end=end), names)
    general: Mapping[str, str] = {
        f" {shlex.quote(first.id or '')} ": " CLUSTER ",
        f"--end {first.end}": f"--end {end}",
    }
    fixes = list(first.mend)
    for particular, wider in general.items():
        fixes = [fix.replace(particular, wider) for fix in fixes]
    return Group(replace(first, subject=f"{len(group)} clusters", id=None, end=end, mend=fixes), subjects)
