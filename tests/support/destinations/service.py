"""What the stand-ins for destinations share: a server on loopback, a rate limit and faults."""

import asyncio
import socket
import struct
import time
from collections import deque

from aiohttp import web

from tests.support.background import Background
from tests.support.processes import free_port

HOUR = 3600
DAY = 24 * HOUR


class Service(Background):
    """Each call takes the next of `faults`:

    - None: no fault.
    - "refuse": refused, and nothing kept. A marketplace does it inside a 200.
    - "throttle", with `retry_after` if that is set.
    - "hang", "500", "redirect": nothing is kept.
    - "drop", "reset", "accept_hang", "accept_500", "garble": the call has its effect, but its answer is lost.

    A request that breaks the specification is turned away, and fails the test when the stand-in stops.
    """

    rate_limit = None  # calls in one real second, whatever `clock` says

    def __init__(self, rules):
        self.rules = rules
        self.faults = deque()
        self.retry_after = None
        self.calls = []  # what each asked for
        self.over_limit = 0
        self.violations = []
        self._arrivals = deque()
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"

    @property
    def clock(self):
        return self.rules.clock

    @clock.setter
    def clock(self, clock):
        self.rules.clock = clock

    @property
    def books(self):
        return self.rules.books

    def unsubscribe(self, customer):
        self.rules.unsubscribed.add(customer)

    def subscribe(self, customer):
        self.rules.unsubscribed.discard(customer)

    def __exit__(self, *error):
        super().__exit__(*error)
        assert not self.violations, self.violations

    async def open(self):
        self._runner = web.ServerRunner(web.Server(self._checked), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()

    async def close(self):
        await self._runner.cleanup()

    async def _checked(self, request):
        body = await request.read()
        try:
            return await self.handle(request, body)
        except Exception as error:
            self.violations.append(f"{request.method} {request.path}: {error!r}")
            return web.Response(status=400)

    async def with_faults(self, request, act):
        """`act(fault)` gives the answer. Subclasses define `handle`, `throttled` and `failed`."""
        fault = "throttle" if self._is_over_limit() else self.next_fault(request)
        if fault == "throttle":
            response = self.throttled()
            if self.retry_after is not None:
                response.headers["Retry-After"] = str(self.retry_after)
            return response
        if fault == "redirect":
            return web.Response(status=307, headers={"Location": f"{self.url}/elsewhere"})
        response = None if fault in ("hang", "500") else act(fault)
        if fault in ("hang", "accept_hang"):
            await asyncio.Event().wait()
        if fault in ("500", "accept_500"):
            return self.failed(request)
        if fault == "garble":
            return web.Response(text="<html>")
        if fault in ("drop", "reset") and request.transport:
            if fault == "reset":
                linger = struct.pack("ii", 1, 0)
                request.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
            request.transport.abort()
        return response

    def next_fault(self, request):
        return self.faults.popleft() if self.faults else None

    def _is_over_limit(self):
        now = time.monotonic()
        while self._arrivals and self._arrivals[0] <= now - 1:
            self._arrivals.popleft()
        if self.rate_limit is not None and len(self._arrivals) >= self.rate_limit:
            self.over_limit += 1
            return True
        self._arrivals.append(now)
        return False
