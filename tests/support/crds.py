"""CRDs for the test servers: small ones of our own, or the real ones from the folder in HYPERSHIFT_CRDS."""

import os
from pathlib import Path

import yaml

from exporter.model.kinds import Kind


def open_crd(group, version, kind, plural, scope="Namespaced"):
    """A CRD that accepts any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": schema,
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


def crd(name, *, real=True):
    kind = Kind[name]
    folder = os.environ.get("HYPERSHIFT_CRDS")
    if real and folder and kind is not Kind.VirtualMachineInstance:
        return yaml.load((Path(folder) / f"{kind.plural}.yaml").read_text(), yaml.CSafeLoader)
    return open_crd(
        kind.group, kind.version, name, kind.plural, "Cluster" if kind is Kind.NodeClaim else "Namespaced"
    )
