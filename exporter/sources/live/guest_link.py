"""Stay connected to one guest, with whatever credentials its Secret holds now."""

import asyncio
import random

import structlog

from exporter.faults import log_fault
from exporter.fleet.guest import Guest
from exporter.fleet.store import Failure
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
from exporter.sources.live.keepers import NodeKeeper, WorkloadKeeper
from exporter.sources.live.kubelets import KubeletPoller
from exporter.sources.live.reader import Reader
from exporter.sources.live.supervision import TidyTaskGroup, run_apart, wait_at_most
from exporter.sources.pacing import Backoff, aligned_delay

log = structlog.get_logger()

_POLL_TICKS = 20  # A Secret is read again within each --stale-after, which is cut into this many ticks.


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
        self._node_keepers = [NodeKeeper(guest, store, reader) for store in (guest.nodes, guest.claims)]
        self._workloads = WorkloadKeeper(guest, reader, kubelets)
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
        """A watch would need the right to read every Secret of the namespace."""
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
