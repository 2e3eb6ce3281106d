"""What calibrators learn from: labelled pairs of a fold, as plain arrays.

Every choice here follows from the users' ids, so neither the rows' order nor the blocks' size can move it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch

from recbole_conf.calibration.distributions import Distribution, Gaussian, Masses
from recbole_conf.calibration.rating_predictor import RatingPredictor, as_pairs
from recbole_conf.data.arrays import Columns, State, concatenate, scrambled, uniform
from recbole_conf.data.rating_scale import RatingScale

if TYPE_CHECKING:
    from recbole_conf.calibration.calibrated import Assessment, CalibratedScorer
    from recbole_conf.task.folds import Fold, UserSample

_PLACES, _THINNING, _DRAWING = 2, 3, 4  # salts

# A sample's columns that are no features. `draw` is a random number from 0 to 1.
LABELS = ("hit", "weight", "user", "item", "rank", "draw")

_VALUES_A_THREAD = 200_000  # with fewer, starting it costs more than it saves


Sample = dict[str, Columns]  # some tables, by name


class Reranker:
    """What a scorer itself learns from outcomes, and so how it is sampled. This one learns nothing.

    A window's model is gone by the time of learning, so a sample keeps all that is needed to score its users again.
    """

    learns: ClassVar[bool] = False

    def sample(self, scorer: CalibratedScorer, fold: Fold, chosen: UserSample) -> Sample:
        """From which it learns, and then the calibrators."""
        return {"hits": hit_sample(scorer, fold, chosen)} if len(chosen.users) else {}

    def spare_sample(self, scorer: CalibratedScorer, fold: Fold, depth: int) -> Columns:
        """From which the spare users' lists follow."""
        return list_sample(scorer, fold, depth)

    def fitted(self, samples: Sequence[Sample], seed: int) -> Reranker:
        return self

    def hits_in(self, sample: Sample) -> Columns:
        """What `hit_sample` would have found, had this been fitted then."""
        return sample["hits"]

    def lists_in(self, spare_sample: Columns, depth: int) -> Columns:
        """Likewise for `list_sample`."""
        return spare_sample

    def cross_fitted(self, fold: Fold, leaves_spare_users: bool) -> Reranker:
        """For measuring on a fold that it learned from: no user is scored by what has seen their outcomes."""
        return self

    def state(self) -> dict[str, object] | None:
        return None

    def restored(self, state: State) -> Reranker:
        return self


def hit_sample(scorer: CalibratedScorer, fold: Fold, chosen: UserSample) -> Columns:
    """Features with the `LABELS`."""
    assessments = (assessment for _, assessment in scorer.assessments(fold.history, chosen.users))
    sample = concatenate([labelled_pairs(assessment, fold, chosen) for assessment in assessments])
    del sample["row"]
    return sample


def list_sample(scorer: CalibratedScorer, fold: Fold, depth: int) -> Columns:
    """The features of the spare users' lists, with each place's `user`, `rank`, `item` and `hit`."""
    found = []
    for _, assessment in scorer.assessments(fold.history, fold.spare_users):
        users = assessment.queries.users
        assessment.listable = assessment.open_scores.clone()
        assessment.leave_out(fold.hidden.places(users))
        top = assessment.top(depth)
        rows, items = top["row"], top["item"]
        labels = {"hit": fold.relevant.contains(users[rows], items), "rank": top["rank"], "item": items}
        found.append(assessment.features(rows, items, top["score"]) | labels | {"user": users[rows]})
    return concatenate(found)


