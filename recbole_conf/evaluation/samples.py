"""What calibrators learn from: labelled pairs of a fold, as plain arrays.

Every choice here follows from the users' ids, so neither the rows' order nor the blocks' size can move it.
"""

from dataclasses import dataclass

import numpy as np
import torch

from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.core.chance import scrambled, uniform
from recbole_conf.distributions import Distribution, Gaussian, Masses, RatingScale
from recbole_conf.evaluation.rating_metrics import as_pairs
from recbole_conf.evaluation.row_threads import by_rows
from recbole_conf.recommender.calibrated import Assessment, CalibratedRecommender
from recbole_conf.recommender.rating_predictor import RatingPredictor
from recbole_conf.splitting.folds import Fold

FEWEST_HITS = 20  # from which anything is said of the popular list
_SPARE_SHARE, _MOST_SPARE = 0.3, 10_000
_MOST_USERS, _MOST_OF_A_KIND_IN_A_WINDOW = 12_000, 3000
_DEEP_SHARE, _FEW_USERS = 0.2, 800
_SPARING, _USERS, _PLACES, _THINNING = range(4)  # salts


def is_spare(fold: Fold) -> np.ndarray:
    """For each user, whether calibrators leave them out, so that a promise can be tested on them."""
    return uniform(fold.user_keys, _SPARING) < _SPARE_SHARE


def spare_users(fold: Fold) -> np.ndarray:
    """Those on whom a promise is tested."""
    users = fold.asked_users if fold.asks_everyone else np.flatnonzero(fold.outcomes.pairs.counts)
    return _some(users[is_spare(fold)[users]], _MOST_SPARE, fold.user_keys)


@dataclass(frozen=True)
class UserSample:
    """The users from whom calibrators learn.

    Attributes:
        weights: For every user of the fold, how many users they stand for; likewise their `keys`.
        deep_share: The share of misses that are taken far down a list.
    """

    users: np.ndarray
    weights: np.ndarray
    keys: np.ndarray
    deep_share: float

    @classmethod
    def of(cls, fold: Fold, spares: bool, seed: int = 0) -> "UserSample":
        """Most users of a window do not come back, so users with and without a hit are sampled apart."""
        users, keys = fold.asked_users, scrambled(fold.user_keys, seed)
        users = users[~is_spare(fold)[users]] if spares else users
        most, weights = (
            _MOST_OF_A_KIND_IN_A_WINDOW if fold.asks_everyone else _MOST_USERS,
            np.zeros(len(keys)),
        )
        if fold.most_sampled:
            most = fold.most_sampled // (
                4 if fold.asks_everyone else 1
            )  # two kinds, in each of several windows
        has_hit = fold.relevant.counts[users] > 0
        for kind in (users[has_hit], users[~has_hit]) if fold.asks_everyone else (users,):
            chosen = _some(kind, most, keys)
            weights[chosen] = len(kind) / max(len(chosen), 1) if fold.asks_everyone else 1
        users = np.flatnonzero(weights)
        # Deep misses say little each, so only a share is taken; but all where few users would make that noisy.
        deep_share = (
            _DEEP_SHARE if fold.asks_everyone else np.clip(_FEW_USERS / max(len(users), 1), _DEEP_SHARE, 1)
        )
        return cls(users, weights, keys, deep_share)


def hit_sample(recommender: CalibratedRecommender, fold: Fold, spares: bool, seed: int = 0) -> Columns:
    """Features with `hit` and `weight`. If `spares`, the spare users are left out."""
    chosen = UserSample.of(fold, spares, seed)
    blocks = (fold.history.queries(chosen.users[block]) for block in recommender.blocks(len(chosen.users)))
    sample = concatenate([labelled_pairs(recommender.assess(queries), fold, chosen) for queries in blocks])
    del sample["row"]
    return sample


def _some(users: np.ndarray, most: int, keys: np.ndarray) -> np.ndarray:
    return np.sort(users[np.argsort(scrambled(keys[users], _USERS))[:most]])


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
    is_miss = ~(fold.outcomes.had if fold.event.hides_outcomes else fold.relevant).contains(users, items)
    if fold.withheld is not None or fold.event.allows_repeats:  # a history alone is struck out already
        is_miss &= ~fold.hidden.contains(users, items)
    return is_miss


def labelled_pairs(assessment: Assessment, fold: Fold, chosen: UserSample) -> Columns:
    """All hits of the assessed users, and at most one miss from each band of ranks; each with its query's `row`."""
    users = assessment.queries.users
    keys = chosen.keys[users]
    scores = assessment.hit_features.open_scores.cpu().numpy()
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
    labels = {"hit": by_row >= len(rows)}
    rows, items = np.r_[rows, hit_rows][by_row], np.r_[items, order[hit_rows, hit_places]][by_row]
    return (
        assessment.features(rows, items, scores[rows, items])
        | labels
        | {"weight": weights[by_row] * chosen.weights[users[rows]], "row": rows}
    )


def promise_depth(topk: list[int]) -> int:
    """The longest lists for which a promise can be tested on kept ones."""
    return max(20, *topk)


def kept_depth(topk: list[int]) -> int:
    """Those are longer, so that items can be left out of them."""
    return promise_depth(topk) + 30


def list_sample(recommender: CalibratedRecommender, fold: Fold, depth: int) -> Columns:
    """The features of the spare users' lists, with each place's `row`, `rank` and `hit`."""
    users, found = spare_users(fold), []
    for block in recommender.blocks(len(users)):
        assessment = recommender.assess(fold.history.queries(users[block]))
        assessment.listable = assessment.hit_features.open_scores.clone()
        assessment.leave_out(fold.hidden.places(users[block]))
        top = assessment.top(depth)
        labels = {
            "hit": fold.relevant.contains(users[block][top["row"]], top["item"]),
            "rank": top["rank"],
            "item": top["item"],
        }
        found.append(
            assessment.features(top["row"], top["item"], top["score"])
            | labels
            | {"row": top["row"] + block.start}
        )
    return concatenate(found)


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
