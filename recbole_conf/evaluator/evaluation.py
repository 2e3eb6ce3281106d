"""The evaluation of one model on one split: for early stopping, for calibration and for the result."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.calibration.hit import HitCalibrator
from recbole_conf.data.candidates import Phase, Task
from recbole_conf.data.ratings import Ratings
from recbole_conf.data.split import Split
from recbole_conf.evaluator import names
from recbole_conf.evaluator.calibrate import fit_hit_calibrators, spare_users
from recbole_conf.evaluator.curves import curves
from recbole_conf.evaluator.functions import equal_width_bins
from recbole_conf.evaluator.lists import Columns, rank
from recbole_conf.evaluator.metrics import ranking_metrics
from recbole_conf.evaluator.ratings import RatingPredictor
from recbole_conf.model.scorer import Scorer

logger = logging.getLogger(__name__)

_LIST_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "hit"]


@dataclass
class Outcome:
    """One phase's metrics, and the tables from which they follow, by file name."""

    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)
    reliability: dict[str, list[dict[str, float]]] = field(default_factory=dict)


class Evaluation:
    def __init__(self, config: Any, split: Split, model: Any) -> None:
        self.config, self.split, self.model = config, split, model
        threshold = (config["threshold"] or {}).get(config["RATING_FIELD"])
        modes, seed = config["eval_args"]["mode"], config["seed"]
        self.valid = Task(split, "valid", modes["valid"], threshold, seed)
        self.watched = replace(self.valid, most_users=config["valid_users"])  # by early stopping
        self.test = Task(split, "test", modes["test"], threshold, seed)
        self.valid_key: str = config["valid_metric"].lower()
        self.calibrators: dict[str, HitCalibrator] = {}
        self.spare_users = spare_users(self.valid)
        self.ratings = (
            RatingPredictor(config, split, model) if getattr(model, "predicts_ratings", False) else None
        )
        if names.GRADED in self._list_metrics():
            Ratings(config, split.dataset)  # refuses data without ratings before any training

    def valid_score(self) -> float | None:
        """`valid_metric` for the weights as they are now; None where it is undefined."""
        if self.ratings and self.valid_key in names.RATING:
            return self.ratings.valid_score(self.valid_key)
        if not len(self.watched.users):
            return None
        scorer, name = self.scorer(), self.valid_key.partition("@")[0]
        calibrators: dict[str, HitCalibrator] | None = {} if name in names.CONFIDENCE else None
        if names.needs_calibrator(name):
            calibrators = fit_hit_calibrators(scorer, self.watched, baseline=False)
        ranking = rank(scorer, self.watched, max(self.config["topk"]), calibrators, name == "gauc")
        return ranking_metrics(ranking, self.watched, self.config, [name]).get(self.valid_key)

    def calibrate(self) -> dict[str, Any]:
        """Fit the calibrators on the validation rows. Returns what `result.json` records of them."""
        record = self._calibrate_lists()
        if self.ratings and self.config["calibration"]:
            self.ratings.calibrate()
            fitted = self.ratings.calibrator
            record["ratings"] = {"kind": fitted.kind if fitted else "none", "delta": self.model.delta}
            if fitted and fitted.reach is None:
                logger.warning("With so few validation rows, every interval spans the whole scale.")
        return record

    def _calibrate_lists(self) -> dict[str, Any]:
        if not self.config["calibration"] or not len(self.valid.users):
            reason = "there are no validation rows to calibrate on"
            reason = reason if self.config["calibration"] else "calibration is turned off"
            logger.warning("confidence is empty, because %s.", reason)
            return {"kind": "none", "reason": reason}
        self.calibrators = fit_hit_calibrators(self.scorer(), self.valid)
        fitted, hits = self.calibrators[""], len(self.valid.relevant)
        if fitted.kind != "network":
            logger.info(
                "With only %d validation rows, the simpler '%s' calibrator is used.", hits, fitted.kind
            )
        if not fitted.saw_cold_users and (
            cold := (self.split.train.pairs.counts[self.test.users] == 0).sum()
        ):
            logger.warning("confidence is empty for %d test users, who have no training rows.", cold)
        return {"kind": fitted.kind, "features": fitted.names, "rows": hits}

    def outcome(self, phase: Phase) -> Outcome:
        task, outcome = self.valid if phase == "valid" else self.test, Outcome()
        if self.ratings:
            part = task.part.rated
            forecasts = self.ratings.forecasts(part.users, part.items)
            table = self.split.frame(part)[["user_id", "item_id", "rating"]]
            columns = self.ratings.columns(forecasts)
            outcome.tables["predictions"] = table.assign(**columns)
            error = np.abs(table["rating"].to_numpy() - columns["mean"])
            rows = columns | {
                "user": part.users,
                "item": part.items,
                "hit": error <= self.model.delta,
                "loss": error,
            }
            outcome.curves = curves("rating", rows, columns | {"error": error}, self.split.train.pairs)
            outcome.metrics = self.ratings.metrics(forecasts, part) if len(part) else {}
        outcome.tables["topk"] = pd.DataFrame(columns=_LIST_COLUMNS)
        if len(task.users):
            metrics = self._list_metrics()
            ranking = rank(self.scorer(), task, max(self.config["topk"]), self.calibrators, "gauc" in metrics)
            outcome.metrics |= ranking_metrics(ranking, task, self.config, metrics)
            outcome.tables["topk"] = self._table(ranking.lists)
            outcome.reliability = self._reliability(ranking.lists)
            rows = ranking.lists | {"loss": 1.0 - ranking.lists["hit"]}
            outcome.curves = outcome.curves or curves("list", rows, ranking.rows, self.split.train.pairs)
        return outcome

    def _reliability(self, lists: Columns) -> dict[str, list[dict[str, float]]]:
        """The data of Yan et al.'s diagram, for each stage of the confidence."""
        stages = {"raw": lists["raw_confidence"], "calibrated": lists.get("confidence")}
        if hasattr(self.model, "uncompressed_confidence"):
            pairs = (self.scorer().tensor(lists[name]) for name in ("user", "item", "score"))
            stages["uncompressed"] = self.model.uncompressed_confidence(*pairs).cpu().numpy()
        return {
            name: equal_width_bins(found, lists["hit"]) for name, found in stages.items() if found is not None
        }

    def _list_metrics(self) -> list[str]:
        asked = [name.lower() for name in (*self.config["metrics"], self.valid_key.partition("@")[0])]
        wanted = dict.fromkeys([*asked, *([names.GRADED] if self.ratings else []), *names.CONFIDENCE])
        return [name for name in wanted if name in names.LISTS]

    def scorer(self) -> Scorer:
        return Scorer(self.model, self.split, self.config)

    def _table(self, lists: Columns) -> pd.DataFrame:
        ids = {"user_id": self.split.user_ids[lists["user"]], "item_id": self.split.item_ids[lists["item"]]}
        return pd.DataFrame({"confidence": np.nan, **lists, **ids}).astype({"hit": int})[_LIST_COLUMNS]
