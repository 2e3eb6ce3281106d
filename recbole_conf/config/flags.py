"""Command-line flags as settings."""

import re
from collections.abc import Sequence
from typing import Any

from recbole_conf.errors import UserError, suggest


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


def parse_command(
    command: str, what: str, arguments: list[str], allowed: Sequence[str]
) -> tuple[str, dict[str, Any]]:
    """A command's one plain argument, and its flags."""
    plain = [
        n
        for n, a in enumerate(arguments)
        if a[:2] != "--" and (n == 0 or "=" in arguments[n - 1] or arguments[n - 1][:2] != "--")
    ]
    if not plain:
        raise UserError(f"{command} needs {what}. See `recbole-conf {command} --help`.")
    files, flags = parse_flags(arguments[: plain[0]] + arguments[plain[0] + 1 :])
    for key in [*flags, *["config_files"] * len(files)]:
        if key not in allowed:
            raise UserError(f"{command} has no option --{key}.{suggest(key, allowed)}")
    return arguments[plain[0]], flags
