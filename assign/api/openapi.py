"""The OpenAPI document, built from the endpoints' own models, and the page that shows it."""

import re
from functools import cache
from importlib.metadata import version
from typing import Any, get_type_hints

from flask import Flask, Response, json
from flask_swagger_ui import get_swaggerui_blueprint
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from assign.api import browsers, idempotency
from assign.api.endpoints import Endpoint
from assign.api.replies import ErrorAnswer, Waiting
from assign.services.access.roles import PERMITTED_ROLES

_Refs = dict[tuple[Any, JsonSchemaMode], Any]
_IDEMPOTENCY_KEY = {
    "name": idempotency.HEADER,
    "in": "header",
    "required": False,
    "description": (
        "A value of your own, such as a UUID. For 24 hours, the same request with the same key and "
        "token is not done again: it gets the first answer, with `Idempotent-Replayed: true`."
    ),
    "schema": {"type": "string", "minLength": 1, "maxLength": idempotency.MAX_KEY_LENGTH},
}


def mount_docs(app: Flask, endpoints: list[Endpoint]) -> None:
    text = cache(lambda: json.dumps(openapi_document(endpoints), sort_keys=False))
    app.add_url_rule(
        "/openapi.json", "openapi", lambda: Response(text(), mimetype="application/json")
    )
    # The default validator badge would call another host.
    page = {"app_name": "assign API", "validatorUrl": None, "layout": "BaseLayout"}
    app.register_blueprint(get_swaggerui_blueprint("/docs", "/openapi.json", config=page))


def openapi_document(endpoints: list[Endpoint]) -> dict[str, Any]:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [
        (ErrorAnswer, "serialization"),
        (Waiting, "serialization"),
    ]
    for endpoint in endpoints:
        if body := _body(endpoint):
            models.append((body, "validation"))
        if answer := _answer(endpoint):
            models.append((answer, "serialization"))
    refs, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")
    paths: dict[str, dict[str, Any]] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, refs)
    return {
        "openapi": "3.1.0",
        "info": {"title": "assign", "version": version("ab-assign")},
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _body(endpoint: Endpoint) -> type[BaseModel] | None:
    return endpoint.body or endpoint.parameters.body


def _answer(endpoint: Endpoint) -> type[BaseModel] | None:
    returned = get_type_hints(endpoint.handler)["return"]
    is_model = type(returned) is type(BaseModel)
    return endpoint.answer or (returned if is_model else None)


def _operation(endpoint: Endpoint, refs: _Refs) -> dict[str, Any]:
    summary, _, details = (endpoint.handler.__doc__ or "").partition("\n")
    success: dict[str, Any] = {"description": "Done"}
    if answer := _answer(endpoint):
        success |= _json(refs[answer, "serialization"])
    failure = {"description": "Refused"} | _json(refs[ErrorAnswer, "serialization"])
    operation: dict[str, Any] = {
        "operationId": endpoint.handler.__name__,
        "tags": [endpoint.tag],
        "summary": summary.rstrip("."),
        "description": " ".join(details.split()),
        "parameters": _parameters(endpoint),
        "responses": {
            str(endpoint.status): success,
            "4XX": failure,
            "503": failure,
            **endpoint.responses,
        },
    }
    if endpoint.may_wait:
        waits = {"description": "Not done yet: it waits for approval"}
        operation["responses"]["202"] = waits | _json(refs[Waiting, "serialization"])
    if endpoint.permission:
        roles = ", ".join(PERMITTED_ROLES[endpoint.permission])
        if browsers.handler_for(endpoint.method, endpoint.path):
            roles += ", and browser for public experiments"
        operation["description"] = f"{operation['description']} Roles: {roles}.".strip()
        operation["security"] = [{"token": []}]
    if body := _body(endpoint):
        operation["requestBody"] = {"required": endpoint.needs_body} | _json(
            refs[body, "validation"]
        )
    return operation


def _parameters(endpoint: Endpoint) -> list[dict[str, Any]]:
    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    if query := endpoint.parameters.query:
        schema = query.model_json_schema()
        for name, field in schema["properties"].items():
            # A query string has no null: an optional parameter is left out.
            field = field.get("anyOf", [field])[0] | {"description": field.get("description", "")}
            required = name in schema.get("required", ())
            parameters.append({"name": name, "in": "query", "required": required, "schema": field})
    if idempotency.takes_key(endpoint):
        parameters.append(_IDEMPOTENCY_KEY)
    return parameters


def _json(schema: object) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
