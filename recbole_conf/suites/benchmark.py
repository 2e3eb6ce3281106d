"""A whole suite: plan, run what is missing, and write the comparison."""

import json
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from recbole_conf.config import patches
from recbole_conf.config.checking import checked
from recbole_conf.config.errors import UserError
from recbole_conf.config.types import Count
from recbole_conf.data.files.writing import write_file, write_table
from recbole_conf.evaluator.curves import StageCurves
from recbole_conf.report.comparison import Gallery, comparison_page, figures_of, pdf_of
from recbole_conf.report.drawing import WORDS
from recbole_conf.report.paper_table import latex_document, markdown_document
from recbole_conf.suites import statistics, worker
from recbole_conf.suites.contest import Contest, contests_of
from recbole_conf.suites.jobs import Job, jobs_of
from recbole_conf.suites.suite import Suite
from recbole_conf.suites.tables import dataset_sizes, suite_tables
from recbole_conf.suites.worker import Summary, run_job

logger = logging.getLogger(__name__)

_MARKER = ".benchmark"

_FOLDER = "figures"
_OUR_FILES = re.compile(r"\d+-[\w-]*-(list|rating)-(reliability|spread|error)-(raw|calibrated)\.pdf")


@dataclass(frozen=True)
class Comparison:
    """A finished suite: the frames behind its `.tsv` files, and the text of `tables.md`."""

    results: pd.DataFrame
    tests: pd.DataFrame
    runs: pd.DataFrame
    datasets: pd.DataFrame
    tables: str

    @property
    def failures(self) -> int:
        return int((self.runs.status == "failed").sum())


@patches.quiet()
def run_suite(
    suite: Suite, output: Path, processes: int | None = 1, scheduler: str | None = None
) -> Comparison:
    """With no number of `processes`, the runs are made in this one."""
    output = output.expanduser().absolute()
    if processes is not None:
        checked(Count, processes, "jobs")
    if output.exists() and not (
        output.is_dir() and ((output / _MARKER).exists() or not any(output.iterdir()))
    ):
        raise UserError(f"{output} exists and is not a benchmark's folder. Choose a new or empty output_dir.")
    jobs = jobs_of(suite, output)
    write_file(output / _MARKER, b"")
    try:
        with FileLock(output / ".lock", blocking=False):
            summaries = _run_missing(jobs, processes, scheduler)
            return _write_outputs(suite, output, [(job, summaries[job.folder]) for job in jobs])
    except Timeout:
        raise UserError(f"Another benchmark is writing to {output}.") from None


def _summary_file(job: Job) -> Path:
    """It is kept beside the run, since a cluster's worker may write that on another machine."""
    return job.folder.with_name(f"{job.folder.name}.json")


def _run_missing(jobs: list[Job], processes: int | None, scheduler: str | None) -> dict[Path, Summary]:
    summaries = {}
    for job in jobs:
        with suppress(OSError, ValueError):
            summaries[job.folder] = json.loads(_summary_file(job).read_bytes())
    missing = [job for job in jobs if job.folder not in summaries]
    logger.info("%d runs, of which %d are already finished.", len(jobs), len(summaries))
    ends = (
        worker.on_cluster(missing, scheduler)
        if scheduler and missing
        else worker.locally(missing, processes)
        if processes
        else ((job, run_job(job)) for job in missing)
    )
    for job, summary in ends:
        summaries[job.folder] = summary
        if "error" not in summary:
            write_file(_summary_file(job), json.dumps(summary).encode())
        outcome = f"failed: {summary['error']}" if "error" in summary else "done"
        logger.info(
            "[%d/%d] %s on %s, repeat %d: %s",
            len(summaries),
            len(jobs),
            job.model,
            job.dataset,
            job.repeat,
            outcome,
        )
    return summaries


def _write_outputs(suite: Suite, output: Path, ended: list[tuple[Job, Summary]]) -> Comparison:
    done = [(job, summary) for job, summary in ended if "error" not in summary]
    results = statistics.results(done)
    tests = statistics.against_baseline(done, suite.baseline or suite.models[0].label)
    runs = [
        {
            "dataset": job.dataset,
            "model": job.model,
            "repeat": job.repeat,
            "order": job.order,
            "status": "failed" if "error" in summary else "done",
            "epochs": summary["result"]["training"]["epochs"] if "result" in summary else "",
            "tuned": json.dumps(summary["trials"][0]["settings"]) if summary.get("trials") else "",
            "folder": job.folder.relative_to(output),
            "cause": summary.get("error", ""),
        }
        for job, summary in ended
    ]
    frames = {
        "results": results.drop(columns="order"),
        "tests": tests,
        "runs": pd.DataFrame(runs),
        "datasets": dataset_sizes(done),
    }
    for name, table in frames.items():
        write_table(output / f"{name}.tsv", table)
    contests = contests_of(ended, results, tests)
    tables, galleries = suite_tables(contests, frames["datasets"], suite.show), galleries_of(contests)
    markdown = markdown_document(tables)
    write_file(output / "tables.md", markdown.encode())
    write_file(output / "tables.tex", latex_document(tables).encode())
    write_figures(output, galleries)
    write_file(output / "comparison.html", comparison_page(suite.name, tables, galleries).encode())
    return Comparison(**frames, tables=markdown)


def galleries_of(contests: Sequence[Contest]) -> list[Gallery]:
    """Each model's first finished repeat on a dataset. One in time order counts only where there is no other."""
    galleries = []
    finished = [contest for contest in contests if contest.done]
    for number, dataset in enumerate(dict.fromkeys(one.first_job.dataset for one in contests), 1):
        own = [contest for contest in finished if contest.first_job.dataset == dataset]
        if not own:
            continue
        contest = min(own, key=lambda one: one.first_job.order == "time")
        # The number keeps apart the labels that differ only in what LaTeX cannot have in a file's name.
        stem = f"{_FOLDER}/{number}-{re.sub(r'[^A-Za-z0-9]+', '-', dataset)[:60].strip('-')}"
        for subject in WORDS:
            marks = contest.event_marks if subject == "list" else {}
            stages: dict[str, dict[str, StageCurves]] = {}
            for job, summary in contest.done:
                if summary["curves"].get("event") == subject:
                    label = f"{job.model} ({marks[job.model]})" if marks else job.model
                    stages.setdefault(label, summary["curves"]["stages"])
            if figures := figures_of(stages, subject):
                files = {f"{stem}-{subject}-{name}.pdf": figure for name, figure in figures.items()}
                title = f"{contest.title}: confidence in a {subject}, from one repeat"
                galleries.append(Gallery(title, contest.event_notes() if marks else (), files))
    return galleries


def write_figures(output: Path, galleries: Sequence[Gallery]) -> None:
    """Those of an earlier suite in the same folder are removed, so that none is taken for a current one."""
    for old in (output / _FOLDER).glob("*.pdf"):
        if _OUR_FILES.fullmatch(old.name):
            old.unlink()
    for gallery in galleries:
        for file, illustration in gallery.figures.items():
            write_file(output / file, pdf_of(illustration.figure))
