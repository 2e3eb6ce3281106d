"""From a fitted model to a folder's contents, and back."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from recbole_conf.calibration.calibration import Calibration
from recbole_conf.calibration.methods import check_methods
from recbole_conf.config import patches
from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.files import Values, dump_settings
from recbole_conf.config.own_code import as_source, class_name, is_source
from recbole_conf.config.sections import GENERAL_KEYS, CalibrationMethods, Settings
from recbole_conf.config.types import parsed
from recbole_conf.data.files.writing import replacing, write_file
from recbole_conf.data.loading import dataset_class
from recbole_conf.data.rating_scale import RatingScale
from recbole_conf.evaluator.agreement import failure_in
from recbole_conf.evaluator.curves import Curves
from recbole_conf.model.setup import Setup
from recbole_conf.model.table.lookup import find
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.recommender import Recommender
from recbole_conf.recommender.request import Request
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.cluster.workers import workers_at
from recbole_conf.runs.own_parts import model_named
from recbole_conf.runs.store.contents import Contents, read_contents
from recbole_conf.runs.store.data_state import data_state, restore_data
from recbole_conf.runs.store.folder import RUN_FILES, check_free
from recbole_conf.runs.store.migrations import migrated
from recbole_conf.task.table import TASKS
from recbole_conf.trainer.models import model_class

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedRun:
    path: Path
    result: RunResult = field(repr=False)
    curves: Curves = field(repr=False)
    recommender: Recommender = field(repr=False)

    def frames(
        self, request: Request, form: Mapping[str, object] | None = None, scheduler: str | None = None
    ) -> Iterator[pd.DataFrame]:
        """The answer, in blocks of rows. `form` holds settings for how the request's files are written."""
        answer = self.recommender.answer(request, Reader(self.recommender, form))
        if failure := failure_in(self.result["verdict"], answer.subject):
            logger.warning("%s", failure)
        setup = self.recommender.setup
        # Workers import only the classes that the user gave in order to open the run, and none that its folder names.
        own_model = [str(as_source(setup.spec.source))] if setup.spec.origin == "user" else []
        with workers_at(
            scheduler, [*own_model, *filter(is_source, setup.settings.evaluation.calibration)]
        ) as workers:
            yield from answer.frames(workers)

    @property
    def audit_title(self) -> str:
        return f"Audit of {self.result['model']} on {self.result['dataset']}"

    def own_files(self) -> list[Path]:
        """Those that the run wrote, and those that it read its data from."""
        written = [path for pattern in RUN_FILES for path in self.path.glob(pattern)]
        settings = self.recommender.settings
        named = Path(settings.data.data_path, settings.dataset)
        # An older run has no record of its sources, and its dataset's path may be relative to here.
        read = [*map(Path, self.result.get("sources", ())), Path(settings.dataset).expanduser()]
        return [*written, *read, *named.glob(f"{named.name}.*")]

    def check_successor(self, output_dir: Path, who: str) -> None:
        """Refuse a folder that what follows from this run cannot be written to."""
        if output_dir.resolve().is_relative_to(self.path.resolve()):
            raise UserError(f"{who} leaves the run as it is. Choose an output_dir outside {self.path}.")
        check_free(str(output_dir))

    def copy_tables(self, target: Path) -> None:
        for table in self.path.glob("split/*.tsv"):
            with replacing(target / "split" / table.name) as partial:
                shutil.copyfile(table, partial)


def save_run(path: Path, recommender: Recommender, result: RunResult, curves: Curves) -> SavedRun:
    ratings, settings = recommender.scorer.ratings, recommender.settings
    model = {
        "own_class": recommender.setup.spec.origin == "user",
        "task": recommender.task.name,
        "model": recommender.model.state(),
        "scale": ratings and asdict(ratings.features.scale),
        "calibration": recommender.calibration.state(),
    }
    write_file(path / "config.yaml", dump_settings(settings.to_repeat()).encode())
    contents = Contents(
        result, curves, settings.flat(), model, data_state(recommender.data, recommender.task.split)
    )
    return SavedRun(path, contents.write(path), curves, recommender)


@patches.quiet()
def open_run(
    path: Path,
    own_model: type | str | None,
    use_gpu: bool,
    gpu_id: int = 0,
    calibrator: type | str | None = None,
) -> SavedRun:
    """No class is imported that the folder names. The user's own must be given again."""
    contents = migrated(read_contents(path))
    saved = contents.model
    if saved["own_class"] and own_model is None:
        name = contents.settings["model"]
        raise UserError(
            f"{path} holds your own model. Name it again: --model=MODULE:{name}, "
            f"or recbole_conf.load(path, model={name})."
        )
    methods = _methods(path, contents.settings["calibration"], calibrator)
    values = {**contents.settings, "use_gpu": use_gpu, "gpu_id": gpu_id, "calibration": methods}
    setup = _setup(values, model_named(own_model))
    config = setup.config().replace(fixed_scale=saved["scale"] and RatingScale(**saved["scale"]))
    data, split = restore_data(contents.data, dataset_class(setup.settings), config)
    try:
        model = model_class(setup).restore(setup, data, saved["model"])
    except RuntimeError as error:
        raise UserError(f"The weights in {path} do not fit {setup.spec.name}: {error}") from error
    bare = Recommender.of(model, data, TASKS[saved["task"]](split, setup.settings))
    calibration = Calibration.restore(saved["calibration"], methods, bare.scorers.main.scorer.reranker)
    return SavedRun(path, contents.result, contents.curves, bare.calibrated(calibration))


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


def _setup(values: Values, own_model: object) -> Setup:
    """From the saved settings alone: none of today's defaults may reach a stored run."""
    spec = find(own_model or values["model"], values.get("backbone"))
    # The class may have gained settings since, and its own values may be typed as text.
    if spec.origin == "user":
        own = {
            key: parsed(value)
            for key, value in values.items()
            if key not in ("model", "dataset", *GENERAL_KEYS)
        }
        values = (
            spec.defaults()
            | dict(values)
            | {key: value for key, value in own.items() if key not in spec.defaults()}
        )
    return Setup(spec, Settings.of(values, spec.section({}, values.keys() - {"model", "dataset"})))
