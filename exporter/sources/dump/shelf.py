"""Keep parsed objects compressed, in which form they take about as much room as their records will."""

import gzip
import io
import pickle
from collections.abc import Iterator


class Shelf:
    """It unpickles only what it has pickled itself."""

    def __init__(self) -> None:
        self._bytes = io.BytesIO()
        self._writer = gzip.GzipFile(fileobj=self._bytes, mode="wb", compresslevel=3)
        self._count = 0

    def put(self, item: object) -> None:
        self._writer.write(pickle.dumps(item))
        self._count += 1

    def take_all(self) -> Iterator[object]:
        self._writer.close()
        self._bytes.seek(0)
        with gzip.GzipFile(fileobj=self._bytes, mode="rb") as reader:
            for _ in range(self._count):
                yield pickle.load(reader)
