"""Fetching a zip of atomic files, or one of GroupLens's."""

import logging
import shutil
import tempfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from tqdm import tqdm

from recbole_conf.core.errors import UserError
from recbole_conf.io.movielens_releases import RELEASES

logger = logging.getLogger(__name__)

_SUFFIXES = (".inter", ".user", ".item", ".kg", ".link", ".net")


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
            _fetch(url, archive, timeout, show_progress)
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
