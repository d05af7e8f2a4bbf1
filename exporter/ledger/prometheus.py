"""Reads raw samples from the query API of Prometheus or Thanos."""

import base64
import gzip
import http.client
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
import zlib
from pathlib import Path

import msgspec

from exporter.errors import InputError
from exporter.ledger.rules.samples import Series

# Prometheus gives up on a query after two minutes, and its own message is the more useful one.
_TIMEOUT_SECONDS = 150
_BAD_URL = "--prometheus takes a URL like https://HOST:PORT, with any @ / ? # in a password percent-encoded"


class _Result(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]] = []


class _Matrix(msgspec.Struct):
    result: list[_Result] | None = None


class _Answer(msgspec.Struct):
    status: str
    data: _Matrix | None = None
    error: str = ""
    warnings: list[str] | None = None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the token to wherever it points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class PrometheusClient:
    def __init__(self, url: str, token: str | None, ca_file: Path | None) -> None:
        parts = _split(url)
        self.label = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._parameters = dict(urllib.parse.parse_qsl(parts.query))
        self._headers = {"Accept-Encoding": "gzip"}
        password = urllib.parse.unquote(parts.password or "")
        self._secrets = [secret for secret in (token, password) if secret]
        if token is not None:
            if not re.fullmatch(r"[!-~]+", token):
                raise InputError("the bearer token is empty, or holds more than one word of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        elif parts.username:
            login = base64.b64encode(f"{urllib.parse.unquote(parts.username)}:{password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
            self._secrets.append(login)
        try:
            context = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(f"cannot read certificates from {ca_file}: {error.strerror}") from None
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.HTTPSHandler(context=context))

    def samples(self, selector: str, start: int, end: int) -> list[Series]:
        """Every sample from `start` to `end`. A range vector, unlike a range query, invents none."""
        query = {
            "query": f"{selector}[{end - start + 1}s]",
            "time": str(end),
            # For Thanos: neither downsampled nor partial, since what is imported first stands.
            "max_source_resolution": "0s",
            "partial_response": "false",
        }
        status, body = self._get(urllib.parse.urlencode(self._parameters | query))
        try:
            answer = msgspec.json.decode(body, type=_Answer, strict=False)
        except msgspec.DecodeError:
            raise self._failure(_describe(status)) from None
        if answer.status != "success" or answer.data is None:
            raise self._failure(f"{answer.error} (HTTP {status})" if answer.error else _describe(status))
        if answer.warnings:
            raise self._failure(f"its answer may be incomplete: {answer.warnings[0]}")
        return [Series(each.metric, each.values) for each in answer.data.result or ()]

    def _get(self, query: str) -> tuple[int, bytes]:
        request = urllib.request.Request(f"{self.label}/api/v1/query?{query}", headers=self._headers)
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                body = response.read()
                packed = response.headers.get("Content-Encoding") == "gzip"
                return response.status, gzip.decompress(body) if packed else body
        except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            untrusted = isinstance(cause, ssl.SSLCertVerificationError)
            raise self._failure(f"{cause}{'; give its CA with --ca-file' if untrusted else ''}") from None

    def _failure(self, cause: str) -> InputError:
        for secret in self._secrets:  # which a proxy may echo
            cause = cause.replace(secret, "***")
        return InputError(f"cannot query {self.label}: {cause[:500]}")


def _split(url: str) -> urllib.parse.SplitResult:
    try:
        parts = urllib.parse.urlsplit(url.strip())
        reachable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise InputError(_BAD_URL) from None
    if not reachable or "@" in parts.path + parts.query + parts.fragment:
        raise InputError(_BAD_URL)
    return parts


def _describe(status: int) -> str:
    if status in (401, 403):
        return f"HTTP {status}; it needs a valid bearer token, given with --token-file"
    if 300 <= status < 400:
        return f"HTTP {status}, a redirect, which is not followed; give the final URL"
    return f"HTTP {status}, and not an answer of the Prometheus query API"
