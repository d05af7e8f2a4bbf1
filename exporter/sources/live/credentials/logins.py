"""The two ways to get the management cluster's address and credentials, both through kubernetes-asyncio."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict

from exporter.sources.live.credentials.kubeconfig import ChosenContext, KubeconfigError, User, select_context
from exporter.sources.live.credentials.oidc import OidcTokens
from exporter.sources.live.credentials.plugin import Issued, is_interactive, run_plugin

# With letters, digits and `-._~`, these may stand in a header's name.
_HEADER_NAME_SYMBOLS = "!#$&'*+^`|"


class Login(Protocol):
    @property
    def impersonation(self) -> tuple[tuple[str, str], ...]:
        """The headers that ask to act as someone else."""

    @property
    def expired(self) -> bool:
        """Whether the last credentials are known to be no longer valid."""

    @property
    def may_prompt(self) -> bool:
        """Whether loading may wait for a person."""

    async def load(self, *, refused: bool) -> Configuration:
        """`refused` says that the server did not accept the last credentials."""


class ServiceAccountLogin:
    impersonation = ()
    expired = False
    may_prompt = False

    async def load(self, *, refused: bool) -> Configuration:
        configuration = Configuration()
        load_incluster_config(configuration)
        return configuration


class KubeconfigLogin:
    """Keeps to the context, server and impersonation that it began with, and follows changes of credentials."""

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
        return self._plugin is not None and is_interactive(self._plugin)

    async def load(self, *, refused: bool) -> Configuration:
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
        # What the file itself holds comes first.
        self._plugin = None if user.has_token_or_password or user.has_certificate else user.plugin
        self._oidc = None
        if provider and not user.has_token_or_password:
            self._oidc = OidcTokens(provider.config, self._paths)
        self._issued = None

    def _follow_files(self) -> None:
        """What is in hand stays in use while the files are broken, or lead elsewhere."""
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
