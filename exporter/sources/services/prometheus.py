"""Reads stored samples from the query API of Prometheus, Thanos, Mimir, Cortex or VictoriaMetrics."""

import base64
import gzip
import http.client
import json
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from math import ceil
from pathlib import Path

import msgspec
from attrs import field, frozen

from exporter.errors import InputError
from exporter.metering.samples import UNKNOWN, Series
from exporter.model.display import format_age
from exporter.sources.pacing import Backoff

_BAD_URL = "--prometheus takes a URL like https://HOST:PORT, with any @ / ? # in a password percent-encoded"
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([!-~][\t -~]*)")
_WORD = re.compile(r"[!-~]+")
# Mimir and Cortex read the first, and Thanos the second. Each ignores the other's.
_TENANT_HEADERS = ("X-Scope-OrgID", "THANOS-TENANT")
# A cluster of VictoriaMetrics reads its tenant from the path.
_VMSELECT_PATH = re.compile(r"(?P<root>.*/select)(?:/(?P<tenant>[^/]+)/prometheus)?")
_VMSELECT_TENANT = re.compile(r"[0-9]+(:[0-9]+)?|multitenant")
# Together these outlast the restart of a store, and a rate limit that is counted by the minute.
_MOST_TRIES = 12
_LONGEST_BACKOFF = 60
_PATIENCE_SECONDS = 600
# Prometheus gives up on a query after two minutes, and its own message is the more useful one.
_TIMEOUT_SECONDS = 150
# A first import cannot be replaced, so each store is told in its own way to fail rather than answer in part.
_WHOLE_ANSWER_PARAMETERS = {
    "partial_response": "false",  # Thanos
    "deny_partial_response": "1",  # VictoriaMetrics
    "nocache": "1",  # VictoriaMetrics, whose cache can lack samples that came late
}
_WHOLE_ANSWER_HEADERS = {"m3-limit-require-exhaustive": "true"}
_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)
# EOFError is a compressed body that was cut short.
_BROKEN_OFF = (
    TimeoutError,
    ConnectionResetError,
    ConnectionAbortedError,
    BrokenPipeError,
    ssl.SSLEOFError,
    http.client.IncompleteRead,
    EOFError,
)
_LIMITED_HEADER = "M3-Results-Limited"
_THANOS_TENANT_LABEL = "tenant_id"
_QUOTED = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*` """
_SELECTOR = re.compile(
    rf"""\s* (?=\S) [\w:.]* \s* (?: \{{ (?: [^{{}}"'`] | {_QUOTED} )* \}} \s* )?""", re.VERBOSE
)


@frozen
class StoreAccess:
    """Where a store of metrics is, and the credentials and tenant that each request to it carries."""

    url: str  # without credentials or parameters, so it may be shown
    tenant: str | None
    parameters: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: Sequence[str] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        """Mask the secrets in a server's text. A proxy may echo a request, also quoted or percent-encoded."""
        forms = {
            form
            for secret in self.secrets
            for form in (secret, json.dumps(secret)[1:-1], urllib.parse.quote_plus(secret))
        }
        longest_first = sorted(forms, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, longest_first)), "***", text) if forms else text


def store_access(
    url: str, token: str | None = None, header_lines: Iterable[str] = (), tenant: str | None = None
) -> StoreAccess:
    parts = _split(url)
    password = urllib.parse.unquote(parts.password or "")
    credentials = list(_parsed(header_lines))
    if token is not None:
        if not _WORD.fullmatch(token):
            raise InputError("the bearer token is empty, or holds more than one word of ASCII")
        credentials.append(("Authorization", f"Bearer {token}"))
    elif parts.username:
        login = base64.b64encode(f"{urllib.parse.unquote(parts.username)}:{password}".encode()).decode()
        credentials.append(("Authorization", f"Basic {login}"))
    # The last word of a value like "Bearer TOKEN" is a secret by itself.
    secrets = [password, *(secret for _, value in credentials for secret in (value, value.split()[-1]))]

    path, of_tenant = parts.path.rstrip("/"), []
    if tenant is not None:
        if not _WORD.fullmatch(tenant):
            raise InputError("--tenant takes one word of ASCII")
        path, of_tenant = _path_of_tenant(path, tenant), [(name, tenant) for name in _TENANT_HEADERS]
    return StoreAccess(
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}",
        tenant,
        dict(urllib.parse.parse_qsl(parts.query)),
        _each_once([*credentials, *of_tenant]),
        [secret for secret in secrets if secret],
    )


