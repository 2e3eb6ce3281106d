"""From a stack's setting `members` to each member's own settings."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recbole_conf.configure import Setup, member_values
from recbole_conf.core.events import Events
from recbole_conf.registry.lookup import find
from recbole_conf.settings.sections import Settings

_RECENT_ITEMS = 10
_MOST_ROWS_FOR_FACTORS = 3_000_000
_DENSE = 0.005  # the share of all pairs that users have, from which the data counts as dense


def default_members(history: Events, is_in_time: bool, allows_repeats: bool) -> list[dict[str, Any]]:
    """`is_in_time` says that the outcomes come after the history."""
    is_dense = len(history.pairs) >= _DENSE * history.shape[0] * history.shape[1]
    members: list[dict[str, Any]] = [{"model": "DAN"}, {"model": "ChebyCF"}]
    members.append({"model": "SimilarUsers", "sharpness": 6 if is_dense else 2})
    if is_in_time:
        members += [{"model": "DAN", "recent_items": _RECENT_ITEMS}, {"model": "RecentPop"}]
    elif is_dense and len(history.pairs) <= _MOST_ROWS_FOR_FACTORS:
        members.append({"model": "UAMF"})
    if allows_repeats or history.are_weights:
        members.append({"model": "MostBought"})
    return members


def with_members(setup: Setup, history: Events, is_in_time: bool) -> Setup:
    """A stack's settings with its members spelt out, so that the run can be repeated. Any other's stay as they are."""
    settings = setup.settings
    if not setup.spec.abilities.has_members or settings.flat()["members"]:
        return setup
    entries = default_members(history, is_in_time, settings.data.repeatable)
    members = [member_values(entry, settings, setup.for_members) for entry in entries]
    return replace(
        setup, settings=replace(settings, of_model=settings.of_model.model_copy(update={"members": members}))
    )


def member_setups(setup: Setup) -> list[Setup]:
    """They share the stack's data and evaluation. No default is read, so a stored run keeps its own values."""
    shared = {
        key: value for key, value in setup.settings.flat().items() if key not in ("members", "candidates")
    }
    return [_member_setup(own, shared) for own in setup.settings.flat().get("members") or ()]


def _member_setup(own: Mapping[str, Any], shared: Mapping[str, Any]) -> Setup:
    spec = find(own["model"], own.get("backbone"))
    return Setup(spec, Settings.of({**shared, **own}, spec.section({}, own.keys() - {"model"})))
