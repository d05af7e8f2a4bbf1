"""A client of the API, and the command that must give the same answer."""

import jsonschema
import requests

from tests.support.stored_ledgers import run


def ask(server, route, **query):
    return requests.get(f"{server.url}/api/v1/{route}", params=query, timeout=60)


def printed(command, query, *more):
    flags = [f"--{name}" if value == "true" else f"--{name}={value}" for name, value in query.items()]
    return run(command, "--format=json", *flags, *more).encode()


def check_shape(server, route, document):
    description = ask(server, "openapi.json").json()
    content = description["paths"][f"/api/v1/{route}"]["get"]["responses"]["200"]["content"]
    jsonschema.validate(
        document, content["application/json"]["schema"] | {"components": description["components"]}
    )
