"""What a file's place in a dump says about it. A place is the parts of its path below the dump's root."""

from typing import NamedTuple
from urllib.parse import quote

from exporter.model.clusters import HostedCluster
from exporter.model.kinds import SIZES_NAMESPACE, Kind
from exporter.sources.dump.packing import ARCHIVE_SUFFIXES, COMPRESSIONS

GUEST_PREFIX = "hostedcluster-"
_SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_CLUSTERS = "external-infra-clusters"
_COPY_OF_THE_FOLDER = "hypershift-dump.tar.gz"
_BY_FOLDERS = {(kind.group or "core", kind.plural): kind for kind in Kind}


class Resource(NamedTuple):
    """A place in which `oc adm inspect`, and so `hypershift dump cluster`, keeps one kind."""

    kind: Kind | None  # None for what we do not read


def uncompressed_name(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if any(dot + suffix.lower() == compression.suffix for compression in COMPRESSIONS) else name


def holds_documents(parts: tuple[str, ...]) -> bool:
    return _is_ours(parts) and uncompressed_name(parts[-1]).lower().endswith(_SUFFIXES)


def is_inner_archive(parts: tuple[str, ...]) -> bool:
    return (
        _is_ours(parts) and parts[-1].lower().endswith(ARCHIVE_SUFFIXES) and parts[-1] != _COPY_OF_THE_FOLDER
    )


def _is_ours(parts: tuple[str, ...]) -> bool:
    # macOS adds a binary `._NAME` for each file that it archives.
    return not parts[-1].startswith("._") and _OTHER_CLUSTERS not in parts


def guest_folder(cluster: HostedCluster) -> str:
    """The folder for a guest's objects. No Kubernetes name has an underscore, so it cannot be a plain name's."""
    return GUEST_PREFIX + quote(f"{cluster.namespace}_{cluster.name}", safe="")


def is_folder_of(folder: str, cluster: HostedCluster) -> bool:
    return folder in (GUEST_PREFIX + cluster.name, guest_folder(cluster))


def guest_folder_in(parts: tuple[str, ...]) -> str | None:
    for parent, folder in zip(("", *parts), parts[:-1], strict=False):
        # Below `namespaces` it would be a namespace's name.
        if folder.startswith(GUEST_PREFIX) and parent != "namespaces":
            return folder
    return None


def resource_at(parts: tuple[str, ...]) -> Resource | None:
    """What the place holds, if it ends in `SCOPE/GROUP/PLURAL.yaml` or `SCOPE/GROUP/PLURAL/NAME.yaml`."""
    for index in range(len(parts)):
        match parts[index:]:
            case ("namespaces", _, "pods", _, _):
                return Resource(Kind.Pod)
            case ("namespaces", name, file) if file == f"{name}.yaml":
                return Resource(Kind.Namespace)
            case ("namespaces", namespace, group, *rest) if 1 <= len(rest) <= 2:
                pass
            case ("cluster-scoped-resources", group, *rest) if 1 <= len(rest) <= 2:
                namespace = ""
            case _:
                continue
        if "." not in group and group not in ("core", "apps", "batch", "autoscaling", "policy"):
            return None  # Somebody's own folders merely look alike.
        kind = _BY_FOLDERS.get((group, rest[0].partition(".")[0]))
        return Resource(None if kind is Kind.ConfigMap and namespace != SIZES_NAMESPACE else kind)
    return None
