"""The ids of users and of items that a request names."""

import logging
from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np
import pandas as pd

from recbole_conf.core.errors import UserError
from recbole_conf.io.id_file import read_item_ids
from recbole_conf.io.values import tokens, unwrapped
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.user_tables import reading_settings_of

logger = logging.getLogger(__name__)


def user_ids(users: object) -> np.ndarray:
    if not len(ids := _distinct_ids(users, "user")):
        raise UserError("users is empty. Leave it out to recommend for all users.")
    return ids


def allowed_items(
    fitted: Fitted, items: object, exclude: object, reading: Mapping[str, object] | None = None
) -> np.ndarray | None:
    """For each item, whether a list may hold it; None for all. Each argument is ids, a frame or a file."""
    if items is None and exclude is None:
        return None
    only, never = (
        None if ids is None else _item_numbers(fitted, ids, name, reading or {})
        for ids, name in ((items, "items"), (exclude, "exclude"))
    )
    return item_mask(fitted, only, never)


def item_mask(fitted: Fitted, only: np.ndarray | None, never: np.ndarray | None) -> np.ndarray:
    """The same from the items' numbers, among which 0 stands for an unknown one."""
    allowed = np.full(len(fitted.names.items), only is None)
    if only is not None:
        allowed[only] = True
    if never is not None:
        allowed[never] = False
    return allowed


def _item_numbers(fitted: Fitted, source: object, name: str, reading: Mapping[str, object]) -> np.ndarray:
    if isinstance(source, str | PathLike | pd.DataFrame):
        source = read_item_ids(source, reading_settings_of(fitted.settings, reading), fitted.names.items)
    ids = _distinct_ids(source, "item")
    numbers = fitted.names.items.found(ids)
    if name == "items" and not numbers.any():
        cause = (
            f"Its ids are like {ids[0][:80]!r}, and the run's like {fitted.names.items.ids[1]!r}"
            if len(ids)
            else "It is empty"
        )
        raise UserError(f"items names no item that the run knows, so every list would be empty. {cause}.")
    if len(unknown := ids[numbers == 0]):
        logger.warning(
            "In %s, %d of %d items are not in the run, such as %r.",
            name,
            len(unknown),
            len(ids),
            unknown[0],
        )
    return numbers


def _distinct_ids(given: object, kind: str) -> np.ndarray:
    if isinstance(given, pd.DataFrame):
        if f"{kind}_id" not in given:
            raise UserError(f"A frame of {kind}s needs a column {kind}_id.")
        given = given[f"{kind}_id"]
    given = unwrapped(given)
    listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if all(
        isinstance(one, str) and one and one == one.strip() for one in listed
    ):  # the usual case, without pandas
        return np.array(list(dict.fromkeys(listed)), object)
    return np.asarray(tokens(pd.Series(listed, dtype=object)).dropna().unique(), object)
