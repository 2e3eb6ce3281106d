"""What a stack's networks learn from, and the samples for its calibrators that follow from that.

The calibrators get each user's scores from the network that did not see that user.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.calibrated import Assessment, CalibratedScorer
from recbole_conf.calibration.classic import LOG_ODDS, RAW_SCORE
from recbole_conf.calibration.samples import Reranker, Sample, are_misses, band_width_at, draw, labelled_pairs
from recbole_conf.data.arrays import Columns, State, concatenate, rows_where, uniform
from recbole_conf.model.stack.combiner import PARTS, Combiner
from recbole_conf.model.stack.leaning import Leaning, ranks_of
from recbole_conf.model.stack.shortlist import Shortlist, StackScores, last_log_odds, member_ranks
from recbole_conf.task.folds import Fold, UserSample

_PARTING, _THINNING, _ABSENCE = 10, 11, 100  # salts
_FEWEST_ABSENT = 1000
_KEPT = "kept/"  # marks a sample's columns [users, slots] that calibrators read as they are


@dataclass(frozen=True)
class StackReranker(Reranker):
    """Attributes:
    n_members: Of the stack.
    combiner: Without one, the members' votes order the candidates.
    leaning: How far the networks' order gives way to that of the best member.
    parts: If given, each user is scored only by the network that did not learn from their part.
    """

    learns = True

    n_members: int
    combiner: Combiner | None = None
    leaning: Leaning = field(default_factory=Leaning)
    parts: np.ndarray | None = None

    def log_odds(self, shortlist: Shortlist, users: np.ndarray) -> Tensor:
        if self.combiner is None:
            return shortlist.of_pairs[..., 0]
        parts = None if self.parts is None else self.parts[users]
        log_odds = self.combiner.log_odds(shortlist.of_pairs, shortlist.of_users, parts).numpy()
        ranks = member_ranks(shortlist.of_pairs.numpy(), self.n_members)
        return torch.from_numpy(self.leaning.applied(log_odds, ranks, (shortlist.items > 0).numpy()))

    def sample(self, scorer: CalibratedScorer, fold: Fold, chosen: UserSample) -> Sample:
        """`candidates` has a row for each chosen user, and `others` one for some of their other items."""
        if not len(chosen.users):
            return {}
        parts, candidates, others = _parts_of(fold, chosen.leaves_spare_users), [], []
        for first_row, assessment in scorer.assessments(fold.history, chosen.users):
            users = assessment.queries.users
            of_users = {
                "part": parts[users],
                "weight": chosen.weights[users],
                "key": chosen.keys[users].view(np.int64),
            }
            candidates.append(found := _candidates(assessment, fold) | of_users)

            pairs = labelled_pairs(assessment, fold, chosen)
            rows, votes = pairs.pop("row"), torch.from_numpy(found["of_pairs"][..., 0])
            below = (
                pairs[RAW_SCORE] - last_log_odds(votes, torch.from_numpy(found["is_filled"])).numpy()[rows]
            )
            pairs |= {"row": rows + first_row, "below": below}
            others.append({name: values[below < 0] for name, values in pairs.items()})
        return {"candidates": concatenate(candidates), "others": concatenate(others)}

    def spare_sample(self, scorer: CalibratedScorer, fold: Fold, depth: int) -> Columns:
        assessments = scorer.assessments(fold.history, fold.spare_users)
        return concatenate([_candidates(assessment, fold) for _, assessment in assessments])

    def fitted(self, samples: Sequence[Sample], seed: int) -> StackReranker:
        windows = [sample["candidates"] for sample in samples if sample]
        if len(windows) > 1:
            windows = _with_fewer_absent(windows)
        slots = max(window["hit"].shape[1] for window in windows)
        rows = concatenate([_with_slots(window, slots) for window in windows])
        rows["window"] = np.repeat(np.arange(len(windows)), [len(window["hit"]) for window in windows])
        alone = StackReranker(self.n_members, Combiner.fit(rows, seed))
        seekers = rows_where(rows, rows["hit"].sum(axis=1) > 0)
        ranks = member_ranks(seekers["of_pairs"], self.n_members)
        return replace(alone, leaning=Leaning.fit(alone._ranked(seekers)[0], ranks, seekers, seed))

    def hits_in(self, sample: Sample) -> Columns:
        candidates, others = sample["candidates"], dict(sample["others"])
        log_odds, ranks = self._ranked(candidates)
        widths = band_width_at(ranks)
        chance = uniform(candidates["key"].view(np.uint64)[:, None] + ranks.astype(np.uint64), _THINNING)
        is_taken = candidates["counts"] & (candidates["hit"] | (chance < 1 / widths))
        weights = candidates["weight"][:, None] / np.where(candidates["hit"], widths, 1)
        labels = {
            "weight": weights,
            "rank": ranks,
            "draw": draw(candidates["key"].view(np.uint64)[:, None], ranks),
        }
        of_candidates = _features(candidates, log_odds, ranks, is_taken)
        of_candidates |= {name: values[is_taken] for name, values in labels.items()}

        last = last_log_odds(torch.from_numpy(log_odds), torch.from_numpy(candidates["is_filled"])).numpy()
        others[RAW_SCORE] = others[LOG_ODDS] = last[others.pop("row")] + others.pop("below")
        return concatenate([of_candidates, others])

    def lists_in(self, spare_sample: Columns, depth: int) -> Columns:
        log_odds, ranks = self._ranked(spare_sample)
        places = ranks_of(log_odds, spare_sample["counts"])
        is_listed = spare_sample["counts"] & (places <= depth)
        return _features(spare_sample, log_odds, ranks, is_listed) | {"rank": places[is_listed]}

    def cross_fitted(self, fold: Fold, leaves_spare_users: bool) -> StackReranker:
        return replace(self, parts=_parts_of(fold, leaves_spare_users))

    def state(self) -> dict[str, object] | None:
        if self.combiner is None:
            return None
        return {"combiner": dict(self.combiner.state_dict()), "leaning": list(self.leaning)}

    def restored(self, state: State) -> StackReranker:
        return StackReranker(self.n_members, Combiner.restore(state["combiner"]), Leaning(*state["leaning"]))

    def _ranked(self, candidates: Columns) -> tuple[np.ndarray, np.ndarray]:
        assert self.combiner is not None
        of_pairs, of_users = (torch.from_numpy(candidates[name]) for name in ("of_pairs", "of_users"))
        log_odds = self.combiner.log_odds(of_pairs, of_users, candidates.get("part")).numpy()
        ranks = member_ranks(candidates["of_pairs"], self.n_members)
        log_odds = self.leaning.applied(log_odds, ranks, candidates["is_filled"])
        return log_odds, ranks_of(log_odds, candidates["is_filled"])


def _parts_of(fold: Fold, leaves_spare_users: bool) -> np.ndarray:
    """Each user's part; -1 for a spare one, whom no network sees."""
    parts = (uniform(fold.user_keys, _PARTING) * PARTS).astype(np.int64)
    return np.where(leaves_spare_users & fold.is_spare, -1, parts)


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
        "counts": (is_hit | are_misses(fold, *pairs)) & (pairs[1] > 0),
        "user": pairs[0].astype(np.int32),
        "item": pairs[1].astype(np.int32),
    }
    slots |= {_KEPT + name: values.astype(np.float32) for name, values in features.items()}
    return {name: values.reshape(items.shape) for name, values in slots.items()} | {
        "of_pairs": shortlist.of_pairs.numpy(),
        "of_users": shortlist.of_users.numpy(),
        "is_filled": items > 0,
    }


