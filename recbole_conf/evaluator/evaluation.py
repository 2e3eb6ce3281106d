"""The evaluation of one model on one split: for early stopping, for calibration and for the result."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from recbole_conf.calibration.hit import HitCalibrator
from recbole_conf.data.candidates import Phase, Task
from recbole_conf.data.split import Split
from recbole_conf.evaluator import names
from recbole_conf.evaluator.calibrate import fit_hit_calibrators
from recbole_conf.evaluator.lists import Columns, rank
from recbole_conf.evaluator.metrics import ranking_metrics
from recbole_conf.model.scorer import Scorer

logger = logging.getLogger(__name__)

_LIST_COLUMNS = ["user_id", "item_id", "rank", "score", "raw_confidence", "confidence", "hit"]


@dataclass
class Outcome:
    """One phase's metrics, and the tables from which they follow, by file name."""

    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


class Evaluation:
    def __init__(self, config: Any, split: Split, model: Any) -> None:
        self.config, self.split, self.model = config, split, model
        threshold = (config["threshold"] or {}).get(config["RATING_FIELD"])
        modes, seed = config["eval_args"]["mode"], config["seed"]
        self.valid = Task(split, "valid", modes["valid"], threshold, seed)
        self.test = Task(split, "test", modes["test"], threshold, seed)
        self.valid_key: str = config["valid_metric"].lower()
        self.calibrators: dict[str, HitCalibrator] = {}

    def valid_score(self) -> float | None:
        """`valid_metric` for the weights as they are now; None where it is undefined."""
        if not len(self.valid.users):
            return None
        scorer, name = self._scorer(), self.valid_key.partition("@")[0]
        calibrators: dict[str, HitCalibrator] | None = {} if name in names.CONFIDENCE else None
        if names.needs_calibrator(name):
            calibrators = fit_hit_calibrators(scorer, self.valid, baseline=False)
        ranking = rank(scorer, self.valid, max(self.config["topk"]), calibrators, name == "gauc")
        return ranking_metrics(ranking, self.valid, self.config, [name]).get(self.valid_key)

    def calibrate(self) -> dict[str, Any]:
        """Fit the calibrators on the validation rows. Returns what `result.json` records of them."""
        if not self.config["calibration"] or not len(self.valid.users):
            reason = "there are no validation rows to calibrate on"
            reason = reason if self.config["calibration"] else "calibration is turned off"
            logger.warning("confidence is empty, because %s.", reason)
            return {"kind": "none", "reason": reason}
        self.calibrators = fit_hit_calibrators(self._scorer(), self.valid)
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
        task = self.valid if phase == "valid" else self.test
        if not len(task.users):
            return Outcome(tables={"topk": pd.DataFrame(columns=_LIST_COLUMNS)})
        asked = [name.lower() for name in (*self.config["metrics"], self.valid_key.partition("@")[0])]
        metrics = dict.fromkeys([*asked, *names.CONFIDENCE])
        ranking = rank(self._scorer(), task, max(self.config["topk"]), self.calibrators, "gauc" in metrics)
        return Outcome(
            ranking_metrics(ranking, task, self.config, metrics), {"topk": self._table(ranking.lists)}
        )

    def _scorer(self) -> Scorer:
        return Scorer(self.model, self.split, self.config)

    def _table(self, lists: Columns) -> pd.DataFrame:
        ids = {"user_id": self.split.user_ids[lists["user"]], "item_id": self.split.item_ids[lists["item"]]}
        return pd.DataFrame({"confidence": np.nan, **lists, **ids}).astype({"hit": int})[_LIST_COLUMNS]
