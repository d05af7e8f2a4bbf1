import subprocess
import sys

import pytest

from exporter.cli.main import cli

FOR_OTHER_COMMANDS = {
    *("aiohttp", "alembic", "jinja2", "kubernetes_asyncio", "prometheus_client", "pygments", "sqlalchemy"),
    *(f"exporter.{name}" for name in ("delivery", "invoicing", "ledger", "metrics", "rating", "web")),
}


@pytest.mark.parametrize(
    ("arguments", "also_unused"),
    [
        ("--help", {"asyncio", "attrs", "rich", "structlog", "yaml", "exporter.fleet"}),
        ("audit --demo --format json", {"rich.console"}),
    ],
)
def test_a_command_imports_only_what_it_uses(arguments, also_unused):
    program = "import sys\ntry: import exporter.__main__\nfinally: print(*sys.modules, file=sys.stderr)"
    ended = subprocess.run(
        [sys.executable, "-c", program, *arguments.split()], capture_output=True, text=True
    )

    imported = set(ended.stderr.split())
    assert ended.stdout
    assert "click" in imported
    assert not imported & (FOR_OTHER_COMMANDS | also_unused)


def test_every_command_in_the_help_exists_under_its_name():
    names = cli.list_commands(None)
    assert [cli.get_command(None, name).name for name in names] == names
