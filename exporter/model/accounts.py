"""The accounts that a piece of work is about."""

from collections.abc import Iterable

from attrs import frozen


@frozen
class Accounts:
    """Case is ignored, so that work on one account still notices a name that differs from it only by case."""

    folded: frozenset[str] | None  # None for all

    @classmethod
    def named(cls, names: Iterable[str]) -> "Accounts":
        return cls(frozenset(name.casefold() for name in names))

    @classmethod
    def one_or_all(cls, name: str | None) -> "Accounts":
        return ALL_ACCOUNTS if name is None else cls.named([name])

    def __contains__(self, name: object) -> bool:
        return self.folded is None or str(name).casefold() in self.folded


ALL_ACCOUNTS = Accounts(None)
