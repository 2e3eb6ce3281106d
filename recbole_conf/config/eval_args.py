"""RecBole's `eval_args`: how rows are split, and which candidates are ranked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from recbole_conf.config.checking import Section
from recbole_conf.config.types import Choice, ListOf, Weight, Whole, parsed


def _shares(shares: list[float]) -> list[float]:
    if len(shares) != 3:
        raise ValueError(f"must be three shares, such as [0.8,0.1,0.1], not {shares}.")
    if not shares[0]:
        raise ValueError("must have a training share above 0.")
    return shares


def _fold(numbers: list[int]) -> list[int]:
    if len(numbers) != 2 or numbers[0] <= max(2, numbers[1]):
        raise ValueError(f"must be [folds, fold], with 3 folds or more, counted from 0, not {numbers}.")
    return numbers


def _moment(typed: object) -> str:
    """In UTC, so that two compare as text."""
    try:
        moment = datetime.fromisoformat(str(typed).replace("Z", "+00:00"))
    except ValueError:
        raise ValueError(f"must be a date such as 2024-01-31 or 2024-01-31T09:30, not {typed!r}.") from None
    return (
        (moment.astimezone(timezone.utc) if moment.tzinfo else moment)
        .replace(tzinfo=timezone.utc)
        .isoformat()
    )


def _two_moments(moments: list[str]) -> list[str]:
    if len(moments) != 2 or moments[0] >= moments[1]:
        raise ValueError(
            "must be the date on which the validation rows start, and a later one for the test rows."
        )
    return moments


def _mode(mode: object) -> str:
    if not re.fullmatch(r"full|labeled|(uni|pop|fixed)[1-9]\d*", str(mode).lower()):
        raise ValueError(f"must be full, labeled, or uniN, popN or fixedN with a number for N, not {mode!r}.")
    return str(mode).lower()


def for_both_phases(mode: object) -> object:
    """`uni100` stands for `{valid: uni100, test: uni100}`."""
    return mode if isinstance(parsed(mode), Mapping) else {"valid": mode, "test": mode}


class SplitRule(Section):
    """Exactly one of its keys is set."""

    RS: Annotated[ListOf[Weight], AfterValidator(_shares)] = Field(default_factory=list)
    TS: Annotated[ListOf[Weight], AfterValidator(_shares)] = Field(default_factory=list)
    KF: Annotated[ListOf[Whole], AfterValidator(_fold)] = Field(default_factory=list)
    AT: Annotated[ListOf[Annotated[str, BeforeValidator(_moment)]], AfterValidator(_two_moments)] = Field(
        default_factory=list
    )
    LS: Choice[Literal["valid_and_test", "valid_only", "test_only"]] | None = None

    @model_validator(mode="after")
    def _has_one_key(self) -> SplitRule:
        if sum(map(bool, (self.RS, self.TS, self.KF, self.AT, self.LS))) != 1:
            raise ValueError(
                "must be one of {RS: [0.8,0.1,0.1]}, {TS: [...]}, {KF: [folds, fold]}, {AT: [date, date]} and "
                "{LS: valid_and_test}."
            )
        return self


class Modes(Section):
    valid: Annotated[str, BeforeValidator(_mode)]
    test: Annotated[str, BeforeValidator(_mode)]

    @property
    def is_labeled(self) -> bool:
        return "labeled" in (self.valid, self.test)

    @property
    def of_lists(self) -> tuple[str, str]:
        """The candidates at validation and at test. Beside labelled rows, all items are ranked."""
        return self.valid.replace("labeled", "full"), self.test.replace("labeled", "full")


class EvalArgs(Section):
    split: SplitRule
    order: Choice[Literal["RO", "TO"]]
    group_by: Choice[Literal["user", "none"]]
    mode: Annotated[Modes, BeforeValidator(for_both_phases)]

    @property
    def is_in_time(self) -> bool:
        """Whether held-out rows come after the training rows."""
        return self.order == "TO" or bool(self.split.TS or self.split.AT)
