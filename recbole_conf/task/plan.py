"""The fits that a run makes, and what each is for. `runs/carry_out.py` carries out any plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbole_conf.config.sections import Settings
from recbole_conf.data.data import Data
from recbole_conf.task.folds import Fold

if TYPE_CHECKING:
    from recbole_conf.task.base import Period, Task


@dataclass(frozen=True)
class HistoryUse:
    """What a task must know of the model in order to plan for it.

    Attributes:
        is_sequential: It predicts the next item.
        reads_order: It, or a model that it holds, reads a history in its order.
        takes_any_history: It scores a longer history as it does one that it was fitted on.
    """

    is_sequential: bool = False
    reads_order: bool = False
    takes_any_history: bool = False


@dataclass(frozen=True, eq=False)
class Window:
    """The stretch of a log whose events label a stage.

    Attributes:
        is_tested: Whether it is held against a confidence that was learned from earlier windows alone.
        visits: Its fold of the users' next visits, and `mid_visits` that of the rest of those visits.
    """

    period: Period
    is_tested: bool
    visits: Fold | None = None
    mid_visits: Callable[[], Fold] | None = None


@dataclass(frozen=True, eq=False)
class Stage:
    """One fit of the model, on `data`, for the event of `task`.

    Attributes:
        name: Of its checkpoints.
        announcement: What the user is told when it begins.
        stopping: The fold that stops its training. Without one, it trains for the epochs that were found before.
        labels: The fold whose outcomes label its answers, for calibrators to learn from.
        window: Where those outcomes lie in time, if they follow the stage's data.
        learns_from: The stages whose labels make its calibration. With none, it takes over the latest one.
        valid: The fold on which the validation metrics are measured, and likewise `test`.
        level: A fold whose lists must state as many hits as those of the stage before.
        timed_as: Its key among the seconds of `result.json`.
    """

    name: str
    data: Data
    task: Task
    announcement: str = ""
    stopping: Fold | None = None
    labels: Fold | None = None
    window: Window | None = None
    learns_from: Sequence[int] = ()
    valid: Fold | None = None
    test: Fold | None = None
    level: Fold | None = None
    timed_as: str = "fit"


@dataclass(frozen=True)
class Plan:
    """Attributes:
    stages: In their order. The last one's model is served.
    tables: Makes the parts of the split, with their original ids.
    rehearsal: Makes a stage that only finds the number of epochs, for stages that have no rows to stop on.
    other_rows: Whatever the earlier stages depend on beyond the served stage's data.
    """

    stages: Sequence[Stage]
    tables: Callable[[], dict[str, pd.DataFrame]] = dict
    rehearsal: Callable[[HistoryUse], Stage] | None = None
    other_rows: Sequence[np.ndarray] = ()

    @property
    def served(self) -> Stage:
        return self.stages[-1]

    @property
    def settings(self) -> Settings:
        """With what the task has made of them, such as the horizon that is in force."""
        return self.served.task.settings

    @property
    def validated(self) -> Stage:
        return next(stage for stage in self.stages if stage.valid)

    @property
    def tested(self) -> Stage:
        return next(stage for stage in self.stages if stage.test)

    @property
    def serving_lesson(self) -> Stage:
        """The stage that learns the calibration which is served."""
        return next(stage for stage in reversed(self.stages) if stage.learns_from)

    def before_first_test(self) -> list[int]:
        """The stages whose windows end before any tested one starts; none if only the last is tested."""
        windows = [stage.window for stage in self.stages if stage.window]
        first, *others = [window.period.start for window in windows if window.is_tested]
        return [number for number, one in enumerate(windows) if others and one.period.end <= first + 1e-3]

    def labels_of(self, stage: Stage) -> list[Fold]:
        """The folds from which that stage's calibration learns."""
        return [fold for number in stage.learns_from if (fold := self.stages[number].labels)]
