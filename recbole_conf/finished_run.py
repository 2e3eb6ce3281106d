"""A finished run."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.predict import PairSource, predictions
from recbole_conf.serving.promise import Promise, promise
from recbole_conf.serving.recommend import recommendations

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Run:
    """`path` is the run folder, `result` the contents of its `result.json`, and `curves` of `curves.json`."""

    path: Path
    result: dict[str, Any] = field(repr=False)
    curves: dict[str, Any] = field(repr=False)
    fitted: Fitted = field(repr=False)

    @property
    def model(self) -> Any:
        """The trained torch module."""
        return self.fitted.model

    @property
    def metrics(self) -> dict[str, float]:
        """The test metrics. `result["valid"]` has those of the validation rows."""
        return self.result["test"]

    def predict(self, pairs: PairSource) -> pd.DataFrame:
        """A row for each (user, item), in their order. `pairs` is a frame, a list of pairs or a file."""
        return pd.concat(predictions(self.fitted, pairs), ignore_index=True)

    def recommend(
        self,
        users: object = None,
        k: int = 10,
        min_confidence: float | None = None,
        min_precision: float | None = None,
        risk: float = 0.1,
    ) -> pd.DataFrame:
        """Up to `k` items that each user has not had; by default for all users.

        Args:
            min_confidence: Leave out the items with a lower confidence.
            min_precision: Choose that threshold so that the lists have this mean precision; see `promise`.
        """
        blocks = recommendations(self.fitted, users, k, min_confidence, min_precision, risk)
        return pd.concat(blocks, ignore_index=True)

    def promise(self, min_precision: float, k: int = 10, risk: float = 0.1) -> Promise:
        """The confidence threshold that gives `min_precision`, except with chance `risk`.

        Raises:
            UserError: The validation rows cannot support that level.
        """
        return promise(self.fitted, min_precision, k, risk)

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name. `figure.savefig("name.pdf")` writes one as PDF or SVG."""
        from recbole_conf.report.figures import run_figures  # matplotlib is slow to import

        return run_figures(self.curves)
