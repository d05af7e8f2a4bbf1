"""Where a store of metrics is, and the credentials and tenant that each request to it carries."""

import base64
import json
import re
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import field, frozen

from exporter.errors import InputError

_BAD_URL = "--prometheus takes a URL like https://HOST:PORT, with any @ / ? # in a password percent-encoded"
_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([!-~][\t -~]*)")
_WORD = re.compile(r"[!-~]+")
# Mimir and Cortex read the first, and Thanos the second. Each ignores the other's.
_TENANT_HEADERS = ("X-Scope-OrgID", "THANOS-TENANT")
# A cluster of VictoriaMetrics reads its tenant from the path.
_VMSELECT_PATH = re.compile(r"(?P<root>.*/select)(?:/(?P<tenant>[^/]+)/prometheus)?")
_VMSELECT_TENANT = re.compile(r"[0-9]+(:[0-9]+)?|multitenant")


@frozen
class StoreAccess:
    url: str  # It has no credentials or parameters, so it may be shown.
    tenant: str | None
    parameters: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: Sequence[str] = field(repr=False)

    def without_secrets(self, text: str) -> str:
        """For what a server says, since a proxy may echo a request, also in quotes or percent-encoded."""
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
