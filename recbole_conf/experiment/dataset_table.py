"""The table that describes a suite's datasets, as its runs saw them."""

import pandas as pd

from recbole_conf.experiment.statistics import Done
from recbole_conf.experiment.worker import PARTS
from recbole_conf.report.paper_table import Cell, ColumnHead, PaperTable

_COLUMNS = ["dataset", "repeat", "order", "users", "items", "rows", "sparsity", *PARTS]


def dataset_sizes(done: Done) -> pd.DataFrame:
    """Each dataset in its first finished repeat. One in time order counts only where there is no other."""
    rows: dict[str, dict[str, object]] = {job.dataset: {} for job, _ in done}
    for job, summary in sorted(done, key=lambda pair: pair[0].order == "time"):
        if not rows[job.dataset]:
            rows[job.dataset] = {"dataset": job.dataset, "repeat": job.repeat, "order": job.order}
            rows[job.dataset] |= summary["sizes"]
    return pd.DataFrame(list(rows.values()), columns=_COLUMNS)


def dataset_table(sizes: pd.DataFrame) -> PaperTable:
    names = ("Users", "Items", "Interactions", "Sparsity", "Training", "Validation", "Test")
    rows = [
        [
            Cell(one["dataset"]),
            *(Cell(f"{one[count]:,}") for count in ("users", "items", "rows")),
            Cell(f"{one['sparsity']:.6f}"),
            *(Cell(f"{one[part]:,} ({one[part] / one['rows']:.1%})") for part in PARTS),
        ]
        for one in sizes.to_dict("records")
    ]
    caption = (
        "After filtering, as split for one repeat. "
        "Sparsity is the share of all pairs of a user and an item that have no interaction."
    )
    notes = []
    if forecasts := sizes.dataset[sizes.order == "forecast"].tolist():
        notes.append(
            f"For {', '.join(forecasts)}: The test rows are a forecast's last window, "
            "and the validation rows are the windows that it is calibrated on."
        )
    header = [ColumnHead("Dataset", is_numeric=False), *map(ColumnHead, names)]
    return PaperTable("Datasets", caption, header, rows, tuple(notes))
