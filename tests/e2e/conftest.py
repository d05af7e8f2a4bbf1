import contextlib

import pytest

from tests.support.browser import browser, new_page
from tests.support.exporter import Exporter
from tests.support.world import World

__all__ = ["browser", "new_page"]


@pytest.fixture(scope="package")
def shared_world(tmp_path_factory):
    """It ends with this package, since idle API servers would slow the other tests."""
    with World(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(shared_world):
    """Two real API servers, emptied after the test. A test that breaks them makes a `World` of its own."""
    yield shared_world
    shared_world.reset()


@pytest.fixture
def start_exporter(tmp_path):
    """Start `serve` with these arguments; it is killed after the test, whose log must hold no traceback."""
    started = []
    with contextlib.ExitStack() as stack:

        def start(*arguments, wait=True, **options):
            started.append(exporter := stack.enter_context(Exporter(tmp_path, *arguments, **options)))
            return exporter.wait_ready() if wait else exporter

        yield start
    for exporter in started:
        assert "Traceback" not in exporter.log, exporter.log


@pytest.fixture
def serve(world, start_exporter):
    """Start `serve` on the world's management cluster."""
    return lambda *arguments, **options: start_exporter(
        "--kubeconfig", world.kubeconfig, *arguments, **options
    )
