"""`--auth-kubernetes`: the API server says who holds a token, and RBAC what they may see.

Replicas share no secret to sign a session with, and a session must end with its token. So the cookie has the token.
"""

import asyncio
import hashlib
import itertools
import math
import re
import secrets
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote, unquote

import structlog
from attrs import evolve

from exporter.sources.live.api import ApiError
from exporter.sources.live.reviews import AccessReviews
from exporter.web.access.identity import Identity, Right, Session
from exporter.web.errors import RequestError
from exporter.web.request_queue import BusyError, RequestQueue

log = structlog.get_logger()

ALLOWED_SECONDS = 30
REFUSED_SECONDS = 5
MOST_REMEMBERED = 4096
# A review that admits nobody keeps its place for this long: 5 a second for one address, and 20 for all.
_REFUSAL_PAUSE = 0.2
_TOKEN = re.compile(r"[!-~]+")
_LONGEST_TOKEN = 16_000
_COOKIE_BYTES = 4010  # Browsers keep 4,096, with the name.
_MOST_COOKIES = 4

_Question = tuple[bytes, Right]  # a token's digest, and the right that it needs


class _Answer(NamedTuple):
    identity: Identity | None
    expires_at: float


class KubernetesTokens:
    """Reviews tokens. Those allowed before are cached and queued apart, so no flood of others touches them.

    The rest wait their turn, one for each client address, so a flood delays another address by one review.
    """

    advice = "Enter a token of the management cluster, such as the output of `oc whoami -t`."

    def __init__(self, reviewer: AccessReviews, clock: Callable[[], float] = time.monotonic) -> None:
        self._reviewer = reviewer
        self._clock = clock
        # Ports share cookies, and one cluster's token must not be shown to another.
        self.cookie_name = f"hypershift_exporter_token_{reviewer.cluster[:8]}"
        self._allowed = OrderedDict[_Question, _Answer]()
        self._refused = OrderedDict[_Question, _Answer]()
        self._under_review: dict[_Question, asyncio.Task[Identity | None]] = {}
        self._renewals = _queue(at_once=8, waiting=256)
        self._newcomers = _queue(at_once=4, waiting=64)
        self._newcomers_by_client = weakref.WeakValueDictionary[str, RequestQueue]()
        self._failure: str | None = None

    async def identify_token(self, token: str, right: Right, client: str) -> Identity | None:
        if not _TOKEN.fullmatch(token):
            return None
        question = hashlib.sha256(token.encode()).digest(), right
        answer = self._allowed.get(question) or self._refused.get(question)
        if answer and self._clock() < answer.expires_at:
            return answer.identity
        if question not in self._under_review:
            task = asyncio.create_task(self._review_in_turn(token, question, client))
            self._under_review[question] = task
            task.add_done_callback(lambda _: self._under_review.pop(question))
        return await asyncio.shield(self._under_review[question])

    async def identify_session(
        self, cookies: Mapping[str, str], right: Right, client: str
    ) -> Identity | None:
        parts = (cookies.get(f"{self.cookie_name}_{number}", "") for number in range(_MOST_COOKIES))
        text = unquote("".join(itertools.takewhile(bool, parts)))
        identity = await self.identify_token(text.partition(".")[2], right, client)
        # The token's expiry is not known.
        return identity and evolve(identity, session=Session.of(text, math.inf))

    def session_cookies(self, token: str) -> Mapping[str, str]:
        text = quote(token, safe="")
        if len(text) > _LONGEST_TOKEN:
            advice = "Use a shorter one, or have a proxy send it as a bearer token."
            raise RequestError(
                400, f"a browser cannot keep a token of over {_LONGEST_TOKEN:,} characters", advice
            )
        text = f"{secrets.token_hex(8)}.{text}"  # A nonce tells this session from one that was ended.
        return {
            f"{self.cookie_name}_{number}": text[start : start + _COOKIE_BYTES]
            for number, start in enumerate(range(0, len(text), _COOKIE_BYTES))
        }

    async def _review_in_turn(self, token: str, question: _Question, client: str) -> Identity | None:
        try:
            if question in self._allowed:
                async with self._renewals:
                    return await self._review(token, question)
            own_queue = self._newcomers_by_client.setdefault(client, _queue(at_once=1, waiting=8))
            async with own_queue, self._newcomers:
                try:
                    return await self._review(token, question)
                finally:
                    if question not in self._allowed:
                        await asyncio.sleep(_REFUSAL_PAUSE)
        except BusyError:
            if self._failure:  # The queue is full because the API server does not answer.
                raise _unavailable(self._failure) from None
            raise

    async def _review(self, token: str, question: _Question) -> Identity | None:
        _, right = question
        try:
            verdict = await self._reviewer.review(token, right)
        except ApiError as error:
            if not self._failure:
                log.error("refusing clients until their tokens can be reviewed", error=str(error))
            self._failure = str(error)
            raise _unavailable(self._failure) from None
        if self._failure:
            log.info("tokens are reviewed again")
        self._failure = None

        identity = verdict and Identity(
            verdict.user, frozenset([right] if verdict.is_allowed else ()), verdict.accounts, verdict.uid
        )
        is_allowed = identity and identity.has(right)
        self._allowed.pop(question, None)
        self._refused.pop(question, None)
        answers, seconds = (
            (self._allowed, ALLOWED_SECONDS) if is_allowed else (self._refused, REFUSED_SECONDS)
        )
        answers[question] = _Answer(identity, self._clock() + seconds)
        if len(answers) > MOST_REMEMBERED:
            answers.popitem(last=False)
        return identity


def _queue(*, at_once: int, waiting: int) -> RequestQueue:
    return RequestQueue("tokens are being checked", at_once=at_once, waiting=waiting)


def _unavailable(cause: str) -> RequestError:
    return RequestError(503, f"the token cannot be checked with the Kubernetes API server: {cause}")
