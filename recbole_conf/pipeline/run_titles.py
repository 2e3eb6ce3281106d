"""The titles that a new run stores. They are read apart from the data, and so change no id, row or figure."""

import logging
from pathlib import Path

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.io.title_file import NoTitlesError, read_titles
from recbole_conf.settings.sections import Settings

logger = logging.getLogger(__name__)


def titles_for_run(settings: Settings, dataset: Dataset) -> tuple[dict[str, str], list[Path]]:
    """From the setting `titles`, or else from the dataset's item file; and the file that they came from."""
    items, location = dataset.vocabularies.items, dataset.location
    if settings.data.titles:
        path = Path(settings.data.titles).expanduser().absolute()
        if path in dataset.sources and not path.is_file():
            raise UserError(
                f"{path} is a pipe, which cannot give both the events and the titles. Save it first."
            )
        return read_titles(path, settings.flat(), items), [path]
    path = location.beside("item").absolute()
    if location.frame is None and not location.tables and path.is_file():
        try:
            return read_titles(path, settings.flat(), items, is_of_titles=False), [path]
        except NoTitlesError:
            pass  # many item files hold features alone
        except UserError as error:
            logger.warning("Lists will have no titles. %s", error)
    return {}, []
