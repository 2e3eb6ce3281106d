"""A run in brief, as the terminal and the report show it: its metrics in rows, its data and a few lists."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import or_
from typing import TypedDict

import numpy as np

from recbole_conf.data.arrays import Columns
from recbole_conf.data.clock import PLAINLY_DATED, date_of
from recbole_conf.data.events import Events
from recbole_conf.evaluator import keys
from recbole_conf.evaluator.agreement import Lead, Verdict
from recbole_conf.task.base import EventRecord
from recbole_conf.task.table import TASKS
from recbole_conf.trainer.checkpoint import TrainingRecord

Rows = dict[str, list[float | None]]

VISIT_NOTE = "visit: for the users who came, and the chance that they take the item during that visit."
_LENGTH = 10
_MUCH_OUT_OF_REACH = 0.25
_STANDINGS = (0, 0.1, 0.5, 0.9)  # the share of lists that are more confident


class DataSummary(TypedDict, total=False):
    users: int
    items: int
    events: int
    density: float
    median_events_of_user: float
    median_events_of_item: float
    lowest_rating: float
    highest_rating: float
    first_time: str
    last_time: str


class RunResult(TypedDict, total=False):
    """The contents of `result.json`. `docs/run-folder.md` says what each key means."""

    model: str
    dataset: str
    sources: list[str]
    event: EventRecord
    verdict: dict[str, Verdict]
    data: DataSummary
    tested_lists: dict[str, object]
    valid: dict[str, float]
    test: dict[str, float]
    updates: list[dict[str, object]]
    rivals: dict[str, dict[str, float]]
    lead: Lead | None
    out_of_reach: float
    refit: bool
    seconds: dict[str, float]
    versions: dict[str, str]
    device: str
    rows: dict[str, int]
    calibration: dict[str, object]
    reliability: dict[str, list[dict[str, float]]]
    training: TrainingRecord
    finished: float
    format_version: int
    sha256: dict[str, str]


def accuracy_rows(valid: Mapping[str, float], test: Mapping[str, float]) -> Rows:
    """Each key that is not about confidence, with its validation and its test value."""
    accuracy = [key for key in test or valid if not keys.metric_of(key).is_about_confidence]
    return {key: [valid.get(key), test.get(key)] for key in accuracy}


def rival_rows(result: RunResult) -> Rows:
    """Each key that the rules of thumb have, with the model's test value and then theirs."""
    rivals = result["rivals"].values()
    shared = [key for key in next(iter(rivals), ()) if key in result["test"]]
    return {key: [result["test"][key], *(rival[key] for rival in rivals)] for key in shared}


def stages(metrics: Mapping[str, float]) -> dict[str, str]:
    """Whose confidence these metrics measure, with its prefix."""
    others = sorted(dict.fromkeys([*map(keys.prefix_in, metrics), "baseline_"]), key=keys.VISIT.__eq__)
    return {"calibrated": "", "raw": "raw_"} | {prefix[:-1]: prefix for prefix in others if prefix}


def confidence_rows(metrics: Mapping[str, float]) -> Rows:
    """Each key that is about confidence, with its value at each of their `stages`."""
    unstaged = [keys.unstaged(key) for key in metrics if keys.metric_of(key).is_about_confidence]
    return {key: [metrics.get(prefix + key) for prefix in stages(metrics).values()] for key in unstaged}


def verdict_sentences(result: RunResult) -> list[str]:
    """The accuracy in brief. Then, for each confidence: stated against observed, and what follows from it."""
    sentences = [
        text
        for one in result["verdict"].values()
        for text in (one["comparison"], one["conclusion"], one["advice"])
    ]
    return [*accuracy_sentences(result), *(sentences or [why_no_verdict(result)])]


def accuracy_sentences(result: RunResult) -> list[str]:
    """Whether the model beat the rules of thumb, and how much no model could have found."""
    sentences = []
    if lead := result["lead"]:
        standing = (
            "beat" if lead["lower"] > 0 else "was behind" if lead["upper"] < 0 else "did not clearly beat"
        )
        sentences.append(
            f"The model {standing} the best rule of thumb, {lead['rival']}: the difference in {lead['metric']} is "
            f"{lead['difference']:+.4f} (95% interval {lead['lower']:+.4f} to {lead['upper']:+.4f})."
        )
    if (share := result.get("out_of_reach")) is not None:
        hint = " A shorter horizon, with frequent updates, would find more." * (share > _MUCH_OUT_OF_REACH)
        sentences.append(f"{share:.0%} of what known users took was too new for any list to hold.{hint}")
    return sentences


