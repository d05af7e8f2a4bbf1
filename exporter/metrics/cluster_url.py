"""Where people reach a cluster's page, which only the operator knows."""

import re
from urllib.parse import quote, urlsplit

from attrs import frozen

from exporter.model.clusters import HostedCluster
from exporter.model.shard import Shard

_FIELD = re.compile(r"\{(namespace|name|id|shard)\}")


@frozen
class ClusterUrl:
    template: str

    @classmethod
    def parse(cls, text: str) -> "ClusterUrl":
        sample = _FIELD.sub("0", text)
        if "{" in sample or "}" in sample:
            raise ValueError("the only fields are {namespace}, {name}, {id} and {shard}")
        parts = urlsplit(sample)
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", text):
            raise ValueError("it must be an http or https URL, without spaces")
        if "@" in parts.netloc:
            raise ValueError("it must have no user or password, since metrics and alerts show it")
        if "{id}" not in text and "{name}" not in text:
            raise ValueError("it must name the cluster, as in /clusters/{namespace}/{name} or /history/{id}")
        return cls(text)

    def of(self, cluster: HostedCluster, shard: Shard) -> str:
        values = {
            "namespace": cluster.namespace,
            "name": cluster.name,
            "id": cluster.id,
            "shard": str(shard.index),
        }
        return _FIELD.sub(lambda field: quote(values[field[1]], safe="", errors="replace"), self.template)
