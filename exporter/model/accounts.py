"""The accounts that a piece of work is about, and those that its viewer may see."""

from collections.abc import Iterable

from attrs import frozen


@frozen
class Accounts:
    """A set of accounts that ignores case, so that work on one notices a name that differs only by case."""

    folded: frozenset[str] | None  # None for all

    @classmethod
    def named(cls, names: Iterable[str]) -> "Accounts":
        return cls(frozenset(name.casefold() for name in names))

    def __contains__(self, name: object) -> bool:
        return self.folded is None or str(name).casefold() in self.folded


ALL_ACCOUNTS = Accounts(None)


@frozen
class Viewer:
    """Whose figures somebody may see. Case counts here: `Acme` and `acme` may be two customers."""

    accounts: frozenset[str] | None  # None for the provider's staff

    @property
    def is_staff(self) -> bool:
        return self.accounts is None

    @property
    def sole_account(self) -> str | None:
        return min(self.accounts) if self.accounts and len(self.accounts) == 1 else None

    def sees(self, account: str) -> bool:
        return self.accounts is None or account in self.accounts

    def narrowed(self, account: str | None) -> frozenset[str] | None:
        """The accounts that a question about one, or about all, may be answered with. None is all."""
        return self.accounts if account is None else frozenset(filter(self.sees, [account]))

    def scope(self, account: str | None = None) -> Accounts:
        names = self.narrowed(account)
        return ALL_ACCOUNTS if names is None else Accounts.named(names)


STAFF = Viewer(None)
