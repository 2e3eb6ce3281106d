"""A few test lists to show, chosen without a look at their hits."""

import numpy as np

from recbole_conf.core.arrays import Columns

_LENGTH = 10
_STANDINGS = (0, 0.1, 0.5, 0.9)  # the share of lists that are more confident


def example_lists(lists: Columns) -> Columns:
    """The first places of the most confident list, and of three that are less and less so."""
    if not len(lists.get("user", ())):
        return {}
    is_shown = lists["rank"] <= _LENGTH
    users, owners = np.unique(lists["user"][is_shown], return_inverse=True)
    confidence = lists.get("confidence", lists.get("raw_confidence", np.zeros(len(is_shown))))
    surest_first = users[np.argsort(-np.bincount(owners, np.nan_to_num(confidence[is_shown])), kind="stable")]
    chosen = surest_first[sorted({int(share * len(users)) for share in _STANDINGS})]
    rows = np.concatenate([np.flatnonzero(is_shown & (lists["user"] == user)) for user in chosen])
    return {name: values[rows] for name, values in lists.items()}
