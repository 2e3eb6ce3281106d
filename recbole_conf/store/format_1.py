"""A folder of format 1, turned into the contents of format 2.

Every name and value here is written out, since a stored folder must not change with our defaults or our classes.
"""

from typing import Any

from recbole_conf.store.contents import Contents

# The settings that a folder of format 1 may lack, with the values under which its run was made.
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


def to_format_2(old: Contents) -> Contents:
    settings = _LATER_SETTINGS | old.settings
    if old.model["own_class"] or settings["model"] in ("BPRMF", "UAMF"):
        settings = {"item_bias": False} | settings  # a user's class may extend one of the two
    if "ratings" in old.result["calibration"]:  # the default for two levels has changed
        settings["confidence_delta"] = old.result["calibration"]["ratings"]["delta"]
    sentence = "An item's confidence is the chance that the item is among the user's held-out rows."
    result = old.result | {
        "event": {"kind": "held_out", "sentence": sentence},
        "rivals": {},
        "verdict": {},
        "updates": [],
        "refit": False,
    }
    return Contents(result, old.curves, settings, _model(old.model), _data(old.data, old.settings))


def _model(old: dict[str, Any]) -> dict[str, Any]:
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


def _data(old: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    rule, from_files, sides = (
        settings["eval_args"],
        bool(settings["benchmark_filename"]),
        dict(old["columns"]),
    )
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
