"""From a name, or a user's own class, to its row of the table."""

import re
from dataclasses import replace
from functools import cache

from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.files import recbole_folder
from recbole_conf.model.table.models import FAMILIES, GIVEN, MODELS, SEQUENTIAL_TYPES, confident
from recbole_conf.model.table.spec import ModelSpec, imported


@cache
def all_model_keys() -> frozenset[str]:
    return frozenset(key for spec in MODELS.values() for key in spec.defaults())


def find(model: object, backbone: object = None) -> ModelSpec:
    """The row for a name, whatever its case and hyphens, or for a user's own class."""
    if isinstance(model, type):
        return _for_class(model)
    if model == GIVEN.name:
        return GIVEN
    folded = re.sub(r"[-_\s]", "", str(model)).lower()
    for name, spec in MODELS.items():
        if name.lower() == folded:
            return _wrapping(backbone) if spec.backbone and backbone is not None else spec
    for path in recbole_folder().glob("model/*_recommender/[a-z]*.py"):
        if path.stem.replace("_", "") == folded:
            kind = path.parent.name.removesuffix("_recommender").replace("_", "-")
            raise UserError(
                f"{model} is one of RecBole's {kind} models, which are not supported. "
                "`recbole-conf models` lists those that are."
            )
    raise UserError(
        f"There is no model '{model}'.{suggest(folded, MODELS)} `recbole-conf models` lists them all."
    )


def _wrapping(name: object) -> ModelSpec:
    backbone = find(str(name))
    if not backbone.abilities.is_backbone:
        possible = sorted(spec.name for spec in MODELS.values() if spec.abilities.is_backbone)
        raise UserError(f"ConfGNNRec cannot wrap {backbone.name}. Its backbones are {', '.join(possible)}.")
    return confident(backbone)


def _for_class(model: type) -> ModelSpec:
    """It trains like the nearest registered class that it extends, and has the defaults of all of them."""
    rows = {base: row for base in model.__mro__ if (row := _row_of(base))}
    if not rows or not ("input_type" in dir(model) or next(iter(rows.values())).abilities.is_sequential):
        raise UserError(
            f"{model.__name__} must extend GeneralRecommender or KnowledgeRecommender and set input_type, "
            "or extend SequentialRecommender."
        )
    defaults: dict[str, object] = {}
    for base in reversed(model.__mro__):
        defaults |= (rows[base].defaults() if base in rows else {}) | vars(base).get("default_settings", {})
    nearest = next(iter(rows.values()))
    # What was known of that very class's code does not carry over to a subclass.
    spec = replace(nearest, setting_types={}, faster_trainer=None, requires=None)
    if is_sequential := nearest.abilities.is_sequential:
        spec = replace(spec, setting_types=SEQUENTIAL_TYPES).can(scores_histories=False)
    return replace(spec, name=model.__name__, source=model, origin="user", inherited=defaults).can(
        scores_agree=False,
        is_fitted_when_built=False,
        draws_to_score=True,
        # It may read the user's id, so histories, which it is given with none, are calibrated apart.
        folds_in=is_sequential and nearest.abilities.scores_histories,
    )


def _row_of(base: type) -> ModelSpec | None:
    """The name only spares importing every model: the row's class must be `base`, or our mended subclass of it."""
    for row in (*MODELS.values(), *FAMILIES):
        if str(row.source).endswith(f":{base.__name__}") and issubclass(imported(row.source), base):
            return row
    return None
