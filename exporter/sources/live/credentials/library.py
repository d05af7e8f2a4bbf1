"""kubernetes-asyncio's loaders of credentials, without the rest of it.

Importing any part of it imports a class for every kind and API of Kubernetes, which takes half a second. The
loaders use none of them, so the two packages that list them are filled only when something asks.
"""

import importlib.util
import sys
from types import ModuleType


def _deferred(name: str) -> ModuleType:
    """Register a package that is loaded on first use. LazyLoader would load it once a module in it is imported."""
    spec = importlib.util.find_spec(name)
    assert spec is not None
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def fill(attribute: str) -> object:
        assert spec.loader is not None
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = fill
    return package


if "kubernetes_asyncio" not in sys.modules:
    _deferred("kubernetes_asyncio")
    vars(_deferred("kubernetes_asyncio.client")).update(
        Configuration=importlib.import_module("kubernetes_asyncio.client.configuration").Configuration,
        ApiClient=object,  # The loaders import it, but only to build clients, which we do not.
    )

from kubernetes_asyncio.client import Configuration  # noqa: E402
from kubernetes_asyncio.config import load_incluster_config, load_kube_config_from_dict  # noqa: E402

__all__ = ["Configuration", "load_incluster_config", "load_kube_config_from_dict"]