def _split(url: str) -> urllib.parse.SplitResult:
    try:
        parts = urllib.parse.urlsplit(url.strip())
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise InputError(_BAD_URL) from None
    if not reachable or "@" in parts.path + parts.query + parts.fragment:
        raise InputError(_BAD_URL)
    return parts


def _parsed(header_lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(filter(None, map(str.strip, header_lines)), 1):
        if not (match := _HEADER.fullmatch(line)):
            # Any part of the line may be the secret, so only its number is named.
            raise InputError(f"header number {number} is not of the form 'Name: value', in one line of ASCII")
        yield match[1], match[2]


def _each_once(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in headers:
        if name.lower() in found:
            raise InputError(
                f"the header {name} is set twice, by --header, --header-file, --token-file, --tenant or the URL"
            )
        found[name.lower()] = value
    return found


def _path_of_tenant(path: str, tenant: str) -> str:
    if not (match := _VMSELECT_PATH.fullmatch(path)):
        return path
    if not _VMSELECT_TENANT.fullmatch(tenant):
        raise InputError(f"a tenant of VictoriaMetrics is a number, like 42 or 42:7, and not {tenant}")
    if match["tenant"] not in (None, tenant):
        raise InputError(f"the URL names the tenant {match['tenant']}, but --tenant names {tenant}")
    return f"{match['root']}/{tenant}/prometheus"


class TransientError(InputError):
    """The same request may succeed later, though not before `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def seconds_to_wait(retry_after: str) -> float:
    """Parse a Retry-After header, which holds seconds or a date. Anything else is 0."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    try:
        return max(mktime_tz(date) - time.time(), 0) if date else 0
    except (ValueError, OverflowError):
        return 0


class _Result(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]] = []


class _Matrix(msgspec.Struct):
    result: list[_Result] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    status: str
    data: _Matrix | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Follows no redirect, which would carry the token to wherever it points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class PrometheusClient:
    def __init__(
        self,
        access: StoreAccess,
        ca_file: Path | None,
        selector: str,
        resolution: int,
        on_retry: Callable[[str], object],
    ) -> None:
        """`resolution` is the coarsest that the store may answer with, in seconds. At 0 it is raw."""
        # VictoriaMetrics would take any expression, and make up samples of it at steps of its own.
        if not _SELECTOR.fullmatch(selector):
            raise InputError(
                'parse error in --selector: it takes a name and label matchers, like NAME{label="value"}'
            )
        self._access, self._selector, self._resolution = access, selector, resolution
        self._on_retry = on_retry
        self._has_answered = False
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(f"cannot read certificates from {ca_file}: {error.strerror}") from None
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=context))

    def samples(self, start: int, end: int) -> list[Series]:
        """Every sample from `start` to `end`. A range vector, unlike a range query, invents none."""
        found = self._query(f"{self._selector}[{end - start + 1}s]", end)
        tenant = self._access.tenant
        if tenant and any(series.labels.get(_THANOS_TENANT_LABEL, tenant) != tenant for series in found):
            raise self._failure(
                "it ignores --tenant and answers with the series of other tenants; "
                f'add {{{_THANOS_TENANT_LABEL}="{tenant}"}} to --selector'
            )
        return self._without_spoilt_means(found, start, end) if self._resolution and found else found

    def _without_spoilt_means(self, found: list[Series], start: int, end: int) -> list[Series]:
        """Mark the windows that held a -1 as unknown. In Thanos's means they would look like a smaller cluster."""
        step = self._resolution
        first, last = start // step, ceil(end / step)
        negative = f"(min_over_time({self._selector}[{step}s]) < 0)[{(last - first + 1) * step}s:{step}s]"
        spoilt: defaultdict[object, set[int]] = defaultdict(set)
        for series in self._query(negative, last * step):
            spoilt[_identity(series.labels)].update(ceil(at / step) for at, _ in series.samples)
        return [
            Series(
                series.labels,
                [(at, UNKNOWN if ceil(at / step) in windows else value) for at, value in series.samples],
            )
            for series in found
            for windows in [spoilt[_identity(series.labels)]]
        ]

    def _query(self, expression: str, at: int) -> list[Series]:
        backoff, deadline, tries = Backoff(_LONGEST_BACKOFF), time.monotonic() + _PATIENCE_SECONDS, 0
        while True:
            tries += 1
            try:
                return self._query_once(expression, at)
            except TransientError as error:
                if error.retry_after >= _PATIENCE_SECONDS:
                    limit = format_age(_PATIENCE_SECONDS)
                    raise InputError(f"{error}; it asks for a wait of {limit} or more") from None
                delay = error.retry_after + backoff.next()
                if tries == _MOST_TRIES or time.monotonic() + error.retry_after > deadline:
                    raise InputError(f"{error}; gave up after {tries} tries") from None
                self._on_retry(f"{error}; trying again in {ceil(delay)}s")
                time.sleep(delay)

    def _query_once(self, expression: str, at: int) -> list[Series]:
        query = {"query": expression, "time": str(at), "max_source_resolution": f"{self._resolution}s"}
        status, headers, body = self._get({**self._access.parameters, **query, **_WHOLE_ANSWER_PARAMETERS})
        try:
            answer = msgspec.json.decode(body, type=_Answer, strict=False)
        except msgspec.DecodeError:
            answer = _Answer("error")
        if answer.status != "success" or answer.data is None or status >= 300:
            said = self._access.without_secrets(answer.error)
            cause = f"{said} (HTTP {status})" if said else _describe(status)
            if status in _TRANSIENT_STATUSES:
                raise TransientError(self._message(cause), seconds_to_wait(headers.get("Retry-After", "")))
            raise self._failure(cause)
        if mark := _mark_of_partial(status, headers, answer):
            raise self._failure(f"its answer may be incomplete: {self._access.without_secrets(mark)}")
        return [Series(result.metric, result.values) for result in answer.data.result or ()]

    def _get(self, parameters: Mapping[str, str]) -> tuple[int, Message, bytes]:
        request = urllib.request.Request(
            f"{self._access.url}/api/v1/query?{urllib.parse.urlencode(parameters)}",
            headers={**self._access.headers, **_WHOLE_ANSWER_HEADERS, "accept-encoding": "gzip"},
        )
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                response = refusal
            self._has_answered = True
            with response:
                body = response.read()
                packed = response.headers.get("Content-Encoding") == "gzip"
                return response.status, response.headers, gzip.decompress(body) if packed else body
        except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            said = self._access.without_secrets(str(cause))
            if self._is_transient(cause):
                raise TransientError(self._message(said)) from None
            advice = "; give its CA with --ca-file" if isinstance(cause, ssl.SSLCertVerificationError) else ""
            raise self._failure(said + advice) from None

    def _is_transient(self, cause: object) -> bool:
        """Whether the failure may be transient. An unreachable store is restarting only if it has answered before."""
        unreachable = isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError | gzip.BadGzipFile)
        return isinstance(cause, _BROKEN_OFF) or (unreachable and self._has_answered)

    def _failure(self, cause: str) -> InputError:
        return InputError(self._message(cause))

    def _message(self, cause: str) -> str:
        return f"cannot query {self._access.url}: {cause[:500]}"


