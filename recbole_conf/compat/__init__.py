"""The only code that works round a fault of RecBole's. `docs/recbole.md` lists them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from recbole_conf.config.rules import POSITIVE, SHARE, WEIGHT, Rule, choice, integer, list_of

# Stock settings whose range does not follow from their default value.
STOCK_RULES: dict[str, dict[str, Rule]] = {
    "AsymKNN": {"q": integer(1), "alpha": SHARE, "beta": SHARE, "knn_method": choice("item", "user")},
    "CDAE": {
        "loss_type": choice("BCE", "MSE"),
        "hid_activation": choice("sigmoid", "relu", "tanh"),
        "out_activation": choice("sigmoid", "relu"),
    },
    "DMF": {"inter_matrix_type": choice("01", "rating")},
    "EASE": {"reg_weight": POSITIVE},
    "GCMC": {"accum": choice("stack", "sum")},
    "KGAT": {"aggregator_type": choice("gcn", "graphsage", "bi")},
    "KGCN": {"aggregator": choice("sum", "neighbor", "concat")},
    "KGNNLS": {"aggregator": choice("sum", "neighbor", "concat")},
    "KGIN": {"ind": choice("cosine", "distance", "mi")},
    "CKE": {"reg_weights": list_of(WEIGHT, 2, 2)},
    "LINE": {"order": integer(1, 2)},
    "NAIS": {"algorithm": choice("prod", "concat")},
    "NNCF": {"neigh_info_method": choice("random", "knn", "louvain")},
    "RaCT": {"train_stage": choice("actor_pretrain", "critic_pretrain", "finetune")},
    "SGL": {"type": choice("ED", "ND", "RW")},
    "SimpleX": {"aggregator": choice("mean", "user_attention", "self_attention")},
}


def patch_libraries() -> None:
    """Give numpy and scipy back the two names that RecBole still uses. Nothing that exists is replaced."""
    import numpy as np
    from scipy.sparse import dok_matrix

    vars(np).setdefault("float", float)
    vars(np).setdefault("bool", np.bool_)
    if not hasattr(dok_matrix, "_update"):
        # `dict.update(matrix, ...)` would leave the graph empty: scipy keeps the entries in `_dict`.
        dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide what current libraries say of RecBole's own code, which users cannot act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"recbole\.")
        warnings.filterwarnings("ignore", message="Sparse (CSR tensor support|invariant checks)")
        yield
