"""The `hypershift-exporter` command."""

import gc
import pkgutil
import sys
from typing import NoReturn

import click

from exporter import __version__, progress
from exporter.cli.logs import configure_logging
from exporter.cli.output import OutputError, guard_streams
from exporter.errors import InputError
from exporter.reports.text import printable

# Imported on use, so that no command pays for another's libraries.
_COMMANDS = {
    "serve": "exporter.cli.serve:serve",
    "console": "exporter.cli.console:console",
    "audit": "exporter.cli.audit:audit",
    "workloads": "exporter.cli.workloads:workloads",
    "dump": "exporter.cli.dump:dump",
    "report": "exporter.cli.questions:report",
    "usage": "exporter.cli.questions:usage",
    "unbilled": "exporter.cli.questions:unbilled",
    "machines": "exporter.cli.questions:machines",
    "reconcile": "exporter.cli.cloud_bill:reconcile",
    "showback": "exporter.cli.questions:showback",
    "margin": "exporter.cli.cloud_bill:margin",
    "explain": "exporter.cli.questions:explain",
    "close": "exporter.cli.close:close",
    "deliver": "exporter.cli.deliver:deliver",
    "deliveries": "exporter.cli.deliver:deliveries",
    "prices": "exporter.cli.prices:prices",
    "import": "exporter.cli.import_:import_",
    "ledger": "exporter.cli.ledger:ledger",
}
_SERVERS = ("serve", "console")
_INTERRUPTED = 130
# At Python's default, a sixth of the time for imports goes to collections that free nothing.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_NEW_OBJECTS_BETWEEN_COLLECTIONS_IN_A_COMMAND = 200_000  # Nobody waits on an event loop there.


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(_COMMANDS[cmd_name]) if cmd_name in _COMMANDS else None


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Count, export and bill the vCPUs of HyperShift hosted clusters.

    \b
    Try it without a cluster:
      hypershift-exporter audit --demo
      hypershift-exporter serve --demo
      hypershift-exporter report --demo

    Each option can also be set in the environment: --listen is HYPERSHIFT_EXPORTER_LISTEN.

    Exit status: 0 for success, 1 for a negative answer, 2 for bad input or an unreachable source.
    """
    configure_logging()
    if context.invoked_subcommand not in _SERVERS:
        gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS_IN_A_COMMAND)
    if sys.stderr.isatty() and context.invoked_subcommand not in _SERVERS:
        progress.SHOWN_AFTER.set(1)


def main() -> NoReturn:
    gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS)
    guard_streams()
    try:
        try:
            sys.exit(cli.main(prog_name="hypershift-exporter", standalone_mode=False))
        finally:
            sys.stdout.flush()  # At exit it would be too late to change the status.
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _refuse(error.format_message())
    except (InputError, OutputError) as error:
        _refuse(str(error))
    except MemoryError:
        pass  # What filled the memory is freed only when this block ends.
    except click.Abort:
        sys.exit(_INTERRUPTED)
    _refuse("out of memory")


def _refuse(message: str) -> NoReturn:
    print("error:", printable(" ".join(message.split())), file=sys.stderr)
    sys.exit(2)
