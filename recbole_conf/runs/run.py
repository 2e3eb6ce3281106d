"""A finished run."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recbole_conf.calibration.level import TOO_FEW_ERRORS, ExpectedHits
from recbole_conf.data.files.item_table import TitleSource
from recbole_conf.data.files.table import TableSource
from recbole_conf.evaluator.audit import Audit, stated_places
from recbole_conf.recommender.promise import Promise, promise, require_confidence
from recbole_conf.recommender.reader import Reader
from recbole_conf.recommender.request import Request
from recbole_conf.runs.audit import audit_run
from recbole_conf.runs.store.saved import SavedRun
from recbole_conf.runs.update import update_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)


class Run(SavedRun):
    """`path` is the run folder, `result` the contents of its `result.json`, and `curves` of `curves.json`."""

    @property
    def model(self) -> Any:
        """The trained torch module."""
        return self.recommender.model.module

    @property
    def metrics(self) -> dict[str, float]:
        """The test metrics. `result["valid"]` has those of the validation rows."""
        return self.result["test"]

    def predict(
        self,
        pairs: TableSource | Iterable[tuple[object, object]],
        history: TableSource | None = None,
        at_visit: bool = False,
    ) -> pd.DataFrame:
        """A row for each (user, item), in their order. `pairs` is a frame, a list of pairs or a file.

        Args:
            history: A file or frame of events. Its users, new or known, are scored with those events.
            at_visit: For a forecast, give the chance of a hit during the user's next visit, given that they come.
        """
        return _joined(self.frames(Request(pairs=pairs, history=history, at_visit=at_visit)))

    def recommend(
        self,
        users: object = None,
        k: int = 10,
        min_confidence: float | None = None,
        min_precision: float | None = None,
        risk: float = 0.1,
        held_out: bool = False,
        history: TableSource | None = None,
        items: object = None,
        exclude: object = None,
        titles: TitleSource | None = None,
        scheduler: str | None = None,
        at_visit: bool = False,
    ) -> pd.DataFrame:
        """Up to `k` items that each user has not had; by default for all users.

        Args:
            min_confidence: Leave out the items with a lower confidence.
            min_precision: Choose that threshold so that the lists have this mean precision; see `promise`.
            held_out: For a held-out run of timed data, give its confidence, although that is no forecast.
            history: A file or frame of events. Only its users get lists, and a known user's are added to their own.
            items: The only items that a list may hold, as ids, or as a file or frame that lists them.
            exclude: Likewise, items that no list may hold.
            titles: A file, frame or mapping of items' names, for the column `title`, over those that the run has.
            scheduler: The address of a Dask cluster, on which the lists are then made.
            at_visit: For a forecast, give the chance of a hit during the user's next visit, given that they come.
        """
        request = Request(
            users=users,
            k=k,
            min_confidence=min_confidence,
            min_precision=min_precision,
            risk=risk,
            held_out=held_out,
            at_visit=at_visit,
            history=history,
            items=items,
            exclude=exclude,
            titles=titles,
        )
        return _joined(self.frames(request, scheduler=scheduler))

    def promise(
        self,
        min_precision: float,
        k: int = 10,
        risk: float = 0.1,
        held_out: bool = False,
        items: object = None,
        exclude: object = None,
        at_visit: bool = False,
    ) -> Promise:
        """The confidence threshold that gives `min_precision`, except with chance `risk`, in lists so filtered.

        Raises:
            UserError: The validation rows cannot support that level.
        """
        request = Request(k=k, min_precision=min_precision, risk=risk, held_out=held_out)
        allowed = Reader(self.recommender).allowed(items, exclude)
        return promise(self.recommender.for_event(at_visit), request, allowed)

    def expected_hits(self, lists: TableSource, at_visit: bool = False) -> ExpectedHits:
        """The hits that these lists should have, with a range that holds them four times in five.

        Args:
            lists: A frame or a file, such as `recommend` gives. Without a column `confidence`, they get the run's.
            at_visit: The hits during the users' next visits. Give only the lists of those who came.
        """
        require_confidence(self.recommender, held_out=True)
        level = self.recommender.for_event(at_visit).calibration.level
        places = stated_places(self.recommender, Reader(self.recommender).sent_lists(lists), at_visit)
        found = level.expected_hits(float(places.confidence.sum()), len(places))
        if found.lower is None:
            logger.warning("%s", TOO_FEW_ERRORS)
        return found

    def update(
        self,
        events: TableSource,
        output_dir: str | PathLike[str],
        refit: bool | None = None,
        pair_loss: type | str | None = None,
        titles: TitleSource | None = None,
    ) -> Run:
        """Write and return a new run, which has these events too. This one is left as it is.

        Args:
            events: A file or a frame. An event that the run has already counts once.
            refit: Whether to train again, from the old weights. By default a forecast does, and no other run.
            pair_loss: For that, your own loss, if the run was trained with one.
            titles: A file, frame or mapping of items' names, which are laid over those that the run has.
        """
        return Run(
            **vars(update_run(self, events, Path(output_dir).expanduser(), refit, pair_loss, titles=titles))
        )

    def audit(
        self,
        events: TableSource,
        lists: TableSource | None = None,
        output_dir: str | PathLike[str] | None = None,
        recalibrate: bool = False,
        k: int = 10,
        tolerance: float = 1.25,
        ratings_only: bool = False,
        at_visit: bool = False,
    ) -> Audit:
        """Hold the run's confidence against events that it never saw.

        Args:
            events: A file or a frame. For a forecast, they must cover its horizon.
            lists: The lists that were sent; by default the run's own, of length `k`, for all its users.
            output_dir: Where the page goes. Without it, nothing is written.
            recalibrate: Also write a new run there, whose calibrators are fitted to the events.
            tolerance: The audit passes unless stated over observed is clearly outside 1 / this to this.
            ratings_only: The events are ratings of items that were shown, and not all that users did.
            at_visit: Audit the confidence at a visit, on the users who came.
        """
        folder = None if output_dir is None else Path(output_dir).expanduser()
        return audit_run(self, events, lists, folder, recalibrate, k, tolerance, ratings_only, at_visit)

    def figures(self) -> dict[str, Figure]:
        """The report's figures by name. `figure.savefig("name.pdf")` writes one as PDF or SVG."""
        from recbole_conf.report.figures import run_figures  # matplotlib is slow to import

        return run_figures(self.curves, self.result.get("reliability", {}))


def _joined(blocks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    first, *others = blocks
    return pd.concat([first, *others], ignore_index=True) if others else first