def _with_fewer_absent(windows: Sequence[Columns]) -> list[Columns]:
    """Most users of a window have no hit, and teach little. About as many of them are kept as have one."""
    has_hit = [window["hit"].sum(axis=1) > 0 for window in windows]
    n_users, n_with_hit = sum(map(len, has_hit)), sum(int(one.sum()) for one in has_hit)
    share = min(max(n_with_hit, _FEWEST_ABSENT) / max(n_users - n_with_hit, 1), 1)
    found = []
    for number, (window, is_kept) in enumerate(zip(windows, has_hit, strict=True)):
        chance = np.where(is_kept, 1, share)
        draws = uniform(window["key"].view(np.uint64), _ABSENCE + number)
        found.append(rows_where(window | {"weight": window["weight"] / chance}, draws < chance))
    return found


def _with_slots(candidates: Columns, slots: int) -> Columns:
    """What the networks learn from. A small catalogue that grows leaves the earlier windows fewer slots."""
    of_slots = "hit", "counts", "is_filled"
    found = {name: candidates[name] for name in ("of_pairs", "of_users", "weight", "part", *of_slots)}
    if lacking := slots - found["hit"].shape[1]:
        more = (0, 0), (0, lacking)
        found |= {name: np.pad(found[name], more) for name in of_slots}
        found["of_pairs"] = np.pad(found["of_pairs"], (*more, (0, 0)), "edge")
    return found


def _features(candidates: Columns, log_odds: np.ndarray, ranks: np.ndarray, chosen: np.ndarray) -> Columns:
    kept = {name.removeprefix(_KEPT): values for name, values in candidates.items() if name.startswith(_KEPT)}
    slots = kept | {
        "log_rank": np.log(ranks),
        LOG_ODDS: log_odds,
        RAW_SCORE: log_odds,
        **{name: candidates[name] for name in ("hit", "user", "item")},
    }
    return {name: values[chosen] for name, values in slots.items()}
