"""The steps of a run: load, split, fit, calibrate, evaluate, write."""

import hashlib
import logging
from dataclasses import replace
from typing import Any

from recbole_conf.assembly import build_recommender
from recbole_conf.backend import patches
from recbole_conf.backend.loading import load_split, plan_of
from recbole_conf.configure import Setup
from recbole_conf.core.version import __version__
from recbole_conf.evaluation.calibrate import calibrate_lists, calibrate_ratings, spare_users
from recbole_conf.evaluation.evaluate import evaluate
from recbole_conf.finished_run import Run
from recbole_conf.pipeline.outputs import Findings, Stopwatch, write_run
from recbole_conf.pipeline.training import Training, deterministic
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.serving.fitted import Fitted
from recbole_conf.settings.files import dump_settings
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Plan
from recbole_conf.store import folder
from recbole_conf.store.checkpoint import Checkpoint
from recbole_conf.store.data_state import data_digest

logger = logging.getLogger(__name__)

# Settings that change no result.
_COSMETIC = ("output_dir", "checkpoint_dir", "data_path", "show_progress", "state", "report")


@patches.quiet()
def execute(setup: Setup) -> Run:
    settings, config, watch = setup.settings, setup.config(), Stopwatch()
    folder.check_free(settings.run.output_dir)
    with watch.timing("load"):
        dataset, split = load_split(settings, config, setup.frame)
        plan = plan_of(split, settings)

    with folder.claim(settings, fingerprint(settings, data_digest(dataset, split))) as path:
        with deterministic(settings.run.reproducibility):
            with watch.timing("fit"):
                training = Training(setup, dataset, plan.stopping)
                unrated = sum(len(part) - len(part.rated) for part in split.parts.values())
                if unrated and setup.spec.abilities.predicts_ratings:
                    logger.warning(
                        "Left out %d rows with no rating from the rating model and its metrics.", unrated
                    )
                record = training.fit(Checkpoint(path))
            with watch.timing("calibrate"):
                recommender = build_recommender(setup, training.model, dataset, split.train, plan.test.event)
                recommender, calibration = _calibrate(recommender, plan, settings)
            with watch.timing("evaluate"):
                valid, test = (
                    evaluate(recommender, fold, settings) for fold in (plan.calibration, plan.test)
                )
        fitted = Fitted(settings, dataset, split, training.model, recommender, spare_users(plan.calibration))
        return write_run(path, setup.spec, fitted, Findings(valid.metrics, test, record, calibration), watch)


def fingerprint(settings: Settings, data_digest: str) -> str:
    """Equal for two runs that must give the same result."""
    values = {key: value for key, value in sorted(settings.flat().items()) if key not in _COSMETIC}
    return hashlib.sha256((data_digest + __version__ + dump_settings(values)).encode()).hexdigest()


def _calibrate(
    recommender: CalibratedRecommender, plan: Plan, settings: Settings
) -> tuple[CalibratedRecommender, dict[str, Any]]:
    """The calibrated recommender, and what `result.json` records of its calibrators."""
    fold, is_wanted = plan.calibration, settings.evaluation.calibration
    if is_wanted and len(fold.users):
        recommender = calibrate_lists(recommender, fold)
        record = recommender.calibrators["main"].describe() | {"rows": len(fold.relevant)}
        if record["kind"] != "network":
            logger.info(
                "With only %d validation rows, the simpler '%s' calibrator is used.",
                record["rows"],
                record["kind"],
            )
        if cold := (fold.history.pairs.counts[plan.test.users] < recommender.least_history).sum():
            logger.warning("confidence is empty for %d test users, who have no training rows.", cold)
    else:
        reason = "there are no validation rows to calibrate on" if is_wanted else "calibration is turned off"
        logger.warning("confidence is empty, because %s.", reason)
        record = {"kind": "none", "reason": reason}
    if is_wanted and recommender.ratings:
        ratings = calibrate_ratings(recommender.ratings, fold)
        record["ratings"] = {
            "kind": ratings.calibrator.kind if ratings.calibrator else "none",
            "delta": ratings.delta,
        }
        if ratings.calibrator and ratings.calibrator.reach is None:
            logger.warning("With so few validation rows, every interval spans the whole scale.")
        recommender = replace(recommender, ratings=ratings)
    return recommender, record
