"""Log our own bugs, where what a tenant sent may have set them off."""

import traceback

import structlog

log = structlog.get_logger()


def log_fault(error: BaseException, **context: str) -> str:
    """Log the stack and return the exception's name. The message is left out, since it may quote a credential."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    name, stack = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    log.error("unexpected error", **context, exception=f"Traceback (most recent call last):\n{stack}{name}")
    return name
