"""The error for a mistake that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad settings or data. The command line prints the message and exits with status 2."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest valid name; empty if none is near."""
    by_folded = {option.casefold(): option for option in valid}
    nearest = get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""
