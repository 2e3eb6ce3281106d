"""Command-line flags as settings."""

import re
from collections.abc import Sequence

from recbole_conf.core.errors import UserError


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
