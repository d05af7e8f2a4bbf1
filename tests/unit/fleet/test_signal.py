import asyncio

from exporter.fleet.signal import Signal
from exporter.fleet.store import Failure
from tests.support.event_loop import let_tasks_run
from tests.support.fleets import FedFleet


async def test_a_condition_is_checked_only_when_a_child_or_the_signal_itself_is_sent():
    parent, checks = Signal(), []
    waiting = asyncio.create_task(parent.until(lambda: checks.append(1) or len(checks) == 3))
    await let_tasks_run(5)
    assert len(checks) == 1
    Signal(parent).send()
    await let_tasks_run(5)
    assert (len(checks), waiting.done()) == (2, False)
    parent.send()
    await let_tasks_run(5)
    assert waiting.done()


async def test_each_way_in_which_a_guest_gets_tried_wakes_whoever_waits():
    refused = Failure("forbidden", "no")
    for end_the_wait in (
        lambda guest: guest.stop_waiting(),
        lambda guest: guest.note_credentials(refused),
        lambda guest: [guest.nodes.confirm(0, 1), guest.claims.fail(refused, 0)],
        lambda guest: [guest.nodes.confirm(0, 1), guest.claims.confirm(0, 1)],
    ):
        fed = FedFleet(guest=None, still_trying=True)
        waiting = asyncio.create_task(fed.fleet.progress.until(lambda fed=fed: fed.fleet.witnesses_tried))
        await let_tasks_run(5)
        assert not waiting.done()
        end_the_wait(fed.guest)
        await let_tasks_run(5)
        assert waiting.done()
