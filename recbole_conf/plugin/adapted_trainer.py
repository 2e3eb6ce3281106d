"""Our training, calibration and evaluation behind the methods of RecBole's trainer."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recbole_conf.assembly import build_recommender, training_rows
from recbole_conf.backend import patches
from recbole_conf.backend.loading import plan_of
from recbole_conf.core.errors import UserError
from recbole_conf.evaluation.evaluate import evaluate
from recbole_conf.fitting.training import Training, deterministic
from recbole_conf.metrics import keys
from recbole_conf.pipeline.held_out_run import HeldOutRun
from recbole_conf.plugin.adapted_config import AdaptedConfig
from recbole_conf.plugin.adapted_dataset import AdaptedDataset
from recbole_conf.plugin.stock_training import refuse_model_file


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
        run = self._run_of(train_data, "train")
        config = run.setup.config().replace(show_progress=verbose or show_progress)
        training = Training(run.setup, run.dataset.configured(config), run.split.train, self.model)
        stopping = self._run_of(valid_data, "valid").plan.stopping if valid_data else None

        def validate() -> float | None:
            score = None if stopping is None else training.valid_score(stopping)
            if callback_fn and score is not None:
                callback_fn(len(training.trainer.history) - 1, score)
            return score

        with deterministic(run.setup.settings.run.reproducibility):
            training.trainer.fit(training.batches, validate)
        history = training.trainer.summary()["history"]
        self.train_loss_dict = {record["epoch"] - 1: record["loss"] for record in history}
        if valid_data:
            metrics = self._measure(run, "valid")
            self.best_valid_score = metrics.get(run.setup.settings.evaluation.valid_metric.lower())
            self.best_valid_result = _reported(metrics, run)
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
        run = self._run_of(eval_data, "valid", "test")
        return _reported(self._measure(run, eval_data._dataset.part), run)

    def _measure(self, run: HeldOutRun, part: str) -> dict[str, float]:
        setup, plan = run.setup, run.plan
        dataset = training_rows(setup, run.dataset.configured(setup.config()))
        with deterministic(setup.settings.run.reproducibility):
            raw = build_recommender(setup, self.model, dataset, run.split.train, plan.test.event)
            fold = plan.test if part == "test" else plan.calibration
            metrics = evaluate(run.calibrated(raw), fold, setup.settings).metrics
        return {
            key: round(value, setup.settings.evaluation.metric_decimal_place)
            for key, value in metrics.items()
        }

    def _run_of(self, loader: Any, *parts: str) -> HeldOutRun:
        """The loader's split, under this trainer's settings."""
        dataset = getattr(loader, "_dataset", None)
        if not isinstance(dataset, AdaptedDataset) or dataset.part not in parts:
            raise UserError(
                f"This step needs the {' or '.join(parts)} loader of "
                "data_preparation(config, create_dataset(config)), with the trainer's config."
            )
        run, setup = copy.copy(dataset.run), self.config.setup()
        if dataset.has_dislikes and not setup.settings.evaluation.threshold:
            setup = replace(setup, settings=setup.settings.with_threshold(1.0))
        run.setup, run.plan = setup, plan_of(run.split, run.dataset.vocabularies, setup.settings)
        return run


def _reported(metrics: dict[str, float], run: HeldOutRun) -> dict[str, float]:
    """All of them for one of our models; for any other, those that were asked for."""
    asked = {keys.name_of(name) for name in run.setup.settings.evaluation.metrics}
    is_ours = run.setup.spec.declares_settings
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
