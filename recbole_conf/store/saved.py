"""Saving a fitted model with all that it needs, and opening it again."""

import json
from pathlib import Path
from typing import Any

from recbole_conf import compat
from recbole_conf.calibration.hit import HitCalibrator
from recbole_conf.calibration.rating import RatingCalibrator
from recbole_conf.compat.config import Config
from recbole_conf.config.files import dump_settings, parse_value
from recbole_conf.config.resolve import Settings, resolve
from recbole_conf.errors import UserError
from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.model.build import build_model
from recbole_conf.store import state, tensors
from recbole_conf.store.folder import FORMAT_VERSION, RESULT, digest, write_json
from recbole_conf.store.run import Run

MODEL, DATA, CURVES = "model.safetensors", "data.safetensors", "curves.json"


def save_run(
    path: Path, settings: Settings, evaluation: Evaluation, curves: dict[str, Any]
) -> dict[str, str]:
    """Write the files that `open_run` needs, and return their checksums."""
    rating = evaluation.ratings and evaluation.ratings.calibrator
    content = {
        "settings": dump_settings(settings.values),
        "own_class": settings.is_own_class,
        "model": state.model_state(evaluation.model),
        "calibrators": {
            prefix: state.calibrator_state(one) for prefix, one in evaluation.calibrators.items()
        },
        "rating_calibrator": state.calibrator_state(rating) if rating else None,
        "spare_users": evaluation.spare_users,
    }
    tensors.write(path / MODEL, content)
    tensors.write(path / DATA, state.split_state(evaluation.split))
    write_json(path / CURVES, curves)
    return {name: digest(path / name) for name in (MODEL, DATA, CURVES)}


@compat.quiet()
def open_run(path: Path, model_class: type | None, use_gpu: bool) -> Run:
    result = _checked_result(path)
    fitted = tensors.read(path / MODEL)
    values = parse_value(fitted["settings"])
    if fitted["own_class"] and model_class is None:
        name = values["model"]
        raise UserError(
            f"{path} holds your own model. Open it in Python: recbole_conf.load(path, model={name})."
        )
    settings = resolve([], values, {"model": model_class or values["model"], "use_gpu": use_gpu, "gpu_id": 0})
    config = Config(settings)
    split = state.restore_split(tensors.read(path / DATA), config)
    if state.is_fitted_when_built(settings.model_class):
        model = state.empty_model(settings.model_class, fitted["model"], config["device"])
    else:
        model = build_model(settings, config, split)
    try:
        state.restore_model(model, fitted["model"], config["device"])
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {config['model']}: {error}") from error

    evaluation = Evaluation(config, split, model)
    evaluation.spare_users = fitted["spare_users"]
    evaluation.calibrators = {
        p: state.restore_calibrator(HitCalibrator, s) for p, s in fitted["calibrators"].items()
    }
    if evaluation.ratings and fitted["rating_calibrator"]:
        evaluation.ratings.calibrator = state.restore_calibrator(
            RatingCalibrator, fitted["rating_calibrator"]
        )
    return Run(path, result, evaluation, json.loads((path / CURVES).read_bytes()))


def _checked_result(path: Path) -> dict[str, Any]:
    if not (path / RESULT).is_file():
        cause = f"it has no {RESULT}" if path.is_dir() else "there is no such folder"
        raise UserError(
            f"{path} is not a finished run: {cause}. If it was interrupted, run its command again."
        )
    name = RESULT
    try:
        result = json.loads((path / RESULT).read_bytes())
        if result["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{path} has format {result['format_version']}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade recbole_conf."
            )
        for name, expected in [(name, result["sha256"][name]) for name in (MODEL, DATA, CURVES)]:
            if digest(path / name) != expected:
                raise ValueError
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else "is damaged"
        raise UserError(f"{path / name} {cause}. Restore it from a copy, or train again.") from error
    return result
