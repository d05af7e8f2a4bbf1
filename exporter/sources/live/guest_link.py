"""Keep reading one guest, with whatever credentials its Secret holds now and within the memory limits."""

import asyncio
import random
from collections.abc import Callable
from typing import Any

import structlog

from exporter.faults import log_fault
from exporter.fleet.budget import GuestAllowance
from exporter.fleet.guest import Guest
from exporter.fleet.store import Failure, Store
from exporter.model.clusters import HostedCluster
from exporter.sources.live.api import Api, ApiError, Endpoint
from exporter.sources.live.credentials.guest import (
    GuestAccess,
    credentials_failure,
    endpoint_from,
    fetch_kubeconfig,
    server_of,
)
from exporter.sources.live.credentials.kubeconfig import KubeconfigError
from exporter.sources.live.feed import FIRST_TRY_SECONDS
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.supervision import TidyTaskGroup, run_apart, run_until, wait_at_most
from exporter.sources.pacing import Backoff, aligned_delay, jittered

log = structlog.get_logger()

_POLL_TICKS = 20  # A Secret is read again within each --stale-after, which is cut into this many ticks.
# After some looks a guest is read even without room, because it may have shrunk, which only a new list can tell.
_FEWEST_LOOKS_BEFORE_A_TRY = 2
_MOST_LOOKS_BEFORE_A_TRY = 16
_LOOKS_TO_SETTLE = 5


class GuestLink:
    def __init__(
        self,
        cluster: HostedCluster,
        guest: Guest,
        management: Api,
        reader: Reader,
        access: GuestAccess,
        kubelets: KubeletPoller | None,
    ) -> None:
        self._cluster = cluster
        self._guest = guest
        self._management = management
        self._reader = reader
        self._access = access
        self._node_keepers = [_NodeKeeper(guest, store, reader) for store in (guest.nodes, guest.claims)]
        self._workloads = _WorkloadKeeper(guest, reader, kubelets)
        self._recheck = asyncio.Event()
        self._session: asyncio.Task[None] | None = None
        self._in_use: int | None = None  # a hash of the kubeconfig and server, so that no key is kept

    def update(self, cluster: HostedCluster) -> None:
        if (cluster.kubeconfig_secret, cluster.id) != (self._cluster.kubeconfig_secret, self._cluster.id):
            self._recheck.set()
        self._cluster = cluster

    async def run(self) -> None:
        """Run until cancelled. Whatever goes wrong, it is this guest alone that fails, and it is tried again."""
        patience = asyncio.get_running_loop().call_later(FIRST_TRY_SECONDS, self._lose_patience)
        backoff = Backoff(self._reader.longest_backoff)
        try:
            while True:
                if fault := await run_apart(self._poll_secret()):
                    self._session = self._in_use = None
                    self._failed(Failure("internal", log_fault(fault, cluster=self._guest.origin.cluster)))
                await asyncio.sleep(backoff.next())
        finally:
            patience.cancel()

    async def _poll_secret(self) -> None:
        """Keep the credentials current by polling. A watch would need the right to read the namespace's Secrets."""
        backoff = Backoff(self._reader.longest_backoff)
        async with TidyTaskGroup() as sessions:
            while True:
                self._recheck.clear()
                if await self._check_credentials(sessions):
                    backoff.reset()
                    tick = self._reader.settings.stale_after / _POLL_TICKS
                    delay = aligned_delay(tick * random.uniform(_POLL_TICKS - 3, _POLL_TICKS - 1), tick)
                else:
                    delay = backoff.next()
                await wait_at_most(delay, self._recheck.wait())

    async def _check_credentials(self, sessions: TidyTaskGroup) -> bool:
        try:
            cluster = self._cluster
            async with self._reader.billing_gate.place():
                if self._management.unreachable:
                    raise ApiError(*self._management.unreachable)
                kubeconfig = await fetch_kubeconfig(self._management, cluster, self._access)
            server = server_of(cluster, self._access)
            if hash((kubeconfig, server)) != self._in_use:
                async with self._reader.turns.turn():
                    endpoint = endpoint_from(kubeconfig, cluster, self._access)
                await self._disconnect()
                self._in_use = hash((kubeconfig, server))
                self._session = sessions.create_task(self._read_guest(endpoint))
        except (KubeconfigError, ApiError) as error:
            failure = credentials_failure(error)
            # Credentials in hand stay in use while the management cluster has trouble, but not once withdrawn.
            if failure.reason in ("refused", "not_found"):
                await self._disconnect()
            self._failed(failure)
        else:
            self._guest.note_credentials(None)
        return self._guest.credentials_failure is None

    async def _read_guest(self, endpoint: Endpoint) -> None:
        guest = self._guest
        async with Api(endpoint) as api, TidyTaskGroup() as tasks:
            for keeper in self._node_keepers:
                tasks.create_task(keeper.run(api, self._feed_failed))
            await guest.origin.progress.until(lambda: guest.tried)  # The bill comes first.
            await self._workloads.run(api)

    async def _disconnect(self) -> None:
        session, self._session, self._in_use = self._session, None, None
        if session:
            session.cancel()
            await asyncio.wait([session])

    def _feed_failed(self, error: ApiError) -> None:
        if error.reason in ("unauthorized", "tls"):
            self._recheck.set()

    def _failed(self, failure: Failure) -> None:
        guest = self._guest
        guest.origin.read_counts.watch_errors["guest", "Secret", failure.reason] += 1
        if failure != guest.credentials_failure:
            log.warning("cannot read a guest", cluster=guest.origin.cluster, **failure._asdict())
        guest.note_credentials(failure)

    def _lose_patience(self) -> None:
        guest = self._guest
        for store in () if guest.tried else (guest.nodes, guest.claims):
            if store.confirmed_at is None and store.failure is None:
                store.failure = Failure(
                    "timeout", f"no list of {store.kind.plural} within {FIRST_TRY_SECONDS} s"
                )
        guest.stop_waiting()


