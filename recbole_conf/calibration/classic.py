"""The usual calibrators of the literature, to compare ours with. Each sees the score alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import expit, log_expit

from recbole_conf.data.arrays import Columns, State

if TYPE_CHECKING:
    from typing_extensions import Self

# Columns of X that are no features of ours.
CEILING = "ceiling"  # the highest chance that the row's label can have; optional
RAW_SCORE = "raw_score"
LOG_ODDS = "log_odds"  # a feature, of a scorer whose order the chances must follow

_BINS = 15


class ScoreCalibrator:
    """A map from the score to a chance. All that it learns is in `fitted`."""

    kind: ClassVar[str]

    def __init__(self, n_hits: int = 0) -> None:
        self.fitted: dict[str, np.ndarray] = {}

    def fit(self, X: Columns, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self._fit(X[RAW_SCORE].astype(float), y.astype(float), weights)
        return self

    def predict(self, X: Columns) -> np.ndarray:
        return np.minimum(self._chance(X[RAW_SCORE].astype(float)), X.get(CEILING, 1.0))

    def describe(self) -> dict[str, object]:
        return {"kind": self.kind, "features": ["score"]}

    def state(self) -> dict[str, object]:
        return dict(self.fitted)

    def restore(self, state: State) -> Self:
        self.fitted = dict(state)
        return self

    def _fit(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Isotonic(ScoreCalibrator):
    """The best rising step function (Zadrozny and Elkan 2002)."""

    kind = "isotonic"

    def _fit(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        from sklearn.isotonic import IsotonicRegression  # slow to import, and serving does not need it

        steps = IsotonicRegression().fit(scores, labels, weights)
        self.fitted = {"scores": steps.X_thresholds_, "chances": steps.y_thresholds_}

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.fitted["scores"], self.fitted["chances"])


class Histogram(ScoreCalibrator):
    """The hit rate in bins of equal weight (Zadrozny and Elkan 2001)."""

    kind = "histogram"

    def _fit(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        order = np.argsort(scores)
        cuts = np.searchsorted(np.cumsum(weights[order]), weights.sum() * np.arange(1, _BINS) / _BINS)
        tops = np.unique(scores[order][cuts])
        tops = tops[tops < scores.max()]  # each bin's highest score, but for the last
        bins = np.searchsorted(tops, scores)
        self.fitted = {
            "tops": tops,
            "chances": np.bincount(bins, weights * labels) / np.bincount(bins, weights),
        }

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        return self.fitted["chances"][np.searchsorted(self.fitted["tops"], scores)]


class Platt(ScoreCalibrator):
    """sigmoid(a s + b) (Platt 1999).

    Subclasses have other terms. Each term rises with the score and gets no negative weight, so the chance never falls.
    """

    kind = "platt"

    def _terms(self, scores: np.ndarray) -> list[np.ndarray]:
        return [scores]

    def _fit(self, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        self.fitted = {"range": np.array([scores.min(), scores.max()])}
        terms = np.stack(self._terms(scores), axis=1)
        fits = [_logistic(terms, list(range(terms.shape[1])), labels, weights)]
        if (fits[0][1:] < 0).any():  # then the best that is allowed has one term, or none
            fits = [
                _logistic(terms, used, labels, weights)
                for used in [[], *([n] for n in range(terms.shape[1]))]
            ]

        def likelihood(fit: np.ndarray) -> float:
            return float(weights @ log_expit((2 * labels - 1) * (fit[0] + terms @ fit[1:])))

        self.fitted["weights"] = max((fit for fit in fits if (fit[1:] >= 0).all()), key=likelihood)

    def _chance(self, scores: np.ndarray) -> np.ndarray:
        weights = self.fitted["weights"]
        return expit(weights[0] + np.stack(self._terms(scores), axis=1) @ weights[1:])

    def _place(self, scores: np.ndarray) -> np.ndarray:
        """From 0 at the lowest score that it was fitted on, to 1 at the highest."""
        low, high = self.fitted["range"]
        return np.clip((scores - low) / (high - low or 1), 0, 1)


class Beta(Platt):
    """sigmoid(a log p - b log(1 - p) + c) with p = sigmoid(s) (Kull et al. 2017)."""

    kind = "beta"

    def _terms(self, scores: np.ndarray) -> list[np.ndarray]:
        return [log_expit(scores), -log_expit(-scores)]


class KweonGaussian(Platt):
    """sigmoid(a s^2 + b s + c), rising over the scores' range (Kweon et al. 2022).

    The terms' weights are its slopes at the two ends.
    """

    kind = "gaussian"

    def _terms(self, scores: np.ndarray) -> list[np.ndarray]:
        place = self._place(scores)
        return [place - place**2 / 2, place**2 / 2]


class KweonGamma(Platt):
    """sigmoid(a log s + b s + c) of scores that are shifted to be positive, rising likewise (Kweon et al. 2022)."""

    kind = "gamma"
    _LOWEST = 0.01  # the shifted scores start here, in widths of their range

    def _terms(self, scores: np.ndarray) -> list[np.ndarray]:
        low, high, shifted = self._LOWEST, self._LOWEST + 1, self._LOWEST + self._place(scores)
        return [np.log(shifted) - shifted / high, shifted / low - np.log(shifted)]


def _logistic(terms: np.ndarray, used: list[int], labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The intercept and each term's weight, by maximum likelihood. A term that is not used gets 0."""
    from sklearn.linear_model import LogisticRegression

    fit, rate = np.zeros(1 + terms.shape[1]), np.average(labels, weights=weights)
    used = [n for n in used if np.ptp(terms[:, n]) > 0]
    if not used or not 0 < rate < 1:
        fit[0] = np.log(max(rate, 1e-12) / max(1 - rate, 1e-12))
        return fit
    mean, spread = terms[:, used].mean(axis=0), terms[:, used].std(axis=0)
    model = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-8)
    model.fit((terms[:, used] - mean) / spread, labels, weights / weights.mean())
    fit[1:][used] = model.coef_[0] / spread
    fit[0] = model.intercept_[0] - fit[1:][used] @ mean
    return fit


CLASSIC = {one.kind: one for one in (Platt, Isotonic, Beta, KweonGaussian, KweonGamma, Histogram)}
