"""Run a kubeconfig's `exec` plugin as kubectl does.

kubernetes-asyncio's runner hides the plugin's standard error, where a login prompt appears, and ignores
`interactiveMode` and `provideClusterInfo`.
"""

import asyncio
import base64
import contextlib
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from exporter.sources.documents import DocumentError, first_document
from exporter.sources.live.credentials.kubeconfig import Cluster, KubeconfigError, Plugin

_API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_STANDARD_INPUT = 0


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def expired(self) -> bool:
        return self.expiration_timestamp is not None and self.expiration_timestamp <= datetime.now(UTC)

    def as_user(self) -> dict[str, str]:
        """The same credentials, as a kubeconfig's user would hold them."""
        user = {"token": self.token} if self.token else {}
        if self.client_certificate_data and self.client_key_data:
            user["client-certificate-data"] = base64.b64encode(self.client_certificate_data.encode()).decode()
            user["client-key-data"] = base64.b64encode(self.client_key_data.encode()).decode()
        return user


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued
    kind: str = "ExecCredential"


def is_interactive(plugin: Plugin) -> bool:
    return plugin.interactive_mode != "Never" and os.isatty(_STANDARD_INPUT)


async def run_plugin(plugin: Plugin, cluster: Cluster) -> Issued:
    try:
        _check(plugin)
        return _read_answer(await _run(plugin, cluster), plugin.api_version)
    except KubeconfigError as error:
        raise KubeconfigError(f"the exec plugin {plugin.command} {error}") from None


def _check(plugin: Plugin) -> None:
    if plugin.api_version not in _API_VERSIONS:
        raise KubeconfigError(f"needs the apiVersion {' or '.join(_API_VERSIONS)}")
    if plugin.interactive_mode not in ("", "Never", "IfAvailable", "Always"):
        raise KubeconfigError("needs the interactiveMode Never, IfAvailable or Always")
    if plugin.interactive_mode == "Always" and not is_interactive(plugin):
        raise KubeconfigError("has interactiveMode Always, but standard input is not a terminal")


async def _run(plugin: Plugin, cluster: Cluster) -> bytes:
    spec: dict[str, Any] = {"interactive": is_interactive(plugin)}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment,
            stdin=None if spec["interactive"] else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise KubeconfigError(f"cannot be run: {error.strerror}. {plugin.install_hint}".strip()) from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise KubeconfigError(f"failed with exit status {process.returncode}")
    return output


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    info.pop("extensions", None)
    if path := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = base64.b64encode(Path(path).read_bytes()).decode()
    extensions = {entry.name: entry.extension for entry in cluster.extensions}
    return info | {"config": extensions.get(_CLUSTER_EXTENSION)}


def _read_answer(output: bytes, api_version: str) -> Issued:
    """Parse the plugin's output. No error quotes it, since it holds the credentials."""
    try:
        answer = msgspec.convert(first_document(output), _Answer)
    except msgspec.ValidationError as error:
        raise KubeconfigError(f"did not print an ExecCredential: {error}") from None
    except DocumentError:
        raise KubeconfigError("printed neither JSON nor YAML") from None
    issued = answer.status
    if (answer.kind, answer.api_version) != ("ExecCredential", api_version):
        raise KubeconfigError(f"did not print an ExecCredential of {api_version}")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise KubeconfigError("printed only one of a client certificate and its key")
    if not issued.as_user():
        raise KubeconfigError("printed neither a token nor a client certificate")
    return issued
