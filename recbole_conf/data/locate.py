"""From `--dataset` to files on disk, which are fetched if need be."""

import csv
import hashlib
import io
import logging
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from tqdm import tqdm

from recbole_conf.config.errors import UserError, suggest
from recbole_conf.config.files import read_defaults, recbole_folder
from recbole_conf.config.sections import Settings

_PAUSES = (0.5, 2.0)  # seconds before each further try
_SITE = "https://files.grouplens.org/datasets/movielens"

# The columns have the names that they have in RecBole's copies.
_INTER = ("user_id:token", "item_id:token", "rating:float", "timestamp:float")
_ITEM = ("item_id:token", "movie_title:token_seq", "release_year:token", "genre:token_seq")
_USER = ("user_id:token", "gender:token", "age:token", "occupation:token", "zip_code:token")

logger = logging.getLogger(__name__)

_SUFFIXES = (".inter", ".user", ".item", ".kg", ".link", ".net")

_TABLE_SUFFIXES = (".inter", ".csv", ".tsv", ".dat", ".txt", ".json", ".jsonl", ".parquet", ".xlsx")
_FILE_SUFFIXES = (*_TABLE_SUFFIXES, ".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class Release:
    """A zip, with the MD5 that GroupLens publishes beside it.

    Attributes:
        suffix: Of its tables: `dat` for `::` rows, `csv` for those with a header.
    """

    url: str
    md5: str
    suffix: str
    encoding: str = "utf-8"

    def unpack(self, archive: Path, stem: Path) -> None:
        """Check the zip, and write `stem.inter`, `stem.item` and, where users are described, `stem.user`."""
        if (found := _md5(archive)) != self.md5:
            raise ValueError(f"its MD5 is {found}, and that of GroupLens's file is {self.md5}")
        with ZipFile(archive) as zipped:
            members = {name.rpartition("/")[2]: name for name in zipped.namelist()}
            ratings, movies = (members[f"{table}.{self.suffix}"] for table in ("ratings", "movies"))
            _write(stem.with_suffix(".inter"), _INTER, self._rows(zipped, ratings))
            _write(stem.with_suffix(".item"), _ITEM, map(_movie, self._rows(zipped, movies)))
            if users := members.get(f"users.{self.suffix}"):
                _write(stem.with_suffix(".user"), _USER, self._rows(zipped, users))

    def _rows(self, zipped: ZipFile, member: str) -> Iterator[list[str]]:
        with io.TextIOWrapper(zipped.open(member), self.encoding) as lines:
            if self.suffix == "csv":
                next(lines)
                yield from csv.reader(lines)
            else:
                yield from (line.rstrip("\n").split("::") for line in lines)


RELEASES = {
    "ml-1m": Release(f"{_SITE}/ml-1m.zip", "c4d9eecfca2ab87c1945afe126590906", "dat", "latin-1"),
    "ml-10m": Release(f"{_SITE}/ml-10m.zip", "ce571fd55effeba0271552578f2648bd", "dat"),
    "ml-20m": Release(f"{_SITE}/ml-20m.zip", "cd245b17a1ae2cc31bb14903e1204af3", "csv"),
    "ml-25m": Release(f"{_SITE}/ml-25m.zip", "6b51fb2759a8657d3bfcbfc42b592ada", "csv"),
    "ml-32m": Release(f"{_SITE}/ml-32m.zip", "d472be332d4daa821edc399621853b57", "csv"),
}


def _md5(path: Path) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _movie(row: list[str]) -> list[str]:
    """From `1`, `Toy Story (1995)` and `Animation|Comedy`. A few titles have no year."""
    item, title, genres = row
    title = " ".join(title.split())
    dated = re.fullmatch(r"(.*?) ?\((\d{4})\)", title)
    name, year = dated.groups() if dated else (title, "")
    return [item, name, year, genres.replace("(no genres listed)", "").replace("|", " ")]


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write("\t".join(header) + "\n")
        stream.writelines("\t".join(row) + "\n" for row in rows)


def download(url: str, folder: Path, timeout: float, show_progress: bool) -> None:
    """Unpack the zip at `url` as `folder`, which appears only when it is whole."""
    remedy = f"Put the atomic files in {folder}, so that it holds {folder.name}.inter, and run again."
    if folder.name in RELEASES:
        remedy += f" Or name a copy of GroupLens's zip: --download_url=file:///FOLDER/{folder.name}.zip"
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists but has no .inter file. {remedy}")
    logger.info("Downloading %s from %s", folder.name, url)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            archive, unpacked = Path(scratch, "archive"), Path(scratch, "files")
            _fetch_patiently(url, archive, timeout, show_progress)
            unpacked.mkdir()
            release = RELEASES.get(folder.name)
            if release and (url == release.url or not _has_atomic_files(archive)):
                release.unpack(archive, unpacked / folder.name)
            else:
                _unpack(archive, unpacked, PurePosixPath(urlsplit(url).path).stem, folder.name)
            if not any(folder.glob("*.inter")):  # another run may have fetched it meanwhile
                unpacked.replace(folder)
    except (OSError, ValueError, EOFError, HTTPException, BadZipFile, zlib.error) as error:
        raise UserError(f"Cannot download {folder.name} from {url}: {error}. {remedy}") from error


def _fetch_patiently(url: str, target: Path, timeout: float, show_progress: bool) -> None:
    """A server that says that the request itself is wrong is not asked again."""
    for pause in _PAUSES:
        try:
            return _fetch(url, target, timeout, show_progress)
        except (OSError, HTTPException) as error:
            if url.startswith("file:") or (
                isinstance(error, HTTPError) and error.code < 500 and error.code != 429
            ):
                raise
            logger.warning("The download failed (%s). Trying again.", error)
            time.sleep(pause)
    return _fetch(url, target, timeout, show_progress)


def _fetch(url: str, target: Path, timeout: float, show_progress: bool) -> None:
    with urlopen(url, timeout=timeout) as response, target.open("wb") as stream:
        size = int(response.headers.get("Content-Length") or 0)
        with tqdm.wrapattr(response, "read", total=size or None, disable=not show_progress) as source:
            shutil.copyfileobj(source, stream)
        if stream.tell() < size:
            raise OSError(f"the connection closed after {stream.tell()} of {size} bytes")


def _has_atomic_files(archive: Path) -> bool:
    with ZipFile(archive) as zipped:
        return any(name.endswith(".inter") for name in zipped.namelist())


def _unpack(archive: Path, target: Path, stem: str, name: str) -> None:
    """Write each atomic file under a name made here, so that no member can reach outside `target`."""
    with ZipFile(archive) as zipped:
        for member in zipped.infolist():
            path = PurePosixPath(member.filename.replace("\\", "/"))
            if member.is_dir() or path.suffix not in _SUFFIXES or path.name.startswith("."):
                continue
            ending = path.name[len(stem) :] if path.name.startswith(f"{stem}.") else path.suffix
            with zipped.open(member) as source, (target / (name + ending)).open("xb") as stream:
                shutil.copyfileobj(source, stream)
    if not any(target.glob("*.inter")):
        raise ValueError("the archive has no .inter file")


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
