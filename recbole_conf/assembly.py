"""Making a model from its row of the registry, and a recommender from the model."""

import logging
import traceback
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from recbole.utils import InputType

from recbole_conf.backend import global_state
from recbole_conf.backend.dataset import Dataset
from recbole_conf.calibration.hit_features import ItemFeatures
from recbole_conf.calibration.rating_features import RatingFeatures
from recbole_conf.configure import Setup, unknown_setting
from recbole_conf.core.errors import UserError, misspelt
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Event, Scorer
from recbole_conf.io.machine import gigabytes, usable_memory
from recbole_conf.model.drawing_scorer import DrawingScorer
from recbole_conf.model.fold_in.scorers import fold_in_scorer
from recbole_conf.model.given_scores import GivenScorer, GivenScores
from recbole_conf.model.history.history_model import HistoryModel, HistoryScorer
from recbole_conf.model.history.simple_rivals import RecentPop
from recbole_conf.model.scorer import ModelScorer
from recbole_conf.model.sequential.fields import with_list_fields
from recbole_conf.model.sequential.sequence_scorer import DrawingSequenceScorer, SequenceScorer
from recbole_conf.model.stack.stack_scorer import StackScorer
from recbole_conf.model.widened import WidenedScorer
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.recommender.rating_predictor import RatingPredictor
from recbole_conf.registry.lookup import find
from recbole_conf.registry.memory import Workload
from recbole_conf.registry.models import GIVEN, MODELS
from recbole_conf.registry.spec import ModelSpec
from recbole_conf.splitting.next_item import AsNextItem
from recbole_conf.stack_members import member_setups

_CANDIDATES_AT_ONCE = 50_000  # of a stack, each with all its features
_warn_once = cache(logging.getLogger(__name__).warning)  # a run may build its model many times


def build_model(setup: Setup, dataset: Dataset, history: Events) -> Any:
    """An untrained model for `dataset`, which holds the events `history`. One that cannot fit is refused."""
    settings, config = setup.settings, dataset.config
    if setup.spec is GIVEN and not setup.scores:
        raise UserError(
            f"{GIVEN.name} holds scores that were made elsewhere. Give them to `recbole-conf calibrate`."
        )
    require_memory(setup, history)
    global_state.seed_all(settings.run.seed, settings.run.reproducibility)
    if setup.spec.abilities.is_sequential:
        dataset = with_list_fields(dataset)
    try:
        model = setup.spec.load()(config, dataset).to(config["device"])
    except AssertionError as error:  # how stock models check their settings
        check = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise UserError(f"{settings.model} refuses its settings: {check}") from error
    except ValueError as error:  # as RecBole's attention layers do
        if isinstance(error, UserError) or "attention heads" not in str(error):
            raise
        raise UserError(f"{settings.model} refuses its settings: {error}") from error
    valid = [*config.keys_read, *(settings.flat().keys() - setup.undeclared)]
    for key in sorted(setup.undeclared - config.keys_read):
        if key not in setup.from_files or misspelt(key, valid):
            raise unknown_setting(key, valid)
        _warn_once(f"{settings.model} is built without reading {key}, so it may have no effect.")
    if setup.scores:
        model.hold(setup.scores(dataset.vocabularies, history))
    return model


