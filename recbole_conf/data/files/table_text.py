"""Tables as delimited text, and numbers as people read them."""

import csv
import io
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute
from pyarrow import csv as arrow_csv

_ROWS_AT_ONCE = 500_000


def table_bytes(table: pd.DataFrame, header: bool = True, separator: str = "\t") -> bytes:
    text = table.to_csv(sep=separator, index=False, header=header, lineterminator="\n")
    if "\r" in text:  # before Python 3.13, only the characters of the line end get a cell quoted
        text = table.to_csv(
            sep=separator, index=False, header=header, lineterminator="\n", quoting=csv.QUOTE_ALL
        )
    return text.encode()


def table_blocks(table: pd.DataFrame, header: bool = True) -> Iterator[bytes]:
    """What `table_bytes` gives. Arrow is many times as fast, but quotes otherwise, so it gets only plain cells."""
    if header:
        yield table_bytes(table.iloc[:0])
    columns = [_arrow_cells(column) for _, column in table.items()]
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        plain = _unquoted_bytes([cells(rows) for cells in columns if cells]) if all(columns) else None
        yield plain or table_bytes(table.iloc[rows], header=False)


def _arrow_cells(column: pd.Series) -> Callable[[slice], pyarrow.Array] | None:
    """From some rows to cells that Arrow writes as pandas would; None for a column of another kind."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.inferred_type == "string":
        coded = pyarrow.array(column)
        return lambda rows: coded[rows].cast(pyarrow.string())
    if pd.api.types.infer_dtype(column) == "string":
        return lambda rows: pyarrow.array(column.iloc[rows], pyarrow.string())
    if column.dtype == bool:
        return lambda rows: pyarrow.array(["False", "True"]).take(column.to_numpy(np.int8)[rows])
    if not isinstance(column.dtype, np.dtype) or column.dtype.kind not in "iuf":
        return None
    numbers = column.to_numpy()
    return lambda rows: (_float_texts if numbers.dtype.kind == "f" else pyarrow.array)(numbers[rows])


def _float_texts(numbers: np.ndarray) -> pyarrow.Array:
    """Arrow finds the same shortest digits as numpy, but spells whole, tiny and huge numbers otherwise."""
    sizes = np.abs(numbers, dtype=float)
    is_unusual = (sizes < 1e-4) | (sizes >= 1e6) | (sizes == np.floor(sizes))
    texts = pyarrow.array(numbers, mask=is_unusual | np.isnan(numbers)).cast(pyarrow.string())
    # Each distinct one is formatted once. They are told apart by their bits, since -0.0 equals 0.0.
    codes, bits = pd.factorize(numbers[is_unusual].view(f"i{numbers.itemsize}"))
    unusual = pyarrow.array(bits.view(numbers.dtype).astype(str).tolist(), pyarrow.string()).take(codes)
    return compute.replace_with_mask(texts, pyarrow.array(is_unusual), unusual)


def _unquoted_bytes(columns: list[pyarrow.Array]) -> bytes | None:
    """None if a cell needs quotes, as an empty one may that is alone in its line."""
    if len(columns) < 2:
        return None
    options = arrow_csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    stream = io.BytesIO()
    try:
        arrow_csv.write_csv(pyarrow.table(columns, [""] * len(columns)), stream, options)
    except pyarrow.ArrowInvalid:
        return None
    return stream.getvalue()


def significant(value: float, digits: int) -> str:
    """With that many significant digits and no exponent, so that a tiny chance does not show as 0."""
    if not value or not np.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:.{max(digits - 1 - exponent, 0)}f}"
