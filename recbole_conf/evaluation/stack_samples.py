"""What a stack's networks learn from, and the samples for its calibrators that follow from that.

A window's members are gone by the time that the networks are fitted, so a sample keeps all that is needed to score
its users again. The calibrators get each user's scores from the network that did not see that user.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from recbole_conf.calibration.classic import RAW_SCORE
from recbole_conf.calibration.combiner import PARTS, Combiner
from recbole_conf.calibration.hit_features import LOG_ODDS
from recbole_conf.core.arrays import Columns, concatenate
from recbole_conf.core.chance import uniform
from recbole_conf.evaluation import samples
from recbole_conf.model.stack.stack_scorer import StackScorer, StackScores, last_log_odds
from recbole_conf.recommender.calibrated import Assessment, CalibratedRecommender
from recbole_conf.splitting.folds import Fold

_PARTING, _THINNING = 10, 11  # salts
_KEPT = "kept/"  # marks a sample's columns [users, slots] that calibrators read as they are


def parts_of(fold: Fold, spares: bool) -> np.ndarray:
    """Each user's part; -1 for a spare one, whom no network sees."""
    parts = (uniform(fold.user_keys, _PARTING) * PARTS).astype(np.int64)
    return np.where(spares & samples.is_spare(fold), -1, parts)


def unflattered(recommender: CalibratedRecommender, fold: Fold, spares: bool) -> CalibratedRecommender:
    """For measuring on a fold that a stack's networks learned from. Any other recommender stays as it is."""
    if not isinstance(recommender.scorer, StackScorer):
        return recommender
    return replace(recommender, scorer=replace(recommender.scorer, parts=parts_of(fold, spares)))


def stack_sample(recommender: CalibratedRecommender, fold: Fold, spares: bool) -> dict[str, Columns]:
    """`candidates` has a row for each user of a sample, and `others` one for some of their other items."""
    chosen, parts, candidates, others = samples.UserSample.of(fold, spares), parts_of(fold, spares), [], []
    for block in recommender.blocks(len(chosen.users)):
        users = chosen.users[block]
        assessment = recommender.assess(fold.history.queries(users))
        of_users = {
            "part": parts[users],
            "weight": chosen.weights[users],
            "key": chosen.keys[users].view(np.int64),
        }
        candidates.append(found := _candidates(assessment, fold) | of_users)
        pairs = samples.labelled_pairs(assessment, fold, chosen)
        rows, votes = pairs.pop("row"), torch.from_numpy(found["of_pairs"][..., 0])
        below = pairs[RAW_SCORE] - last_log_odds(votes, torch.from_numpy(found["is_filled"])).numpy()[rows]
        pairs |= {"row": rows + block.start, "below": below}
        others.append({name: values[below < 0] for name, values in pairs.items()})
    return {"candidates": concatenate(candidates), "others": concatenate(others)}


def spare_sample(recommender: CalibratedRecommender, fold: Fold) -> Columns:
    """The candidates of the users on whom a promise is tested."""
    users = samples.spare_users(fold)
    assessments = (
        recommender.assess(fold.history.queries(users[block])) for block in recommender.blocks(len(users))
    )
    return concatenate([_candidates(assessment, fold) for assessment in assessments])


def _candidates(assessment: Assessment, fold: Fold) -> Columns:
    assert isinstance(assessment.scores, StackScores)
    shortlist = assessment.scores.shortlist
    items = shortlist.items.numpy()
    rows = np.repeat(np.arange(len(items)), items.shape[1])
    pairs = assessment.queries.users[rows], items.ravel()
    is_hit = fold.relevant.contains(*pairs)
    features = assessment.features(rows, items.ravel(), np.zeros(len(rows), np.float32))
    slots = {
        "hit": is_hit,
        "counts": (is_hit | samples.are_misses(fold, *pairs)) & (pairs[1] > 0),
        "item": pairs[1],
    }
    slots |= {_KEPT + name: values.astype(np.float32) for name, values in features.items()}
    return {name: values.reshape(items.shape) for name, values in slots.items()} | {
        "of_pairs": shortlist.of_pairs.numpy(),
        "of_users": shortlist.of_users.numpy(),
        "is_filled": items > 0,
    }


def fit_combiner(stack_samples: Sequence[Any], seed: int) -> Combiner:
    windows = [sample["candidates"] for sample in stack_samples]
    slots = max(window["hit"].shape[1] for window in windows)
    return Combiner.fit(concatenate([_with_slots(window, slots) for window in windows]), seed)


def _with_slots(candidates: Columns, slots: int) -> Columns:
    """What the networks learn from. A small catalogue that grows leaves the earlier windows fewer slots."""
    found = {name: candidates[name] for name in ("of_pairs", "of_users", "hit", "counts", "weight", "part")}
    if lacking := slots - found["hit"].shape[1]:
        more = (0, 0), (0, lacking)
        found |= {name: np.pad(found[name], more) for name in ("hit", "counts")}
        found["of_pairs"] = np.pad(found["of_pairs"], (*more, (0, 0)), "edge")
    return found


def as_hit_sample(sample: dict[str, Columns], combiner: Combiner) -> Columns:
    """What `samples.hit_sample` would have found, had the networks been there."""
    candidates, others = sample["candidates"], dict(sample["others"])
    log_odds, ranks = _ranked(candidates, combiner)
    widths = samples.band_width_at(ranks)
    chance = uniform(candidates["key"].view(np.uint64)[:, None] + ranks.astype(np.uint64), _THINNING)
    is_taken = candidates["counts"] & (candidates["hit"] | (chance < 1 / widths))
    weights = candidates["weight"][:, None] / np.where(candidates["hit"], widths, 1)
    of_candidates = _features(candidates, log_odds, ranks, is_taken) | {"weight": weights[is_taken]}

    last = last_log_odds(torch.from_numpy(log_odds), torch.from_numpy(candidates["is_filled"])).numpy()
    others[RAW_SCORE] = others[LOG_ODDS] = last[others.pop("row")] + others.pop("below")
    return concatenate([of_candidates, others])


def as_list_sample(candidates: Columns, combiner: Combiner, depth: int) -> Columns:
    """Likewise for `samples.list_sample`."""
    log_odds, ranks = _ranked(candidates, combiner)
    places = _ranks(np.where(candidates["counts"], log_odds, -np.inf))
    is_listed = candidates["counts"] & (places <= depth)
    labels = {
        "row": np.nonzero(is_listed)[0],
        "rank": places[is_listed],
        "item": candidates["item"][is_listed],
    }
    return _features(candidates, log_odds, ranks, is_listed) | labels


def _ranked(candidates: Columns, combiner: Combiner) -> tuple[np.ndarray, np.ndarray]:
    of_pairs, of_users = (torch.from_numpy(candidates[name]) for name in ("of_pairs", "of_users"))
    log_odds = combiner.log_odds(of_pairs, of_users, candidates.get("part")).numpy()
    return log_odds, _ranks(np.where(candidates["is_filled"], log_odds, -np.inf))


def _ranks(values: np.ndarray) -> np.ndarray:
    return 1 + np.argsort(np.argsort(-values, kind="stable"))


def _features(candidates: Columns, log_odds: np.ndarray, ranks: np.ndarray, chosen: np.ndarray) -> Columns:
    kept = {name.removeprefix(_KEPT): values for name, values in candidates.items() if name.startswith(_KEPT)}
    slots = kept | {
        "log_rank": np.log(ranks),
        LOG_ODDS: log_odds,
        RAW_SCORE: log_odds,
        "hit": candidates["hit"],
    }
    return {name: values[chosen] for name, values in slots.items()}
