"""Stay connected to one guest, with whatever credentials its Secret holds now."""

import asyncio
import base64
import contextlib
import random
from urllib.parse import quote

import msgspec
import structlog
from attrs import frozen

from exporter.fleet.guest import Guest
from exporter.fleet.store import Failure
from exporter.model.clusters import HostedCluster
from exporter.sources.api import Api, ApiError, Endpoint
from exporter.sources.feed import FIRST_TRY_SECONDS
from exporter.sources.guest_credentials import RefusedError, guest_endpoint
from exporter.sources.kubelets import KubeletPoller
from exporter.sources.pacing import Backoff, on_the_beat
from exporter.sources.reader import Reader

log = structlog.get_logger()

_POLL_BEATS = 20  # in each --stale-after, within which a Secret is read again
_SECRET_DEADLINE = 15
_TEMPLATE_FIELDS = ("namespace", "name", "id", "control_plane_namespace")


@frozen
class GuestAccess:
    """Templates that say where guests and their credentials are."""

    secret: str | None = None
    server: str | None = None


def fill_template(template: str, cluster: HostedCluster) -> str:
    try:
        return template.format_map(
            {name: quote(getattr(cluster, name), safe="") for name in _TEMPLATE_FIELDS}
        )
    except (LookupError, ValueError, AttributeError):
        known = ", ".join(f"{{{name}}}" for name in _TEMPLATE_FIELDS)
        raise ValueError(f"{template!r} is not a template over {known}") from None


class _SecretData(msgspec.Struct):
    kubeconfig: str = ""


class _Secret(msgspec.Struct):
    data: _SecretData = msgspec.field(default_factory=_SecretData)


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
        self._kubelets = kubelets
        self._recheck = asyncio.Event()
        self._session: asyncio.Task[None] | None = None
        self._in_use: int | None = None  # a hash of the kubeconfig and server, so that no key is kept

    def update(self, cluster: HostedCluster) -> None:
        if (cluster.kubeconfig_secret, cluster.id) != (self._cluster.kubeconfig_secret, self._cluster.id):
            self._recheck.set()
        self._cluster = cluster

    async def run(self) -> None:
        """Poll the Secret: a watch would need the right to read every Secret of its namespace."""
        patience = asyncio.get_running_loop().call_later(FIRST_TRY_SECONDS, self._lose_patience)
        backoff = Backoff(self._reader.longest_backoff)
        try:
            async with asyncio.TaskGroup() as sessions:
                while True:
                    self._recheck.clear()
                    if await self._check_credentials(sessions):
                        backoff.reset()
                        beat = self._reader.settings.stale_after / _POLL_BEATS
                        delay = on_the_beat(beat * random.uniform(_POLL_BEATS - 3, _POLL_BEATS - 1), beat)
                    else:
                        delay = backoff.next()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(delay):
                            await self._recheck.wait()
        finally:
            patience.cancel()

    async def _check_credentials(self, sessions: asyncio.TaskGroup) -> bool:
        try:
            kubeconfig = await self._read_kubeconfig()
            server = fill_template(self._access.server, self._cluster) if self._access.server else None
            if hash((kubeconfig, server)) != self._in_use:
                async with self._reader.turns.turn():
                    endpoint = guest_endpoint(kubeconfig, server)
                await self._disconnect()
                self._in_use = hash((kubeconfig, server))
                self._session = sessions.create_task(self._read_guest(endpoint))
        except RefusedError as error:
            await self._disconnect()
            self._failed(Failure("refused", f"its kubeconfig is refused: {error}"))
        except ApiError as error:
            # Credentials in hand stay in use while the management cluster has trouble, but not once withdrawn.
            if error.reason == "not_found":
                await self._disconnect()
            self._failed(Failure(error.reason, f"cannot get its kubeconfig: {error}"))
        else:
            self._guest.credentials_failure = None
        return self._guest.credentials_failure is None

    async def _read_kubeconfig(self) -> bytes:
        cluster = self._cluster
        reference = (
            fill_template(self._access.secret, cluster) if self._access.secret else cluster.kubeconfig_secret
        )
        if not reference:
            raise ApiError("not_found", "the HostedCluster has no status.kubeconfig yet")
        namespace, _, name = reference.rpartition("/") if self._access.secret else ("", "", reference)
        path = f"/api/v1/namespaces/{quote(namespace or cluster.namespace, safe='')}/secrets/{quote(name, safe='')}"
        async with self._reader.billing_gate.place():
            if self._management.unreachable:
                raise ApiError(*self._management.unreachable)
            body = await self._management.get(path, deadline=_SECRET_DEADLINE)
        try:
            kubeconfig = base64.b64decode(msgspec.json.decode(body, type=_Secret).data.kubeconfig)
        except (msgspec.DecodeError, ValueError):
            raise ApiError("garbled", f"Secret {reference} is unreadable") from None
        if not kubeconfig:
            raise ApiError("not_found", f"Secret {reference} has no key 'kubeconfig'")
        return kubeconfig

    async def _read_guest(self, endpoint: Endpoint) -> None:
        guest, reader = self._guest, self._reader
        async with Api(endpoint) as api, asyncio.TaskGroup() as tasks:
            for store in (guest.nodes, guest.claims):
                tasks.create_task(reader.follow(api, store, on_failure=self._feed_failed))
            while not guest.tried:  # the bill comes first
                await asyncio.sleep(0.1)
            if guest.plane:
                tasks.create_task(reader.follow_plane(api, guest.plane))
            if self._kubelets:
                tasks.create_task(self._kubelets.poll(api, guest))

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
        guest.origin.tally.watch_errors["guest", "Secret", failure.reason] += 1
        if failure != guest.credentials_failure:
            log.warning("cannot read a guest", cluster=guest.origin.cluster, **failure._asdict())
        guest.credentials_failure = failure
        if not failure.ask_again:
            guest.waited_enough = True

    def _lose_patience(self) -> None:
        guest = self._guest
        for store in () if guest.tried else (guest.nodes, guest.claims):
            if store.confirmed_at is None and store.failure is None:
                store.failure = Failure(
                    "timeout", f"no list of {store.kind.plural} within {FIRST_TRY_SECONDS} s"
                )
        guest.waited_enough = True
