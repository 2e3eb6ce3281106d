"""The filter `min_rating_share`, which becomes a `val_interval` once the ratings are read."""

import logging
from dataclasses import replace

from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError
from recbole_conf.settings.sections import Settings

logger = logging.getLogger(__name__)


def as_interval(source: Dataset, settings: Settings) -> Settings:
    """The settings with the interval in place of the share, so that later events meet the same filter."""
    data, field = settings.data, settings.data.RATING_FIELD
    if data.min_rating_share is None:
        return settings
    if data.event_kinds or field not in source.inter_feat or source.inter_feat[field].isna().all():
        raise UserError("min_rating_share needs ratings, and none are read. Add --min_rating_share=None.")
    if data.benchmark_filename:
        raise UserError("min_rating_share does not apply to a ready-made split. Filter the rows beforehand.")
    if field in (data.val_interval or {}):
        raise UserError(f"min_rating_share and val_interval both filter by {field}. Set one of them to None.")
    highest = data.rating_scale[1] if data.rating_scale else float(source.inter_feat[field].max())
    if highest <= 0:
        raise UserError(
            f"min_rating_share needs a highest rating above 0, not {highest:g}. Use val_interval."
        )

    lowest = f"{data.min_rating_share * highest:.12g}"  # or 0.78 x 10 would lie just above 7.8
    logger.info("Keeping the ratings of %s or more, where the highest is %g.", lowest, highest)
    intervals = {**(data.val_interval or {}), field: f"[{lowest},inf)"}
    source.config["val_interval"] = intervals
    return replace(
        settings, data=data.model_copy(update={"val_interval": intervals, "min_rating_share": None})
    )
