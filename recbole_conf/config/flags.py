"""Flags as settings, and laying sources of settings over one another."""

import re
from collections.abc import Iterable, Mapping, Sequence

from recbole_conf.config.errors import UserError
from recbole_conf.config.eval_args import for_both_phases
from recbole_conf.config.types import parsed


def parse_flags(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The files named by `--config_files`, and every other `--key=value` or `--key value`, as typed."""
    typed: list[tuple[str, list[str]]] = []
    for argument in arguments:
        if argument.startswith("--") or argument in ("-m", "-d"):
            key, equals, value = {"-m": "model", "-d": "dataset"}.get(argument, argument[2:]).partition("=")
            typed.append((key, [value] if equals else []))
        elif typed and (not typed[-1][1] or typed[-1][0] == "config_files"):
            typed[-1][1].append(argument)
        else:
            raise UserError(
                f"Unexpected argument '{argument}'. Write settings as --key=value, "
                "and quote a value that has spaces."
            )

    files: list[str] = []
    flags: dict[str, str] = {}
    for key, values in typed:
        if not values:
            raise UserError(f"--{key} needs a value: write --{key}=VALUE.")
        if key == "config_files":
            files += [name for value in values for name in _file_names(value)]
        elif flags.setdefault(key, values[0]) != values[0]:
            raise UserError(f"--{key} is given twice, as '{flags[key]}' and as '{values[0]}'.")
    return files, flags


def _file_names(value: str) -> list[str]:
    """RecBole separates files by spaces; a path may hold spaces too, so only split after a suffix."""
    return re.split(r"(?:(?<=\.yaml)|(?<=\.yml))[\s,]+", value.strip())


def merged(sources: Iterable[Mapping[str, object]]) -> dict[str, object]:
    """Each source wins over those before it. Nested keys merge, and `a.b: 1` means `a: {b: 1}`."""
    values: dict[str, object] = {}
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
