"""From a suite to its runs. Whatever can be checked before training is checked here."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recbole_conf import registry
from recbole_conf.compat.config import Config
from recbole_conf.config import schema
from recbole_conf.config.resolve import Settings, resolve, unknown_setting
from recbole_conf.data.locate import locate
from recbole_conf.data.ratings import Ratings
from recbole_conf.errors import UserError, suggest
from recbole_conf.evaluator import names
from recbole_conf.experiment.suite import Suite
from recbole_conf.experiment.tuning import samples
from recbole_conf.pipeline import fingerprint, load_split
from recbole_conf.store.folder import digest, safe_name

# What decides the rows, the candidates or the metrics, and so cannot differ between models.
_SHARED = {*schema.GROUPS["Data"], "seed", "protocol", "eval_args", "threshold", "topk", "model", "dataset"}
_SHARED |= {"drop_unseen_items", "confidence_delta", "interval_level"}


@dataclass(frozen=True)
class Job:
    """One run. `values` are all its settings, and `order` is `random` or `time`."""

    dataset: str
    model: str
    repeat: int
    order: str
    values: dict[str, Any]
    search: dict[str, Any]
    trials: int
    threads: int
    data_digest: str
    folder: Path


def data_digest(values: dict[str, Any]) -> str:
    """Of the files that a run with these settings reads."""
    location = locate(values)
    kinds = values["load_col"] or ("user", "item", "kg", "link")
    others = [path for kind in sorted(kinds) if kind != "inter" and (path := location.beside(kind)).is_file()]
    return digest(*location.interaction_files(values["benchmark_filename"]), *others)


def plan(suite: Suite, output: Path) -> list[Job]:
    for key in suite.search:
        if not any(_has_setting(suite, model, key) for model in suite.models):
            raise unknown_setting(key, [*schema.RULES, *registry.all_model_keys()])
    for model in suite.models:
        for key in (*model["settings"], *model.get("search", ()), *suite.search):
            if key.partition(".")[0] in _SHARED:
                raise UserError(
                    f"{model['label']} cannot have a {key} of its own, since all models get the same rows and metrics."
                )
        if "valid_metric" in (*model.get("search", ()), *suite.search):
            raise UserError("valid_metric cannot be searched, since the trials are compared by it.")
    jobs = [job for dataset in suite.datasets for job in _jobs(suite, dataset, output)]
    known = names.keys(topk := sorted({k for job in jobs for k in job.values["topk"]}))
    for key in (key for key in suite.show or () if key.lower() not in known):
        raise UserError(f"show names '{key}', which is no metric with topk {topk}.{suggest(key, known)}")
    return jobs


def _jobs(suite: Suite, dataset: dict[str, Any], output: Path) -> Iterator[Job]:
    models = [model for model in suite.models if model["label"] in dataset.get("models", [model["label"]])]

    def settings(model: dict[str, Any], *extra: dict[str, Any]) -> Settings:
        first = {"report": False, "protocol": suite.protocol}
        last = {
            "model": model["name"],
            "dataset": dataset["name"],
            "show_progress": False,
            "output_dir": None,
        }
        return resolve([], first, suite.settings, model["settings"], dataset["settings"], last, *extra)

    resolved = [settings(model) for model in models]
    common: dict[str, Any] = {"linked_items_only": any(one.values["linked_items_only"] for one in resolved)}
    config = Config(settings(models[0], common))
    split, files = load_split(config), data_digest(config.final_config_dict)
    for one in resolved:
        if getattr(one.model_class, "predicts_ratings", False) or names.GRADED in map(
            str.lower, one.values["metrics"]
        ):
            Ratings(Config(one), split.dataset)
    if (
        Path(dataset["name"]).expanduser().exists()
        and not (Path(config["data_path"]) / dataset["name"]).is_dir()
    ):
        common["dataset"] = str(Path(dataset["name"]).expanduser().absolute())  # a worker may run elsewhere

    for repeat, change in enumerate(_repeats(suite, dataset, config, split.train.times is not None)):
        for model in models:
            one, search = settings(model, common, change), _search(suite, model, dataset)
            for key, choices in search.items():
                for value in samples(choices):
                    settings(model, common, change, {key: value})
            trials, split_rule = suite.trials * bool(search), one.values["eval_args"]
            labels = dataset["label"], model["label"]
            key = fingerprint(one, files + json.dumps([labels, search, trials, suite.threads]))[:12]
            place = output / "runs" / "-".join([*map(safe_name, labels), str(repeat), key])
            order = "time" if split_rule["order"] == "TO" or "TS" in split_rule["split"] else "random"
            yield Job(
                dataset["label"],
                model["label"],
                repeat,
                order,
                one.values,
                search,
                trials,
                suite.threads,
                files,
                place,
            )


def _repeats(suite: Suite, dataset: dict[str, Any], config: Config, has_times: bool) -> list[dict[str, Any]]:
    """How each repeat's settings differ."""
    if suite.folds:
        if config["benchmark_filename"]:
            raise UserError(f"{dataset['label']} has a ready-made split, so it cannot be cut into folds.")
        return [
            {"eval_args": {"split": {"KF": [suite.folds, fold]}, "order": "RO"}}
            for fold in range(suite.folds)
        ]
    changes: list[dict[str, Any]] = [
        {"seed": config["seed"] + n} for n in range(dataset.get("repeats", suite.repeats))
    ]
    if suite.time_ordered_first and has_times and len(changes) > 1 and not config["benchmark_filename"]:
        changes[0]["eval_args"] = {"order": "TO"}
    return changes


def _has_setting(suite: Suite, model: dict[str, Any], key: str) -> bool:
    entry = registry.find(model["name"], (suite.settings | model["settings"]).get("backbone"))
    return key.partition(".")[0] in (*schema.RULES, *entry.defaults())


def _search(suite: Suite, model: dict[str, Any], dataset: dict[str, Any]) -> dict[str, Any]:
    for key in model.get("search", ()):
        if not _has_setting(suite, model, key):
            raise UserError(f"{model['label']} has no setting '{key}' to search.")
    fixed = model["settings"] | dataset["settings"]
    search = {
        key: space
        for key, space in suite.search.items()
        if key not in fixed and _has_setting(suite, model, key)
    }
    if (search := search | model.get("search", {})) and not find_spec("optuna"):
        raise UserError("A search needs another package: pip install optuna")
    return search