def build_recommender(
    setup: Setup, model: Any, dataset: Dataset, history: Events, event: Event, of_histories: bool = False
) -> CalibratedRecommender:
    """The model with its weights as they are now, and no calibrator yet.

    Args:
        history: It may have more users and items than `dataset`.
        of_histories: Score users by their histories, if the model can, and not as those that it was trained on.
    """
    evaluation, ratings = setup.settings.evaluation, None
    items = ItemFeatures.of(history, event, by_shares=isinstance(event, AsNextItem))
    of_histories = of_histories and takes_histories(setup)
    at_once = evaluation.eval_batch_size
    scorer: Any
    if setup.spec.abilities.has_members:
        members = [
            _scorer(member, own_model, rows, history, of_histories, is_member=True)
            for (member, rows), own_model in zip(
                members_with_rows(setup, dataset), model.members, strict=True
            )
        ]
        scorer = StackScorer(members, items, event, setup.settings.flat()["candidates"])
        at_once = min(at_once, _CANDIDATES_AT_ONCE // scorer.size * items.n_items)
    else:
        scorer = _scorer(setup, model, dataset, history, of_histories)
    if setup.spec.abilities.predicts_ratings:
        features = RatingFeatures(history, model.scale, model.marginal.cpu().numpy())
        ratings = RatingPredictor(
            scorer.distribution, model.own_confidence, features, model.delta, evaluation.interval_level
        )
    return CalibratedRecommender(scorer, event, items, at_once, ratings)


def _scorer(
    setup: Setup, model: Any, dataset: Dataset, history: Events, of_histories: bool, is_member: bool = False
) -> Scorer:
    known = dataset.user_num, dataset.item_num
    if history.shape != known and not isinstance(model, RecentPop):  # which only counts, and so needs no fit
        narrowed = replace(history.take((history.users < known[0]) & (history.items < known[1])), shape=known)
        inner = _scorer(setup, model, dataset, narrowed, of_histories)
        return WidenedScorer(inner, known, history.shape[1], fills_in=is_member)
    if isinstance(model, GivenScores):
        return GivenScorer(model)
    if isinstance(model, HistoryModel):
        return HistoryScorer(model, history)
    abilities = setup.spec.abilities
    if setup.spec.origin == "user":
        abilities = abilities.with_methods_of(model)
    if abilities.is_sequential:
        kind = DrawingSequenceScorer if abilities.draws_to_score else SequenceScorer
        return kind(model, abilities, dataset, forgets_users=of_histories)
    if of_histories:
        return fold_in_scorer(model, dataset, history)
    return (DrawingScorer if abilities.draws_to_score else ModelScorer)(model, abilities, dataset)


def takes_histories(setup: Setup) -> bool:
    return all(spec.abilities.takes_histories for spec in _scoring_specs(setup))


def is_folded_in(setup: Setup) -> bool:
    """Whether a user who is given by a history is scored otherwise than one whom the model knows."""
    return any(spec.abilities.folds_in for spec in _scoring_specs(setup))


def reads_sequences(setup: Setup) -> bool:
    return any(spec.abilities.is_sequential for spec in _scoring_specs(setup))


def require_histories(setup: Setup) -> None:
    if unable := [spec.name for spec in _scoring_specs(setup) if not spec.abilities.takes_histories]:
        able = ", ".join(name for name, spec in MODELS.items() if spec.abilities.takes_histories)
        raise UserError(f"{unable[0]} cannot score a history. These can, and a Stack of them: {able}.")


def _scoring_specs(setup: Setup) -> list[ModelSpec]:
    if not setup.spec.abilities.has_members:
        return [setup.spec]
    return [
        find(member["model"], member.get("backbone")) for member in setup.settings.flat()["members"] or ()
    ]


def members_with_rows(setup: Setup, dataset: Dataset) -> Iterator[tuple[Setup, Dataset]]:
    """Each member of a stack, with the rows that it learns from."""
    for member in member_setups(setup):
        yield member, training_rows(member, dataset.configured(member.config()))


def training_rows(setup: Setup, dataset: Dataset) -> Dataset:
    """The rows and columns that the model may learn from."""
    evaluation = setup.settings.evaluation
    if evaluation.eval_args.mode.is_labeled and evaluation.lowest_hit is not None:
        dataset = dataset.labelled(evaluation.lowest_hit)
    return dataset.for_model(_learns_from_dislikes(setup, dataset))


def _learns_from_dislikes(setup: Setup, dataset: Dataset) -> bool:
    """Whether the model reads a row's rating or label. Any other takes every row for a like."""
    reads_labels = (
        setup.settings.training.train_neg_sample_args is None and dataset.label_field in dataset.inter_feat
    )
    is_pointwise = (
        dataset.config["MODEL_INPUT_TYPE"] == InputType.POINTWISE
        and not setup.spec.abilities.is_fitted_when_built
    )
    return (
        setup.spec.abilities.predicts_ratings
        or dataset.config["pair_loss"] == "ranknet"
        or (reads_labels and is_pointwise)
    )


def require_memory(setup: Setup, history: Events) -> None:
    (users, items), longest = history.shape, int(history.pairs.counts.max())
    needed = sum(
        one.spec.memory(Workload(users, items, longest, one.settings.flat()))
        for one in (setup, *member_setups(setup))
    )
    if needed > (usable := usable_memory()):
        raise UserError(
            f"{setup.spec.name} would need about {gigabytes(needed)} for {users - 1:,} users and {items - 1:,} "
            f"items, and this process may use {gigabytes(usable)}. Use UAMF or MF with a modest embedding_size, "
            "or keep fewer items with item_inter_num_interval."
        )
