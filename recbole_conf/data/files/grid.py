"""Any source of rows as a grid of cells under a header, before its columns are given a meaning."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain

import numpy as np
import pandas as pd
from pyarrow import ArrowException, parquet

from recbole_conf.config.errors import UserError
from recbole_conf.config.files import Values
from recbole_conf.data.files import columns, values
from recbole_conf.data.files.input_file import InputFile
from recbole_conf.data.files.text_file import SEPARATORS, TextFile, split_line

logger = logging.getLogger(__name__)

_NOT_RATED_IN_JESTER = 99
_LAYOUTS = (
    "--layout=adjacency (a user, then their items), --layout=matrix (users by items) or --layout=jester"
)

IsHeader = Callable[[Sequence[str]], bool]  # whether these names hold all the ids


class Omissions:
    def __init__(self) -> None:
        self.by_reason: dict[str, tuple[int, int]] = {}  # how many, and the first one's number

    def add(self, reason: str, lines: Sequence[int]) -> None:
        if len(lines):
            count, first = self.by_reason.get(reason, (0, lines[0]))
            self.by_reason[reason] = count + len(lines), first

    def report(self, name: str, unit: str) -> None:
        if self.by_reason:
            total = sum(count for count, _ in self.by_reason.values())
            reasons = [
                f"{count} {reason} (from {unit} {first})" for reason, (count, first) in self.by_reason.items()
            ]
            logger.warning("Left out %d %ss of %s: %s.", total, unit, name, ", ".join(reasons))


@dataclass(frozen=True)
class FileForm:
    """The settings that say how a table is written, and what its columns are called."""

    USER_ID_FIELD: str
    ITEM_ID_FIELD: str
    RATING_FIELD: str
    TIME_FIELD: str
    KIND_FIELD: str | None
    LABEL_FIELD: str
    encoding: str | None
    field_separator: str
    seq_separator: str
    layout: str
    columns: Sequence[str] | None
    time_format: str | None
    time_unit: str | None
    day_first: bool | None
    signed_ratings: bool | None
    guests: Sequence[str] | None
    event_kinds: Mapping[str, float | str] | None

    @classmethod
    def of(cls, settings: Values) -> "FileForm":
        return cls(**{one.name: settings[one.name] for one in fields(cls)})


@dataclass
class Grid:
    """Attributes:
    heads: The columns' names; None if they have none.
    blocks: Frames with numbered columns, indexed by `unit`, which is a line or a row.
    form: What was understood, in words.
    repeated_header: The first cells of a header that may come again, where files were joined end to end.
    """

    heads: list[str] | None
    blocks: Iterator[pd.DataFrame]
    form: str
    unit: str = "row"
    repeated_header: list[str] | None = None
    omissions: Omissions = field(default_factory=Omissions)

    def peek(self) -> pd.DataFrame:
        """Some of the first rows. They are still to come in `blocks`."""
        first = next((block for block in self.blocks if len(block)), None)
        if first is None:
            return pd.DataFrame(columns=range(len(self.heads or ())))
        self.blocks = chain([first], self.blocks)
        return first.iloc[:200]


def open_grid(source: InputFile | pd.DataFrame, settings: FileForm, is_header: IsHeader) -> Grid:
    if isinstance(source, pd.DataFrame):
        is_numbered = list(source.columns) == list(range(source.shape[1]))
        heads = None if is_numbered else list(map(str, source.columns))
        return Grid(heads, iter([_numbered(source, 1)]), "a frame")
    if source.suffix in (".parquet", ".pq"):
        blocks = _parquet_blocks(source)
        return Grid(list(next(blocks)), blocks, "Parquet")
    text = TextFile(source, settings.encoding)
    if not (start := "".join(text.lines).lstrip()):
        raise UserError(f"{text.name} has no rows to read.")
    if re.match(r'\[\s*\{\s*"', start):
        raise UserError(f"{text.name} is one JSON list. Save it as JSON Lines, with an object in each line.")
    if re.match(r"""\{\s*["']""", start):
        return _json_lines(text)
    if settings.layout == "adjacency":
        omissions = Omissions()
        return Grid(
            _id_names(settings), _adjacency(text, omissions), "lists of items", "line", omissions=omissions
        )
    return _delimited(text, settings, is_header)


def _numbered(frame: pd.DataFrame, first: int) -> pd.DataFrame:
    return frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(first, first + len(frame)))


