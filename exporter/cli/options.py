"""Building blocks of every command's options."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from exporter.fleet.budget import in_units
from exporter.model.quantity import parse_quantity, whole_units
from exporter.model.times import parse_duration, parse_time

Command = TypeVar("Command", bound=Callable[..., Any])


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A Click option that an environment variable can also set: HYPERSHIFT_EXPORTER_LISTEN for --listen."""
    variable = "HYPERSHIFT_EXPORTER_" + flag.removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, **settings)


def on_command_line(name: str) -> bool:
    """Whether an option was typed, rather than taken from the environment or its default."""
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


def option_group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for add in reversed(options):
            command = add(command)
        return command

    return apply


def format_option(*formats: str) -> Callable[[Command], Command]:
    return option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default=formats[0],
        help="How to print the result.",
    )


class Parsed(click.ParamType[Any]):
    """An option's type, from a function that raises ValueError with a message for the user."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def label_key(text: str) -> str:
    if not re.fullmatch(r"([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text, re.ASCII):
        raise ValueError(f"{text!r} is not a label's key; repeat the option to name several")
    return text


def size(*, least: int) -> Parsed:
    def parse(text: str) -> int:
        amount = whole_units(parse_quantity(text.strip()))
        if amount < least:  # A slip such as 256m means a quarter of a byte.
            raise ValueError(f"{text!r} is less than {in_units(least)}; write a size like 256Mi or 1Gi")
        return amount

    return Parsed("size", parse)


LABEL_KEY = Parsed("key", label_key)
FILE = click.Path(dir_okay=False, path_type=Path)
# Checked when loaded, not here: a container runtime leaves a folder where a file to mount is missing.
RELOADED_FILE = click.Path(readable=False, path_type=Path)
DURATION = Parsed("duration", parse_duration)
TIME = Parsed("time", parse_time)

ledger_option = option(
    "--ledger",
    metavar="PATH|URL",
    show_default="$XDG_STATE_HOME/hypershift-exporter/ledger.db",
    help="A SQLite file or a postgresql:// URL.",
)
