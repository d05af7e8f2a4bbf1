"""Find the management cluster as kubectl does. This kubeconfig is the user's own, and is trusted in full."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config
from yarl import URL

from exporter.errors import InputError
from exporter.sources.api import ApiError, Endpoint

# The loader renews an `exec` token only when asked, from five minutes before it expires.
_RELOAD_EVERY = 240
_RELOAD_AFTER_REFUSAL = 2
_RELOAD_DEADLINE = 30


async def management_endpoint(kubeconfig: str | None, context: str | None) -> Endpoint:
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # it logs what it also raises
    configuration = Configuration()
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    found = [path for path in wanted.split(os.pathsep) if path and _exists(path)]
    in_cluster = not found and not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ
    if not found and not in_cluster:
        raise InputError(f"no kubeconfig at {wanted}; name one with --kubeconfig, or use --from or --demo")

    async def load() -> None:
        if in_cluster:
            load_incluster_config(configuration)
        else:
            await load_kube_config(os.pathsep.join(found), context, configuration, persist_config=False)

    source = "the pod's service account" if in_cluster else f"kubeconfig {wanted}"
    try:
        await load()
        tls = _tls_context(configuration)
        server = URL(configuration.host or "")
    except Exception as error:  # the loader raises whatever its input provokes
        raise InputError(f"cannot use {source}: {_describe(error)}") from None
    return Endpoint(
        server=str(server.with_user(None)).rstrip("/"),
        tls=tls,
        authorize=_Authorizer(configuration, tls, load).authorize,
        tls_server_name=configuration.tls_server_name,
        proxy=configuration.proxy,
    )


class _Authorizer:
    """Loads the credentials again now and then, and soon after a refusal, to follow their rotation."""

    def __init__(
        self, configuration: Configuration, tls: ssl.SSLContext, load: Callable[[], Awaitable[None]]
    ) -> None:
        self._configuration = configuration
        self._host = configuration.host
        self._tls = tls
        self._load = load
        self._loaded_at = time.monotonic()
        self._header: str | None = configuration.api_key.get("BearerToken")

    async def authorize(self, refused: bool) -> str | None:
        if time.monotonic() - self._loaded_at > (_RELOAD_AFTER_REFUSAL if refused else _RELOAD_EVERY):
            self._loaded_at = time.monotonic()
            try:
                await asyncio.wait_for(self._load(), _RELOAD_DEADLINE)
                # After `kubectl config use-context`, the file holds another cluster's credentials.
                if self._configuration.host == self._host:
                    self._header = self._configuration.api_key.get("BearerToken")
                    _load_client_certificate(self._tls, self._configuration)
            except Exception as error:
                raise ApiError("credentials", f"cannot renew the credentials: {_describe(error)}") from None
        return self._header.strip() if self._header else None


def _exists(path: str) -> bool:
    return Path(path).expanduser().exists()


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default, which rejects some clusters' CAs
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    _load_client_certificate(context, configuration)
    return context


def _load_client_certificate(context: ssl.SSLContext, configuration: Configuration) -> None:
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)


def _describe(error: Exception) -> str:
    """The loader's and YAML's messages go on to quote the file, tokens included."""
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"not valid YAML at line {error.problem_mark.line + 1}"
    if isinstance(error, yaml.YAMLError | UnicodeError | TypeError | AttributeError | LookupError):
        return "it is not a kubeconfig in UTF-8"
    return str(error).partition("{")[0] or type(error).__name__
