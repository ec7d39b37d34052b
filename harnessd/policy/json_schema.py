"""The JSON Schema of a policy file, for editors."""

from typing import Any, get_args

from harnessd.model.powers import POWERS, Decision
from harnessd.policy.schema import Policy


def build_json_schema() -> dict[str, Any]:
    """Return the policy's JSON Schema, which also accepts dotted keys as nested tables."""
    schema = Policy.model_json_schema()
    decision_schema = {"enum": list(get_args(Decision))}
    powers: dict[str, Any] = dict.fromkeys(POWERS, decision_schema)
    for group, _, name in (power.partition(".") for power in POWERS if "." in power):
        powers.setdefault(group, _build_object_schema({}))["properties"][name] = decision_schema
    properties = schema["properties"]
    properties["powers"] = _build_object_schema(powers) | {
        "description": properties["powers"]["description"]
    }
    properties["scripts"]["additionalProperties"] = {"type": ["boolean", "object"]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _build_object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}
