"""What a model can do. The registry states it, but for the two methods that a user's own model may add."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from torch import Tensor


@runtime_checkable
class GivesSigma(Protocol):
    def score_sigma(self, users: Tensor, items: Tensor) -> Tensor | None: ...


@runtime_checkable
class GivesConfidence(Protocol):
    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Abilities:
    """Attributes:
    predicts_ratings: It is a `RatingModel`.
    needs_graph: It reads a knowledge graph.
    gives_sigma: It has `score_sigma(users, items)`.
    gives_confidence: It has `raw_confidence(users, items, scores)`.
    compresses: It has `uncompressed_confidence(users, items, scores)`.
    scores_agree: `predict` and `full_sort_predict` give the same scores, in new tensors.
    is_fitted_when_built: Its constructor does all the work, as EASE's does.
    is_backbone: ConfGNNRec can wrap it.
    draws_to_score: Scoring may use the process's random generators.
    scores_histories: It scores a history as it is, whoever's that is.
    folds_in: `fold_in_scorer` can score a history with it, by fitting a user to the fixed items. A sequential
        model is given the history without its user's id. Either way, histories have calibrators of their own.
    is_sequential: It reads a history in its order, to predict the next item.
    has_members: It is a stack of other models.
    """

    predicts_ratings: bool = False
    needs_graph: bool = False
    gives_sigma: bool = False
    gives_confidence: bool = False
    compresses: bool = False
    scores_agree: bool = False
    is_fitted_when_built: bool = False
    is_backbone: bool = False
    draws_to_score: bool = False
    scores_histories: bool = False
    folds_in: bool = False
    is_sequential: bool = False
    has_members: bool = False

    @property
    def takes_histories(self) -> bool:
        return self.scores_histories or self.folds_in

    def with_methods_of(self, model: object) -> Abilities:
        return replace(
            self,
            gives_sigma=isinstance(model, GivesSigma),
            gives_confidence=isinstance(model, GivesConfidence),
        )
