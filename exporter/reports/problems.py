"""Exceptions and warnings, for people."""

from collections.abc import Iterator, Sequence

from exporter.invoicing.problems import Group, grouped
from exporter.invoicing.report import Problem
from exporter.reports.text import lines

_HEADLINES_SHOWN = 10
_SUBJECTS_SHOWN = 5


def with_mends(problems: Sequence[Problem], prefix: str = "") -> str:
    def of_group(group: Group) -> Iterator[str]:
        yield prefix + _headline(group)
        for number, mend in enumerate(group.problem.mend):
            yield f"  {'or' if number else 'mend':>4}: {mend}"

    return lines(*(line for group in grouped(problems) for line in of_group(group)))


def headlines(problems: Sequence[Problem]) -> str:
    groups = grouped(problems)
    more = sum(len(group.subjects) for group in groups[_HEADLINES_SHOWN:])
    return lines(
        *(f"  {_headline(group)}" for group in groups[:_HEADLINES_SHOWN]),
        *[f"  and {more} more"][: bool(more)],
    )


def _headline(group: Group) -> str:
    problem, subjects = group
    subject = problem.subject
    if list(subjects) != [subject]:
        more = len(subjects) - _SUBJECTS_SHOWN
        subject += f" ({', '.join(subjects[:_SUBJECTS_SHOWN])}{f' and {more} more' if more > 0 else ''})"
    return f"{subject}, {problem.start} to {problem.end}: {problem.detail}"
