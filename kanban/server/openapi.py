"""The OpenAPI document, made from the types and docstrings of the routes' functions."""

import inspect
from collections.abc import Iterable
from typing import Any, get_type_hints

import msgspec

from kanban import __version__
from kanban.server.routing import Endpoint, Failure, path_parameters, with_ok


def document(endpoints: Iterable[Endpoint]) -> dict[str, Any]:
    hints = {endpoint: get_type_hints(endpoint.function) for endpoint in endpoints}
    for wanted in hints.values():
        if _is_struct(wanted["return"]):
            wanted["return"] = with_ok(wanted["return"])
    shapes = [Failure, *(h for each in hints.values() for h in each.values() if _is_struct(h))]
    refs, components = msgspec.json.schema_components(
        shapes, ref_template="#/components/schemas/{name}"
    )
    content = {
        shape: {"content": {"application/json": {"schema": ref}}}
        for shape, ref in zip(shapes, refs, strict=True)
    }
    paths: dict[str, dict[str, Any]] = {}
    for endpoint, wanted in hints.items():
        query = components[wanted["query"].__name__] if "query" in wanted else {}
        media_type = "text/event-stream" if endpoint.path == "/api/events" else "text/plain"
        answer = content.get(wanted["return"]) or {"content": {media_type: {}}}
        operation = paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = {
            "operationId": endpoint.function.__name__,
            "summary": inspect.getdoc(endpoint.function) or "",
            "parameters": _parameters(endpoint.path, query),
            "responses": {
                str(endpoint.status): {"description": "Done.", **answer},
                "default": {"description": "Refused, or failed.", **content[Failure]},
            },
        }
        if "body" in wanted:
            operation["requestBody"] = content[wanted["body"]]
        if endpoint.path == "/api/health":
            operation["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "kanban", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameters(path: str, query: dict[str, Any]) -> list[dict[str, Any]]:
    """`query` is the JSON Schema of the query's record."""
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in path_parameters(path)
    ]
    in_query = [
        {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
        for name, schema in query.get("properties", {}).items()
    ]
    return in_path + in_query


def _is_struct(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, msgspec.Struct)
