"""A result's metrics in rows, as the terminal and the report both show them."""

from collections.abc import Mapping
from typing import Any

from recbole_conf.metrics import keys

Rows = dict[str, list[float | None]]


def accuracy_rows(valid: Mapping[str, float], test: Mapping[str, float]) -> Rows:
    """Each key that is not about confidence, with its validation and its test value."""
    accuracy = [key for key in test or valid if not keys.metric_of(key).is_about_confidence]
    return {key: [valid.get(key), test.get(key)] for key in accuracy}


def rival_rows(result: Mapping[str, Any]) -> Rows:
    """Each key that the rules of thumb have, with the model's test value and then theirs."""
    rivals = result["rivals"].values()
    shared = [key for key in next(iter(rivals), ()) if key in result["test"]]
    return {key: [result["test"][key], *(rival[key] for rival in rivals)] for key in shared}


def stages(metrics: Mapping[str, float]) -> dict[str, str]:
    """Whose confidence these metrics measure, with its prefix."""
    others = dict.fromkeys([*map(keys.prefix_in, metrics), "baseline_"])
    return {"calibrated": "", "raw": "raw_"} | {prefix[:-1]: prefix for prefix in others if prefix}


def confidence_rows(metrics: Mapping[str, float]) -> Rows:
    """Each key that is about confidence, with its value at each of their `stages`."""
    unstaged = [keys.unstaged(key) for key in metrics if keys.metric_of(key).is_about_confidence]
    return {key: [metrics.get(prefix + key) for prefix in stages(metrics).values()] for key in unstaged}


def verdict_sentences(result: Mapping[str, Any]) -> list[str]:
    """For the lists and for the ratings: stated against observed, and what follows from it."""
    sentences = [
        text for one in result["verdict"].values() for text in (one["comparison"], one["conclusion"])
    ]
    return sentences or [why_no_verdict(result)]


def why_no_verdict(result: Mapping[str, Any]) -> str:
    if "reason" not in result["calibration"] and not result["test"]:
        return "There is no verdict on the confidence, because there were no test rows to hold it against."
    reason = result["calibration"].get("reason", "no test row has a calibrated confidence")
    return f"There is no verdict, because {reason}. A raw confidence is not a probability."


def event_sentences(result: Mapping[str, Any]) -> list[str]:
    """What the confidences are the chance of, and on what they were measured."""
    event = result["event"]
    sentences = [event[key] for key in ("sentence", "rating_sentence") if key in event]
    if event["kind"] == "forecast":
        sentences.append(
            "The test figures are of the same forecast, made one horizon earlier and held against what followed."
        )
    if result["refit"]:
        sentences.append(
            "The test figures are of a second fit, with the validation rows and the first fit's calibrators."
        )
    return sentences
