"""The request's fields as OpenAPI describes them, from their declarations."""

from pydantic import JsonValue

from benchmarks.spec.names import FIELDS_BY_NAME, WORKLOAD

_FIELDS = {"$ref": "#/components/schemas/RequestFields"}
_FILE = {"type": "string", "format": "binary"}
_FILE_TYPES = ("application/xml", "application/yaml", "text/csv", "application/octet-stream")
_EXAMPLE = {"framework": "pytorch", "topology": "resnet_50", "batch_size": [32, 64]}


def _property(name: str) -> object:
    field = FIELDS_BY_NAME[name]
    one: JsonValue = {"type": ["boolean", "string"] if field.is_flag else ["string", "number"]}
    forms: list[JsonValue] = [one, {"type": "null"}]
    description = "Another name for topology." if name == WORKLOAD else field.help
    if field.sweeps:
        forms.append({"type": "array", "items": one})
        description += " A list sweeps it."
    return {"title": field.label, "description": description, "anyOf": forms}


COMPONENTS = {
    "RequestFields": {
        "type": "object",
        "examples": [_EXAMPLE],
        "properties": {
            **{name: _property(name) for name in FIELDS_BY_NAME},
            "args": {"type": "object", "description": "A registered workload's parameters."},
            "variants": {
                "type": "array",
                "description": "Each overrides the other fields, and gives runs of its own.",
                "items": _FIELDS,
            },
        },
    }
}

TAKES_A_KEY = {
    "parameters": [
        {
            "in": "header",
            "name": "Idempotency-Key",
            "schema": {"type": "string", "maxLength": 200},
            "description": "A second call with the same key answers with what the first one made.",
        }
    ]
}


def takes_fields(*, required: bool = True) -> dict[str, object]:
    form = {
        "type": "object",
        "description": "Any further part is a field, and overrides the file's.",
        "properties": {"file": _FILE, "prototxt": _FILE},
    }
    content = {
        "application/json": {"schema": _FIELDS, "example": _EXAMPLE if required else {}},
        "multipart/form-data": {"schema": form},
        **{kind: {"schema": _FILE} for kind in _FILE_TYPES},
    }
    return {"requestBody": {"required": required, "content": content}}
