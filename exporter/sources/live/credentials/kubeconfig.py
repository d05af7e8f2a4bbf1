"""Parse a kubeconfig, merge the user's files and choose a context, by kubectl's rules.

kubernetes-asyncio merges in another order and resolves paths against other folders, so it is handed only the
one cluster and user that are chosen here.
"""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from attrs import field, frozen

from exporter.sources.decode.wire import without_nulls
from exporter.sources.documents import DocumentError, first_document


class KubeconfigError(Exception):
    """The message says why, and quotes no credential."""


class NoContextError(KubeconfigError):
    """The files choose no cluster at all."""


class _Section(msgspec.Struct, rename="kebab", omit_defaults=True):
    """As in Go, an empty value is the same as none."""


class _Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[_Extension, ...] = ()


class _Variable(_Section):
    name: str = ""
    value: str = ""


class Plugin(_Section, rename="camel"):
    api_version: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class _AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = msgspec.field(default_factory=dict)


class User(_Section):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: _AuthProvider | None = None
    plugin: Plugin | None = msgspec.field(default=None, name="exec")
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_token_or_password(self) -> bool:
        return bool(self.token or self.token_file or self.username)


class _Context(_Section):
    cluster: str = ""
    user: str = ""


class _Entry(_Section):
    """An item of any of a file's three lists."""

    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class Kubeconfig(_Section):
    api_version: str = msgspec.field(default="", name="apiVersion")
    kind: str = ""
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


@frozen
class ChosenContext:
    """A context's cluster and user, with every path in them absolute."""

    context: str
    cluster: Cluster = field(repr=False)
    user: User = field(repr=False)


def parse_kubeconfig(content: bytes, subject: str) -> Kubeconfig:
    """Parse one file. Error messages begin with `subject`."""
    try:
        document = first_document(content)
        file = msgspec.convert(without_nulls({} if document is None else document), Kubeconfig)
    except (DocumentError, msgspec.ValidationError) as error:
        raise KubeconfigError(f"{subject} is not a kubeconfig: {error}") from None
    if file.api_version not in ("v1", "") or file.kind not in ("Config", ""):
        raise KubeconfigError(f"{subject} is not a kubeconfig, which has apiVersion v1 and kind Config")
    for kind, entries in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        for name, count in Counter(entry.name for entry in entries).items():
            if count > 1:
                raise KubeconfigError(f"{subject} has two {kind} named {name[:80]!r}")
    return file


def select_context(paths: Sequence[Path], wanted: str | None) -> ChosenContext:
    """Merge the files and choose a context. The first current-context wins, as does the first entry of each name."""
    files = [_read(path) for path in paths]
    name = wanted or next((file.current_context for file in files if file.current_context), "")
    if not name:
        raise NoContextError("it has no current-context; choose one with --context")
    contexts = {entry.name: entry.context for file in reversed(files) for entry in file.contexts}
    clusters = {entry.name: entry.cluster for file in reversed(files) for entry in file.clusters}
    users = {entry.name: entry.user for file in reversed(files) for entry in file.users}
    context = _named(contexts, "context", name)
    cluster, user = _named(clusters, "cluster", context.cluster), users.get(context.user, User())
    _check_cluster(context.cluster, cluster)
    _check_user(context.user, user)
    if not cluster.server.lower().startswith("https://"):
        # No credential is sent in the clear. Such a server is usually `kubectl proxy`, which adds its own.
        user = User(
            as_user=user.as_user,
            as_uid=user.as_uid,
            as_groups=user.as_groups,
            as_user_extra=user.as_user_extra,
        )
    elif not (user.has_certificate or user.has_token_or_password or user.plugin or user.auth_provider):
        raise KubeconfigError(
            f"user {context.user!r} has no credentials. Expected key user, under that name in users, "
            "with a token, a client certificate or an exec plugin"
        )
    return ChosenContext(name, cluster, user)


def replace_values(path: Path, replacements: Mapping[str, str]) -> None:
    """Replace these scalars wherever the file has them, and keep every other byte, its owner and its mode."""
    if not path.is_file() or not any(old.encode() in path.read_bytes() for old in replacements):
        return
    lock = path.with_name(f"{path.name}.lock")  # kubectl's
    lock.touch(exist_ok=False)
    try:
        with path.open("r+", encoding="utf-8", newline="") as file:
            text = file.read()
            skipped = text.startswith("\N{BYTE ORDER MARK}")  # libyaml's places would not count it.
            for token in reversed(list(yaml.scan(text[skipped:], yaml.CSafeLoader))):
                if isinstance(token, yaml.ScalarToken) and token.value in replacements:
                    start = skipped + token.start_mark.index
                    end = start + len(text[start : skipped + token.end_mark.index].rstrip())
                    text = text[:start] + json.dumps(replacements[token.value]) + text[end:]
            file.seek(0)
            file.write(text)
            file.truncate()
    finally:
        lock.unlink()


_Found = TypeVar("_Found")


def _named(sections: dict[str, _Found], kind: str, name: str) -> _Found:
    if name not in sections:
        raise KubeconfigError(f"it has no {kind} {name!r}")
    return sections[name]


def _read(path: Path) -> Kubeconfig:
    try:
        file = parse_kubeconfig(path.read_bytes(), str(path))
    except OSError as error:
        raise KubeconfigError(f"{path}: {error.strerror}") from None
    _resolve_paths(file, path.absolute().parent)
    return file


def _resolve_paths(file: Kubeconfig, folder: Path) -> None:
    def resolve(path: str) -> str:
        return path and os.path.normpath(folder / path)

    for cluster in (entry.cluster for entry in file.clusters):
        cluster.certificate_authority = resolve(cluster.certificate_authority)
    for user in (entry.user for entry in file.users):
        user.client_certificate = resolve(user.client_certificate)
        user.client_key = resolve(user.client_key)
        user.token_file = resolve(user.token_file)
        if user.plugin and os.sep in user.plugin.command:  # A bare name is looked up in PATH.
            user.plugin.command = resolve(user.plugin.command)


def _check_cluster(name: str, cluster: Cluster) -> None:
    file, data = cluster.certificate_authority, cluster.certificate_authority_data
    faults = {
        "has no server": not cluster.server,
        "has both certificate-authority and certificate-authority-data": file and data,
        "has both a certificate authority and insecure-skip-tls-verify": (
            (file or data) and cluster.insecure_skip_tls_verify
        ),
    }
    _refuse_first(f"cluster {name!r}", faults)


def _check_user(name: str, user: User) -> None:
    provider = user.auth_provider
    faults = {
        "has both a token and a username or password": (
            (user.token or user.token_file) and (user.username or user.password)
        ),
        "has both client-certificate and client-certificate-data": (
            user.client_certificate and user.client_certificate_data
        ),
        "has both client-key and client-key-data": user.client_key and user.client_key_data,
        "has a client certificate but no key": (
            user.has_certificate and not (user.client_key or user.client_key_data)
        ),
        "has both exec and auth-provider": user.plugin and provider,
        "has an auth-provider other than oidc; use its exec plugin": provider and provider.name != "oidc",
        "has an exec plugin with no command": user.plugin and not user.plugin.command,
        "has as-uid, as-groups or as-user-extra without as": (
            not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra)
        ),
    }
    _refuse_first(f"user {name!r}", faults)


def _refuse_first(subject: str, faults: dict[str, Any]) -> None:
    for fault, applies in faults.items():
        if applies:
            raise KubeconfigError(f"{subject} {fault}")
