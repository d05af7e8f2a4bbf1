"""Log our own bugs, where what a tenant sent may have set them off."""

import traceback

import structlog

log = structlog.get_logger()


def describe_fault(error: BaseException) -> tuple[str, str]:
    """Its name and traceback. Its message is left out everywhere, since it may quote a credential."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    name, stack = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    return name, f"Traceback (most recent call last):\n{stack}{name}"


def log_fault(error: BaseException, **context: str) -> str:
    """Return the name of the exception."""
    name, stack = describe_fault(error)
    log.error("unexpected error", **context, exception=stack)
    return name
