"""The API's OpenAPI description, made from the same declarations that answer requests."""

import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from exporter import __version__
from exporter.reports.options import Option
from exporter.web.api.endpoint import MEDIA_TYPES, Operation, in_query_terms

NOTE_HEADER = "Hypershift-Note"
Json = dict[str, Any]


class Refusal(msgspec.Struct):
    """Why a request was refused. `parameter` names the parameter at fault, if there is one."""

    error: str
    parameter: str | None


def describe(endpoints: Sequence[Operation]) -> Json:
    (refusal, *shapes), schemas = msgspec.json.schema_components(
        [Refusal, *(endpoint.shape for endpoint in endpoints)], ref_template="#/components/schemas/{name}"
    )
    refusals = {
        status: {"description": text, "content": {MEDIA_TYPES["json"]: {"schema": refusal}}}
        for status, text in (
            ("400", "A parameter is bad, missing or unknown, or the answer would be too large."),
            ("503", "The source cannot be read, the answer took too long, or too many are being made."),
        )
    }
    refusals["401"] = {"description": "The server needs a bearer token, and the request lacks a valid one."}
    refusals["403"] = {
        "description": "The token's user may see no account, the route is for staff, or the Host is not allowed."
    }
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "hypershift-exporter",
            "version": __version__,
            "description": "Each answer is that of the command of the same name. Nothing here changes the ledger.",
        },
        # Relative to this document, so that it holds under a proxy's path prefix.
        "servers": [{"url": "../.."}],
        "paths": {
            endpoint.path: {"get": _operation(endpoint, shape, refusals)}
            for endpoint, shape in zip(endpoints, shapes, strict=True)
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],  # A server may have no token.
    }


def _operation(endpoint: Operation, shape: Json, refusals: Json) -> Json:
    options = endpoint.options
    content = {
        MEDIA_TYPES[form]: {"schema": shape if form == "json" else {"type": "string"}}
        for form in options["format"].syntax.schema["enum"]
    }
    headers: dict[str, Json] = {
        "Content-Disposition": {"description": "A name for the file.", "required": True},
        NOTE_HEADER: {"description": "A note that the command would print beside the answer. It may repeat."},
    }
    answer = {
        "description": "The command's output.",
        "content": content,
        "headers": {name: header | {"schema": {"type": "string"}} for name, header in headers.items()},
    }
    # Where another option can say when, the month may be left out.
    needs_period = options.keys().isdisjoint(("start", "forecast"))
    return {
        "operationId": endpoint.name,
        "summary": inspect.getdoc(endpoint.kind),
        "parameters": [
            {
                "name": name,
                "in": "query",
                "description": in_query_terms(option.help, options),
                "required": name == "period" and needs_period,
                "schema": _schema(option),
            }
            for name, option in options.items()
        ],
        "responses": {"200": answer, **refusals},
    }


def _schema(option: Option) -> Json:
    schema = dict(option.syntax.schema)
    if option.default is not None:
        schema["default"] = (
            option.default if schema["type"] == "string" else option.syntax.parse(option.default)
        )
    return schema
