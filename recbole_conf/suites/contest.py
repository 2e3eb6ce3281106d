"""The runs that share a table: those of one dataset and one order of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase

import pandas as pd

from recbole_conf.evaluator.keys import is_of_ratings, metric_of
from recbole_conf.report.summary import event_sentences
from recbole_conf.suites.jobs import Job
from recbole_conf.suites.worker import Summary

Ended = Sequence[tuple[Job, Summary]]


@dataclass(frozen=True)
class Contest:
    """`runs` has the failed ones too. `results` and `tests` are their rows of the suite's frames."""

    runs: Ended
    results: pd.DataFrame
    tests: pd.DataFrame

    @property
    def first_job(self) -> Job:
        return self.runs[0][0]

    @property
    def done(self) -> Ended:
        return [(job, summary) for job, summary in self.runs if "error" not in summary]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(job.model for job, _ in self.runs))

    @property
    def title(self) -> str:
        job = self.first_job
        if job.order != "forecast" and job.values.get("benchmark_filename"):
            return f"{job.dataset}, given split"
        random = "random splits" if len(self.runs) > len(self.models) else "random split"
        orders = {"random": random, "time": "in time order", "forecast": "forecast"}
        return f"{job.dataset}, {orders[job.order]}"

    @cached_property
    def event_marks(self) -> dict[str, str]:
        """A letter for each model's event, or nothing where all have the same."""
        kinds = {job.model: summary["result"]["event"]["kind"] for job, summary in self.done}
        letters = dict(zip(dict.fromkeys(kinds.values()), ascii_lowercase, strict=False))
        return {model: letters[kind] for model, kind in kinds.items()} if len(letters) > 1 else {}

    def are_comparable(self, model: str, other: str, key: str) -> bool:
        """Confidences in different events are not."""
        depends_on_event = metric_of(key).is_about_confidence and not is_of_ratings(key)
        return not depends_on_event or self.event_marks.get(model) == self.event_marks.get(other)

    def event_notes(self) -> tuple[str, ...]:
        """What the confidences are the chance of. A sentence that does not hold for all models names its own."""
        models_of: dict[str, dict[str, None]] = {}
        marks = {}
        for job, summary in self.done:
            for sentence in event_sentences(summary["result"]):
                models_of.setdefault(sentence, {})[job.model] = None
            if self.event_marks:
                marks[summary["result"]["event"]["sentence"]] = f"({self.event_marks[job.model]}) "
        everyone = {job.model for job, _ in self.done}
        return tuple(
            sentence
            if set(models) == everyone
            else f"{marks.get(sentence, '')}For {', '.join(models)}: {sentence}"
            for sentence, models in models_of.items()
        )


def contests_of(ended: Ended, results: pd.DataFrame, tests: pd.DataFrame) -> list[Contest]:
    return [
        Contest(
            [(job, summary) for job, summary in ended if (job.dataset, job.order) == (dataset, order)],
            results[(results.dataset == dataset) & (results.order == order)],
            tests[(tests.dataset == dataset) & (tests.order == order)],
        )
        for dataset, order in dict.fromkeys((job.dataset, job.order) for job, _ in ended)
    ]
