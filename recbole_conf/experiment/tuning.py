"""Choosing settings with Optuna, on one repeat's validation rows."""

from typing import Any

from recbole_conf.compat.config import Config
from recbole_conf.config.resolve import resolve
from recbole_conf.errors import UserError
from recbole_conf.evaluator.names import is_better_when_bigger
from recbole_conf.pipeline import deterministic, fit, load_split


def tune(values: dict[str, Any], search: dict[str, Any], trials: int) -> list[dict[str, Any]]:
    """Each trial's `settings` and validation `score`, the best first. A trial that fails has no score."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    split, sign = (
        load_split(Config(resolve([], values))),
        1 if is_better_when_bigger(values["valid_metric"].lower()) else -1,
    )
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=values["seed"]))
    tried: list[dict[str, Any]] = []
    cause = "there are no validation rows"
    for _ in range(trials):
        trial = study.ask()
        chosen, score = {key: _suggest(trial, key, space) for key, space in search.items()}, None
        try:
            settings = resolve([], values, chosen)
            with deterministic(values["reproducibility"]):
                score = fit(settings, Config(settings), split)[0].valid_score()
        except UserError as error:
            cause = str(error)
        study.tell(trial, -float("inf") if score is None else sign * score)
        tried.append({"settings": chosen, "score": score})
    if not (scored := [trial for trial in tried if trial["score"] is not None]):
        raise UserError(f"Every trial failed: {cause}")
    return sorted(scored, key=lambda trial: -sign * trial["score"]) + [t for t in tried if t["score"] is None]


def _suggest(trial: Any, key: str, space: Any) -> Any:
    if isinstance(space, list):
        return space[trial.suggest_categorical(key, range(len(space)))]
    is_whole = isinstance(space["low"], int) and isinstance(space["high"], int)
    return (trial.suggest_int if is_whole else trial.suggest_float)(key, **space)