def _identity(labels: Mapping[str, str]) -> object:
    """The labels without the metric's name, which a function's result may lack."""
    return frozenset(pair for pair in labels.items() if pair[0] != "__name__")


def _mark_of_partial(status: int, headers: Message, answer: _Answer) -> str | None:
    if answer.warnings:
        return answer.warnings[0] or "it has a warning"
    if answer.is_partial:
        return "it is marked isPartial, so a storage node did not answer"
    if _LIMITED_HEADER in headers:
        return f"{_LIMITED_HEADER}: {headers[_LIMITED_HEADER]}"
    return "HTTP 206, Partial Content" if status == http.HTTPStatus.PARTIAL_CONTENT else None


def _describe(status: int) -> str:
    if status in (401, 403):
        return (
            f"HTTP {status}; it needs valid credentials, given with --token-file or --header, or a --tenant"
        )
    if status in _TRANSIENT_STATUSES:
        return f"HTTP {status}, {http.client.responses[status]}"
    if 300 <= status < 400:
        return f"HTTP {status}, a redirect, which is not followed; give the final URL"
    advice = "; the URL of Mimir usually ends in /prometheus, and that of vmselect in /select, with --tenant"
    return f"HTTP {status}, and not an answer of the Prometheus query API{advice if status in (400, 404) else ''}"
