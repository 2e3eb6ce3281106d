"""A whole suite: plan, run what is missing, and write the comparison."""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from recbole_conf.backend import patches
from recbole_conf.core.errors import UserError
from recbole_conf.experiment import executors, statistics
from recbole_conf.experiment.contest import contests_of
from recbole_conf.experiment.dataset_table import dataset_sizes
from recbole_conf.experiment.galleries import galleries_of, write_figures
from recbole_conf.experiment.jobs import Job, jobs_of
from recbole_conf.experiment.suite import Suite
from recbole_conf.experiment.tables import suite_tables
from recbole_conf.experiment.worker import Summary, run_job
from recbole_conf.io.writing import write_file, write_table
from recbole_conf.report.comparison import comparison_page
from recbole_conf.report.paper_latex import latex_document
from recbole_conf.report.paper_markdown import markdown_document
from recbole_conf.settings.checking import checked
from recbole_conf.settings.types import Count

logger = logging.getLogger(__name__)

_MARKER = ".benchmark"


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
            summary = json.loads(_summary_file(job).read_bytes())
            if "sizes" in summary:  # an earlier release's is made again, from the finished run
                summaries[job.folder] = summary
    missing = [job for job in jobs if job.folder not in summaries]
    logger.info("%d runs, of which %d are already finished.", len(jobs), len(summaries))
    ends = (
        executors.on_cluster(missing, scheduler)
        if scheduler and missing
        else executors.locally(missing, processes)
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
    results, tests = (
        statistics.results(done),
        statistics.against_baseline(done, suite.baseline or suite.models[0].label),
    )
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
