"""List and watch one kind into one store, for ever.

Freshness needs no probe. Each watch asks the server to end it after a short while, and a clean end proves
that the connection delivered everything until then; a half-open one runs into our deadline instead.
"""

import asyncio
import math
import random
import time
from collections.abc import Callable
from typing import Any

import structlog
from attrs import frozen

from exporter.faults import log_fault
from exporter.fleet.budget import in_units
from exporter.fleet.store import Failure, Store
from exporter.model.kinds import METADATA_KINDS, OPTIONAL_KINDS
from exporter.sources.decode.codec import Codec, CrowdedError, GarbledError, Page
from exporter.sources.decode.wire import has_more_values
from exporter.sources.live.api import MAX_BODY_BYTES, Api, ApiError
from exporter.sources.live.supervision import wait_at_most
from exporter.sources.pacing import Backoff, Gate, Turns, aligned_delay, jittered

log = structlog.get_logger()

FIRST_TRY_SECONDS = 30
_PAGE_SIZE = 500
_PAGE_SIZE_FACTOR = 5
_PAGE_DEADLINE = 30
_MAX_PAGES = 5000
_MAX_VALUES = 1_000_000  # in a guest's page or event
_MAX_PAGE_ITEMS = 20_000  # This leaves room for a server that ignores the page size.
# A continue token lives for five minutes, so no honest list takes much longer.
_LIST_DEADLINE = 600
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
_TICK = 5
_FINE_TICK = 0.5  # A change just after a list is delayed by at most this long.
_CUTS_THAT_ARE_NO_ACCIDENT = 2


@frozen
class FeedTiming:
    """How a class of feeds spends time and requests."""

    gate: Gate
    turns: Turns
    once: bool  # list, and stop
    watch_seconds: int
    short_watch_seconds: int  # where something on the way cuts idle connections
    watch_grace: float  # how late a watch may end
    trusted_for: float  # how long the store stays current after a confirmation
    stale_after: float  # how long the store stays current after a failure, at most
    longest_backoff: float
    relist_after: float
    # Whether these feeds try a server that gave no answer. The others wait for that, and leave the gate free.
    probes: bool


@frozen
class Selection:
    namespace: str = ""
    max_objects: float = math.inf
    max_bytes: float = math.inf


