"""The types of settings. Each also takes its value as it is typed in a flag."""

import os
import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BeforeValidator, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from recbole_conf.config.errors import suggest
from recbole_conf.config.files import parse_value

T = TypeVar("T")


def parsed(value: object) -> object:
    return parse_value(value) if isinstance(value, str) else value


def _number(value: object) -> object:
    value = parsed(value)
    return str(value) if isinstance(value, bool) else value  # pydantic would take True for 1


def _text(value: object) -> object:
    return str(value) if isinstance(value, int | os.PathLike) else value


def none_if_empty(value: object) -> object:
    return None if isinstance(value, str) and value in ("", "~", "None", "null") else value


def _listed(value: object) -> object:
    """A list may also be typed as `a,b` or as a single element."""
    value = parsed(value)
    if isinstance(value, str):
        return [part.strip() for part in value.strip("()").split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _interval(value: object) -> str:
    # YAML reads an unquoted [3,5] as a list.
    text = (
        f"[{value[0]},{value[1]}]" if isinstance(value, list) and len(value) == 2 else str(value).strip("'\"")
    )
    end = r"\s*([-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))\s*"
    for part in text.split(";"):
        match = re.fullmatch(rf"[\[(]{end},{end}[\])]", part.strip(), re.IGNORECASE)
        if not match or float(match[1]) > float(match[2]):
            raise ValueError(f"must be an interval such as '[5,inf)', not {value!r}.")
    return text.lower()


def one_of(value: object, options: tuple[str, ...]) -> str:
    """The option that `value` spells, in any letter case."""
    by_folded = {option.casefold(): option for option in options}
    if str(value).casefold() not in by_folded:
        raise ValueError(f"must be one of {', '.join(options)}, not {value!r}.{suggest(value, options)}")
    return by_folded[str(value).casefold()]


class _AnyCase:
    def __get_pydantic_core_schema__(self, literal: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        options = get_args(literal)
        return core_schema.no_info_before_validator_function(lambda v: one_of(v, options), handler(literal))


Whole = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
Weight = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Dropout = Annotated[Number, Field(ge=0, lt=1)]
Level = Annotated[Number, Field(gt=0, lt=1)]
Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Interval = Annotated[str, BeforeValidator(_interval)]
Anything = Annotated[Any, BeforeValidator(parsed)]

ANY_CASE = _AnyCase()
Choice = Annotated[T, ANY_CASE]  # of a `Literal`
Maybe = Annotated[T | None, BeforeValidator(none_if_empty)]
ListOf = Annotated[list[T], BeforeValidator(_listed)]
Several = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
MappingOf = Annotated[dict[Text, T], BeforeValidator(parsed)]


def type_like(key: str, default: object) -> object:
    """A type for a stock model's setting, which has a default value but no declared range."""
    if isinstance(default, bool):
        return bool
    if isinstance(default, list):
        element = type_like(key, default[0]) if default else Anything
        return ListOf[element]  # type: ignore[valid-type]
    if isinstance(default, str):
        return Text
    if not isinstance(default, int | float):
        return Anything
    if re.search("drop|corruption", key):
        return Dropout
    if isinstance(default, float) or re.search("^(negative_weight|w_max|resolution)$", key):
        return Weight if re.search("reg|weight|lambda", key) else Number
    return Whole if default == 0 or re.search("layers$|warm_up|anneal", key) else Count


DAY = 86_400


def span_in_seconds(text: str) -> float:
    """`30d`, `12h`, `2w`, `45min`, `30 days` or a number of days."""
    match = re.fullmatch(
        r"(\d+\.?\d*|\.\d+) *(|d|days?|h|hours?|w|weeks?|min|minutes?)", text.strip().lower()
    )
    if not match or not float(match[1]):
        raise ValueError(f"must be a span such as 30d, 12h, 2w or 45min, or none, not {text!r}.")
    return float(match[1]) * {"m": 60, "h": 3600, "w": 7 * DAY}.get(match[2][:1], DAY)
