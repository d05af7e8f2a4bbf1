"""A number together with how much is known of it."""

from collections.abc import Iterable
from fractions import Fraction

from attrs import frozen

from exporter.web.wording import number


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