def _id_names(settings: FileForm) -> list[str]:
    return [settings.USER_ID_FIELD, settings.ITEM_ID_FIELD]


def _parquet_blocks(file: InputFile) -> Iterator[pd.DataFrame]:
    """First an empty frame with the columns' names."""
    try:
        with file.open() as stream, parquet.ParquetFile(stream) as table:
            yield pd.DataFrame(columns=table.schema_arrow.names)
            first = 1
            for batch in table.iter_batches(500_000):
                yield _numbered(batch.to_pandas(ignore_metadata=True, integer_object_nulls=True), first)
                first += len(batch)
    except ArrowException as error:
        raise UserError(f"Cannot read {file.name} as Parquet: {error}") from error


def _json_lines(text: TextFile) -> Grid:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # so that a number as an id stays as typed

    def record(number: int, line: str) -> dict[str, object]:
        try:
            found = decoder.decode(line)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise UserError(
                f"{text.name}, line {number}: JSON Lines needs one whole JSON object in each line."
            )
        return {
            key: json.dumps(value) if isinstance(value, list | dict) else value
            for key, value in found.items()
        }

    def blocks() -> Iterator[dict[int, dict[str, object]]]:
        return ({number: record(number, line) for number, line in lines} for lines in text.line_blocks())

    # Any line may be the first with some key, so the file is read twice.
    heads = list(dict.fromkeys(key for block in blocks() for found in block.values() for key in found))

    def frame(records: dict[int, dict[str, object]]) -> pd.DataFrame:
        cells = [[found.get(key) for key in heads] for found in records.values()]
        return pd.DataFrame(cells, list(records), range(len(heads)), object)

    return Grid(heads, map(frame, blocks()), "JSON Lines", "line")


def _adjacency(text: TextFile, omissions: Omissions) -> Iterator[pd.DataFrame]:
    for lines in text.line_blocks():
        rows = {number: re.findall(r"[^\s,;]+", line) for number, line in lines}
        omissions.add("with no item", [number for number, ids in rows.items() if len(ids) == 1])
        pairs = [(number, ids[0], item) for number, ids in rows.items() for item in ids[1:]]
        yield pd.DataFrame(pairs, columns=["line", 0, 1]).set_index("line")


