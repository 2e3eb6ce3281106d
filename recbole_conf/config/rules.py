"""Rules that check a setting's value and return it in its standard form."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from recbole_conf.config.files import parse_value
from recbole_conf.errors import UserError, suggest


@dataclass(frozen=True)
class Rule:
    """What a setting accepts. `convert(key, value)` raises `ValueError` for anything else."""

    expects: str
    convert: Callable[[str, Any], Any]
    textual: bool = False

    def __call__(self, key: str, value: Any) -> Any:
        try:
            return self.convert(
                key, parse_value(value) if isinstance(value, str) and not self.textual else value
            )
        except UserError:
            raise
        except ValueError as error:
            raise UserError(f"The setting {key} must be {self.expects}, not {value!r}.{error}") from None


def require(condition: object, hint: str = "") -> None:
    """Reject the value that a rule is converting unless `condition` holds."""
    if not condition:
        raise ValueError(hint)


def integer(least: int = 0, most: float = math.inf) -> Rule:
    def convert(key: str, value: Any) -> int:
        whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
        require(whole and not isinstance(value, bool) and least <= value <= most)
        return int(value)

    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    return Rule(f"a whole number {bounds}", convert)


def number(bounds: str = "(-inf, inf)") -> Rule:
    """A finite number in an interval written as in mathematics, such as `[0, 1)`."""
    low, high = map(float, bounds[1:-1].split(","))

    def convert(key: str, value: Any) -> float:
        require(isinstance(value, Real) and not isinstance(value, bool))
        require(value >= low if bounds[0] == "[" else value > low)
        require(value <= high if bounds[-1] == "]" else value < high)
        return float(value)

    return Rule("a number" if low == -high == -math.inf else f"a number in {bounds}", convert)


def choice(*options: str) -> Rule:
    """One of some names, in any letter case."""
    by_folded = {option.casefold(): option for option in options}

    def convert(key: str, value: Any) -> str:
        require(str(value).casefold() in by_folded, suggest(value, options))
        return by_folded[str(value).casefold()]

    return Rule(f"one of {', '.join(options)}", convert, textual=True)


def optional(rule: Rule) -> Rule:
    def convert(key: str, value: Any) -> Any:
        empty = value is None or (isinstance(value, str) and value in ("~", "None", "null"))
        return None if empty else rule.convert(key, value)

    return Rule(f"{rule.expects}, or ~ for none", convert, rule.textual)


def list_of(rule: Rule, least: int = 1, most: float = math.inf) -> Rule:
    """A list, which may also be typed as `a,b` or as a single element."""

    def convert(key: str, value: Any) -> list[Any]:
        if isinstance(value, str):
            value = [part.strip() for part in value.strip("()").split(",")]
        values = list(value) if isinstance(value, list | tuple) else [value]
        require(least <= len(values) <= most)
        return [rule(key, element) for element in values]

    size = "" if most == math.inf else f" of {least}" if least == most else f" of {least} to {most}"
    return Rule(f"a list{size}, each {rule.expects}", convert)


def record(**fields: Rule) -> Rule:
    """A mapping with known keys, any of which may be left to a source of lower precedence."""

    def convert(key: str, value: Any) -> dict[str, Any]:
        require(isinstance(value, Mapping))
        for name in value:
            if name not in fields:
                hint = suggest(name, fields) or f" Its keys are {', '.join(fields)}."
                raise UserError(f"The setting {key} has no key '{name}'.{hint}")
        return {name: fields[name](f"{key}.{name}", element) for name, element in value.items()}

    return Rule(f"a mapping with the keys {', '.join(fields)}", convert)


def mapping_of(rule: Rule) -> Rule:
    def convert(key: str, value: Any) -> dict[str, Any]:
        require(isinstance(value, Mapping))
        return {str(name): rule(f"{key}.{name}", element) for name, element in value.items()}

    return Rule(f"a mapping from names to {rule.expects}", convert)


def _boolean(key: str, value: Any) -> bool:
    require(isinstance(value, int) and value in (0, 1))
    return bool(value)


def _text(key: str, value: Any) -> str:
    require(isinstance(value, str | int | os.PathLike) and value != "")
    return str(value)


def _interval(key: str, value: Any) -> str:
    if isinstance(value, list) and len(value) == 2:  # YAML reads an unquoted [3,5] as a list
        value = f"[{value[0]},{value[1]}]"
    require(isinstance(value, str))
    value = value.strip("'\"")
    end = r"\s*([-+]?(?:inf|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))\s*"
    for part in value.split(";"):
        match = re.fullmatch(rf"[\[(]{end},{end}[\])]", part.strip())
        require(match and float(match[1]) <= float(match[2]))
    return str(value)


BOOLEAN = Rule("True or False", _boolean)
TEXT = Rule("text", _text, textual=True)
INTERVAL = Rule("an interval such as '[5,inf)'", _interval, textual=True)
ANYTHING = Rule("anything", lambda key, value: value)
POSITIVE = number("(0, inf)")
WEIGHT = number("[0, inf)")
SHARE = number("[0, 1]")
DROPOUT = number("[0, 1)")


def like(key: str, default: Any) -> Rule:
    """A rule for a stock model's setting, which has a default value but no declared range."""
    if isinstance(default, bool):
        return BOOLEAN
    if isinstance(default, list):
        return list_of(like(key, default[0]) if default else ANYTHING, least=0)
    if isinstance(default, str):
        return TEXT
    if not isinstance(default, int | float):
        return ANYTHING
    if re.search("drop|corruption", key):
        return DROPOUT
    if isinstance(default, float) or re.search("^(negative_weight|w_max|resolution)$", key):
        return WEIGHT if re.search("reg|weight|lambda", key) else number()
    return integer(0 if default == 0 or re.search("layers$|warm_up|anneal", key) else 1)
