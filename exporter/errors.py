"""The error that reaches users as one line and exit status 2."""


class InputError(Exception):
    """Bad input or an unreachable source. The message names the cause and holds no credential."""
