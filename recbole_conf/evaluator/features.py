"""What the hit calibrator is told about a pair."""

import numpy as np
import torch
from torch import Tensor

from recbole_conf.calibration.hit import RATIO
from recbole_conf.data.pairs import PairSet
from recbole_conf.model.scorer import Scorer


def hide(scores: Tensor, users: np.ndarray, pairs: PairSet) -> Tensor:
    """Set the users' `pairs` to minus infinity in their rows of `scores`, in place."""
    rows, positions = pairs.of(users)
    flat = torch.as_tensor(rows * scores.shape[1] + pairs.items[positions], device=scores.device)
    scores.view(-1).index_fill_(0, flat, -torch.inf)
    return scores


class Ranks:
    """Where a score stands in its row of a matrix. Equal scores share their mean rank."""

    def __init__(self, scores: Tensor) -> None:
        # numpy's vectorised sort is many times faster than torch's on a CPU.
        self.ascending = torch.from_numpy(np.sort(scores.numpy())) if scores.is_cpu else scores.sort().values

    def of(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The rank, from 1, of each value. `rows` must be in ascending order."""
        counts = np.bincount(rows, minlength=len(self.ascending))
        places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        padded = np.zeros((len(counts), counts.max(initial=0)), values.dtype)
        padded[rows, places] = values
        queries = torch.as_tensor(padded).to(self.ascending)
        below, upto = (torch.searchsorted(self.ascending, queries, right=side) for side in (False, True))
        return self.ascending.shape[1] - ((below + upto).cpu().numpy()[rows, places] - 1) / 2


class Profile:
    """A block of users' scores over all items but their training items.

    Nothing else is hidden, at validation or at test, so a pair has the same features in both.
    """

    def __init__(self, scorer: Scorer, users: np.ndarray, scores: Tensor) -> None:
        self.scorer, self.users, self.train = scorer, users, scorer.split.train.pairs
        self.scores = hide(scores.clone(), users, self.train)
        self.ranks = Ranks(self.scores)
        top = self.ranks.ascending[:, -1:].nan_to_num(neginf=0.0)
        gaps = self.scores - top  # moments about the top score keep their precision whatever the offset
        log_total = gaps.exp().sum(dim=1).clamp(min=1).log()
        gaps.nan_to_num_(neginf=0.0)
        count = scorer.tensor(np.maximum(self.train.unseen_counts[users], 1))
        mean = gaps.sum(dim=1).double() / count
        variance = torch.linalg.vector_norm(gaps, dim=1).double().square() / count - mean.square()
        moments = torch.stack(
            [top[:, 0].double(), mean, variance.clamp(min=1e-24).sqrt(), log_total.double()]
        )
        self.top, self.mean, self.std, self.log_total = moments.cpu().numpy()

    def features(self, rows: np.ndarray, items: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        """The features of pairs, given by their users' rows in the block (ascending), items and scores."""
        users, gaps = self.users[rows], scores - self.top[rows]
        features = {
            "score": scores.astype(float),
            "z_score": np.arcsinh((gaps - self.mean[rows]) / self.std[rows]),
            "log_softmax": gaps - self.log_total[rows],
            "log_rank": np.log(np.maximum(self.ranks.of(rows, scores), 1)),
            "log_activity": np.log1p(self.train.counts[users]),
            "log_popularity": np.log1p(self.train.item_counts[items]),
            RATIO: self.scorer.split.held_out_ratios[users],
        }
        if (sigma := self.scorer.sigma(users, items)) is not None:
            features["log_sigma"] = np.log(np.maximum(sigma, 1e-12, dtype=float))
        return features


def concatenate(blocks: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
