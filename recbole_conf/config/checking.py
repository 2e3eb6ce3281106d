"""The base of all typed settings, and pydantic's complaints in words for the user."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic_core import ErrorDetails

from recbole_conf.config.errors import Problems, UserError, suggest
from recbole_conf.config.types import parsed

T = TypeVar("T")

_PLAINER = {
    "Input should": "must",
    "Value should": "must",
    "List should": "must",
    "String should": "must",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "a valid integer": "a whole number",
    "a valid boolean": "True or False",
    "a valid string": "text",
    "a valid dictionary": "a mapping",
    "a valid ": "a ",
    " after validation": "",
}


class Section(BaseModel):
    """Some settings. A key that is not among the fields is an error, and so is reading one."""

    model_config = ConfigDict(extra="forbid", frozen=True, protected_namespaces=(), defer_build=True)

    @classmethod
    def accepted(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="wrap")
    @classmethod
    def _refuse_unknown_keys(cls, typed: object, validate: Callable[[object], Any]) -> Any:
        """Complain of every unknown key, and of the values of the other keys as well."""
        value, accepted = parsed(typed), cls.accepted()
        if not isinstance(value, Mapping):
            raise ValueError(f"must be a mapping with the keys {', '.join(accepted)}, not {typed!r}.")
        errors: list[Any] = []
        for key in (key for key in value if key not in accepted):
            hint = suggest(key, accepted) or f" Its keys are {', '.join(accepted)}."
            cause = ValueError(f"has no key '{key}'.{hint}")
            errors.append({"type": "value_error", "loc": (), "input": value, "ctx": {"error": cause}})
        if not errors:
            return validate(value)
        try:
            validate({key: value[key] for key in value if key in accepted})
        except ValidationError as error:
            errors += [each for each in error.errors() if each["type"] != "missing"]  # it may be misspelt
        raise ValidationError.from_exception_data(cls.__name__, errors)


@overload
def checked(kind: type[T], value: object, name: str = "") -> T: ...
@overload
def checked(kind: object, value: object, name: str = "") -> Any: ...
def checked(kind: Any, value: object, name: str = "") -> Any:
    """`value` as that type, or a `UserError` with all that is wrong with the setting `name`."""
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise Problems(_sentence(name, each) for each in error.errors()).error() from None


@lru_cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _sentence(name: str, error: ErrorDetails) -> str:
    key = ".".join(part for part in (name, *error["loc"]) if part and isinstance(part, str))
    if error["type"] == "missing":
        return f"The setting {key} is needed, and has no default."
    if error["type"] == "value_error":
        cause = error["ctx"]["error"]
        return str(cause) if isinstance(cause, UserError) else f"The setting {key} {cause}"
    demand = error["msg"].partition(",")[0]
    for words, plainer in _PLAINER.items():
        demand = demand.replace(words, plainer)
    return f"The setting {key} {demand}, not {error['input']!r}."
