"""The `hypershift-exporter` command."""

import gc
import importlib
import sys
from typing import NoReturn

import click

from exporter import __version__, progress
from exporter.cli.output import OutputError, guard_streams
from exporter.errors import InputError
from exporter.reports.text import printable

# Each command's module and line in --help. Modules are imported on use, so no command loads another's libraries.
_COMMANDS = {
    "serve": ("serve", "Watch the fleet, serve its metrics and record its usage."),
    "console": ("console", "Serve the ledger's pages and API, for every shard."),
    "audit": ("audit", "Compare billed with running vCPUs."),
    "workloads": ("workloads", "Show what each workload, namespace or team requests."),
    "dump": ("dump", "Save what --from reads, without Secrets."),
    "report": ("questions", "Print a month's usage and charges."),
    "usage": ("questions", "Print billed quantities over time."),
    "unbilled": ("questions", "List each span in which Nodes ran unbilled."),
    "machines": ("questions", "List each machine that ran, and how long it was billed."),
    "reconcile": ("cloud_bill", "Set the billed machines beside AWS's cost export."),
    "showback": ("questions", "Split each invoice among namespaces or teams."),
    "margin": ("cloud_bill", "Set each cluster's revenue beside its cost."),
    "explain": ("questions", "Show the intervals behind one cluster's charge."),
    "close": ("close", "Freeze a month, so that its report never changes."),
    "deliver": ("deliver", "Send what is due to marketplaces and Stripe."),
    "deliveries": ("deliver", "Show what was due, sent and refused."),
    "prices": ("prices", "Check a price file."),
    "import": ("import_", "Fill the ledger's gaps from Prometheus."),
    "ledger": ("ledger", "Amend, verify, migrate, copy, prune or back up the ledger."),
}
_SERVERS = ("serve", "console")
_INTERRUPTED = 130
# At Python's default, a sixth of the time for imports goes to collections that free nothing.
_NEW_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_NEW_OBJECTS_BETWEEN_COLLECTIONS_IN_A_SERVER = 20_000  # The event loop waits for each collection.


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        _import_structlog()
        module = importlib.import_module(f"exporter.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, "import_" if cmd_name == "import" else cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


def _import_structlog() -> None:
    """Import structlog without rich and pygments, which it would load for coloured tracebacks that we turn off."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("structlog")
        finally:
            del sys.modules["rich"]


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
    from exporter.cli.logs import configure_logging

    configure_logging()
    if context.invoked_subcommand in _SERVERS:
        gc.set_threshold(_NEW_OBJECTS_BETWEEN_COLLECTIONS_IN_A_SERVER)
    elif sys.stderr.isatty():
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
