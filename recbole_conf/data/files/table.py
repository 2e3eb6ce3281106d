"""A user's table, from any file or frame, with ids exactly as typed."""

import re
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from recbole_conf.config.errors import UserError
from recbole_conf.config.machine import gigabytes, usable_memory
from recbole_conf.data.files import columns, times, values
from recbole_conf.data.files.grid import FileForm, layout_remedy, open_grid
from recbole_conf.data.files.input_file import InputFile

TableSource: TypeAlias = pd.DataFrame | str | PathLike[str]

MOST_KINDS = 50
_BYTES_FOR_A_ROW = 100  # in a run, at its peak
_GUARDED = re.compile(r"^'(?='*[-=+@])")  # how a CSV file keeps a spreadsheet from taking text for a formula


class Table:
    """Opens a table and finds its columns. `types` gives each found field's atomic type.

    Args:
        ids: Fields that must be there, and are read as text.
        wanted: The other fields to read, or None for all the columns.
        unwanted: Fields to skip.
        codes_ids: Let `read` give the ids as categoricals, which for many rows are far smaller and faster.
    """

    def __init__(
        self,
        source: Path | InputFile | pd.DataFrame,
        settings: FileForm,
        ids: Sequence[str],
        wanted: Sequence[str] | None,
        unwanted: Sequence[str] = (),
        codes_ids: bool = False,
    ) -> None:
        self.source = InputFile(source) if isinstance(source, Path) else source
        self.settings, self.ids = settings, list(ids)
        self.codebooks = {field: values.Codebook() for field in ids if codes_ids}
        self.name = "the DataFrame" if isinstance(self.source, pd.DataFrame) else self.source.name
        self.roles = {getattr(settings, role): role for role in columns.ROLES}
        self.grid = open_grid(self.source, settings, self._names_all_ids)
        self.place = f"{self.name}, {self.grid.unit}"

        sample = self.grid.peek()
        heads = self._by_position(sample) if self.grid.heads is None else self.grid.heads
        self.names = [columns.typed(head)[0] for head in heads]
        kinds = [columns.typed(head)[1] for head in heads]
        self.is_atomic = any(kinds)
        rating, time = settings.RATING_FIELD, settings.TIME_FIELD
        fields = list(dict.fromkeys([*ids, *((rating, time) if wanted is None else wanted)]))
        fields = [field for field in fields if field in ids or field not in unwanted]
        self.guessed_time: str | None = None  # the column, if only its values show it to hold the times
        self.places, self.clock = self._locate(fields, sample)
        self.has_dates = False  # this and the next as `read` finds them
        self.day_first: bool | None = None
        self.kinds: dict[
            str, str
        ] = {}  # those met in a column of kinds that no setting reads, by their lower case
        self._of_kinds = (
            None if settings.event_kinds else columns.kind_column(self.names, settings.KIND_FIELD)
        )
        if wanted is None:
            taken = set(self.places.values()) - set(columns.matches(self.names, settings.LABEL_FIELD, None))
            rest = {name: n for n, name in enumerate(self.names) if name and n not in taken}
            self.places = {name: n for name, n in rest.items() if name not in unwanted} | self.places
        numeric = {rating, time} | (set() if self.is_atomic else {settings.LABEL_FIELD})
        self.types = {
            field: "token" if field in ids else "float" if field in numeric else kinds[place] or "token"
            for field, place in self.places.items()
        }

    def describe(self) -> str:
        """What was understood."""
        used = [
            field if field == self.names[place] else f"{field} from '{self.names[place]}'"
            for field, place in self.places.items()
        ]
        used += [] if self.clock is None else [f"the time of day from '{self.names[self.clock]}'"]
        rest = ", ".join(
            name for n, name in enumerate(self.names) if name and n not in (*self.places.values(), self.clock)
        )
        return f"Read {self.name} as {self.grid.form}: {', '.join(used)}." + (
            f" Not used: {rest}." if rest else ""
        )

    def blocks(self, needs_ids: bool = True) -> Iterator[pd.DataFrame]:
        """The rows, indexed by line number. Times are not yet converted. At the end it says what was left out.

        Args:
            needs_ids: Leave out a row that lacks an id.
        """
        omissions, header = self.grid.omissions, self.grid.repeated_header
        for cells in self.grid.blocks:
            if header:
                is_header = cells[0].to_numpy() == header[0]
                is_header[is_header] = [cell.strip() == header[1] for cell in cells[1][is_header]]
                omissions.add("repeating the header", cells.index[is_header])
                cells = cells[~is_header]
            frame = pd.DataFrame(
                {field: self._convert(field, cells[place]) for field, place in self.places.items()}
            )
            if self._of_kinds not in (None, *self.places.values()) and len(self.kinds) <= MOST_KINDS:
                self.kinds |= {
                    kind.casefold(): kind for kind in values.distinct_texts(cells[self._of_kinds])[1] if kind
                }
            if self.clock is not None:
                frame[times.OF_DAY] = cells[self.clock]
            if needs_ids and (lacking := frame[self.ids].isna().any(axis=1)).any():
                omissions.add("without an id", frame.index[lacking])
                frame = frame[~lacking]
            if self.settings.event_kinds and (rating := self.settings.RATING_FIELD) in frame:
                frame = frame[frame[rating] != 0]  # a kind with no weight
            yield frame
        omissions.report(self.name, self.grid.unit)

    def read(self) -> pd.DataFrame:
        frame = pd.concat([*self.blocks()] or [pd.DataFrame(columns=list(self.places))])
        for field, codebook in self.codebooks.items():
            frame[field] = codebook.categorical(frame[field])
        if (field := self.settings.TIME_FIELD) in frame:
            read = times.read_times(
                frame[field], self.place, self.settings.time_format, self.settings.day_first
            )
            if not (self.is_atomic or self.settings.time_unit):
                read = times.from_sheet_days(read)
            frame[field], self.has_dates, self.day_first = read
        if times.OF_DAY in frame:
            frame[field] = times.with_clock(frame[field], frame.pop(times.OF_DAY), self.place)
        return frame

    def _names_all_ids(self, names: Sequence[str]) -> bool:
        return bool(self.ids) and all(
            columns.matches(names, field, self.roles.get(field)) for field in self.ids
        )

    def _locate(self, fields: list[str], sample: pd.DataFrame) -> tuple[dict[str, int], int | None]:
        """Each field's column, and that of the time of day where the time column holds only the date."""
        time = self.settings.TIME_FIELD
        clocks = [n for n in range(len(self.names)) if time in fields and times.are_clocks(sample[n])]
        clocks = [
            n for n in clocks if self.names[n] == time or re.search("time|clock|hour", self.names[n], re.I)
        ]
        names = ["" if n in clocks else name for n, name in enumerate(self.names)]
        has_dates = columns.matches(names, time, "TIME_FIELD")
        if not has_dates and (alone := set(clocks) & set(columns.matches(self.names, time, "TIME_FIELD"))):
            raise UserError(
                f"In {self.name}, '{self.names[alone.pop()]}' holds a time of day and no date. "
                f"Name the column of dates with TIME_FIELD, or leave times out with --unload_col.inter=[{time}]."
            )
        rating = self.settings.RATING_FIELD
        has_kinds = bool(self.settings.event_kinds) and rating in fields and len(self.ids) == 2
        places = columns.locate_columns(
            self.name, names, [f for f in fields if f != rating or not has_kinds], self.roles
        )
        if has_kinds:  # their weights take the place of the ratings
            if (of_kinds := columns.kind_column(names, self.settings.KIND_FIELD)) is None:
                raise UserError(
                    f"event_kinds needs one column of kinds, and {self.name} has {', '.join(names[:30])}. "
                    "KIND_FIELD names it."
                )
            places[rating] = of_kinds
        is_time_missing = time in fields and time not in places and not self.is_atomic
        if is_time_missing and (found := self._dated_column(places, sample)) is not None:
            places[time], self.guessed_time = found, self.names[found]
        needs_clock = len(clocks) == 1 and time in places and times.are_bare_dates(sample[places[time]])
        return places, clocks[0] if needs_clock else None

    def _dated_column(self, places: dict[str, int], sample: pd.DataFrame) -> int | None:
        """The one that its values show to hold the events' times, whatever it is called."""
        found = [
            place
            for place, name in enumerate(self.names)
            if name and place not in places.values() and not columns.is_of_another_time(name)
            if times.are_written_dates(sample[place])
            or (columns.is_like_a_time(name) and times.are_dated(sample[place]))
        ]
        if len(found) > 1:
            rivals = " and ".join(f"'{self.names[place]}'" for place in found)
            raise UserError(
                f"In {self.name}, the columns {rivals} could each be the time. "
                f'Name one, as in --TIME_FIELD="{self.names[found[0]]}", or go without: --TIME_FIELD=None.'
            )
        return found[0] if found else None

    def _convert(self, field: str, cells: pd.Series) -> pd.Series:
        kind, cells = self.types[field], cells.rename(field)
        if kind == "token":
            is_csv = isinstance(self.source, InputFile) and self.source.suffix == ".csv"
            is_our_output = is_csv and "raw_confidence" in self.names
            convert = self.codebooks[field].codes if field in self.codebooks else values.tokens
            return convert(cells, _GUARDED if is_our_output else None)
        if kind != "float":
            return values.sequences(cells, kind, self.settings.seq_separator, self.place)
        if field == self.settings.TIME_FIELD:
            return cells if self.settings.time_format else times.whole_numbers(cells)
        if field == self.settings.RATING_FIELD and self.settings.event_kinds and len(self.ids) == 2:
            return values.kind_weights(cells, self.settings.event_kinds, self.place)
        found = values.numbers(cells, self.place)
        return (
            values.as_likes(found)
            if field == self.settings.RATING_FIELD and self.settings.signed_ratings
            else found
        )

    def _by_position(self, sample: pd.DataFrame) -> list[str]:
        """User, item, rating and time, unless `columns` says otherwise or the third holds times."""
        user, item, rating, time = self.roles
        if stated := self.settings.columns:
            if len(stated) != sample.shape[1] and len(sample):
                raise UserError(
                    f"columns has {len(stated)} names, and {self.name} {sample.shape[1]} columns. "
                    "Name any that is not wanted skip."
                )
            fields = {
                "user": user,
                "item": item,
                "rating": rating,
                "time": time,
                "kind": self.settings.KIND_FIELD,
            }
            return [fields.get(name) or "" for name in stated]
        width = sample.shape[1]
        if not 2 <= width <= 4:
            raise layout_remedy(self.name, width)
        if dated := [place for place in (0, 1) if times.are_written_dates(sample[place])]:
            order = ["user", "item", *["skip"] * (width - 3)]
            order.insert(dated[0], "time")
            raise UserError(
                f"{self.name} has no header, and dates in column {dated[0] + 1}. "
                f"Say what its columns are, as in --columns=[{','.join(order)}]."
            )
        is_time_third = (
            width > 2 and times.are_dated(sample[2]) and not (width == 4 and times.are_dated(sample[3]))
        )
        return [user, item, *((time, rating) if is_time_third else (rating, time))][:width]


def whole_file(path: Path) -> InputFile:
    """A file that is to be held in memory, unless it plainly cannot be."""
    file, limit = InputFile(path), usable_memory()
    if file.suffix not in (".parquet", ".pq") and file.has_more_lines_than(most := limit // _BYTES_FOR_A_ROW):
        raise UserError(
            f"{file.name} has more than {most:,} lines, the limit for {gigabytes(limit)} of memory. "
            "Use a sample of its rows."
        )
    return file


def readable(source: TableSource | InputFile) -> InputFile | pd.DataFrame:
    """A source that can be opened more than once, as a pipe cannot."""
    return source if isinstance(source, pd.DataFrame | InputFile) else InputFile(Path(source).expanduser())
