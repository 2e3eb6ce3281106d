"""What RecBole's own datasets need in order to run on numpy 2 and pandas 3."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.backend import patches
from recbole_conf.backend.dataset import Dataset


def restore_numpy_names() -> None:
    """Nothing that exists is replaced."""
    patches.patch_libraries()
    vars(np).setdefault("long", np.int_)


def as_on_pandas_2(stock: Callable[..., Any], dataset: Any, *args: Any) -> Any:
    """While a stock dataset is made, two calls that it makes in a dozen places keep their earlier meaning."""
    if isinstance(dataset, Dataset):
        return stock(dataset, *args)
    agg, read_csv = pd.Series.agg, pd.read_csv

    def agg_over_lists(series: pd.Series, func: Any = None, *rest: Any, **options: Any) -> Any:
        if func is len:
            return series.map(len)
        return np.concatenate(list(series)) if func is np.concatenate else agg(series, func, *rest, **options)

    def read_with_empty_lists(*rest: Any, **options: Any) -> Any:
        frame = read_csv(*rest, **options)
        lists = [
            name for name in options.get("usecols") or () if str(name).endswith(("token_seq", "float_seq"))
        ]
        return frame.fillna(dict.fromkeys(lists, "")) if lists else frame

    with ExitStack() as afterwards:
        for owner, name, earlier in (
            (pd.Series, "agg", agg_over_lists),
            (pd, "read_csv", read_with_empty_lists),
        ):
            afterwards.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, earlier)
        with patches.quiet():
            return stock(dataset, *args)
