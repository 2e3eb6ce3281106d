"""What RecBole's `Config`, dataset and trainer become for one of our models, or for one of our metrics."""

import os
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recbole.config import Config as StockConfig
from recbole.data.dataset import Dataset as StockDataset
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.data.interaction import cat_interactions
from recbole.evaluator import metrics as stock_metrics
from recbole.utils import EvaluatorType, ModelType

from recbole_conf.calibration.lessons import calibrated_on
from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.global_state import deterministic
from recbole_conf.config.own_code import as_source, is_source
from recbole_conf.config.recbole_config import Config
from recbole_conf.data.dataset import Dataset
from recbole_conf.data.knowledge_dataset import KnowledgeDataset
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.evaluate import early_stopping, evaluate, require_ratings
from recbole_conf.model.setup import Setup, require_memory, training_rows
from recbole_conf.model.table.models import MODELS
from recbole_conf.plugin.stock import refuse_model_file
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.task.on_split import OnSplit
from recbole_conf.task.plan import Stage
from recbole_conf.trainer.models import Single
from recbole_conf.trainer.training import Training

# RecBole unpickles whatever lies at these two paths, so they name a place where nothing can.
_NO_CACHES = dict.fromkeys(("dataset_save_path", "dataloaders_save_path"), f"{os.devnull}/nothing")
_MEASURABLE = (ModelType.GENERAL, ModelType.TRADITIONAL, ModelType.KNOWLEDGE)


class AdaptedConfig(Config, StockConfig):
    """Our checked settings, with the further keys that RecBole's loaders read.

    Attributes:
        given: What the user has set, from which the rest follows.
    """

    given: dict[str, object]

    def setup(self) -> Setup:
        """For the settings as they are now."""
        values = dict(self.given)
        if str(values.pop("horizon", None)).lower() not in ("none", "auto"):
            raise UserError("RecBole's steps make no forecast. Leave horizon out, or use recbole_conf.run.")
        setup = resolve((), values, {"horizon": None})
        if setup.settings.run.refit or setup.spec.abilities.has_members:
            what = "refit" if setup.settings.run.refit else setup.spec.name
            raise UserError(
                f"RecBole's steps fit one model once, and {what} needs more. Use recbole_conf.run."
            )
        return setup

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self.given or key in self.setup().settings.flat():
            self.given = self.given | {key: value}
        super().__setitem__(key, value)

    def _init_device(self) -> None:
        """Nothing to do: the device is chosen, and the environment stays as it is."""


def adapt_if_needed(stock: Callable[[Any], None], config: Any) -> None:
    """In place of the step of RecBole's constructor that completes and checks the settings."""
    values, model = config.final_config_dict, config.model_class
    is_ours = any(base.__module__.startswith("recbole_conf.") for base in model.__mro__)
    asked = [name for name in (*_listed(values["metrics"]), values["valid_metric"]) if _is_ours_alone(name)]
    if not is_ours and not asked:
        return stock(config)
    if is_ours and model.type == ModelType.SEQUENTIAL:
        raise UserError(
            f"RecBole's steps cannot train {config.model}, which is sequential. Use recbole_conf.run."
        )
    if model.type not in _MEASURABLE:
        raise UserError(
            f"{asked[0]} needs a general or knowledge-aware model, and {config.model} is neither. Leave it out."
        )

    is_registered = config.model in MODELS and model.__module__.split(".")[0] in ("recbole", "recbole_conf")
    # Asking for one more metric must not change where a stock model's training stops.
    given = {} if is_ours else {key: values[key] for key in ("metrics", "valid_metric")}
    given |= {key: value for key, value in config.external_config_dict.items() if key != "config_files"}
    given |= {"model": config.model if is_registered else model, "dataset": config.dataset}
    config.__class__, config.given = AdaptedConfig, given
    setup = config.setup()
    vars(config).update(vars(setup.config()))
    config.final_config_dict |= _NO_CACHES | {
        "eval_type": EvaluatorType.RANKING,
        "valid_metric_bigger": keys.metric_of(setup.settings.evaluation.valid_metric).greater_is_better,
    }


def _is_ours_alone(metric: object) -> bool:
    """Whether we can measure it and RecBole cannot."""
    name = keys.name_of(keys.respelt(str(metric)))
    is_of_recbole = name in map(str.lower, vars(stock_metrics))
    return is_source(as_source(metric)) or (name in keys.every_name() and not is_of_recbole)


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class AdaptedDataset(Dataset):
    """All the rows, read and split as `recbole_conf.run` would.

    Attributes:
        setup: The settings, with what follows from the data.
        stage: The split and its folds.
        part: In what `build` returns: `train`, `valid` or `test`.
    """

    part: str | None = None

    def __init__(self, config: AdaptedConfig) -> None:
        with patches.quiet():
            setup, plan = prepare(config.setup())
        require_memory(setup, plan.served.data.events)
        self.__dict__.update(vars(plan.served.data.dataset))
        self.setup, self.stage = setup, plan.served
        parts = [self.holding(events).inter_feat for events in self.stage.task.split.parts.values()]
        self.inter_feat = cat_interactions(parts)

    def build(self) -> list[Dataset]:
        """The rows that the model may learn from, the validation rows and the test rows."""
        split = self.stage.task.split
        train = training_rows(self.setup, self.copy(self.stage.data.dataset.inter_feat))
        parts: list[Any] = [train, self.holding(split.valid), self.holding(split.test)]
        for dataset, name in zip(parts, split.parts, strict=True):
            dataset.part = name
        return parts


