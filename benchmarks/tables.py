"""python -m benchmarks.tables: rewrite the generated tables of docs/ from benchmarks/results/.

`NAME.tsv` is the `results.tsv` of a suite, and `printed.tsv` holds the means that the papers print.
"""

import re
from pathlib import Path

import pandas as pd

from recbole_conf.report.pages import TextTable, markdown

FOLDER = Path(__file__).parent / "results"
PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("results.md", "papers.md")]
_PRINTED_AS = {"chapter-8-code": "chapter-8"}  # two suites stand beside the same print
# <!-- NAME DATASET REPEATS METRIC... -->, where REPEATS is `all`, `first` or `rest`.
_BLOCK = re.compile(r"(<!-- (\S+) (\S+) (all|first|rest) (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def mean_and_spread(values: pd.Series, digits: int) -> str:
    if values.empty:
        return "-"
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")


def table(name: str, dataset: str, repeats: str, metrics: list[str]) -> str:
    ours, printed = (pd.read_csv(FOLDER / f"{file}.tsv", sep="\t") for file in (name, "printed"))
    ours = ours[ours.dataset.str.partition(" ")[0] == dataset]
    ours = ours if repeats == "all" else ours[(ours["repeat"] == 0) == (repeats == "first")]
    printed = printed[(printed.source == _PRINTED_AS.get(name, name)) & (printed.dataset == dataset)]
    theirs = printed.set_index(["model", "metric"]).value
    rows = []
    for model, found in ours[ours.metric.isin(metrics)].groupby("model", sort=False):
        cells = [
            mean_and_spread(found.value[found.metric == metric], 4 if "precision" in metric else 3)
            for metric in metrics
        ]
        beside = [
            f" ({theirs[model, metric]:.3f})" if (model, metric) in theirs else "" for metric in metrics
        ]
        rows.append([model, *map(str.__add__, cells, beside)])
    return markdown(TextTable(dataset, ["Model", *metrics], rows))


def filled(page: str) -> str:
    return _BLOCK.sub(lambda m: f"{m[1]}\n{table(m[2], m[3], m[4], m[5].split())}\n{m[6]}", page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
