"""Numbers, with how much is known of them, and times, as the pages write them. All times are UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction

from attrs import frozen
from markupsafe import Markup

from exporter.model.period import Period


def number(value: float | Fraction) -> str:
    """With one decimal unless the value is whole. A tiny value is `<0.1`, never 0."""
    if value == int(value):
        return f"{int(value):,}"
    if -0.05 < value < 0.05:
        return "<0.1" if value > 0 else ">-0.1"
    return f"{float(value):,.1f}"


def short_number(value: int) -> str:
    """For an axis, whose values are round: 20k, 1.5M."""
    size, letter = next((pair for pair in ((10**9, "G"), (10**6, "M")) if value >= pair[0]), (1000, "k"))
    return f"{value / size:g}{letter}" if value >= size else str(value)


def money(amount: Decimal | None, signed: bool = False) -> str:
    if amount is None:
        return "?"
    return f"{amount:{'+' if signed and amount else ''},f}".replace("-", "\N{MINUS SIGN}")


def month(period: Period) -> str:
    return f"{period.name} {period.year}"


def duration(seconds: int) -> str:
    if seconds < 60:
        return f"{seconds} s"
    unit, length = ("min", 60) if seconds < 3600 else ("h", 3600)
    return f"{number(round(Fraction(seconds, length), 1))} {unit}"


def day(at: float) -> str:
    """In English, whatever the locale: 7 Dec."""
    return f"{datetime.fromtimestamp(at, UTC).day} {Period.containing(at).name[:3]}"


def date(at: float) -> str:
    return f"{day(at)} {Period.containing(at).year}"


def clock(at: float, *, with_seconds: bool = False) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%H:%M:%S" if with_seconds else "%H:%M")


def moment(at: float) -> str:
    return f"{day(at)} {clock(at, with_seconds=bool(int(at) % 60))}"


def brief(text: str) -> str:
    """Cut the middle out of very long words, so that the rest of the message stays in view."""
    return re.sub(r"(\S{30})\S{12,}(\S{24})", r"\1…\2", text)


def commands(text: str) -> Markup:
    """Show the text between backticks as code."""
    pieces = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if index % 2 else piece for index, piece in enumerate(pieces)
    )


def sentence(text: str) -> str:
    """Give a message a capital and a full stop. One that begins with a field's or a host's name keeps its case."""
    first = text[:1].upper() if text.partition(" ")[0].rstrip(":,").isalpha() else text[:1]
    return first + text[1:] + ("" if text.endswith(".") else ".")


@frozen
class ShownFigure:
    value: int | Fraction | None  # None is unknown
    is_floor: bool = False

    @classmethod
    def of(cls, known_part: int | Fraction | None, *, whole: bool) -> "ShownFigure":
        """The exact figure if it is `whole`, and else a floor. A floor of 0 is shown as unknown."""
        return cls(known_part) if whole else cls(known_part, is_floor=True) if known_part else cls(None)

    @property
    def is_exact(self) -> bool:
        return self.value is not None and not self.is_floor

    def __str__(self) -> str:
        if self.value is None:
            return "?"
        if not self.is_floor:
            return number(self.value)
        # A floor that was rounded up would claim more than is known.
        tenths = Fraction(int(self.value * 10), 10)
        return f"≥\N{NO-BREAK SPACE}{number(tenths)}" if tenths else ">\N{NO-BREAK SPACE}0"


UNKNOWN = ShownFigure(None)


def total(figures: Iterable[ShownFigure]) -> ShownFigure:
    """A sum with an inexact term is only a floor."""
    terms = list(figures)
    return ShownFigure.of(sum(term.value or 0 for term in terms), whole=all(term.is_exact for term in terms))
