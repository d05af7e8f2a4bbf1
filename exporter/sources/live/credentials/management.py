"""Find the management cluster as kubectl does. This kubeconfig is the user's own, and is trusted in full."""

import asyncio
import contextlib
import logging
import os
import re
import ssl
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from yarl import URL

from exporter.errors import InputError
from exporter.sources.live.api import ApiError, Endpoint
from exporter.sources.live.credentials.kubeconfig import (
    ChosenContext,
    KubeconfigError,
    NoContextError,
    User,
    select_context,
)
from exporter.sources.live.credentials.library import (
    Configuration,
    load_incluster_config,
    load_kube_config_from_dict,
)
from exporter.sources.live.credentials.oidc import KubeconfigOidc
from exporter.sources.live.credentials.plugin import Issued, is_interactive, run_plugin
from exporter.sources.live.proxies import Proxy, proxy_from_environment

# With letters, digits and `-._~`, these may stand in a header's name.
_HEADER_NAME_SYMBOLS = "!#$&'*+^`|"
# A projected token is replaced in its file well before it expires.
_RELOAD_EVERY = 60
_LEAST_PAUSE_BETWEEN_RELOADS = 2
_RELOAD_DEADLINE = 30
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class ServiceAccountLogin:
    impersonation = ()
    expired = False
    may_prompt = False

    async def load(self, *, refused: bool) -> Configuration:
        configuration = Configuration()
        load_incluster_config(configuration)
        return configuration


class KubeconfigLogin:
    """Follows changes of credentials in the files, but keeps its first context, server and impersonation."""

    def __init__(self, paths: Sequence[Path], context: str | None) -> None:
        self._paths = paths
        self._issued: Issued | None = None
        self._use(select_context(paths, context))
        self.impersonation = _impersonation_headers(self._selection.user)

    @property
    def expired(self) -> bool:
        return self._issued is not None and self._issued.expired

    @property
    def may_prompt(self) -> bool:
        """Whether loading may wait for a person."""
        return self._plugin is not None and is_interactive(self._plugin)

    async def load(self, *, refused: bool) -> Configuration:
        """Load the credentials. `refused` says that the server did not accept the last ones."""
        self._follow_files()
        selection = self._selection
        # A plugin may ask a person to log in, so it runs only when what it issued is of no more use.
        if self._plugin and (self._issued is None or refused or self.expired):
            self._issued = await run_plugin(self._plugin, selection.cluster)
        elif self._oidc:
            self._issued = await self._oidc.current()
        user = _user_section(selection.user) | (self._issued.as_user() if self._issued else {})
        document = {
            "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
            "clusters": [{"name": "chosen", "cluster": _cluster_section(selection)}],
            "users": [{"name": "chosen", "user": user}],
        }
        configuration = Configuration()
        await load_kube_config_from_dict(document, "chosen", configuration)
        return configuration

    def _use(self, selection: ChosenContext) -> None:
        self._selection = selection
        user, provider = selection.user, selection.user.auth_provider
        # Credentials in the file take precedence over a plugin.
        self._plugin = None if user.has_token_or_password or user.has_certificate else user.plugin
        self._oidc = None
        if provider and not user.has_token_or_password:
            self._oidc = KubeconfigOidc(provider.config, self._paths)
        self._issued = None

    def _follow_files(self) -> None:
        """Reread the files. Keep the present credentials if they are broken, or name another server or identity."""
        if not all(path.is_file() for path in self._paths):  # A pipe can be read only once.
            return
        with contextlib.suppress(KubeconfigError):
            latest = select_context(self._paths, self._selection.context)
            if (
                latest != self._selection
                and latest.cluster.server == self._selection.cluster.server
                and _impersonation_headers(latest.user) == self.impersonation
            ):
                self._use(latest)


Login = KubeconfigLogin | ServiceAccountLogin


def _user_section(user: User) -> dict[str, Any]:
    section: dict[str, Any] = msgspec.to_builtins(
        msgspec.structs.replace(user, plugin=None, auth_provider=None)
    )
    if user.token and os.access(user.token_file, os.R_OK):
        del section["token"]  # The library prefers the token, but kubectl prefers the file.
    if user.username:
        section.setdefault("password", "")
    return section


def _cluster_section(selection: ChosenContext) -> dict[str, Any]:
    scheme, separator, rest = selection.cluster.server.partition("://")
    server = f"{scheme.lower()}://{rest}" if separator else f"http://{selection.cluster.server}"
    return {**msgspec.to_builtins(selection.cluster), "server": server}


def _impersonation_headers(user: User) -> tuple[tuple[str, str], ...]:
    if not user.as_user:
        return ()
    headers = [("Impersonate-User", user.as_user)]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        name = f"Impersonate-Extra-{quote(key, safe=_HEADER_NAME_SYMBOLS).lower()}"
        headers += [(name, value) for value in values]
    return tuple(headers)


