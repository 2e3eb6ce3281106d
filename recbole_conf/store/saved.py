"""From a fitted model to a folder's contents, and back."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from recbole_conf.assembly import build_recommender
from recbole_conf.backend import patches
from recbole_conf.backend.loading import dataset_class, served_event
from recbole_conf.calibration.methods import check_methods
from recbole_conf.calibration.risk import Lists
from recbole_conf.configure import Setup
from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import as_source, class_name, is_source
from recbole_conf.distributions import RatingScale
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.history_calibration import HistoryCalibration
from recbole_conf.registry.lookup import find
from recbole_conf.registry.own_parts import model_named
from recbole_conf.serving.fitted import Fitted, PendingLists, SetAside
from recbole_conf.settings.checking import checked
from recbole_conf.settings.sections import GENERAL_KEYS, CalibrationMethods, Settings
from recbole_conf.settings.types import parsed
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
    aside, ratings = fitted.set_aside, fitted.recommender.ratings
    model = {
        "own_class": fitted.spec.origin == "user",
        "model": model_state(fitted.model, fitted.setup),
        "scale": ratings and asdict(ratings.features.scale),
        **Calibration.of(fitted.recommender).state(),
        "histories": fitted.history_calibration.state(),
        "spare_users": fitted.spare_users,
        "past_lists": None if fitted.past_lists is None else list(map(asdict, fitted.past_lists)),
        "lists_before_refit": fitted.lists_before_refit and asdict(fitted.lists_before_refit),
        "has_audited_ratings": fitted.has_audited_ratings,
        "set_aside": aside
        and aside.calibration.state() | {"past_lists": list(map(asdict, aside.past_lists))},
        "pending": list(map(asdict, fitted.pending)),
    }
    data = data_state(fitted.dataset, fitted.split, fitted.grown_names)
    data["titles"] = {"ids": list(fitted.titles), "texts": list(fitted.titles.values())}
    contents = Contents(result, curves, fitted.settings.flat(), model, data)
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
    config = setup.config().replace(fixed_scale=saved["scale"] and RatingScale(**saved["scale"]))
    dataset, split, grown = restore_data(contents.data, dataset_class(setup.settings), config)
    try:
        model = restore_model(saved["model"], setup, dataset, split.learned)
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {setup.spec.name}: {error}") from error

    event = served_event(
        split, grown or dataset.vocabularies, setup.settings, saved["past_lists"] is not None
    )
    bare = build_recommender(setup, model, dataset, split.learned, event, of_histories=grown is not None)
    aside = saved["set_aside"]
    fitted = Fitted(
        setup.spec,
        setup.settings,
        dataset,
        split,
        model,
        Calibration.restore(saved, methods).applied_to(bare),
        saved["spare_users"],
        saved["past_lists"] and [Lists(**lists) for lists in saved["past_lists"]],
        saved["has_audited_ratings"],
        saved["lists_before_refit"] and Lists(**saved["lists_before_refit"]),
        HistoryCalibration.restore(saved["histories"], methods),
        grown,
        aside
        and SetAside(Calibration.restore(aside, methods), [Lists(**lists) for lists in aside["past_lists"]]),
        [PendingLists(**lists) for lists in saved["pending"]],
        titles=dict(zip(contents.data["titles"]["ids"], contents.data["titles"]["texts"], strict=True)),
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
