"""The commands `predict` and `recommend`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import recbole_conf
from recbole_conf.config import schema
from recbole_conf.config.flags import parse_command
from recbole_conf.errors import UserError

PREDICT = """\
Score pairs with a finished run.

  recbole-conf predict RUN --pairs=FILE [--output=FILE]

FILE has a user and an item column, in any form that --dataset takes; --encoding, --field_separator and
--layout apply to it. An id that the run does not know gets the prior, no confidence, and known=False."""

RECOMMEND = """\
List items that users have not had, from a finished run.

  recbole-conf recommend RUN [--users=1,2] [--k=10] [--min_confidence=P | --min_precision=P] [--output=FILE]

  --users            by default all; an unknown user gets the most popular items, with known=False
  --min_confidence   leave out the items with a lower confidence
  --min_precision    choose that threshold so that the users who get a list have this mean precision
  --risk             the chance allowed for that promise to fail (default: 0.1)"""


def predict(arguments: list[str]) -> None:
    reading = ("encoding", "field_separator", "layout")
    path, flags = _parse("predict", arguments, ["pairs", *reading])
    if "pairs" not in flags:
        raise UserError("predict needs --pairs=FILE, with a user and an item in each row.")
    options = {key: schema.RULES[key](key, flags[key]) for key in reading if key in flags}
    from recbole_conf.serving.predict import predictions

    _write(predictions(recbole_conf.load(path).evaluation, flags["pairs"], **options), flags.get("output"))


def recommend(arguments: list[str]) -> None:
    path, flags = _parse("recommend", arguments, ["users", "k", "min_confidence", "min_precision", "risk"])
    users = flags["users"].split(",") if "users" in flags else None
    from recbole_conf.serving.recommend import recommendations

    options = (
        flags.get("k", 10),
        flags.get("min_confidence"),
        flags.get("min_precision"),
        flags.get("risk", 0.1),
    )
    _write(recommendations(recbole_conf.load(path).evaluation, users, *options), flags.get("output"))


def _parse(command: str, arguments: list[str], allowed: list[str]) -> tuple[str, dict[str, Any]]:
    path, flags = parse_command(command, "a run folder", arguments, [*allowed, "output"])
    if "output" in flags:
        output = Path(flags["output"]).expanduser().resolve()
        if output.is_dir():
            raise UserError(f"--output must name a file, and {output} is a folder.")
        in_run = output.is_relative_to(Path(path).expanduser().resolve())
        if output.exists() and (in_run or output == Path(flags.get("pairs", path)).expanduser().resolve()):
            raise UserError(
                f"--output would overwrite {output}, which this command reads. Choose another file."
            )
    return path, flags


def _write(blocks: Iterator[Any], output: str | None) -> None:
    from recbole_conf import compat
    from recbole_conf.store.folder import table_bytes, write_file

    parts = (table_bytes(block, header=number == 0) for number, block in enumerate(blocks))
    with compat.quiet():
        if output:
            write_file(Path(output).expanduser(), parts)
        else:
            sys.stdout.buffer.writelines(parts)
            sys.stdout.buffer.flush()