async def management_endpoint(
    kubeconfig: str | None, context: str | None, *, otherwise: str = "use --from or --demo"
) -> Endpoint:
    """Find the management cluster. `otherwise` tells a user who has no kubeconfig what else they can do."""
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # It logs what it also raises.
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = _existing_files([kubeconfig] if kubeconfig else wanted.split(os.pathsep))
    may_use_pod = not kubeconfig and not context and bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    if not paths and kubeconfig and os.pathsep in kubeconfig:
        raise InputError(f"no kubeconfig at {wanted}; --kubeconfig takes one file, and KUBECONFIG several")
    if not paths and not may_use_pod:
        raise InputError(f"no kubeconfig at {wanted}; name one with --kubeconfig, or {otherwise}")

    source = f"kubeconfig {wanted}"
    try:
        try:
            login: Login = KubeconfigLogin(paths, context)
        except NoContextError:
            if not may_use_pod:
                raise
            login, source = ServiceAccountLogin(), "the pod's service account"
        return _endpoint(login, await login.load(refused=False))
    except Exception as error:  # The loader raises whatever its input provokes.
        raise InputError(f"cannot use {source}: {_describe(error)}") from None


def _existing_files(names: list[str]) -> list[Path]:
    """The named files that exist. kubectl takes a `~` literally, so it is expanded only if nothing else is found."""
    paths = [Path(name) for name in dict.fromkeys(names) if name]
    expanded = [Path(os.path.expanduser(path)) for path in paths]  # noqa: PTH111 - pathlib's fails without a home
    return list(filter(os.path.exists, paths)) or list(filter(os.path.exists, expanded))


def _endpoint(login: Login, configuration: Configuration) -> Endpoint:
    server = _server_url(configuration.host or "")
    proxy = configuration.proxy or proxy_from_environment(server, os.environ)
    if proxy:
        try:
            Proxy.parse(proxy)
        except ValueError as error:
            setting = "proxy-url" if configuration.proxy else f"{server.scheme.upper()}_PROXY"
            raise KubeconfigError(f"{setting}: {error}") from None
    for name, value in login.impersonation:
        _check_header(name, value)
    tls = _tls_context(configuration)
    return Endpoint(
        server=str(server).rstrip("/"),
        tls=tls,
        authorize=_Authorizer(login, configuration, tls).authorize,
        tls_server_name=configuration.tls_server_name,
        proxy=proxy,
        headers=login.impersonation,
    )


def _server_url(text: str) -> URL:
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise KubeconfigError("its server is not an http or https URL")
    return url.with_user(None).with_query(None).with_fragment(None)


class _Authorizer:
    """Loads the credentials again now and then, when they expire, and after a refusal."""

    def __init__(self, login: Login, configuration: Configuration, tls: ssl.SSLContext) -> None:
        self._login = login
        self._tls = tls
        self._header = _authorization(configuration)
        self._loaded_at = time.monotonic()
        self._loading = asyncio.Lock()  # requests that start together must cause only one login

    async def authorize(self, refused: bool) -> str | None:
        async with self._loading:
            pause = _LEAST_PAUSE_BETWEEN_RELOADS if refused or self._login.expired else _RELOAD_EVERY
            if time.monotonic() - self._loaded_at > pause:
                await self._reload(refused)
        return self._header

    async def _reload(self, refused: bool) -> None:
        try:
            async with asyncio.timeout(None if self._login.may_prompt else _RELOAD_DEADLINE):
                configuration = await self._login.load(refused=refused)
            _load_client_certificate(self._tls, configuration)
            self._header = _authorization(configuration)
        except Exception as error:
            raise ApiError("credentials", f"cannot renew the credentials: {_describe(error)}") from None
        finally:
            self._loaded_at = time.monotonic()


def _authorization(configuration: Configuration) -> str | None:
    scheme, _, credential = configuration.api_key.get("BearerToken", "").partition(" ")
    header = f"{scheme} {credential.strip()}"
    _check_header("its token", header)
    return header if scheme else None


def _check_header(name: str, value: str) -> None:
    if _CONTROL_CHARACTER.search(value):
        raise KubeconfigError(f"{name} holds a line break or another control character")


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    except ssl.SSLError:
        raise KubeconfigError("its certificate authority holds no PEM certificate") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default, which rejects some clusters' CAs
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts all in a bundle, and not only roots
    context.hostname_checks_common_name = False  # Go reads only the alternative names
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    _load_client_certificate(context, configuration)
    return context


def _load_client_certificate(context: ssl.SSLContext, configuration: Configuration) -> None:
    if configuration.cert_file:
        try:
            # Without a password, OpenSSL would ask for an encrypted key's on the terminal.
            context.load_cert_chain(configuration.cert_file, configuration.key_file, password="")
        except ssl.SSLError:
            raise KubeconfigError("its client certificate and key are not an unencrypted PEM pair") from None


def _describe(error: Exception) -> str:
    if isinstance(error, KubeconfigError):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"no answer within {_RELOAD_DEADLINE} s"
    if isinstance(error, UnicodeError):
        return "a token is not UTF-8 text"
    # The library's messages go on to quote the section at fault, tokens included.
    return str(error).partition("{")[0] or type(error).__name__
