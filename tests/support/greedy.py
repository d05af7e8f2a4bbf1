"""Pods that are valid, and as costly to hold as their owner can make them."""

from aiohttp import web

from tests.support.objects import container, pod

_DOMAIN = ".".join(["d" * 59] * 4)


def greedy_pod(number, **options):
    """It asks for 30 extended resources, with names of 300 characters that no other pod has."""
    requests = {f"{_DOMAIN}/r{number:030}-{resource:028}": "1" for resource in range(30)}
    return pod(f"greedy-{number}", container(requests=requests), **options)


def list_pages(make_object, count):
    """A stand-in's handler that lists more objects than a real server could be given in good time."""

    async def page(request):
        if "watch" in request.query:
            return None
        start = int(request.query.get("continue", 0))
        end = min(start + int(request.query["limit"]), count)
        metadata = {"resourceVersion": "0", "continue": str(end) if end < count else ""}
        return web.json_response({"metadata": metadata, "items": [*map(make_object, range(start, end))]})

    return page
