"""What RecBole's own datasets and trainers need on current numpy, pandas and torch, without unpickling."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset

_OF_ONE_EVALUATION = ("rec.topk", "rec.meanrank", "rec.score", "rec.items", "data.label")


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


def remember_weights(save: Callable[..., None], trainer: Any, *args: Any, **kwargs: Any) -> None:
    """Keep a copy in memory of the weights that the trainer writes to its checkpoint."""
    others = trainer.model.other_parameter().items()
    trainer.remembered = (
        copy.deepcopy(trainer.model.state_dict()),
        {name: v.detach().clone() if torch.is_tensor(v) else copy.deepcopy(v) for name, v in others},
    )
    save(trainer, *args, **kwargs)


def evaluate_remembered(
    stock: Callable[..., Any],
    trainer: Any,
    eval_data: Any,
    load_best_model: bool = True,
    model_file: str | None = None,
    show_progress: bool = False,
) -> Any:
    """RecBole's `evaluate`, with the best weights taken from memory."""
    if load_best_model and eval_data:
        refuse_model_file(model_file)
        if "remembered" not in vars(trainer):
            raise UserError(
                "No weights were kept. Call fit with saved=True, or evaluate with load_best_model=False."
            )
        weights, others = trainer.remembered
        trainer.model.load_state_dict(weights)
        trainer.model.load_other_parameter(others)
    return stock(trainer, eval_data, load_best_model=False, show_progress=show_progress)


def refuse_model_file(model_file: str | None) -> None:
    if model_file:
        raise UserError(
            f"{model_file} would be unpickled, which can run any code. Put its weights into the model yourself, "
            "and evaluate with load_best_model=False."
        )


def collected(collector: Any) -> Any:
    """RecBole's `get_data_struct`, which takes the counts behind ItemCoverage and its like for tensors."""
    values = collector.data_struct._data_dict
    values |= {key: value.cpu() for key, value in values.items() if torch.is_tensor(value)}
    found = copy.deepcopy(collector.data_struct)
    for key in _OF_ONE_EVALUATION:
        values.pop(key, None)
    return found
