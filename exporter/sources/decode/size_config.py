"""The ConfigMap of instance sizes."""

import re
from typing import Any

from exporter.model.clusters import SizeOverrides
from exporter.sources.decode.wire import Metadata, Wire


class ConfigMapObject(Wire, frozen=True):
    metadata: Metadata
    data: dict[str, Any] = {}


def size_overrides(source: ConfigMapObject) -> SizeOverrides:
    return SizeOverrides(
        {name: _count(str(value).strip()) for name, value in source.data.items() if value is not None}
    )


def _count(text: str) -> int | None:
    return int(text) or None if re.fullmatch(r"\+?[0-9]{1,6}", text) else None
