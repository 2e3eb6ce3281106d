"""The confidence for users who are given by a history, measured on users who are treated as new.

There are three cases, each with a calibrator of its own: a history as long as the data's usual ones, a shorter one,
and none at all.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from recbole_conf.calibration.hit_calibrators import NetworkCalibrator
from recbole_conf.calibration.risk import Lists
from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.core.chance import scrambled, uniform
from recbole_conf.core.events import Events
from recbole_conf.core.pairs import grouping_order
from recbole_conf.evaluation import evidence, samples
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.evidence import Evidence
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.popular import PopularList
from recbole_conf.settings.sections import Settings
from recbole_conf.splitting.folds import Fold
from recbole_conf.splitting.next_item import AsNextItem

_RARE_LENGTHS = 0.05  # the share of users whose histories are too short to count as usual
_USUAL_USERS, _SHORT_USERS = 3000, 1500  # the most that a case's calibrator learns from
_EVENTS_AT_ONCE = 100_000
_LENGTH, _CHOICE = 20, 21  # salts


@dataclass(frozen=True)
class HistoryCalibration:
    """Attributes:
    usual: For a history of `shortest_usual` events or more. None where the run's own calibration is that.
    short: For a shorter one.
    of_popular: For the popular list, which a user with no history gets.
    past_lists: Under `usual`, the lists on which a forecast's promise is tested once the run is updated.
    """

    shortest_usual: int = 1
    usual: Calibration | None = None
    short: Calibration | None = None
    of_popular: NetworkCalibrator | None = None
    past_lists: Sequence[Lists] = field(default_factory=list)

    def state(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("usual", "short", "of_popular")}
        return {name: part and part.state() for name, part in parts.items()} | {
            "shortest_usual": self.shortest_usual,
            "past_lists": list(map(asdict, self.past_lists)),
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any], methods: Sequence[str]) -> HistoryCalibration:
        usual, short = (
            state[case] and Calibration.restore(state[case], methods) for case in ("usual", "short")
        )
        of_popular = state["of_popular"] and NetworkCalibrator(0).restore(state["of_popular"])
        return cls(
            state["shortest_usual"], usual, short, of_popular, [Lists(**one) for one in state["past_lists"]]
        )


@dataclass(frozen=True)
class HistoryCases:
    """Gathers the evidence for a `HistoryCalibration` in one fold or several, and fits it.

    Attributes:
        is_folded_in: Whether a history is scored otherwise than a known user.
    """

    settings: Settings
    spares: bool
    shortest_usual: int
    is_folded_in: bool

    @classmethod
    def of(cls, settings: Settings, spares: bool, fold: Fold, is_folded_in: bool) -> HistoryCases:
        """What is usual follows from the users whom this fold asks about.

        In a forecast, any length that occurs is usual. A regular who is cut to one event still comes back as a regular,
        and so says nothing of a real newcomer.
        """
        counts = np.bincount(fold.history.users, minlength=fold.history.shape[0])[fold.asked_users]
        rare = 0 if fold.event.horizon else _RARE_LENGTHS
        shortest = max(int(np.quantile(counts, rare)), 1) if len(counts) else 1
        return cls(settings, spares, shortest, is_folded_in)

    def gather(self, of_histories: CalibratedRecommender | None, fold: Fold) -> Evidence:
        """`of_histories` is None for a model that cannot score a history."""
        if not self.settings.evaluation.calibration or not len(fold.relevant):
            return {}
        found: Evidence = {"popular": _popular_sample(fold)}
        if of_histories and self.is_folded_in:
            found["usual"] = self._gather(of_histories, replace(fold, most_sampled=_USUAL_USERS))
            if fold.asks_everyone and self.spares:
                found["lists"] = evidence.gather_lists(of_histories, fold, self.settings)
        if of_histories and self.shortest_usual > 1:
            cut = replace(fold, history=self._cut_short(fold), most_sampled=_SHORT_USERS)
            found["short"] = self._gather(of_histories, cut)
        return found

    def learn(
        self, folds: Sequence[Evidence], of_histories: CalibratedRecommender | None, own: Calibration
    ) -> HistoryCalibration:
        """`own` is the calibration of known users, whose stack's networks serve all cases."""
        cases = {}
        for case in ("usual", "short"):
            if of_histories and (parts := [fold[case] for fold in folds if case in fold]):
                cases[case] = evidence.learn(parts, of_histories, self.settings, own.combiner, only_main=True)
        past_lists = [
            evidence.with_confidences(lists, cases["usual"], self.settings)
            for fold in folds
            for lists in fold.get("lists", ())
        ]
        of_popular = _fit_popular([fold["popular"] for fold in folds if "popular" in fold])
        return HistoryCalibration(
            self.shortest_usual, cases.get("usual"), cases.get("short"), of_popular, past_lists
        )

    def _gather(self, of_histories: CalibratedRecommender, fold: Fold) -> Evidence:
        found = evidence.gather(of_histories, fold, self.spares, self.settings)
        return found | {
            "n_hits": int(fold.relevant.counts[samples.UserSample.of(fold, self.spares).users].sum())
        }

    def _cut_short(self, fold: Fold) -> Events:
        """Each user keeps fewer events than is usual, and most keep very few: the latest, or else random ones."""
        history, keys = fold.history, fold.user_keys
        lengths = (self.shortest_usual ** uniform(keys, _LENGTH)).astype(int)
        choices = scrambled(keys, _CHOICE)
        is_in_time = history.as_of is not None or isinstance(fold.event, AsNextItem)
        ends = np.cumsum(np.bincount(history.users))
        cuts = np.unique(ends[np.searchsorted(ends, np.arange(0, len(history), _EVENTS_AT_ONCE))])
        kept = []
        for rows in np.split(grouping_order(history.users), cuts):  # each block has whole users
            users = history.users[rows]
            order = np.lexsort(
                (-rows if is_in_time else scrambled(choices[users], history.items[rows]), users)
            )
            places = np.arange(len(users)) - np.searchsorted(users, users)
            kept.append(rows[order[places < lengths[users]]])
        return history.take(np.sort(np.concatenate(kept)))


def _popular_sample(fold: Fold) -> Columns:
    """Two rows for each item: one weighs the users for whom it was a hit, and one the others."""
    popular = PopularList(fold.history, fold.event.horizon)
    if fold.newcomers is None:
        n_users, hits = len(fold.asked_users), fold.relevant.item_counts * fold.event.usual_ratio
    else:
        n_users, hits = (
            len(np.unique(fold.newcomers.users)),
            fold.newcomers.relevant(fold.threshold).item_counts,
        )
    hits = np.minimum(hits[popular.items], n_users)
    widths = samples.band_width_at(np.arange(1, len(hits) + 1))  # so that the top has the most say
    features = {name: np.tile(values, 2) for name, values in popular.features().items()}
    labels = {
        "hit": np.repeat([True, False], len(hits)),
        "weight": np.r_[hits / widths, (n_users - hits) / widths],
    }
    return features | labels | {"count": np.r_[hits, np.zeros(len(hits))]}


def _fit_popular(parts: Sequence[Columns]) -> NetworkCalibrator | None:
    if not parts or (n_hits := int(sum(part["count"].sum() for part in parts))) < samples.FEWEST_HITS:
        return None
    sample = concatenate(parts)
    hit, weight, _ = (sample.pop(name) for name in ("hit", "weight", "count"))
    return NetworkCalibrator(n_hits).fit(sample, hit, weight)
