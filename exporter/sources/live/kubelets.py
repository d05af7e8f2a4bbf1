"""Poll each guest Node's kubelet through its API server."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import quote

import msgspec
import structlog
from attrs import Factory, define

from exporter.fleet.guest import Guest
from exporter.pressure import Threshold, evaluate
from exporter.sources.decode.kubelet import kubelet_thresholds, node_stats
from exporter.sources.live.api import Api, ApiError
from exporter.sources.live.supervision import TidyTaskGroup
from exporter.sources.pacing import Gate, Turns

log = structlog.get_logger()
Reply = TypeVar("Reply")

_DEADLINE = 10
_MAX_MESSAGE = 300
_POLLS_FOR_EACH_GUEST = 4
# A kubelet's configuration changes only when it restarts.
_CONFIG_MAX_AGE = 600
# The first round is spread too, but a small fleet need not wait a whole interval for it.
_FIRST_ROUND_SECONDS_EACH = 0.05


@define
class _Kubelet:
    thresholds: tuple[Threshold, ...] | None = None
    configured_at: float = -math.inf
    failing: set[str] = Factory(set)  # endpoints whose failure has been logged


class KubeletPoller:
    def __init__(self, interval: float, fallback: tuple[Threshold, ...]) -> None:
        self._interval = interval
        self._fallback = fallback
        self._gate = Gate(places=16, lease=1)
        self._turns = Turns()
        self._guests = 0

    async def poll(self, api: Api, guest: Guest) -> None:
        kubelets: dict[str, _Kubelet] = {}
        places = asyncio.Semaphore(_POLLS_FOR_EACH_GUEST)
        self._guests += 1
        try:
            await asyncio.sleep(
                random.uniform(0, min(self._interval, self._guests * _FIRST_ROUND_SECONDS_EACH))
            )
            span = min(self._interval, len(guest.nodes.records) * _FIRST_ROUND_SECONDS_EACH)
            while True:
                started = time.monotonic()
                names = sorted(guest.nodes.records) if guest.nodes.is_current(started) else []
                kubelets = {name: kubelets.get(name) or _Kubelet() for name in names}
                _forget(guest, guest.pressure.keys() - kubelets.keys())
                async with TidyTaskGroup() as polls:
                    for position, (name, kubelet) in enumerate(kubelets.items()):
                        await asyncio.sleep(started + span * position / len(names) - time.monotonic())
                        await places.acquire()
                        poll = polls.create_task(self._poll_node(api, guest, name, kubelet))
                        poll.add_done_callback(lambda _: places.release())
                await asyncio.sleep(started + self._interval - time.monotonic())
                span = self._interval
        finally:
            self._guests -= 1
            _forget(guest, list(guest.pressure))

    async def _poll_node(self, api: Api, guest: Guest, node: str, kubelet: _Kubelet) -> None:
        async def ask(endpoint: str, decode: Callable[[bytearray], Reply]) -> Reply | None:
            try:
                async with self._gate.place():
                    body = await api.get(
                        f"/api/v1/nodes/{quote(node, safe='')}/proxy/{endpoint}", deadline=_DEADLINE
                    )
                    async with self._turns.turn():
                        reply = decode(body)
            except (ApiError, msgspec.DecodeError, ValueError, RecursionError) as error:
                reason = error.reason if isinstance(error, ApiError) else "garbled"
                guest.origin.read_counts.kubelet_errors[endpoint, reason] += 1
                if endpoint not in kubelet.failing:
                    kubelet.failing.add(endpoint)
                    where = {"cluster": guest.origin.cluster, "node": node, "endpoint": endpoint}
                    log.warning(
                        "cannot read a kubelet", **where, reason=reason, message=str(error)[:_MAX_MESSAGE]
                    )
                return None
            kubelet.failing.discard(endpoint)
            return reply

        stats = await ask("stats/summary", node_stats)
        if stats is None:
            guest.set_pressure(node, None)
            kubelet.configured_at = -math.inf  # It may be restarting with other thresholds.
            return
        outdated = time.monotonic() - kubelet.configured_at > _CONFIG_MAX_AGE
        if outdated and (thresholds := await ask("configz", kubelet_thresholds)) is not None:
            kubelet.thresholds, kubelet.configured_at = thresholds, time.monotonic()
        pressure = evaluate(
            stats,
            self._fallback if kubelet.thresholds is None else kubelet.thresholds,
            guest.pressure.get(node),
            guest.plane.identify if guest.plane else lambda _pod: None,
            time.monotonic(),
        )
        guest.set_pressure(node, pressure)


def _forget(guest: Guest, nodes: Iterable[str]) -> None:
    for node in nodes:
        guest.set_pressure(node, None)