class AdaptedKnowledgeDataset(AdaptedDataset, KnowledgeDataset):
    """The same, with a knowledge graph."""


def new_dataset(cls: type, config: Any = None, *_: Any, **__: Any) -> Any:
    """In place of the stock dataset's `__new__`: chooses our class for an adapted config."""
    if isinstance(config, AdaptedConfig) and cls in (StockDataset, KnowledgeBasedDataset):
        cls = AdaptedKnowledgeDataset if config["linked_items_only"] else AdaptedDataset
    return object.__new__(cls)


class AdaptedTrainer:
    """A loader only says which part of the split is meant: the batches and the lists are our own."""

    def __init__(self, config: AdaptedConfig, model: Any) -> None:
        self.config, self.model = config, model
        self.best_valid_score: float | None = None
        self.best_valid_result: dict[str, float] | None = None
        self.train_loss_dict: dict[int, float] = {}

    @patches.quiet()
    def fit(
        self,
        train_data: Any,
        valid_data: Any = None,
        verbose: bool = True,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], object] | None = None,
    ) -> tuple[float | None, dict[str, float] | None]:
        """Train, and leave the best weights in the model. Returns their validation score and metrics."""
        setup, stage = self._stage_of(train_data, "train")
        config = setup.config().replace(show_progress=verbose or show_progress)
        require_ratings(setup, stage.data.dataset)
        training = Training(
            setup, replace(stage.data, dataset=stage.data.dataset.configured(config)), self.model
        )
        model = Single(setup, training.dataset, self.model)
        fold = valid_data and self._stage_of(valid_data, "valid")[1].valid
        stop = early_stopping(fold, stage.data, setup.settings) if fold else None

        def validate() -> float | None:
            score = stop.score(model, stop.fold) if stop else None
            if callback_fn and score is not None:
                callback_fn(len(training.trainer.history) - 1, score)
            return score

        with deterministic(setup.settings.run.reproducibility):
            history = training.fit(validate, not stop or stop.greater_is_better(setup.settings))["history"]
        self.train_loss_dict = {int(record["epoch"]) - 1: record["loss"] for record in history}
        if valid_data:
            metrics = self._measure(setup, stage, "valid")
            self.best_valid_score = metrics.get(setup.settings.evaluation.valid_metric.lower())
            self.best_valid_result = _reported(metrics, setup)
        return self.best_valid_score, self.best_valid_result

    @patches.quiet()
    def evaluate(
        self,
        eval_data: Any,
        load_best_model: bool = True,
        model_file: str | None = None,
        show_progress: bool = False,
    ) -> dict[str, float] | None:
        """The metrics of the weights as they are now, calibrated on the validation rows."""
        refuse_model_file(model_file)
        if not eval_data:
            return None
        setup, stage = self._stage_of(eval_data, "valid", "test")
        return _reported(self._measure(setup, stage, eval_data._dataset.part), setup)

    def _measure(self, setup: Setup, stage: Stage, part: str) -> dict[str, float]:
        assert stage.valid and stage.test
        model = Single(setup, training_rows(setup, stage.data.dataset.configured(setup.config())), self.model)
        with deterministic(setup.settings.run.reproducibility):
            bare = model.uncalibrated(stage.data.events, stage.task)
            scorer = calibrated_on(stage.valid, bare)
            metrics = evaluate(scorer, stage.test if part == "test" else stage.valid, setup.settings).metrics
        return {
            key: round(value, setup.settings.evaluation.metric_decimal_place)
            for key, value in metrics.items()
        }

    def _stage_of(self, loader: Any, *parts: str) -> tuple[Setup, Stage]:
        """The loader's split, under this trainer's settings."""
        dataset = getattr(loader, "_dataset", None)
        if not isinstance(dataset, AdaptedDataset) or dataset.part not in parts:
            raise UserError(
                f"This step needs the {' or '.join(parts)} loader of "
                "data_preparation(config, create_dataset(config)), with the trainer's config."
            )
        setup = self.config.setup()
        if dataset.has_dislikes and not setup.settings.evaluation.threshold:
            setup = replace(setup, settings=setup.settings.with_threshold(1.0))
        task = replace(dataset.stage.task, settings=setup.settings)
        assert isinstance(task, OnSplit)  # since RecBole's steps have no horizon
        return setup, task.plan_on(dataset.stage.data.dataset).served


def _reported(metrics: dict[str, float], setup: Setup) -> dict[str, float]:
    """All of them for one of our models; for any other, those that were asked for."""
    asked = {keys.name_of(name) for name in setup.settings.evaluation.metrics}
    is_ours = setup.spec.declares_settings
    return OrderedDict(
        (key, value) for key, value in metrics.items() if is_ours or keys.name_of(key) in asked
    )


def new_trainer(cls: type, config: Any = None, model: Any = None, *_: Any, **__: Any) -> Any:
    """In place of the stock trainer's `__new__`: gives ours for an adapted config."""
    if not isinstance(config, AdaptedConfig):
        return object.__new__(cls)
    if not cls.__module__.startswith("recbole."):
        raise UserError(
            f"{cls.__name__} cannot train {config['model']} with confidence. Use the trainer that get_trainer gives."
        )
    return AdaptedTrainer(config, model)
