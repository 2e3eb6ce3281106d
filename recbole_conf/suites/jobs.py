"""From a suite to its runs. Whatever can be checked before training is checked here."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recbole_conf.config.errors import UserError, suggest, unknown_setting
from recbole_conf.config.files import Values
from recbole_conf.config.sections import GENERAL_KEYS, DataSettings, Settings
from recbole_conf.data.files.writing import digest
from recbole_conf.data.locate import locate
from recbole_conf.evaluator.evaluate import require_ratings
from recbole_conf.evaluator.keys import every_key
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.lookup import all_model_keys, find
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import fingerprint, prepare
from recbole_conf.runs.own_parts import model_named
from recbole_conf.runs.store.folder import safe_name
from recbole_conf.suites.suite import Suite, SuiteDataset, SuiteModel
from recbole_conf.suites.tuning import samples
from recbole_conf.task.base import Task

# What decides the rows, the candidates or the metrics, and so cannot differ between models.
_SHARED = {
    *DataSettings.model_fields,
    "seed",
    "protocol",
    "eval_args",
    "threshold",
    "first_event_trains",
    "topk",
    "model",
    "dataset",
}
_SHARED |= {"drop_unseen_items", "confidence_delta", "interval_level"}
_SHARED |= {"pool_held_out_rows", "min_item_train_rows", "min_test_rows", "measured_users"}


@dataclass(frozen=True)
class Job:
    """One run. `values` are all its settings, and `order` is `random`, `time` or `forecast`."""

    dataset: str
    model: str
    repeat: int
    order: str
    values: dict[str, Any]
    search: dict[str, Any]
    trials: int
    threads: int
    files_digest: str
    folder: Path


def files_digest(settings: Settings) -> str:
    """Of the files that a run with these settings reads."""
    location, kinds = locate(settings), settings.data.load_col or ("user", "item", "kg", "link")
    others = [path for kind in sorted(kinds) if kind != "inter" and (path := location.beside(kind)).is_file()]
    return digest(*location.interaction_files(settings.data.benchmark_filename), *others)


def jobs_of(suite: Suite, output: Path) -> list[Job]:
    for key in suite.search:
        if not any(_has_setting(suite, model, key) for model in suite.models):
            raise unknown_setting(key, [*GENERAL_KEYS, *all_model_keys()])
    for model in suite.models:
        if shared := [
            key for key in (*model.settings, *model.search, *suite.search) if key.partition(".")[0] in _SHARED
        ]:
            raise UserError(
                f"{model.label} cannot have a {shared[0]} of its own, since all models get the same rows and metrics."
            )
        if "valid_metric" in (*model.search, *suite.search):
            raise UserError("valid_metric cannot be searched, since the trials are compared by it.")
    jobs = [job for dataset in suite.datasets for job in _dataset_jobs(suite, dataset, output)]
    topk = sorted({k for job in jobs for k in job.values["topk"]})
    known = {key for job in jobs for key in every_key(topk, job.values["metrics"], job.values["calibration"])}
    if unknown := [key for key in suite.show or () if key.lower() not in known]:
        raise UserError(
            f"show names '{unknown[0]}', which is no metric with topk {topk}.{suggest(unknown[0], known)}"
        )
    return jobs


def _dataset_jobs(suite: Suite, dataset: SuiteDataset, output: Path) -> Iterator[Job]:
    models = [model for model in suite.models if dataset.models is None or model.label in dataset.models]

    def setup(model: SuiteModel, *extra: Values) -> Setup:
        first = {"report": False, "protocol": suite.protocol, "horizon": suite.horizon}
        last = {"model": model.name, "dataset": dataset.name, "show_progress": False, "output_dir": None}
        return resolve([], first, suite.settings, model.settings, dataset.settings, last, *extra)

    path = Path(dataset.name).expanduser()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise UserError(f"{path} can be read only once, and each run of a suite reads it. Save it as a file.")
    setups = [setup(model) for model in models]
    common: dict[str, Any] = {"linked_items_only": any(one.settings.data.linked_items_only for one in setups)}
    first = next((n for n, one in enumerate(setups) if one.spec.abilities.is_sequential), None)
    if first is not None:
        common["repeatable"] = all(one.settings.data.repeatable for one in setups)
    shared, plan = prepare(setup(models[first or 0], common, _fold(suite, 0) if suite.folds else {}))
    task = plan.served.task
    files, common = files_digest(shared.settings), common | task.shared_settings()
    for one in setups:
        require_ratings(one, plan.served.data.dataset)
    if path.exists() and not Path(shared.settings.data.data_path, dataset.name).is_dir():
        common["dataset"] = str(path.absolute())  # a worker may run elsewhere

    for repeat, change in enumerate(_repeats(suite, dataset, task)):
        for model in models:
            own, search = setup(model, common, change), _search(suite, model, dataset)
            settings = own.settings
            for key, choices in search.items():
                for value in samples(choices):
                    setup(model, common, change, {key: value})
            trials = suite.trials * bool(search)
            labels = dataset.label, model.label
            circumstances = [labels, search, trials, suite.threads, sorted(own.to_repeat())]
            key = fingerprint(settings, files + json.dumps(circumstances))[:12]
            folder = output / "runs" / "-".join([*map(safe_name, labels), str(repeat), key])
            order = task.order_of(settings)
            yield Job(*labels, repeat, order, own.to_repeat(), search, trials, suite.threads, files, folder)


def _fold(suite: Suite, fold: int) -> dict[str, Any]:
    return {"eval_args": {"split": {"KF": [suite.folds, fold]}, "order": "RO"}}


def _repeats(suite: Suite, dataset: SuiteDataset, task: Task) -> Sequence[Values]:
    """How each repeat's settings differ."""
    settings = task.settings
    if suite.folds:
        if settings.data.benchmark_filename:
            raise UserError(f"{dataset.label} has a ready-made split, so it cannot be cut into folds.")
        return [_fold(suite, fold) for fold in range(suite.folds)]
    changes: list[dict[str, object]] = [
        {"seed": settings.run.seed + n} for n in range(dataset.repeats or suite.repeats)
    ]
    if suite.time_ordered_first and task.can_be_put_in_time_order and len(changes) > 1:
        changes[0]["eval_args"] = {"order": "TO"}
    return changes


def _has_setting(suite: Suite, model: SuiteModel, key: str) -> bool:
    spec = find(model_named(model.name), (suite.settings | model.settings).get("backbone"))
    return key.partition(".")[0] in (*GENERAL_KEYS, *spec.defaults())


def _search(suite: Suite, model: SuiteModel, dataset: SuiteDataset) -> dict[str, Any]:
    for key in model.search:
        if not _has_setting(suite, model, key):
            raise UserError(f"{model.label} has no setting '{key}' to search.")
    fixed = model.settings | dataset.settings
    search = {
        key: space
        for key, space in suite.search.items()
        if key not in fixed and _has_setting(suite, model, key)
    }
    if (search := search | model.search) and not find_spec("optuna"):
        raise UserError("A search needs another package: pip install optuna")
    return search
