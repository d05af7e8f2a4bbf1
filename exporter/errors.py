"""The error that reaches users as one line and exit status 2."""


class ExpectedError(Exception):
    """No bug: its message is meant for the user."""


class InputError(ExpectedError):
    """Bad input or an unreachable source. The message names the cause and holds no credential."""


class OptionError(InputError):
    """One option is to blame. The message spells options as the command line does, and any viewer may read it."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class UnavailableError(InputError):
    """The ledger's database is away, busy or out of space. Trying again may work."""


class OutdatedError(UnavailableError):
    """The ledger has not been migrated to this version's format yet."""


class CorruptError(InputError):
    """The ledger is damaged."""


class NoLedgerError(InputError):
    """No ledger is there yet, or no longer."""
