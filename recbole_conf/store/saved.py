"""From a fitted model to a folder's contents, and back."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from recbole_conf.assembly import build_recommender
from recbole_conf.backend import patches
from recbole_conf.backend.loading import dataset_class, plan_of
from recbole_conf.calibration.methods import check_methods
from recbole_conf.calibration.risk import Lists
from recbole_conf.configure import Setup
from recbole_conf.core.clock import span_in_seconds
from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import as_source, class_name, is_source
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.model.training_ratings import TrainingRatings
from recbole_conf.registry.lookup import find
from recbole_conf.registry.own_parts import model_named
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.checking import checked
from recbole_conf.settings.sections import GENERAL_KEYS, CalibrationMethods, Settings
from recbole_conf.settings.types import parsed
from recbole_conf.splitting.later_events import AmongLaterEvents
from recbole_conf.store import format_1
from recbole_conf.store.contents import Contents, read_contents
from recbole_conf.store.data_state import data_state, restore_data
from recbole_conf.store.folder import RUN_FILES
from recbole_conf.store.model_state import model_state, restore_model

# Entry n turns format n + 1 into the next.
_MIGRATIONS = (format_1.to_format_2,)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    result: dict[str, Any] = field(repr=False)
    curves: dict[str, Any] = field(repr=False)
    fitted: Fitted = field(repr=False)

    def own_files(self) -> list[Path]:
        """Those that the run wrote, and those that it read its data from."""
        written = [path for pattern in RUN_FILES for path in self.path.glob(pattern)]
        settings = self.fitted.settings
        named = Path(settings.data.data_path, settings.dataset)
        # An older run has no record of its sources, and its dataset's path may be relative to here.
        read = [*map(Path, self.result.get("sources", ())), Path(settings.dataset).expanduser()]
        return [*written, *read, *named.glob(f"{named.name}.*")]


def save_run(path: Path, fitted: Fitted, result: dict[str, Any], curves: dict[str, Any]) -> SavedRun:
    spec, past_lists = fitted.spec, None
    if fitted.past_lists is not None:
        past_lists = [{"confidence": lists.confidence, "is_hit": lists.is_hit} for lists in fitted.past_lists]
    model = {
        "own_class": spec.origin == "user",
        "model": model_state(fitted.model, Setup(spec, fitted.settings)),
        **Calibration.of(fitted.recommender).state(),
        "spare_users": fitted.spare_users,
        "past_lists": past_lists,
        "lists_before_refit": fitted.lists_before_refit and asdict(fitted.lists_before_refit),
        "has_audited_ratings": fitted.has_audited_ratings,
    }
    contents = Contents(
        result, curves, fitted.settings.flat(), model, data_state(fitted.dataset, fitted.split)
    )
    return SavedRun(path, contents.write(path), curves, fitted)


@patches.quiet()
def open_run(
    path: Path,
    model_class: type | str | None,
    use_gpu: bool,
    gpu_id: int = 0,
    calibrator: type | str | None = None,
) -> SavedRun:
    """No class is imported that the folder names. The user's own must be given again."""
    contents = read_contents(path)
    for migrate in _MIGRATIONS[contents.result["format_version"] - 1 :]:
        contents = migrate(contents)
    saved = contents.model
    if saved["own_class"] and model_class is None:
        name = contents.settings["model"]
        raise UserError(
            f"{path} holds your own model. Name it again: --model=MODULE:{name}, "
            f"or recbole_conf.load(path, model={name})."
        )
    methods = _methods(path, contents.settings["calibration"], calibrator)
    values = contents.settings | {"use_gpu": use_gpu, "gpu_id": gpu_id, "calibration": methods}
    setup = _setup(values, model_named(model_class))
    dataset, split = restore_data(contents.data, dataset_class(setup.settings), setup.config())
    if split.is_refitted and setup.spec.abilities.predicts_ratings:  # whose levels are those of its first fit
        scale = TrainingRatings(dataset.config, dataset.holding(split.train)).scale
        dataset = dataset.configured(dataset.config.replace(fixed_scale=scale))
    try:
        model = restore_model(saved["model"], setup, dataset, split.history)
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {setup.spec.name}: {error}") from error

    settings, past_lists = setup.settings, saved["past_lists"]
    if past_lists is None:
        event = plan_of(split, dataset.vocabularies, settings).test.event
    else:
        horizon = span_in_seconds(settings.data.horizon) if settings.data.horizon else None
        event = AmongLaterEvents(horizon, split.history.pairs.counts > 0, settings.data.repeatable)
        past_lists = [Lists.plain(window["confidence"], window["is_hit"]) for window in past_lists]
    recommender = Calibration.restore(saved, settings.evaluation.calibration).applied_to(
        build_recommender(setup, model, dataset, split.history, event)
    )
    fitted = Fitted(
        setup.spec,
        settings,
        dataset,
        split,
        model,
        recommender,
        saved["spare_users"],
        past_lists,
        saved["has_audited_ratings"],
        saved["lists_before_refit"] and Lists(**saved["lists_before_refit"]),
    )
    return SavedRun(path, contents.result, contents.curves, fitted)


def _methods(path: Path, stored: object, calibrator: type | str | None) -> list[str]:
    """The stored setting `calibration` without any class that it names. The first must be given again."""
    methods = checked(CalibrationMethods, stored, "calibration")
    built_in = [method for method in methods if not is_source(method)]
    check_methods(built_in)
    if not methods or not is_source(methods[0]):
        return built_in
    name = class_name(methods[0])
    if not is_source(given := as_source(calibrator)) or class_name(str(given)) != name:
        raise UserError(
            f"{path} holds your own calibrator. Name it again: --calibrator=MODULE:{name}, "
            f"or recbole_conf.load(path, calibrator={name})."
        )
    return [str(given), *built_in]


def _setup(values: dict[str, Any], model_class: object) -> Setup:
    """From the saved settings alone: none of today's defaults may reach a stored run."""
    spec = find(model_class or values["model"], values.get("backbone"))
    if (
        spec.origin == "user"
    ):  # the class may have gained settings since, and its own values may be typed as text
        own = {
            key: parsed(value)
            for key, value in values.items()
            if key not in ("model", "dataset", *GENERAL_KEYS)
        }
        values = (
            spec.defaults()
            | values
            | {key: value for key, value in own.items() if key not in spec.defaults()}
        )
    return Setup(spec, Settings.of(values, spec.section({}, values.keys() - {"model", "dataset"})))
