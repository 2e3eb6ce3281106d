"""The titles that go with a run's lists."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from recbole_conf.core.vocabulary import Vocabulary
from recbole_conf.io.title_file import TitleSource, read_titles
from recbole_conf.serving.fitted import Fitted
from recbole_conf.serving.user_tables import reading_settings_of


def titles_of(fitted: Fitted, item_ids: Iterable[str]) -> list[str | None]:
    """For ids as the run's lists spell them; None where there is no title. Nothing is read or logged."""
    return [fitted.titles.get(one) for one in item_ids]


def titles_with(
    fitted: Fitted,
    source: TitleSource | None,
    reading: Mapping[str, object] | None = None,
    items: Vocabulary | None = None,
) -> Mapping[str, str]:
    """The run's titles with those of `source` laid over them. `items` are its ids, if an update adds to them."""
    if source is None:
        return fitted.titles
    settings = reading_settings_of(fitted.settings, reading or {})
    return {**fitted.titles, **read_titles(source, settings, items or fitted.names.items)}


def with_titles(blocks: Iterable[pd.DataFrame], titles: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Lists with a last column `title`, if there are any titles."""
    for block in blocks:
        if titles:
            block["title"] = pd.Series(list(map(titles.get, block["item_id"].tolist())), block.index, object)
        yield block