def _band_widths(n_items: int) -> np.ndarray:
    """Bands of ranks are one rank wide at the top, and widen with depth."""
    edges = [0]
    while edges[-1] < n_items:
        edges.append(min(edges[-1] + max(1, edges[-1] // 6), n_items))
    return np.diff(edges)


def band_width_at(ranks: np.ndarray) -> np.ndarray:
    widths = _band_widths(2 * int(ranks.max()))
    return np.repeat(widths, widths)[ranks - 1]


def are_misses(fold: Fold, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Of pairs that are open to their users. One that the tested lists leave out is neither a hit nor a miss."""
    is_miss = ~(fold.outcomes.had if fold.task.hides_outcomes else fold.relevant).contains(users, items)
    if fold.withheld is not None or fold.task.allows_repeats:  # a history alone is struck out already
        is_miss &= ~fold.hidden.contains(users, items)
    return is_miss


def labelled_pairs(assessment: Assessment, fold: Fold, chosen: UserSample) -> Columns:
    """All hits of the assessed users, and at most one miss from each band of ranks; each with its query's `row`."""
    users = assessment.queries.users
    keys = chosen.keys[users]
    scores = assessment.open_scores.cpu().numpy()
    order, widths = by_rows(np.argsort, scores)[:, ::-1], _band_widths(scores.shape[1])
    bands, starts = np.arange(len(widths)), np.cumsum(widths) - widths

    chance = np.clip(30 / (starts + 1), chosen.deep_share, 1)
    rows, band = np.nonzero(uniform(scrambled(keys, _THINNING)[:, None], bands) < chance)
    places = starts[band] + (uniform(scrambled(keys, _PLACES)[rows], band) * widths[band]).astype(int)
    items = order[rows, places]
    is_miss = np.isfinite(scores[rows, items]) & are_misses(fold, users[rows], items)
    rows, items, band = rows[is_miss], items[is_miss], band[is_miss]

    is_hit = np.zeros(scores.shape, bool)
    is_hit[fold.relevant.places(users)] = True
    is_hit &= np.isfinite(scores)  # a pair with no score is in no list
    hit_rows, hit_places = np.nonzero(np.take_along_axis(is_hit, order, axis=1))

    # A hit weighs 1 / its band's width. That keeps each band's hit rate true, and gives the top the most say.
    weights = np.r_[1 / chance[band], 1 / np.repeat(widths, widths)[hit_places]]
    by_row = np.argsort(np.r_[rows, hit_rows], kind="stable")
    labels = {"hit": by_row >= len(rows), "rank": 1 + np.r_[places[is_miss], hit_places][by_row]}
    rows, items = np.r_[rows, hit_rows][by_row], np.r_[items, order[hit_rows, hit_places]][by_row]
    return (
        assessment.features(rows, items, scores[rows, items])
        | labels
        | {"weight": weights[by_row] * chosen.weights[users[rows]], "row": rows}
        | {"user": users[rows], "item": items, "draw": draw(keys[rows], labels["rank"])}
    )


def draw(user_keys: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    return uniform(scrambled(user_keys, _DRAWING), ranks)


def promise_depth(topk: list[int]) -> int:
    """The longest lists for which a promise can be tested on kept ones."""
    return max(20, *topk)


def kept_depth(topk: list[int]) -> int:
    """Those are longer, so that items can be left out of them."""
    return promise_depth(topk) + 30


def rating_sample(predictor: RatingPredictor, fold: Fold) -> Columns:
    """Each rated outcome's `rating`, its `features`, and the model's `masses`, or its `mean` and `std`."""
    rated = fold.outcomes.rated
    pairs = as_pairs(fold.history, rated)
    raw = predictor.distribution(*pairs)
    own = {"masses": raw.masses} if isinstance(raw, Masses) else {"mean": raw.mean, "std": raw.std}
    sample = {"rating": np.asarray(rated.ratings, float), "features": predictor.features.of(raw, *pairs)}
    return sample | {name: values.numpy() for name, values in own.items()}


def distribution_in(sample: Columns, scale: RatingScale) -> Distribution:
    if "masses" in sample:
        return Masses(torch.from_numpy(sample["masses"]), scale)
    return Gaussian(torch.from_numpy(sample["mean"]), torch.from_numpy(sample["std"]), scale)


def by_rows(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """`function(matrix)` for one that treats each row apart, on as many threads as torch uses."""
    threads = min(torch.get_num_threads(), matrix.size // _VALUES_A_THREAD, len(matrix))
    if threads < 2:
        return function(matrix)
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(function, np.array_split(matrix, threads))))
