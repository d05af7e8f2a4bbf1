import json

from exporter.fleet.settings import Settings
from exporter.fleet.store import Origin, ReadCounts, Store
from exporter.model.kinds import Kind
from exporter.sources.live import feed
from exporter.sources.live.api import MAX_BODY_BYTES, ApiError
from exporter.sources.live.reader import Reader
from tests.support.objects import pod


class PagingApi:
    """Lists pods, of which some take up so many more bytes."""

    unreachable = None

    def __init__(self, count, padding):
        self.count, self.padding, self.refusals = count, padding, 0

    async def get(self, _path, query, **_options):
        start = int(query.get("continue", 0))
        numbers = range(self.count)[start : start + int(query["limit"])]
        padding = sum(self.padding.get(number, 0) for number in numbers)
        if padding > MAX_BODY_BYTES:
            self.refusals += 1
            raise ApiError("too_large", "")
        metadata = {"continue": str(numbers.stop) if numbers.stop < self.count else ""}
        page = {"metadata": metadata, "items": [pod(f"p{number}") for number in numbers]}
        return json.dumps(page).encode() + b" " * padding


async def listed(api):
    store = Store(Kind.Pod, Origin("guest", "clusters/c1", ReadCounts()))
    await Reader(Settings(), once=True).follow(api, store)
    return len(store.records), store.failure


async def test_pages_grow_again_after_large_objects(monkeypatch):
    monkeypatch.setattr(feed, "_MAX_PAGES", 20)
    api = PagingApi(100, dict.fromkeys((0, 1), MAX_BODY_BYTES * 2 // 3))
    assert await listed(api) == (100, None)


async def test_pages_stay_small_while_all_objects_are_large():
    api = PagingApi(16, dict.fromkeys(range(16), MAX_BODY_BYTES // 10))
    assert await listed(api) == (16, None)
    assert api.refusals == 3  # of 500, 100 and 20