async def _closing(share: GuestAllowance) -> None:
    closed = asyncio.Event()
    share.on_close.add(closed.set)
    try:
        if not share.closed:
            await closed.wait()
    finally:
        share.on_close.discard(closed.set)


class _RoomWait:
    def __init__(self, look_every: float) -> None:
        self._look_every = look_every
        self._looks_before_a_try = _FEWEST_LOOKS_BEFORE_A_TRY

    async def wait(self, share: GuestAllowance) -> None:
        for _ in range(self._looks_before_a_try):
            await asyncio.sleep(jittered(self._look_every))
            if share.has_room:
                return
        self._looks_before_a_try = min(2 * self._looks_before_a_try, _MOST_LOOKS_BEFORE_A_TRY)

    async def settle(self, share: GuestAllowance) -> None:
        """Forget the guest's earlier size, once it has had time to grow as large again."""
        if share.earlier_need:
            await asyncio.sleep(_LOOKS_TO_SETTLE * self._look_every)
            share.earlier_need, self._looks_before_a_try = 0, _FEWEST_LOOKS_BEFORE_A_TRY


class _NodeKeeper:
    """Reads Nodes or NodeClaims until the memory limits drop them, and again when there is room."""

    def __init__(self, guest: Guest, store: Store[Any], reader: Reader) -> None:
        self._guest = guest
        self._store = store
        self._reader = reader
        self._room = _RoomWait(reader.settings.stale_after)

    async def run(self, api: Api, on_failure: Callable[[ApiError], object]) -> None:
        guest, store = self._guest, self._store
        while not guest.discarded:
            share = guest.node_shares[store.kind]
            if share.closed:
                await self._room.wait(share)
                guest.reopen(store)
            else:
                feed = self._reader.follow(api, store, on_failure=on_failure)
                await run_until(_closing(share), feed, self._room.settle(share))


class _WorkloadKeeper:
    """Reads workloads and node stats until the memory limits drop them, and again when there is room."""

    def __init__(self, guest: Guest, reader: Reader, kubelets: KubeletPoller | None) -> None:
        self._guest = guest
        self._reader = reader
        self._kubelets = kubelets
        self._room = _RoomWait(reader.settings.stale_after)

    async def run(self, api: Api) -> None:
        guest = self._guest
        async with TidyTaskGroup() as tasks:
            if guest.plane:
                tasks.create_task(self._meter_while_dropped(api))
            while not guest.discarded:
                if guest.dropped:
                    await self._room.wait(guest.share)
                if fault := await run_apart(self._read_until_dropped(api)):
                    guest.drop_workloads_after(fault)

    async def _read_until_dropped(self, api: Api) -> None:
        guest, share = self._guest, self._guest.share

        def feed_failed(error: ApiError) -> None:
            # The index may now differ from the records, and a new list of equal records would not fix it.
            if error.reason == "internal" and not share.closed:
                guest.drop_workloads(*error.failure)

        work = [self._note_return(share)] if guest.dropped or share.earlier_need else []
        if guest.plane:
            work.append(self._reader.follow_plane(api, guest.plane, on_failure=feed_failed))
        if self._kubelets:
            work.append(self._kubelets.poll(api, guest))
        await run_until(_closing(share), *work)

    async def _meter_while_dropped(self, api: Api) -> None:
        """Keep counting volumes and load balancers while the workloads are dropped, since they are billed."""
        guest, room, need = self._guest, _RoomWait(self._reader.settings.stale_after), 0
        while not guest.discarded:
            await guest.origin.progress.until(lambda: guest.dropped)
            share = await self._read_provisions(api, need)
            need = share.need if guest.dropped else 0
            if guest.dropped:
                await room.wait(share)

    async def _read_provisions(self, api: Api, earlier_need: int) -> GuestAllowance:
        """Read volumes and load balancers until the workloads are back or these are dropped too. Return their share."""
        guest = self._guest
        share, stores = guest.count_provisions_apart(earlier_need)

        def feed_failed(error: ApiError) -> None:
            if error.reason == "internal":
                share.close()

        async def close_on_return() -> None:
            await guest.origin.progress.until(lambda: not guest.dropped)
            share.close()

        feeds = [self._reader.follow(api, store, on_failure=feed_failed) for store in stores]
        try:
            await run_until(_closing(share), close_on_return(), *feeds)
        finally:
            share.close()
        return share

    async def _note_return(self, share: GuestAllowance) -> None:
        guest = self._guest
        stores = guest.plane.stores.values() if guest.plane else ()
        if dropped := guest.dropped:
            await guest.origin.progress.until(
                lambda: all(store.tried and store.failure is not dropped for store in stores)
            )
            if share.closed:
                return
            guest.dropped = None
            guest.origin.progress.send()
            log.info("reading a guest's workloads again", cluster=guest.origin.cluster)
        await self._room.settle(share)