def why_no_verdict(result: RunResult) -> str:
    if "reason" not in result["calibration"] and not result["test"]:
        return "There is no verdict on the confidence, because there were no test rows to hold it against."
    reason = result["calibration"].get("reason", "no test row has a calibrated confidence")
    return f"There is no verdict, because {reason}. A raw confidence is not a probability."


def event_sentences(result: RunResult) -> list[str]:
    """What the confidences are the chance of, and on what they were measured."""
    event = result["event"]
    sentences = [event["sentence"], event.get("rating_sentence", ""), TASKS[event["kind"]].test_note]
    sentences = list(filter(None, sentences))
    if result["refit"]:
        sentences.append(
            "The test figures are of a second fit, with the validation rows and the first fit's calibrators."
        )
    return sentences


def data_summary(parts: Sequence[Events]) -> DataSummary:
    """Of all parts together. Ratings and dates are described where the data has them."""
    n_users, n_items = parts[0].shape
    of_users = np.sum([np.bincount(part.users, minlength=n_users) for part in parts], axis=0)
    of_items = np.sum([np.bincount(part.items, minlength=n_items) for part in parts], axis=0)
    of_users, of_items, events = of_users[of_users > 0], of_items[of_items > 0], sum(map(len, parts))
    summary: DataSummary = {
        "users": len(of_users),
        "items": len(of_items),
        "events": events,
        "density": len(reduce(or_, (part.pairs for part in parts))) / (len(of_users) * len(of_items)),
        "median_events_of_user": float(np.median(of_users)),
        "median_events_of_item": float(np.median(of_items)),
    }
    if ratings := _range([part.ratings for part in parts if not part.are_weights]):
        summary |= {"lowest_rating": ratings[0], "highest_rating": ratings[1]}
    times = _range([part.times for part in parts])
    if times and (parts[0].as_of is not None or PLAINLY_DATED[0] <= times[0] <= times[1] < PLAINLY_DATED[1]):
        summary |= {"first_time": date_of(times[0]), "last_time": date_of(times[1])}
    return summary


def _range(columns: Sequence[np.ndarray | None]) -> tuple[float, float] | None:
    filled = [column for column in columns if column is not None and len(column)]
    ends = [float(extreme.reduce(column)) for column in filled for extreme in (np.fmin, np.fmax)]
    known = [end for end in ends if np.isfinite(end)]
    return (min(known), max(known)) if known else None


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


def result_table(result: RunResult, digits: int) -> str:
    """The accuracy of both phases, then the test rows' confidence before and after calibration."""
    valid, test = result["valid"], result["test"]
    phase, shown = ("test", test) if test else ("validation", valid)
    width = max(map(len, [*shown, "Confidence, validation rows"])) + 2

    def line(label: str, *cells: float | str | None) -> str:
        texts = [
            "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.{digits}f}" for cell in cells
        ]
        return label.ljust(width) + "".join(f" {cell}".rjust(max(12, digits + 6)) for cell in texts)

    lines = [f"{result['model']} on {result['dataset']}", *event_sentences(result), ""]
    if not shown:
        return "\n".join([*lines, "There are no held-out rows to measure on."])
    lines.append(line("Accuracy", "valid", "test"))
    lines += [line(f"  {key}", *values) for key, values in accuracy_rows(valid, test).items()]
    if rivals := rival_rows(result):
        lines += ["", line("Against rules of thumb", "this model", *result["rivals"])]
        lines += [line(f"  {key}", *values) for key, values in rivals.items()]
    lines += ["", line(f"Confidence, {phase} rows", *stages(shown))]
    lines += [line(f"  {key}", *values) for key, values in confidence_rows(shown).items()]
    lines += ["", "raw: the model's own confidence. baseline: from user activity and rank alone."]
    if "visit" in stages(shown):
        lines.append(VISIT_NOTE)
    return "\n".join([*lines, "", *verdict_sentences(result)])
