"""All that knows the earlier formats: each turns a folder's contents into those of the next.

Every name and value here is written out, since a stored folder must not change with our defaults or our classes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from recbole_conf.config.files import Values
from recbole_conf.data.arrays import State
from recbole_conf.evaluator.curves import Curves
from recbole_conf.report.summary import RunResult
from recbole_conf.runs.store.contents import Contents

# The settings that a stored folder may lack, with the values under which its run was made. A new one goes here.
_LATER_SETTINGS: dict[str, object] = {"min_epochs": 0, "drop_unseen_items": False}
_LATER_SETTINGS |= {"horizon": None, "repeatable": False, "ties": "file", "time_unit": None, "columns": None}
_LATER_SETTINGS |= {
    "export_scores": 0,
    "refit": False,
    "first_event_trains": False,
    "max_steps": None,
    "measured_users": None,
    "min_gain": 0.0,
    "event_kinds": None,
    "KIND_FIELD": "event_type",
}
_LATER_SETTINGS |= {"titles": None}
_LATER_SETTINGS |= {
    "min_rating_share": None,
    "filter_in_one_pass": False,
    "pool_held_out_rows": False,
    "min_item_train_rows": None,
    "min_test_rows": None,
}
_LATER_SETTINGS |= {"windows": None, "visit_length": None, "heavy_users": 0}
_LATER_SETTINGS |= {"day_first": None, "guests": [], "signed_ratings": False}


def migrated(contents: Contents) -> Contents:
    contents = replace(contents, settings={**_LATER_SETTINGS, **contents.settings})
    for migrate in (_to_format_2, _to_format_3)[contents.result["format_version"] - 1 :]:
        contents = migrate(contents)
    return contents


def _to_format_3(old: Contents) -> Contents:
    """The task is stored by its name, and all that was learned from outcomes stands under `calibration`."""
    model, histories, aside = old.model, old.model["histories"], old.model["set_aside"]
    is_of_later_events = model["past_lists"] is not None

    def case(state: State, kept: Sequence[State | None]) -> State:
        lists = [{**one, "are_of_later_events": is_of_later_events} for one in kept if one]
        return {
            "of_lists": state["calibrators"],
            "of_ratings": state["rating_calibrator"],
            "kept_lists": lists,
            "relative_odds": {},
        }

    own = case(model, model["past_lists"] if is_of_later_events else [model["lists_before_refit"]])
    cases = {"known": case(aside, aside["past_lists"]), "usual": own} if aside else {"known": own}
    if histories["usual"]:
        cases["usual"] = case(histories["usual"], histories["past_lists"])
    if histories["short"]:
        cases["short"] = case(histories["short"], [])
    calibration = {
        "cases": cases,
        "reranker": model["combiner"] and {"combiner": model["combiner"], "leaning": [0, 0.0]},
        "level": {"followed": [], "tested": [], "delays": []},
        "of_visits": None,
        "pending": [
            {key: lists[key] for key in ("as_of", "users", "items", "confidence", "odds_factor")}
            | {"is_test": lists["step"] is None}
            for lists in model["pending"]
        ],
        "odds_factor": old.data["odds_factor"],
        **{key: histories[key] for key in ("shortest_usual", "of_popular")},
        **{key: model[key] for key in ("spare_users", "has_audited_ratings")},
    }
    if is_of_later_events:
        task = "forecast" if old.settings["horizon"] else "later_batch"
    else:
        task = "next" if old.data["is_of_next_items"] else "held_out"
    kept = {key: model[key] for key in ("own_class", "model", "scale")}
    # Such a run took events of all kinds for hits, and so must its updates.
    settings = {**old.settings, "KIND_FIELD": old.settings["event_kinds"] and old.settings["KIND_FIELD"]}
    model = kept | {"task": task, "calibration": calibration}
    return replace(old, curves=_curves(old.curves), settings=settings, model=model)


def _curves(old: State) -> Curves:
    """Those of format 1, which an update in format 2 passed on as they were, have no intervals and 25 fixed bins."""

    def rates(stated: list[float], observed: list[float], labels: Sequence[str] = ()) -> State:
        return {
            "labels": list(labels),
            "stated": stated,
            "observed": observed,
            "low": observed,
            "high": observed,
        }

    if not any("histogram" in stage for stage in old.get("stages", {}).values()):
        return cast(Curves, old)
    edges = [step / 25 for step in range(26)]
    stages = {
        name: stage | {"rates": rates(*stage["reliability"]), "spread": [stage["histogram"], edges]}
        for name, stage in old["stages"].items()
    }
    groups = {
        name: rates(stated, observed, [f"{size:,.0f}" for size in sizes])
        for name, (sizes, stated, observed) in old["groups"].items()
    }
    return cast(Curves, {**old, "stages": stages, "groups": groups})


def _to_format_2(old: Contents) -> Contents:
    settings = dict(old.settings)
    if old.model["own_class"] or settings["model"] in ("BPRMF", "UAMF"):
        settings = {"item_bias": False} | settings  # a user's class may extend one of the two
    if "ratings" in old.result["calibration"]:  # the default for two levels has changed
        settings["confidence_delta"] = cast(State, old.result["calibration"])["ratings"]["delta"]
    sentence = "An item's confidence is the chance that the item is among the user's held-out rows."
    result = old.result | RunResult(
        event={"kind": "held_out", "sentence": sentence}, rivals={}, verdict={}, updates=[], refit=False
    )
    return Contents(result, old.curves, settings, _model(old.model), _data(old.data, old.settings))


def _model(old: State) -> State:
    names = {"": "main", "baseline_": "baseline"}
    return {
        "own_class": old["own_class"],
        "model": old["model"],
        "calibrators": {
            names[prefix]: {"kind": one["kind"], "features": list(one["names"]), "network": one["network"]}
            for prefix, one in old["calibrators"].items()
        },
        "past_lists": None,
        "lists_before_refit": None,
        "combiner": None,
        "scale": None,
        "histories": {
            "shortest_usual": 1,
            "usual": None,
            "short": None,
            "of_popular": None,
            "past_lists": [],
        },
        "set_aside": None,
        "pending": [],
        "has_audited_ratings": False,
        "rating_calibrator": old["rating_calibrator"],
        "spare_users": old["spare_users"],
    }


def _data(old: State, settings: Values) -> State:
    rule = settings["eval_args"]
    from_files = bool(settings["benchmark_filename"])
    sides = dict(old["columns"])
    return {
        "parts": {
            name: dict(zip(("users", "items", "ratings", "times"), arrays, strict=True))
            for name, arrays in old["parts"].items()
        },
        "as_of": None,
        "left_out": None,
        "is_refitted": False,
        "odds_factor": 1.0,
        "grown_ids": None,
        "is_of_next_items": False,
        "titles": {"ids": [], "texts": []},
        "model_rows": None,
        "training_extras": {field: values.numpy() for field, values in sides.pop("inter_feat").items()},
        "fixes_counts": "RS" in rule["split"] and rule["group_by"] == "user" and not from_files,
        "is_exchangeable": rule["order"] == "RO" and "TS" not in rule["split"] and not from_files,
        "sides": sides,
        "ids": old["ids"],
        "fields": old["fields"],
    }
