"""A command's table for a person at a terminal."""

import re
from collections.abc import Iterable
from typing import IO

import pandas as pd

from recbole_conf.core.digits import significant

_DIGITS = 4
# Those that move the cursor, start an escape sequence, end a line or turn the direction of writing.
_CONTROLS = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def write_for_terminal(stream: IO[bytes], blocks: Iterable[pd.DataFrame]) -> None:
    """Tab-separated and without quotes, with numbers rounded and control characters spelt out."""
    for number, block in enumerate(blocks):
        rows = [tuple(block.columns)] * (number == 0) + list(block.itertuples(index=False, name=None))
        stream.write("".join("\t".join(map(_shown, row)) + "\n" for row in rows).encode())


def _shown(value: object) -> str:
    if isinstance(value, str):
        return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), value)
    if pd.isna(value):
        return ""
    return significant(value, _DIGITS) if isinstance(value, float) else str(value)