class Feed:
    def __init__(
        self,
        api: Api,
        store: Store[Any],
        codec: Codec,
        timing: FeedTiming,
        selection: Selection,
        on_failure: Callable[[ApiError], object] | None = None,
    ) -> None:
        self._api = api
        self._store = store
        self._codec = codec
        self._timing = timing
        self._selection = selection
        self._on_failure = on_failure
        self._paths = store.kind.paths(selection.namespace)
        self._path = self._paths[0]  # of the version that was last listed
        selector = store.kind.field_selector(selection.namespace)
        self._query = {"fieldSelector": selector} if selector else {}
        self._labels = store.origin.plane, store.kind.name
        self._is_guest = store.origin.plane == "guest"
        self._backoff = Backoff(timing.longest_backoff)
        self._page_size = _PAGE_SIZE
        self._version = ""  # from which to watch
        self._long_watches_cut = 0
        self._logged: tuple[str, bool] | None = None  # a failure's reason, and whether its kind was unused
        self._fills = False  # Whether the list in progress has nothing to replace.
        self._found_objects = False  # Whether the last list had any, even ones that gave no record.

    async def run(self) -> None:
        started, looks_for_crd = time.monotonic(), Backoff(self._timing.watch_seconds)
        # Every interruption leads to a new list, never to a resumed watch: the server may have come back
        # from a backup, where our resourceVersion lies in the future and a watch from it stays silent.
        while True:
            try:
                version = await self._list()
                if self._timing.once:
                    return
                if self._store.unused and not self._found_objects:
                    self._recovered()
                    await self._rest()
                elif version is None:
                    self._recovered()
                    delay = looks_for_crd.next()
                    await asyncio.sleep(aligned_delay(delay, min(delay / 4, _TICK)))
                else:
                    await self._watch(version)
                continue
            except ApiError as error:
                if error.reason == "too_many":
                    await self._store.forget()
                delay = self._failed(error)
            except GarbledError as error:
                delay = self._failed(ApiError("garbled", str(error)))
            except Exception as error:  # Our own fault must not end the feed unnoticed.
                delay = self._failed(ApiError("internal", log_fault(error, **self._context())))
            if self._timing.once and self._gives_up(time.monotonic() + delay - started):
                return
            await (self._rest() if self._store.unused else asyncio.sleep(delay))

    async def _rest(self) -> None:
        """Wait as long as a watch would last, or until a pod refers to the kind."""
        wanted, period = asyncio.Event(), self._timing.watch_seconds
        self._store.on_wanted = wanted.set
        try:
            await wait_at_most(aligned_delay(period * random.uniform(0.75, 0.95), period / 80), wanted.wait())
        finally:
            self._store.on_wanted = None

    def _gives_up(self, waited: float) -> bool:
        """Whether a single list should stop trying. It retries only when the server asks, and not for ever."""
        failure = self._store.failure
        if failure and failure.ask_again and waited > FIRST_TRY_SECONDS:
            self._store.failure = Failure("timeout", failure.message)
        return self._store.tried

    async def _list(self) -> str | None:
        """Return the resourceVersion to watch from, or None if the kind's CRD is not installed."""
        store = self._store
        version: str | None
        self._fills = store.confirmed_at is None and not store.records
        try:
            with store.listing():
                async with asyncio.timeout(_LIST_DEADLINE):
                    version = await self._read_served_version()
                if not self._fills:
                    store.replace(store.listed)
        except TimeoutError:
            raise ApiError("timeout", f"a list did not end in {_LIST_DEADLINE} s") from None
        except ApiError as error:
            if error.reason != "not_found" or store.kind not in OPTIONAL_KINDS:
                raise
            store.replace({})
            version = None
        store.crd_absent = version is None
        store.origin.read_counts.lists[self._labels] += 1
        self._confirm()
        return version

    async def _read_served_version(self) -> str:
        # Each try costs a connection, too much for a kind that was absent and that no pod has come to need.
        still_absent = self._store.crd_absent and self._store.unused
        *newer, oldest = self._paths[:1] if still_absent else self._paths
        for path in newer:
            self._path = path
            try:
                return await self._read_pages()
            except ApiError as error:
                if error.reason != "not_found":
                    raise
        self._path = oldest
        return await self._read_pages()

    async def _read_pages(self) -> str:
        token, self._found_objects = "", False
        for _page_number in range(_MAX_PAGES):
            token, version = self._take(await self._read_page(token))
            if not token:
                return version
        raise ApiError(
            "too_many", f"a list has more than {_MAX_PAGES} pages", retry_after=self._timing.trusted_for
        )

    def _take(self, page: Page) -> tuple[str, str]:
        """Store a page's records, and return the next page's token and the list's version."""
        store = self._store
        self._found_objects |= bool(page.entries)
        for key, record, _ in page.entries:
            if not self._fills:
                store.add_listed(key, record)
            if store.confirmed_at is None:
                # Nobody reads the store yet, so fill it a page at a time and spare the loop one long pause.
                store.put(key, record)
        self._enforce_limits()
        return page.continue_token, page.resource_version

    async def _read_page(self, token: str) -> Page:
        while True:
            query = {**self._query, "limit": str(self._page_size)}
            if token:
                query["continue"] = token
            try:
                async with self._timing.gate.place():
                    if self._api.unreachable and not self._timing.probes:
                        raise ApiError(*self._api.unreachable)
                    body = await self._api.get(
                        self._path,
                        query,
                        deadline=_PAGE_DEADLINE,
                        accept=self._accept("List"),
                        # No watch will take this connection over, and the others would keep it alive in turn.
                        keep_alive=self._store.wanted,
                    )
                    async with self._timing.turns.turn():
                        page = self._decode_page(body)
            except ApiError as error:
                if error.reason != "too_large" or self._page_size == 1:
                    raise
                self._page_size = max(self._page_size // _PAGE_SIZE_FACTOR, 1)
            else:
                # A few large objects must not leave the pages so small that the rest needs too many.
                if len(body) * _PAGE_SIZE_FACTOR < MAX_BODY_BYTES / 2:
                    self._page_size = min(self._page_size * _PAGE_SIZE_FACTOR, _PAGE_SIZE)
                return page

    async def _watch(self, version: str) -> None:
        """Watch until it is time to list again, which corrects whatever a watch missed without a sign."""
        timing, self._version = self._timing, version
        gets_cut = self._long_watches_cut >= _CUTS_THAT_ARE_NO_ACCIDENT
        period = timing.short_watch_seconds if gets_cut else timing.watch_seconds
        relist_at = time.monotonic() + jittered(timing.relist_after)
        seconds = await _first_watch_seconds(period)
        while time.monotonic() < relist_at:
            started = time.monotonic()
            try:
                await self._watch_once(seconds)
            except ApiError as error:
                self._long_watches_cut += time.monotonic() - started > timing.short_watch_seconds
                if error.reason == "timeout" and timing.probes:
                    # The long watches are probably silent too, and would take minutes to tell.
                    self._api.hang_up()
                raise
            if seconds == timing.watch_seconds == period:
                self._long_watches_cut = 0
            self._recovered()
            seconds = period

    async def _watch_once(self, seconds: int) -> None:
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        started = time.monotonic()
        deadline = seconds + self._timing.watch_grace
        await self._api.watch(self._path, query, self._apply, deadline=deadline, accept=self._accept(""))
        if time.monotonic() - started < seconds * 0.9:
            raise ApiError("interrupted", "the server ended a watch early")
        self._confirm()

    def _apply(self, line: bytearray) -> None:
        self._refuse_dense(line)
        store, event = self._store, self._codec.event(line)
        if event.type == "ERROR":
            raise ApiError.from_status(event.code, event.message)
        key, record, version = event.entry
        if event.type != "BOOKMARK":
            store.put(key, None if event.type == "DELETED" else record)
            self._enforce_limits()
            store.origin.read_counts.events[self._labels] += 1
        self._version = version or self._version
        self._confirm()

    def _decode_page(self, body: bytearray) -> Page:
        self._refuse_dense(body)
        try:
            return self._codec.page(body, _MAX_PAGE_ITEMS if self._is_guest else math.inf)
        except CrowdedError:
            raise ApiError("too_large", f"a page has more than {_MAX_PAGE_ITEMS} objects") from None

    def _refuse_dense(self, body: bytearray) -> None:
        if self._is_guest and has_more_values(body, _MAX_VALUES):
            raise ApiError("too_large", f"a reply has more than {_MAX_VALUES} values")

    def _enforce_limits(self) -> None:
        store, most = self._store, self._selection
        store.account.enforce()
        if max(len(store.records), len(store.listed)) > most.max_objects:
            excess = f"{most.max_objects} objects"
        elif store.account.used > most.max_bytes:
            excess = f"{in_units(most.max_bytes)} in objects"
        else:
            return
        # Reading that many again at once would only cost the other guests their turn.
        message = f"more than {excess} of kind {store.kind.name}"
        raise ApiError("too_many", message, retry_after=self._timing.trusted_for)

    def _confirm(self) -> None:
        self._store.confirm(time.monotonic(), self._timing.trusted_for)

    def _accept(self, suffix: str) -> str:
        return _METADATA_ONLY.format(suffix) if self._store.kind in METADATA_KINDS else "application/json"

    def _failed(self, error: ApiError) -> float:
        """Record a failure and return how long to wait."""
        self._store.fail(error.failure, time.monotonic() + self._timing.stale_after)
        self._store.origin.read_counts.watch_errors[*self._labels, error.reason] += 1
        unused = self._store.unused
        if (error.reason, unused) != self._logged:
            self._logged = error.reason, unused
            # After a single list, the caller says what the failure means for its result.
            routine = error.reason in ("expired", "interrupted") or self._timing.once or unused
            write = log.info if routine else log.warning
            event = "cannot read a kind that no pod uses" if unused else "cannot read"
            write(event, **self._context(), **error.failure._asdict())
        if self._on_failure:
            self._on_failure(error)
        return error.retry_after + self._backoff.next()

    def _recovered(self) -> None:
        self._backoff.reset()
        if self._logged:
            self._logged = None
            log.info("reading again", **self._context())

    def _context(self) -> dict[str, str]:
        return {"cluster": self._store.origin.cluster or "management", "kind": self._store.kind.name}


async def _first_watch_seconds(period: int) -> int:
    """A first watch's length, which spreads the feeds over the period in groups. Later watches keep the groups."""
    if period < 2 * _TICK:
        return random.randint(1, period)
    await asyncio.sleep(aligned_delay(0, _FINE_TICK))  # The server counts whole seconds only.
    return max(round(aligned_delay(random.uniform(0, period - _TICK), _TICK)), 1)
