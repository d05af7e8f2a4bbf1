"""Which hosted clusters a process is responsible for."""

import hashlib
import re

from attrs import frozen

MAX_SHARDS = 1024


@frozen
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Read `I/N`, where I counts from 0 and may be a StatefulSet pod's name: `exporter-2/3`."""
        match = re.fullmatch(r"(?:[a-z0-9][a-z0-9.-]*-)?([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match:
            raise ValueError(f"{text!r} is not a shard; write I/N like 0/3, or POD-NAME/N like exporter-0/3")
        index, count = int(match[1]), int(match[2])
        if not index < count <= MAX_SHARDS:
            raise ValueError(
                f"shard {text!r} does not exist: I counts from 0 to N-1, and N is at most {MAX_SHARDS}"
            )
        return cls(index, count)

    def owns(self, cluster_id: str) -> bool:
        """Rendezvous hashing: a new shard takes an even share, and no other cluster moves."""
        if self.count == 1:
            return True
        scores = [hashlib.sha256(f"{index}/{cluster_id}".encode()).digest() for index in range(self.count)]
        return scores[self.index] == max(scores)

    @property
    def owns_management(self) -> bool:
        return self.index == 0

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"
