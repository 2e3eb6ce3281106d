"""Our training, calibration and evaluation behind the methods of RecBole's trainer."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recbole_conf.calibration.learning import Learning
from recbole_conf.config import patches
from recbole_conf.config.errors import UserError
from recbole_conf.config.global_state import deterministic
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.evaluate import early_stopping, evaluate, require_ratings
from recbole_conf.model.setup import Setup, training_rows
from recbole_conf.plugin.adapted_config import AdaptedConfig
from recbole_conf.plugin.adapted_dataset import AdaptedDataset
from recbole_conf.plugin.stock import refuse_model_file
from recbole_conf.task.on_split import OnSplit
from recbole_conf.task.plan import Stage
from recbole_conf.trainer.models import Single
from recbole_conf.trainer.training import Training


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
        model, fold = (
            Single(setup, training.dataset, self.model),
            valid_data and self._stage_of(valid_data, "valid")[1].valid,
        )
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
            bare, learning = model.uncalibrated(stage.data.events, stage.task), Learning.of([stage.valid])
            scorer = learning.learn([learning.sample_known(bare, stage.valid)], bare).applied_to(bare)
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
