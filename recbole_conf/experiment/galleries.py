"""A suite's figures: which runs they show, and their PDF files."""

import re
from collections.abc import Sequence
from pathlib import Path

from recbole_conf.experiment.contest import Contest
from recbole_conf.io.writing import write_file
from recbole_conf.report.comparison import Gallery, figures_of, pdf_of
from recbole_conf.report.drawing import WORDS

_FOLDER = "figures"
_OUR_FILES = re.compile(r"\d+-[\w-]*-(list|rating)-(reliability|spread|error)-(raw|calibrated)\.pdf")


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
            stages: dict[str, dict[str, object]] = {}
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
