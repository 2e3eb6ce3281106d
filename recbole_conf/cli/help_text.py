"""The lists of settings and of models."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

from recbole_conf.config.files import PROPERTIES, read_defaults
from recbole_conf.config.sections import SECTIONS
from recbole_conf.model.table.models import MODELS
from recbole_conf.model.table.spec import UNPICKLING, ModelSpec

_TYPES = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "True or False",
    "string": "text",
    "null": "~",
}
_BOUNDS = {"minimum": ">=", "ge": ">=", "exclusiveMinimum": ">", "gt": ">"}
_BOUNDS |= {"maximum": "<=", "le": "<=", "exclusiveMaximum": "<", "lt": "<"}


def general_settings() -> dict[str, list[tuple[str, str]]]:
    """For each section, its flags with what they do."""
    defaults, found = read_defaults(PROPERTIES, "overall"), {}
    for title, section in SECTIONS.items():
        lines = []
        for key, field in section.model_fields.items():
            if field.description:
                default = "" if defaults[key] in (None, {}) else f" (default: {_typed(defaults[key])})"
                lines.append((f"--{key}", field.description + default))
        if rare := [key for key, field in section.model_fields.items() if not field.description]:
            lines.append(("as in RecBole:", ", ".join(rare)))
        found[title] = lines
    return found


def model_list() -> str:
    ours, stock = (
        [spec for spec in MODELS.values() if spec.origin == origin] for origin in ("ours", "stock")
    )
    lines = ["recbole_conf's models", *(f"  {spec.name:<16}{spec.about}" for spec in ours)]
    lines += ["", "RecBole's models, calibrated in the same way"]
    lines.append(_wrap("  ", ", ".join(spec.name for spec in stock if not spec.missing_package)))
    lines += [
        f"  {s.name} needs another package: pip install {s.missing_package}"
        for s in stock
        if s.missing_package
    ]
    return "\n".join(
        [*lines, "", "Letter case and hyphens do not matter. `recbole-conf models NAME` shows settings."]
    )


def model_help(spec: ModelSpec) -> str:
    schemas: dict[str, Any] = {}
    for section in (*SECTIONS.values(), spec.section(spec.defaults())):
        schemas |= section.model_json_schema()["properties"]
    lines = [f"{spec.name}: {spec.about}"]
    for key, value in spec.defaults().items():
        if key not in UNPICKLING:
            lines.append(_wrap(f"  {f'--{key}={_typed(value)}':<35} ", _in_words(schemas[key])))
    return "\n".join(lines)


def _in_words(schema: Mapping[str, Any]) -> str:
    """What a JSON schema accepts."""
    if "anyOf" in schema:
        return ", or ".join(map(_in_words, schema["anyOf"]))
    if "enum" in schema:
        return f"one of {', '.join(schema['enum'])}"
    if "items" in schema:
        return f"a list, each {_in_words(schema['items'])}"
    kind = "a mapping" if "$ref" in schema else _TYPES.get(schema.get("type", ""), "anything")
    bounds = " and ".join(f"{sign} {schema[name]:g}" for name, sign in _BOUNDS.items() if name in schema)
    return f"{kind} {bounds}".strip()


def _typed(value: object) -> str:
    return "~" if value is None else json.dumps(value).replace('"', "")


def _wrap(label: str, text: str) -> str:
    return textwrap.fill(text, 110, initial_indent=label, subsequent_indent=" " * len(label))
