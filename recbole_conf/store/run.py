"""A finished run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recbole_conf.evaluator.evaluation import Evaluation
from recbole_conf.serving.predict import predictions
from recbole_conf.serving.recommend import Promise, promise, recommendations

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Run:
    """`path` is the run folder, `result` the contents of its `result.json`, and `curves` of `curves.json`."""

    path: Path
    result: dict[str, Any] = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    curves: dict[str, Any] = field(repr=False)

    @property
    def model(self) -> Any:
        """The trained torch module."""
        return self.evaluation.model

    @property
    def metrics(self) -> dict[str, float]:
        """The test metrics. `result["valid"]` has those of the validation rows."""
        return self.result["test"]

    def predict(self, pairs: pd.DataFrame | Iterable[tuple[Any, Any]] | str | PathLike[str]) -> pd.DataFrame:
        """A row for each (user, item), in their order. `pairs` is a frame, a list of pairs or a file."""
        return pd.concat(predictions(self.evaluation, pairs), ignore_index=True)

    def recommend(
        self,
        users: Any = None,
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
        blocks = recommendations(self.evaluation, users, k, min_confidence, min_precision, risk)
        return pd.concat(blocks, ignore_index=True)

    def promise(self, min_precision: float, k: int = 10, risk: float = 0.1) -> Promise:
        """The confidence threshold that gives `min_precision`, except with chance `risk`.

        Raises:
            UserError: The validation rows cannot support that level.
        """
        return promise(self.evaluation, min_precision, k, risk)

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name. `figure.savefig("name.pdf")` writes one as PDF or SVG."""
        from recbole_conf.report.figures import run_figures

        return run_figures(self.curves)
