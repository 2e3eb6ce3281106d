"""python -m benchmarks models: every model's steps beside stock RecBole's, on a small and a large made-up log.

One of our models stands beside the stock model that is most like it. So that some hundred models fit into minutes, an
epoch is scaled from its first steps, lists are made for a few users, and a step that passes a limit is given up.
"""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataloader import FullSortEvalDataLoader
from torch.optim.optimizer import register_optimizer_step_post_hook

import recbole_conf
from benchmarks import stock
from benchmarks.scale import made_up
from benchmarks.speed import Bench
from recbole_conf.calibration.lessons import calibrated_on
from recbole_conf.config.global_state import deterministic
from recbole_conf.evaluator.evaluate import evaluate
from recbole_conf.model.table.models import MODELS
from recbole_conf.model.table.spec import ModelSpec
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.trainer.models import Composite, Fitting, Model, Single
from recbole_conf.trainer.training import Training

SIZES = {"small": (6_000, 200, 300), "large": (120_000, 2_000, 2_000)}  # rows, users and items
USERS = 100  # who get lists
ENOUGH, LIMIT = 0.15, 3.0  # seconds: from which an epoch is scaled, and after which a step is given up
_STEPS, _VECTOR_SIZE = ("fit", "calibrate", "evaluate"), 64
_LIKE = {"LightGCN": "LightGCN", "GAT": "NGCF", "Conf": "LightGCN", "KGCL": "KGAT", "MVIN": "KGCN"}

Seconds = dict[str, float]


class _GivenUp(BaseException):
    """It must pass through any library's `except Exception`."""


def models(bench: Bench) -> None:
    chosen = [MODELS[name] for name in bench.models or MODELS if not MODELS[name].missing_package]
    logging.disable(logging.WARNING)
    for size in SIZES:
        _write_data(Path(size), *SIZES[size])
    for model in ("UAMF", "CBPMF", "Stack", "DGAT"):  # these import and compile what the others need
        recbole_conf.run(model, Path("small"), config_dict={"epochs": 1, "report": False})
    for size in SIZES:
        print(
            f"| Model, {size} | Beside | Build and an epoch | Calibrate | Evaluate |\n|---|---|---|---|---|"
        )
        for spec in chosen:
            ours, theirs = _ours(spec, size), _stock(peer := _peer(spec), size)
            cells = [_cell(ours[step], theirs.get(step)) for step in _STEPS if step in ours]
            cells = [*cells, f"over {LIMIT:.0f} s", "", ""][: len(_STEPS)]
            print(f"| {spec.name} | {peer} | {' | '.join(cells)} |", flush=True)
    logging.disable(logging.NOTSET)


def _peer(spec: ModelSpec) -> str:
    if spec.origin == "stock":
        return spec.name
    if spec.abilities.is_sequential:
        return "SASRec"
    if spec.abilities.scores_histories or spec.abilities.has_members:
        return "EASE"
    return next((peer for part, peer in _LIKE.items() if part in spec.name), "BPR")


def _cell(ours: float, theirs: float | None) -> str:
    """Our seconds, and how many times as fast as stock that is."""
    return f"{ours:.2g} s" + (f" ({theirs / ours:.2g})" if theirs else "")


def _settings(spec: ModelSpec) -> dict[str, Any]:
    """Those of both sides."""
    settings: dict[str, Any] = {"epochs": 1, "eval_step": 0}
    if spec.abilities.is_sequential:
        columns = {"inter": ["user_id", "item_id", "timestamp"]}
        if spec.defaults().keys() & {"selected_features", "item_attribute"}:
            columns["item"] = ["item_id", "class"]
        settings |= {"load_col": columns, "train_batch_size": 128}  # at RecBole's 2,048, a step takes seconds
    return settings | ({"pretrain_epochs": 1} if "pretrain_epochs" in spec.defaults() else {})


