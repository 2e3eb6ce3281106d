"""Making a model, unless it cannot fit in memory."""

import traceback
from typing import Any

import psutil
from recbole.utils import init_seed

from recbole_conf.config.resolve import Settings, unknown_setting
from recbole_conf.data.split import Split
from recbole_conf.errors import UserError

# Bytes for each entry of the dense matrices that a stock model holds at its peak.
_ITEMS_SQUARED = {"EASE": 16, "ADMMSLIM": 48}
_USERS_BY_ITEMS = {"AsymKNN": 24}
_USERS_BY_LONGEST_HISTORY = dict.fromkeys(
    (
        "CDAE",
        "DiffRec",
        "DMF",
        "ENMF",
        "FISM",
        "LDiffRec",
        "MacridVAE",
        "MultiDAE",
        "MultiVAE",
        "NAIS",
        "RaCT",
        "RecVAE",
        "SimpleX",
    ),
    20,
)


def build_model(settings: Settings, config: Any, split: Split) -> Any:
    needed, present = bytes_needed(settings, split), psutil.virtual_memory().total
    if needed > present:
        users, items = (size - 1 for size in split.train.shape)
        raise UserError(
            f"{config['model']} would need about {needed / 1e9:,.0f} GB for {users:,} users and {items:,} items, and "
            f"this machine has {present / 1e9:,.0f} GB. Use UAMF or MF with a modest embedding_size, or keep fewer "
            "items with item_inter_num_interval."
        )
    init_seed(config["seed"], config["reproducibility"])
    try:
        model = settings.model_class(config, split.dataset).to(config["device"])
    except AssertionError as error:  # how stock models check their settings
        check = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
        raise UserError(f"{config['model']} refuses its settings: {check}") from error
    for key in sorted(settings.undeclared - config.keys_read):
        raise unknown_setting(key, [*config.keys_read, *(settings.values.keys() - settings.undeclared)])
    return model


def bytes_needed(settings: Settings, split: Split) -> int:
    """A rough figure for the model's largest arrays."""
    (users, items), values = split.train.shape, settings.values
    size = values.get("embedding_size", 0) if isinstance(values.get("embedding_size"), int) else 0
    needed = (users + items) * size * 4 * 6  # weights, gradient, two moments, average and best
    for name in (base.__name__ for base in settings.model_class.__mro__):
        if name == "CBPMF":
            draws = len(settings.model_class.sweeps_to_keep(values))
            return (users + items) * draws * (size + 3) * 4 * 2 + max(users, items) * size**2 * 6
        dense = _ITEMS_SQUARED.get(name, 0) * items**2 + _USERS_BY_ITEMS.get(name, 0) * users * items
        if dense := dense + _USERS_BY_LONGEST_HISTORY.get(name, 0) * users * int(
            split.train.pairs.counts.max()
        ):
            return needed + dense
    return needed