def _delimited(text: TextFile, settings: FileForm, is_header: IsHeader) -> Grid:
    layout, lines = settings.layout, text.lines
    stated = (
        [","] if text.file.sheet else [] if settings.field_separator == "\t" else [settings.field_separator]
    )
    found = (
        None if layout in ("no_header", "matrix") else _find_header(lines, [*stated, *SEPARATORS], is_header)
    )
    if found:
        skipped, separator, heads = found
        if settings.columns:
            raise UserError(
                f"{text.name} has a header in line {skipped}, and columns is for a file without one."
            )
        width, above, note = len(heads), range(skipped - 1), f"a header in line {skipped}"
    else:
        if not (separator := next(iter(stated), None) or text.sniff_separator() or ""):
            raise UserError(
                f"Cannot tell what separates the columns of {text.name}. Set field_separator, or add {_LAYOUTS}."
            )
        rows = [split_line(line, separator) for line in lines]
        skipped = next((n for n, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
        width = max(len(_trimmed(row)) for row in rows[skipped : skipped + 30])
        above = range(skipped)
        note = "no header"
        width = max(
            width if layout == "matrix" else min(width, len(rows[skipped])), len(settings.columns or ())
        )
        if (
            layout == "auto"
            and not settings.columns
            and _look_like_names(rows[skipped][:width], rows[skipped + 1 :])
        ):
            raise UserError(
                f"{text.name}, line {skipped + 1} looks like a header ({', '.join(rows[skipped][:30])}), but does not "
                "name both a user and an item. Set USER_ID_FIELD and ITEM_ID_FIELD to its names, or if it is a "
                "row of data add --layout=no_header. For users by items, add --layout=matrix."
            )
        if layout == "matrix" and separator != " ":
            width = len(rows[skipped])  # an empty cell at the end is an item that was not rated
    form = text.file.sheet or f"{text.encoding} text, split at {separator!r}"
    grid = Grid(found and found[2], text.cells(separator, skipped, width), f"{form}, with {note}", "line")
    grid.omissions.add("above the table", [n + 1 for n in above if any(split_line(lines[n], separator))])
    grid.repeated_header = found[2][:2] if found and width > 1 else None
    if layout in ("jester", "matrix") and not found:
        grid.heads, grid.form = [*_id_names(settings), settings.RATING_FIELD], "a matrix of ratings"
        grid.blocks = _unfolded(grid.blocks, f"{text.name}, line", layout == "jester")
    return grid


def layout_remedy(name: str, width: int) -> UserError:
    return UserError(
        f"{name} has {width} columns and no header that names a user and an item. Add a header, set USER_ID_FIELD and "
        f"ITEM_ID_FIELD to its names, say what they are as in --columns=[user,skip,item], or add {_LAYOUTS}."
    )


def _find_header(
    lines: list[str], separators: list[str], is_header: IsHeader
) -> tuple[int, str, list[str]] | None:
    """The number of the first line that has atomic types or names for all the ids, its separator and its cells."""
    for number, line in enumerate(lines, start=1):
        for separator in separators:
            heads = _trimmed(split_line(line, separator))
            names, kinds = zip(*map(columns.typed, heads), strict=True) if heads else ((), ())
            is_atomic = any(kinds) and not any(re.search(":(token|float)", name, re.I) for name in names)
            # In prose, such as a title, spaces part words and not columns.
            if is_atomic or (
                is_header(names) and (separator != " " or not any(s in "".join(lines) for s in "\t,;|"))
            ):
                return number, separator, heads
    return None


def _unfolded(blocks: Iterator[pd.DataFrame], place: str, is_jester: bool) -> Iterator[pd.DataFrame]:
    """A line for each user and a cell for each item, both numbered from 1 unless the first line names the items.

    Jester's lines start with their number of ratings.
    """
    first, item_ids = 1, None
    for cells in blocks:
        if first == 1 and item_ids is None and not is_jester and len(cells) and _has_labels(cells.iloc[0]):
            item_ids, cells = cells.iloc[0, 1:].to_numpy(), cells.iloc[1:]
        has_lead = is_jester or item_ids is not None
        matrix = np.stack(
            [values.numbers(cells[n].rename("a cell"), place) for n in cells.columns[has_lead:]], 1
        )
        is_rated = (matrix != (_NOT_RATED_IN_JESTER if is_jester else 0)) & ~np.isnan(matrix)
        if first == 1 and not has_lead and _starts_with_names(matrix):
            raise UserError(
                f"{place} {cells.index[0]} looks like the items' names. Remove it, or add a first column of users."
            )
        if is_jester and len(
            wrong := cells.index[is_rated.sum(axis=1) != values.numbers(cells[0].rename("a cell"), place)]
        ):
            raise UserError(f"{place} {wrong[0]}: the first cell is not the number of ratings, as in Jester.")
        rows, places = np.nonzero(is_rated)
        ids = (
            (rows + first, places + 1) if item_ids is None else (cells[0].to_numpy()[rows], item_ids[places])
        )
        yield pd.DataFrame({0: ids[0], 1: ids[1], 2: matrix[is_rated]}, cells.index[rows])
        first += len(cells)


def _starts_with_names(matrix: np.ndarray) -> bool:
    """Whether the first line's numbers all differ, and most of them are above any rating below."""
    if min(matrix.shape) < 3 or np.isnan(matrix[0]).any():
        return False
    return len(set(matrix[0])) == matrix.shape[1] and np.median(matrix[0]) > np.nan_to_num(matrix[1:]).max()


def _has_labels(line: pd.Series) -> bool:
    """Whether it starts with a word, or with an empty corner before names that all differ."""
    corner = line.iloc[0].strip()
    if corner:
        return corner.lower() not in values.NOTHING and not re.fullmatch(r"[-+\d.,eE]+", corner)
    return line.is_unique and len(line) > 2


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((n + 1 for n, cell in enumerate(cells) if cell), default=0)]


def _look_like_names(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a first row is words alone: above a column of numbers, or unlike any cell below."""
    if not first:
        return False
    if any(first[start:] == list(map(str, range(len(first) - start))) for start in {0, int(not first[0])}):
        # Pandas' numbered columns; a longer run may be a list of items.
        return len(first) <= 4 or not first[0]
    if any(re.search(r"\d", cell) for cell in first):
        return False
    return len(first) > 2 or not any(a == b for row in rows for a, b in zip(first, row, strict=False))
