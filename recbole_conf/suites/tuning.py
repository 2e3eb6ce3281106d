"""Choosing settings with Optuna, on one repeat's validation rows."""

from collections.abc import Mapping
from itertools import product
from math import pi, prod
from typing import Any, TypedDict

from recbole_conf.config.errors import UserError
from recbole_conf.config.files import Values
from recbole_conf.config.global_state import deterministic
from recbole_conf.evaluator.keys import metric_of
from recbole_conf.runs.carry_out import try_out
from recbole_conf.runs.configure import resolve, with_members
from recbole_conf.runs.execute import prepare

_ASKS = 20  # for each trial, before a space counts as used up


class Trial(TypedDict):
    settings: Values
    score: float | None


def tune(values: Values, search: Values, trials: int) -> list[Trial]:
    """Each trial's `settings` and validation `score`, the best first.

    No settings are tried twice. A trial that fails has no score.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    (_, plan) = prepare(resolve([], values))
    sign = 1 if metric_of(values["valid_metric"]).greater_is_better else -1
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=values["seed"]))
    if (
        all(isinstance(space, list) for space in search.values())
        and (size := prod(map(len, search.values()))) <= trials
    ):
        trials = size
        for places in product(*(range(len(space)) for space in search.values())):
            study.enqueue_trial(dict(zip(search, places, strict=True)))

    tried: list[Trial] = []
    cause = "there are no validation rows"
    while len(tried) < trials and len(study.get_trials(deepcopy=False)) < _ASKS * trials:
        trial = study.ask()
        chosen = {key: _suggest(trial, key, space) for key, space in search.items()}
        if not (found := next((one for one in tried if one["settings"] == chosen), None)):
            tried.append(found := Trial(settings=chosen, score=None))
            try:
                with deterministic(values["reproducibility"]):
                    found["score"] = try_out(plan, with_members(resolve([], values, chosen), plan))
            except UserError as error:
                cause = str(error)
        study.tell(trial, -float("inf") if found["score"] is None else sign * found["score"])
    if not (scored := [one for one in tried if one["score"] is not None]):
        raise UserError(f"Every trial failed: {cause}")
    return sorted(scored, key=lambda one: -sign * (one["score"] or 0)) + [
        t for t in tried if t["score"] is None
    ]


def samples(space: Any) -> list[Any]:
    """Values that stand for all that `space` can give, so that they can be checked beforehand."""
    if isinstance(space, list):
        return space
    low, high = space["low"], space["high"]
    return [low, high] if _is_whole(space) else [low, high, low + (high - low) / pi]  # and a fraction


def _is_whole(space: Mapping[str, float]) -> bool:
    return isinstance(space["low"], int) and isinstance(space["high"], int)


def _suggest(trial: Any, key: str, space: Any) -> Any:
    if isinstance(space, list):
        return space[trial.suggest_categorical(key, range(len(space)))]
    return (trial.suggest_int if _is_whole(space) else trial.suggest_float)(key, **space)
