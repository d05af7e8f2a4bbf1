"""The failures of a ledger that callers tell apart."""

from exporter.errors import InputError


class UnavailableError(InputError):
    """The database is away, busy or out of space. Trying again may work."""


class CorruptError(InputError):
    """The ledger is damaged."""


class NoLedgerError(InputError):
    """Nothing is there yet, or no longer."""
