"""From `--dataset` to files on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.files import read_defaults, recbole_folder
from recbole_conf.config.sections import Settings
from recbole_conf.data.download import RELEASES, download

_TABLE_SUFFIXES = (".inter", ".csv", ".tsv", ".dat", ".txt", ".json", ".jsonl", ".parquet", ".xlsx")
_FILE_SUFFIXES = (*_TABLE_SUFFIXES, ".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class Location:
    """A dataset's files are `folder/stem.inter`, `folder/stem.item` and so on.

    `is_named` tells a dataset in RecBole's layout from a user's own file or frame. `tables` are files or frames
    that come with scores made elsewhere: the parts of a split, or one log, which was scored at `moments`.
    """

    folder: Path
    stem: str
    suffix: str = ".inter"
    frame: Any = None
    is_named: bool = True
    tables: Sequence[Any] = ()
    moments: Sequence[float] = ()

    @classmethod
    def of(cls, frame: Any) -> "Location":
        return cls(Path(), "DataFrame", frame=frame, is_named=False)

    @classmethod
    def of_tables(cls, tables: Sequence[Any], moments: Sequence[float]) -> "Location":
        return cls(Path(), "DataFrame", is_named=False, tables=tables, moments=moments)

    def beside(self, suffix: str) -> Path:
        return self.folder / f"{self.stem}.{suffix}"

    def interaction_files(self, parts: Sequence[str] | None) -> list[Any]:
        if self.tables:
            return list(self.tables)
        if self.frame is not None:
            if parts:
                raise UserError("benchmark_filename names files, so it does not apply to a DataFrame.")
            return [self.frame]
        stems = [f"{self.stem}.{part}" for part in parts] if parts else [self.stem]
        paths = [self.folder / (stem + self.suffix) for stem in stems]
        for path in paths:
            if not _is_file_or_pipe(path):
                found = sorted(other.name for other in self.folder.glob("*.inter"))
                hint = f" The folder has {', '.join(found)}; benchmark_filename names a split's parts."
                raise UserError(f"There is no file {path}.{hint if found else ''}")
        return paths


def _is_file_or_pipe(path: Path) -> bool:
    return path.exists() and not path.is_dir()


def known_urls() -> dict[str, str]:
    """The datasets to download: MovieLens from its publisher, and the rest of RecBole's list."""
    listed = read_defaults(recbole_folder() / "properties/dataset", "url")
    of_grouplens = {name: release.url for name, release in RELEASES.items()}
    return {str(name): url for name, url in listed.items()} | of_grouplens


def locate(settings: Settings) -> Location:
    """Look in `data_path`, then at the name as a path, then in RecBole's wheel; else download."""
    name, data_path = settings.dataset, Path(settings.data.data_path)
    path, wheel = Path(name).expanduser(), recbole_folder() / "dataset_example"
    for folder in (data_path / name, path, wheel / name):
        if folder.is_dir() and any(folder.glob("*.inter")):
            return Location(folder, folder.resolve().name if folder.name in ("", "..") else folder.name)
    if _is_file_or_pipe(path):
        return Location(path.parent, path.stem, path.suffix, is_named=False)
    if path.name != name or path.suffix.lower() in _FILE_SUFFIXES:
        raise UserError(f"There is no dataset file at {path}.")

    urls = known_urls()
    url = settings.data.download_url or urls.get(name)
    if url is None:
        local = [file.parent.name for file in data_path.glob("*/*.inter")]
        raise UserError(
            f"There is no dataset '{name}'.{suggest(name, [*local, *urls])} "
            f"For your own data, write {data_path / name / name}.inter or give a file's path."
        )
    download(url, data_path / name, settings.data.download_timeout, settings.run.show_progress)
    return Location(data_path / name, name)
