"""From the setting `calibration` to the calibrators of lists that a run fits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Protocol

import numpy as np

from recbole_conf.calibration.classic import CEILING, CLASSIC, RAW_SCORE
from recbole_conf.calibration.hit_calibrator import NetworkCalibrator
from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.own_code import answer_of, class_name, is_source, named_class, require_methods
from recbole_conf.data.arrays import Columns, State


class Calibrator(Protocol):
    """From named features to the chance that a label is true. It knows no model and no split."""

    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Calibrator: ...

    def predict(self, X: Columns) -> np.ndarray: ...

    def describe(self) -> dict[str, object]:
        """What `result.json` records of it."""

    def state(self) -> dict[str, object]:
        """All that was fitted, as arrays, numbers and text."""

    def restore(self, state: State) -> Calibrator: ...


# An entry is given the number of hits that there are to learn from.
CALIBRATORS: dict[str, Callable[[int], Calibrator]] = {
    "auto": NetworkCalibrator,
    **CLASSIC,
    "baseline": lambda n_hits: NetworkCalibrator(n_hits, ["log_rank", "log_activity"]),
}
OURS = ("auto",)
_USUAL_FEATURES = ("z_score", "log_rank", "log_activity", "log_popularity")


def methods_by_name(methods: Sequence[str]) -> dict[str, str]:
    """The first is `main`, and gives `confidence`. The others, and the baseline, are measured beside it."""
    first, *others = methods or OURS
    return {"main": first} | {class_name(method).lower(): method for method in (*others, "baseline")}


def prefix_of(name: str) -> str:
    """What stands before `confidence`, and before a metric's name, for that calibrator."""
    return "" if name == "main" else f"{name}_"


def new_calibrator(method: str, n_hits: int) -> Calibrator:
    return OwnCalibrator(named_class(method)) if is_source(method) else CALIBRATORS[method](n_hits)


def check_methods(methods: Sequence[str]) -> None:
    """Refuse an unknown name, and a class that is no calibrator."""
    names = [class_name(method).lower() for method in methods]
    for method, name in zip(methods, names, strict=True):
        if not is_source(method) and method not in CALIBRATORS:
            hint = (
                suggest(method, CALIBRATORS) or f" There are {', '.join(CALIBRATORS)}, or give module:Class."
            )
            raise UserError(f"There is no calibrator '{method}'.{hint}")
        if names.count(name) > 1 or (
            is_source(method) and name in ("main", "raw", "baseline", "uncompressed", "visit")
        ):
            raise UserError(f"calibration needs another name for {method}, as '{name}' is taken.")
        if is_source(method):
            _try_out(method)


def _try_out(source: str) -> None:
    """On made-up rows, so that a broken method shows before the training and not after it."""
    generator = np.random.default_rng(0)
    X = {name: generator.random(2000) for name in (RAW_SCORE, *_USUAL_FEATURES)} | {CEILING: np.ones(2000)}
    try:
        fitted = new_calibrator(source, 0).fit(X, generator.random(2000) < X[RAW_SCORE], np.ones(2000))
        if not np.allclose(new_calibrator(source, 0).restore(fitted.state()).predict(X), fitted.predict(X)):
            raise UserError(
                f"{class_name(source)}.restore must bring back from state all that predict needs."
            )
    except UserError as error:
        if not isinstance(error.__cause__, KeyError):  # it may read a feature that only the real rows have
            raise


class OwnCalibrator:
    """A user's calibrator, held to the contract."""

    def __init__(self, own_class: type) -> None:
        require_methods(own_class, "calibrator", ("fit", "predict", "state", "restore"))
        self.name = own_class.__name__
        try:
            self.inner = own_class()
        except TypeError as error:
            raise UserError(f"{self.name}.__init__ must need no arguments: {error}.") from error

    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> OwnCalibrator:
        self._answer("fit", X, y, sample_weight)
        return self

    def predict(self, X: Columns) -> np.ndarray:
        if not len(X[RAW_SCORE]):
            return np.zeros(0)
        chance = np.asarray(self._answer("predict", X), float)
        if chance.shape != X[RAW_SCORE].shape or not ((chance >= 0) & (chance <= 1)).all():
            raise UserError(f"{self.name}.predict must give one probability, from 0 to 1, for each row.")
        return np.minimum(chance, X.get(CEILING, 1.0))

    def describe(self) -> dict[str, object]:
        return {"kind": self.name}

    def state(self) -> dict[str, object]:
        if not isinstance(state := self._answer("state"), dict) or not _is_plain(state):
            raise UserError(
                f"{self.name}.state must give a dictionary of numpy arrays, numbers, text and lists."
            )
        return state

    def restore(self, state: State) -> OwnCalibrator:
        self._answer("restore", state)
        return self

    def _answer(self, method: str, *arguments: object) -> object:
        """It gets copies, as other calibrators read the same arrays."""
        return answer_of(self.inner, method, *deepcopy(arguments))


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain(part) for key, part in value.items())
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, np.ndarray | str | int | float | None)