def _ours(spec: ModelSpec, size: str) -> Seconds:
    values = {"model": spec.name, "dataset": Path(size), "use_gpu": False, "show_progress": False}
    (setup, plan), found = prepare(resolve([], values | {"horizon": None} | _settings(spec))), Seconds()
    stage, fitted = plan.served, list[Model]()
    valid, test = (replace(fold, most_users=USERS) for fold in (stage.valid, stage.test) if fold)
    with suppress(_GivenUp), deterministic(True):
        with _limited(found, "build"):
            training = None if setup.members else Training(setup, stage.data)
        if training:
            fitted.append(Single(setup, training.dataset, training.module))
            found["fit"] = found["build"] + _epoch(training.fit, len(training.batches))
        else:
            found["fit"] = _epoch(lambda: fitted.append(Composite.fit(setup, stage.data, Fitting())[0]), 1)
        with _limited(found, "calibrate"):
            scorer = calibrated_on(valid, fitted[0].uncalibrated(stage.data.events, stage.task))
        with _limited(found, "evaluate"):
            evaluate(scorer, test, setup.settings)
    return found


@cache
def _stock(model: str, size: str) -> Seconds:
    """Whatever of it runs: several of RecBole's models fail on today's libraries, or without further settings."""
    spec, found = MODELS[model], Seconds()
    settings = _settings(spec) | (
        {"train_neg_sample_args": None} if spec.defaults().get("loss_type") == "CE" else {}
    )
    with suppress(_GivenUp, Exception), redirect_stdout(None):
        (train, _, test), config, _ = stock.load(model, size, Path.cwd(), **settings)
        with _limited(found, "build"):
            trainer = stock.build(config, train)
        found["fit"] = found["build"] + _epoch(
            partial(trainer.fit, train, saved=False, verbose=False), len(train)
        )
        few = _few_users(test, config)
        with _limited(found, "evaluate"):
            trainer.evaluate(few, load_best_model=False)
    return found


def _few_users(test: Any, config: Any) -> Any:
    rows = test.dataset.inter_feat
    users = rows[config["USER_ID_FIELD"]]
    few = test.dataset.copy(rows[torch.isin(users, users.unique()[:USERS])])
    loader = FullSortEvalDataLoader(config, few, test._sampler)
    config["eval_batch_size"] = 4096  # for a model that scores pair by pair, as ours
    return loader


def _epoch(fit: Callable[[], object], n_steps: int) -> float:
    """The seconds of a fit of one epoch. The time up to the end of its first step counts as it is."""
    moments: list[float] = []

    def after_step(*_: object) -> None:
        moments.append(time.perf_counter())
        if 1 < len(moments) < n_steps and moments[-1] - moments[0] > ENOUGH:
            raise _GivenUp

    start, found = time.perf_counter(), Seconds()
    with register_optimizer_step_post_hook(after_step), suppress(_GivenUp), _limited(found, "whole"):
        fit()
    if found:
        return found["whole"]
    if len(moments) < 2:
        raise _GivenUp
    return moments[0] - start + (n_steps - 1) * float(np.diff(moments).mean())


@contextmanager
def _limited(found: Seconds, step: str) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise _GivenUp

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, LIMIT)
    try:
        start = time.perf_counter()
        yield
        found[step] = time.perf_counter() - start
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _write_data(folder: Path, rows: int, users: int, items: int) -> None:
    """Atomic files, with the items' classes, a knowledge graph and its vectors."""
    generator, ids = np.random.default_rng(0), pd.Series(np.arange(items))
    log = made_up(rows, users, items).assign(timestamp=generator.permutation(rows))
    entities, relations = "e" + pd.Series(np.arange(items + items // 4)).astype(str), pd.Series(list("abc"))
    tails = generator.choice(entities[items:], 3 * items)

    def vectors(count: int) -> list[str]:
        return [" ".join(map(str, row)) for row in generator.normal(size=(count, _VECTOR_SIZE)).round(2)]

    tables = {
        "inter": log.set_axis(["user_id:token", "item_id:token", "rating:float", "timestamp:float"], axis=1),
        "item": {"item_id:token": ids, "class:token_seq": ids % 20},
        "link": {"item_id:token": ids, "entity_id:token": entities[:items]},
        "kg": {
            "head_id:token": np.tile(entities[:items], 3),
            "relation_id:token": np.repeat(relations.to_numpy(), items),
            "tail_id:token": tails,
        },
        "ent": {"ent_id:token": entities, "ent_emb:float_seq": vectors(len(entities))},
        "rel": {"rel_id:token": relations, "rel_emb:float_seq": vectors(len(relations))},
    }
    folder.mkdir(exist_ok=True)
    for suffix, table in tables.items():
        pd.DataFrame(table).to_csv(folder / f"{folder.name}.{suffix}", sep="\t", index=False)
