"""A command's table, in the format that its file's name asks for. Whatever is written here can be read back."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow
from pyarrow import parquet

from recbole_conf.config.errors import UserError, spelt_out
from recbole_conf.data.files.input_file import COMPRESSIONS
from recbole_conf.data.files.writing import redirecting, significant, table_blocks, table_bytes

Blocks = Iterable[pd.DataFrame]

_TEXTS = ("user_id", "item_id", "title")
_ROWS_IN_A_SHEET, _LETTERS_IN_A_CELL = 2**20, 32_767
_LIKE_A_FORMULA = re.compile(r"^(?![-+]?[\d.]+$)(?='*[-=+@])")

_DIGITS = 4


def write_output(path: Path, blocks: Blocks) -> None:
    """Tab-separated, unless the suffix names another format. A further `.gz`, `.bz2` or `.xz` packs text."""
    pack = COMPRESSIONS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if pack else path).suffix.lower()
    write = _WRITERS.get(suffix, write_tsv)
    if suffix in (".xls", ".xlsm", ".ods", ".zip") or (pack and write in (_write_parquet, _write_workbook)):
        raise UserError(
            f"{path.name} names a format that is not written. Use .tsv, .csv, .xlsx, .parquet or .jsonl."
        )
    with redirecting(path) as stream:
        if pack:
            with pack(stream, "wb") as packed:
                write(packed, blocks)
        else:
            write(stream, blocks)


def write_tsv(stream: IO[bytes], blocks: Blocks) -> None:
    for number, block in enumerate(blocks):
        stream.writelines(table_blocks(block, header=number == 0))


def _write_csv(stream: IO[bytes], blocks: Blocks) -> None:
    """A spreadsheet takes a leading apostrophe to mean text. Our reader takes it off again."""
    stream.write("\ufeff".encode())  # or Excel would not read it as UTF-8
    for number, block in enumerate(blocks):
        texts = [name for name in _TEXTS if name in block]
        guarded = {name: block[name].astype(object).map(_guarded, na_action="ignore") for name in texts}
        stream.write(table_bytes(block.assign(**guarded), header=number == 0, separator=","))


def _guarded(text: str) -> str:
    return _LIKE_A_FORMULA.sub("'", text)


def _write_json_lines(stream: IO[bytes], blocks: Blocks) -> None:
    for block in (block for block in blocks if len(block)):
        stream.write(
            block.to_json(orient="records", lines=True, double_precision=15, force_ascii=False).encode()
        )


def _write_parquet(stream: IO[bytes], blocks: Blocks) -> None:
    types = dict.fromkeys(_TEXTS, pyarrow.string()) | {"rank": pyarrow.int64(), "known": pyarrow.bool_()}
    writer = None
    for block in blocks:
        schema = pyarrow.schema({name: types.get(name, pyarrow.float64()) for name in block})
        writer = writer or parquet.ParquetWriter(stream, schema)
        writer.write_table(pyarrow.Table.from_pandas(block, schema, preserve_index=False))
    if writer:
        writer.close()


def _write_workbook(stream: IO[bytes], blocks: Blocks) -> None:
    from openpyxl import Workbook  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, _escaped(value))
        text.data_type = "s"  # and never a formula
        return text

    rows = list(_rows_of_a_sheet(blocks))
    for text in (value for row in rows for value in row if isinstance(value, str)):
        if len(_escaped(text)) > _LETTERS_IN_A_CELL:
            raise UserError(
                f"'{text[:40]}...' is too long for a sheet's cell. Write .csv, .tsv or .parquet instead."
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(stream)


def _escaped(text: str) -> str:
    """The format spells a control character as _x000D_, and so must spell the start of that spelling too."""
    return re.sub(
        r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)", lambda m: f"_x{ord(m[0]):04X}_", text
    )


def _rows_of_a_sheet(blocks: Blocks) -> Iterator[tuple[object, ...]]:
    count = 1
    for number, block in enumerate(blocks):
        if (count := count + len(block)) > _ROWS_IN_A_SHEET:
            raise UserError(
                f"A sheet holds at most {_ROWS_IN_A_SHEET:,} rows. Write .csv, .tsv or .parquet instead."
            )
        yield from [tuple(block.columns)] * (number == 0)
        yield from block.itertuples(index=False, name=None)


_WRITERS: dict[str, Callable[[IO[bytes], Blocks], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".json": _write_json_lines,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_workbook,
}


def write_for_terminal(stream: IO[bytes], blocks: Iterable[pd.DataFrame]) -> None:
    """Tab-separated and without quotes, with numbers rounded and control characters spelt out."""
    for number, block in enumerate(blocks):
        rows = [tuple(block.columns)] * (number == 0) + list(block.itertuples(index=False, name=None))
        stream.write("".join("\t".join(map(_shown, row)) + "\n" for row in rows).encode())


def _shown(value: object) -> str:
    if isinstance(value, str):
        return spelt_out(value)
    if pd.isna(value):
        return ""
    return significant(value, _DIGITS) if isinstance(value, float) else str(value)
