"""Renew the ID token of a kubeconfig's `oidc` auth-provider.

kubernetes-asyncio would send the refresh token without checking the issuer's certificate.
"""

import base64
import os
import ssl
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote_plus

import aiohttp
import msgspec
import structlog
import yaml
from yarl import URL

from exporter.sources.live.credentials.kubeconfig import KubeconfigError, replace_values
from exporter.sources.live.credentials.plugin import Issued
from exporter.sources.live.proxies import Proxy, proxy_from_environment

log = structlog.get_logger()

_DEADLINE = 20
_CLOCK_SKEW = 10
_Reply = TypeVar("_Reply")


class _Claims(msgspec.Struct):
    exp: float


class _Discovery(msgspec.Struct):
    token_endpoint: str


class _Tokens(msgspec.Struct):
    id_token: str
    refresh_token: str = ""


class _RejectedError(KubeconfigError):
    """The issuer answered with an error."""


class KubeconfigOidc:
    """Renews tokens and, like kubectl, saves them in the kubeconfig: many issuers take a refresh token only once."""

    def __init__(self, config: Mapping[str, str], paths: Sequence[Path]) -> None:
        self._config = config
        self._paths = paths
        self._tokens = _Tokens(config.get("id-token", ""), config.get("refresh-token", ""))

    async def current(self) -> Issued:
        if not self._tokens.id_token or _with_expiry(self._tokens.id_token).expired:
            renewed = await self._renew()
            self._tokens = _Tokens(renewed.id_token, renewed.refresh_token or self._tokens.refresh_token)
            self._save()
        return _with_expiry(self._tokens.id_token)

    def _save(self) -> None:
        renewed = {"id-token": self._tokens.id_token, "refresh-token": self._tokens.refresh_token}
        replacements = {self._config[key]: token for key, token in renewed.items() if self._config.get(key)}
        for path in self._paths:
            try:
                replace_values(path, replacements)
            except (OSError, UnicodeError, yaml.YAMLError) as error:  # YAML's message would quote the file.
                cause = error.strerror if isinstance(error, OSError) else "it is not YAML in UTF-8"
                log.warning("cannot save the renewed OIDC tokens", kubeconfig=str(path), error=cause)

    async def _renew(self) -> _Tokens:
        issuer, client = self._config.get("idp-issuer-url"), self._config.get("client-id")
        if not (issuer and client and self._tokens.refresh_token):
            raise KubeconfigError(
                "it has no valid id-token, and renewing one needs refresh-token, idp-issuer-url and client-id"
            )
        discovery = await self._ask(
            "GET", f"{issuer.rstrip('/')}/.well-known/openid-configuration", _Discovery
        )
        form = {"grant_type": "refresh_token", "refresh_token": self._tokens.refresh_token}
        secret = self._config.get("client-secret", "")
        headers = {"Authorization": aiohttp.encode_basic_auth(quote_plus(client), quote_plus(secret))}
        try:
            return await self._ask("POST", discovery.token_endpoint, _Tokens, data=form, headers=headers)
        except _RejectedError:  # Some issuers want the client named in the form.
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            return await self._ask("POST", discovery.token_endpoint, _Tokens, data=form)

    async def _ask(self, method: str, url: str, reply: type[_Reply], **options: Any) -> _Reply:
        """Call the issuer. Tokens must not leak, so no redirect is followed and no error quotes a reply."""
        if named := proxy_from_environment(URL(url), os.environ):
            proxy = Proxy.parse(named)
            options |= {"proxy": proxy.address, "proxy_headers": proxy.headers}
        authority = base64.b64decode(self._config.get("idp-certificate-authority-data", "")).decode() or None
        file = None if authority else self._config.get("idp-certificate-authority")
        tls = ssl.create_default_context(cafile=file, cadata=authority)
        tls.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_DEADLINE)) as session,
                session.request(method, url, ssl=tls, allow_redirects=False, **options) as response,
            ):
                if 300 <= response.status < 400:
                    raise KubeconfigError(f"its OIDC issuer redirects from {url}, which is not followed")
                if response.status != HTTPStatus.OK:
                    raise _RejectedError(f"its OIDC issuer answered {response.status} at {url}; log in again")
                return msgspec.json.decode(await response.read(), type=reply)
        except aiohttp.ClientConnectorError as error:
            raise KubeconfigError(f"cannot reach its OIDC issuer: {error}") from None
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            raise KubeconfigError(f"its OIDC issuer gave no usable reply at {url}") from None


def _with_expiry(id_token: str) -> Issued:
    try:
        _, payload, _ = id_token.split(".")
        claims = msgspec.json.decode(base64.urlsafe_b64decode(f"{payload}=="), type=_Claims)
        return Issued(id_token, expiration_timestamp=datetime.fromtimestamp(claims.exp - _CLOCK_SKEW, UTC))
    except (ValueError, OverflowError, msgspec.DecodeError):
        raise KubeconfigError("its id-token is not a JWT with an expiry") from None
