"""The model and the calibration that go with more events."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recbole_conf.assembly import build_recommender, is_folded_in, takes_histories
from recbole_conf.backend.dataset import Dataset
from recbole_conf.backend.growing import grown
from recbole_conf.backend.loading import served_event
from recbole_conf.calibration.same_level import odds_factor_between
from recbole_conf.core.errors import UserError
from recbole_conf.core.own_code import as_source, is_source
from recbole_conf.evaluation.calibrate import Calibration
from recbole_conf.evaluation.samples import promise_depth
from recbole_conf.fitting.stack_training import training_of
from recbole_conf.fitting.training import deterministic
from recbole_conf.registry.models import GIVEN
from recbole_conf.serving.asked import Asked
from recbole_conf.serving.fitted import Fitted, SetAside
from recbole_conf.serving.promise import validation_lists
from recbole_conf.serving.recommend import ListRules, lists_of
from recbole_conf.updating.more_events import MoreEvents

logger = logging.getLogger(__name__)

_USERS_OF_THE_LEVEL = 2000


def moved_on(fitted: Fitted, more: MoreEvents) -> Fitted:
    """The same model, which from now on scores every user by their history if it can."""
    if not takes_histories(fitted.setup):
        logger.warning(
            "%s knows users by their ids. It learns nothing from the new events, and new users get the popular "
            "list, until an update with --refit.",
            fitted.spec.name,
        )
    elif is_folded_in(fitted.setup) and not fitted.is_ahead_of_model:
        of_histories = fitted.history_calibration
        fitted = replace(
            fitted,
            recommender=fitted.recommender_for("usual"),
            past_lists=None if fitted.past_lists is None else of_histories.past_lists,
            history_calibration=replace(of_histories, usual=None, past_lists=[]),
            set_aside=SetAside(Calibration.of(fitted.recommender), fitted.past_lists or []),
        )
    return _serving(fitted, more, fitted.model, fitted.dataset, is_ahead_of_model=True)


def require_refittable(fitted: Fitted, pair_loss: type | str | None) -> None:
    """No class is imported that only the folder names."""
    if fitted.spec is GIVEN:
        raise UserError("This run holds scores that were made elsewhere, so there is no model to refit.")
    stored = fitted.settings.flat().get("pair_loss")
    if is_source(stored) and as_source(pair_loss) != stored:
        raise UserError(f"This run was trained with your own loss. Name it again: --pair_loss={stored}.")
    if any(is_source(member.get("pair_loss")) for member in fitted.settings.flat().get("members") or ()):
        raise UserError("A member of this run names a class as its loss, which a stack cannot have.")


def refitted(fitted: Fitted, more: MoreEvents, record: Mapping[str, Any]) -> Fitted:
    """A model of all the events, which starts from the old one's weights and trains for as many epochs."""
    history, before = more.split.history, fitted
    dataset = grown(fitted.dataset, more.names, history.take(history.one_for_each_pair("last")))
    if fitted.recommender.ratings:
        dataset = dataset.configured(dataset.config.replace(fixed_scale=fitted.model.scale))
    with deterministic(fitted.settings.run.reproducibility):
        training = training_of(fitted.setup, dataset, history)
        training.start_from(fitted.model)
        training.fit_like(record)
    if aside := fitted.set_aside:
        of_histories = replace(
            fitted.history_calibration,
            usual=Calibration.of(fitted.recommender),
            past_lists=fitted.past_lists or [],
        )
        fitted = replace(
            fitted,
            recommender=aside.calibration.applied_to(fitted.recommender),
            past_lists=None if fitted.past_lists is None else aside.past_lists,
            history_calibration=of_histories,
            set_aside=None,
            lists_before_refit=None,
        )
    after = _serving(fitted, more, training.model, training.dataset, is_ahead_of_model=False)
    if after.recommender.event.horizon or not after.recommender.calibrators:
        return after
    # Only a forecast's calibrator was made for the scores of another fit. Any other is kept at its level.
    users = np.random.default_rng(0).permutation(before.names.users.ids[1:])[:_USERS_OF_THE_LEVEL]
    before = moved_on(before, more) if takes_histories(before.setup) else before
    factor = fitted.split.odds_factor * odds_factor_between(*(_stated(one, users) for one in (after, before)))
    fitted = replace(fitted, split=replace(fitted.split, odds_factor=factor))
    return _serving(fitted, more, training.model, training.dataset, is_ahead_of_model=False)


def _stated(fitted: Fitted, users: np.ndarray) -> np.ndarray:
    confidence = lists_of(fitted, Asked.by_id(fitted, users), ListRules(10))["confidence"]
    return confidence[~np.isnan(confidence)]


def _serving(
    fitted: Fitted, more: MoreEvents, model: Any, dataset: Dataset, is_ahead_of_model: bool
) -> Fitted:
    split, kept_lists = replace(more.split, odds_factor=fitted.split.odds_factor), fitted.lists_before_refit
    if fitted.past_lists is None and fitted.recommender.calibrators and len(fitted.spare_users):
        (kept_lists,) = validation_lists(
            fitted, promise_depth(fitted.settings.evaluation.topk), are_kept=True
        )
    event = served_event(split, more.names, fitted.settings, is_later=fitted.past_lists is not None)
    bare = build_recommender(
        fitted.setup, model, dataset, split.learned, event, of_histories=is_ahead_of_model
    )
    return replace(
        fitted,
        dataset=dataset,
        split=split,
        model=model,
        recommender=Calibration.of(fitted.recommender).applied_to(bare),
        spare_users=np.zeros(0, np.int64),
        lists_before_refit=kept_lists,
        grown_names=more.names if is_ahead_of_model else None,
    )
