"""Laying sources of settings over one another."""

from collections.abc import Iterable, Mapping
from typing import Any

from recbole_conf.settings.eval_args import for_both_phases
from recbole_conf.settings.types import parsed


def merged(sources: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Each source wins over those before it. Nested keys merge, and `a.b: 1` means `a: {b: 1}`."""
    values: dict[str, Any] = {}
    for source in sources:
        for dotted, value in source.items():
            key, *path = str(dotted).split(".")
            for name in reversed(path):
                value = {name: value}
            values[key] = _over(key, values.get(key), value)
    return values


def _over(key: str, old: object, new: object) -> object:
    if key == "split":  # its keys are alternatives, so a new one replaces the old one
        return new
    if key == "mode" and old is not None and isinstance(parsed(new), Mapping):
        old = for_both_phases(old)
    if not (isinstance(below := parsed(old), Mapping) and isinstance(above := parsed(new), Mapping)):
        return new
    return {**below, **{name: _over(name, below.get(name), value) for name, value in above.items()}}
