"""The event "the item is the user's next one"."""

from dataclasses import dataclass

from recbole_conf.splitting.later_events import AmongLaterEvents


@dataclass(frozen=True)
class AsNextItem(AmongLaterEvents):
    """Each user's validation row is their next item after their training rows. There is no horizon."""

    has_one_hit: bool = True
