"""From a fitted model to a folder's contents, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from recbole_conf.assembly import build_recommender
from recbole_conf.backend import patches
from recbole_conf.backend.loading import dataset_class, plan_of
from recbole_conf.calibration.hit_calibrators import CALIBRATORS
from recbole_conf.calibration.rating_calibrator import RatingCalibrator
from recbole_conf.configure import Setup
from recbole_conf.core.errors import UserError
from recbole_conf.finished_run import Run
from recbole_conf.registry.lookup import find
from recbole_conf.registry.spec import ModelSpec
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.sections import Settings
from recbole_conf.store import format_1
from recbole_conf.store.contents import Contents, read_contents
from recbole_conf.store.data_state import data_state, restore_data
from recbole_conf.store.model_state import model_state, restore_model

# Entry n turns format n + 1 into the next.
_MIGRATIONS = (format_1.to_format_2,)


def save_run(
    path: Path, spec: ModelSpec, fitted: Fitted, result: dict[str, Any], curves: dict[str, Any]
) -> Run:
    recommender = fitted.recommender
    of_ratings = recommender.ratings.calibrator if recommender.ratings else None
    model = {
        "own_class": spec.origin == "user",
        "model": model_state(fitted.model, spec),
        "calibrators": {name: calibrator.state() for name, calibrator in recommender.calibrators.items()},
        "least_history": recommender.least_history,
        "rating_calibrator": of_ratings and of_ratings.state(),
        "spare_users": fitted.spare_users,
    }
    contents = Contents(
        result, curves, fitted.settings.flat(), model, data_state(fitted.dataset, fitted.split)
    )
    return Run(path, contents.write(path), curves, fitted)


@patches.quiet()
def open_run(path: Path, model_class: type | None, use_gpu: bool) -> Run:
    contents = read_contents(path)
    for migrate in _MIGRATIONS[contents.result["format_version"] - 1 :]:
        contents = migrate(contents)
    saved = contents.model
    if saved["own_class"] and model_class is None:
        name = contents.settings["model"]
        raise UserError(
            f"{path} holds your own model. Open it in Python: recbole_conf.load(path, model={name})."
        )
    setup = _setup(contents.settings | {"use_gpu": use_gpu, "gpu_id": 0}, model_class)
    dataset, split = restore_data(contents.data, dataset_class(setup.settings), setup.config())
    try:
        model = restore_model(saved["model"], setup, dataset, split.train)
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {setup.spec.name}: {error}") from error

    recommender = build_recommender(
        setup, model, dataset, split.train, plan_of(split, setup.settings).test.event
    )
    ratings = recommender.ratings
    if ratings and saved["rating_calibrator"]:
        ratings = replace(ratings, calibrator=RatingCalibrator.restore(saved["rating_calibrator"]))
    calibrators = {name: CALIBRATORS[name]().restore(state) for name, state in saved["calibrators"].items()}
    recommender = replace(
        recommender, ratings=ratings, calibrators=calibrators, least_history=saved["least_history"]
    )
    fitted = Fitted(setup.settings, dataset, split, model, recommender, saved["spare_users"])
    return Run(path, contents.result, contents.curves, fitted)


def _setup(values: dict[str, Any], model_class: type | None) -> Setup:
    """From the saved settings alone: none of today's defaults may reach a stored run."""
    spec = find(model_class or values["model"], values.get("backbone"))
    return Setup(spec, Settings.of(values, spec.section({}, values.keys() - {"model", "dataset"})))
