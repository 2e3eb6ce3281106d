"""The error for a mistake that the user can mend."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

# Those that move the cursor, start an escape sequence, end a line or turn the direction of writing.
_CONTROLS = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MOST_LISTED = 30
_LONG_NAME = 12  # from this many letters on, two slips still leave no doubt what was meant


class UserError(ValueError):
    """Bad settings or data. The command line prints the message and exits with status 2."""

    def __init__(self, message: str) -> None:
        super().__init__(as_message(message))


def spelt_out(text: str) -> str:
    """Control characters as `\\x1b` and the like, so that a user's text cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_message(text: str) -> str:
    return "\n".join(map(spelt_out, text.split("\n")))


class Problems(list[str]):
    """Sentences about mistakes, gathered so that one error can tell of them all."""

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note a `UserError` of the block, and go on after it."""
        try:
            yield
        except UserError as error:
            self.extend(str(error).splitlines())

    def error(self) -> UserError:
        """An error with a line for each problem."""
        lines = list(dict.fromkeys(self))
        if len(lines) > _MOST_LISTED + 1:
            lines[_MOST_LISTED:] = [f"There are {len(lines) - _MOST_LISTED} more problems."]
        return UserError("\n".join(lines))


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest valid name; empty if none is near."""
    options = sorted(valid)
    nearest = misspelt(str(name), options) or _most_alike(str(name), options)
    return f" Did you mean '{nearest}'?" if nearest else ""


def misspelt(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is but for its case, its separators and a slip of the hand.

    An added word or number, as in `u_embedding_size` or `reg_weight2`, is no slip.
    """
    typed, found = "".join(_words(name)), []
    for option in valid:
        meant = "".join(_words(option))
        allowed = 2 if len(meant) >= _LONG_NAME else 1 if len(meant) >= 4 else 0
        if abs(len(typed) - len(meant)) > allowed or set(_words(option)) < set(_words(name)):
            continue
        if (slips := _slips(typed, meant)) <= allowed:
            found.append((slips, option))
    return min(found)[1] if found else None


def _most_alike(name: str, options: list[str]) -> str | None:
    """A name with words more or fewer, or else one that is spelt much the same."""
    words, found = set(_words(name)), []
    for option in options:
        likeness = SequenceMatcher(None, name.casefold(), option.casefold()).ratio()
        shares_words = words <= set(_words(option)) or words >= set(_words(option))
        if likeness > (0.6 if shares_words else 0.8):
            found.append((shares_words, likeness, option))
    return max(found)[2] if found else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def _slips(typed: str, meant: str) -> int:
    """How many letters were added, dropped, changed, or swapped with the next."""
    rows = [list(range(len(meant) + 1))]
    for i, letter in enumerate(typed, 1):
        row = [i]
        for j, wanted in enumerate(meant, 1):
            cost = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (letter != wanted))
            if i > 1 and j > 1 and (typed[i - 2], letter) == (wanted, meant[j - 2]):
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]


def unknown_setting(key: str, valid: Iterable[str]) -> UserError:
    return UserError(f"There is no setting '{key}'.{suggest(key, valid) or ' --help lists the settings.'}")


class ClusterError(UserError):
    """The fault is the cluster's, so the same job may yet succeed."""
