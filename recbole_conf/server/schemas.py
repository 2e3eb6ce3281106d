"""What a request may hold, with its limits, and what an answer holds."""

import math
from datetime import datetime, timezone
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema

MOST_BYTES = 2**20
MOST_LISTED = 1_000
MOST_EVENTS = 5_000
MOST_ITEMS = 50_000
MOST_PAIRS = 1_000
LONGEST_ID = 256
LARGEST_RATING = 1e9
LARGEST_TIME = 1e19  # nanoseconds since 1970 fit
_AT_VISIT = (
    "For a forecast: the chance of a hit during the user's next visit, given that they come. "
    "If their history ends in a visit, it is for the rest of that."
)


def _id_as_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be a string or a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if not 0 < len(text) <= LONGEST_ID:
        raise ValueError(f"must have 1 to {LONGEST_ID} characters")
    return text


def _moment(value: object) -> float | datetime:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= LARGEST_TIME:
        return float(value)
    try:
        date = datetime.fromisoformat(value.replace("Z", "+00:00") if isinstance(value, str) else "")
    except ValueError:
        raise ValueError(
            f"must be a number within ±{LARGEST_TIME:g}, or an ISO date such as 2024-01-31T09:30:00Z"
        ) from None
    return date if date.tzinfo else date.replace(tzinfo=timezone.utc)


Id = Annotated[
    str,
    PlainValidator(_id_as_text),
    WithJsonSchema(
        {"anyOf": [{"type": "string", "minLength": 1, "maxLength": LONGEST_ID}, {"type": "number"}]}
    ),
]
Moment = Annotated[
    float | datetime,
    PlainValidator(_moment),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "number", "minimum": -LARGEST_TIME, "maximum": LARGEST_TIME},
                {"type": "string", "format": "date-time"},
                {"type": "string", "format": "date"},
            ]
        }
    ),
]


class _Sent(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class SentEvent(_Sent):
    """Something that a user did."""

    item_id: Id = Field(description="An event of an item that the run does not know is skipped.")
    rating: float | None = Field(
        None, ge=-LARGEST_RATING, le=LARGEST_RATING, description="On the run's scale."
    )
    timestamp: Moment | None = Field(
        None,
        description="A number as in the run's data, or an ISO date, in UTC if it has no zone. "
        "By default the run's last moment.",
    )
    kind: str | None = Field(
        None, max_length=LONGEST_ID, description="In place of rating, if the run has event_kinds."
    )


class SentUserEvent(SentEvent):
    """Something that the named user did."""

    user_id: Id


class SentPair(_Sent):
    """A user and an item to score."""

    user_id: Id
    item_id: Id


class ListRequest(_Sent):
    """One user, given by an id, a history or both. With neither, the list is of the most popular items."""

    user: Id | None = Field(None, description="The user's id, known to the run or not.")
    history: list[SentEvent] | None = Field(
        None, max_length=MOST_EVENTS, description="Added to any events that the run has of the user."
    )
    k: int = Field(10, ge=1, le=MOST_LISTED, description="The longest list.")
    items: list[Id] | None = Field(
        None, max_length=MOST_ITEMS, description="The only items that it may hold."
    )
    exclude: list[Id] | None = Field(None, max_length=MOST_ITEMS, description="Items that it may not hold.")
    min_confidence: float | None = Field(
        None, ge=0, le=1, description="Leave out the items with a lower confidence."
    )
    at_visit: bool = Field(False, description=_AT_VISIT)


class PairsRequest(_Sent):
    """Pairs to score."""

    pairs: list[SentPair] = Field(min_length=1, max_length=MOST_PAIRS)
    history: list[SentUserEvent] | None = Field(
        None, max_length=MOST_EVENTS, description="Its users, new or known, are scored with these events."
    )
    at_visit: bool = Field(False, description=_AT_VISIT)


class StatedEvent(BaseModel):
    """What the confidences of this answer are the chance of."""

    kind: str = Field(
        description="As in the run's result.json; or visit, or rating for the confidence of a rating."
    )
    sentence: str = Field(description="The same in words, or why the confidence is null.")
    as_of: str | None = Field(None, description="When a forecast's horizon starts, in UTC.")
    horizon_days: float | None = Field(None, description="How long it is.")
    horizon_passed: bool = Field(False, description="Whether it has ended, by the server's clock.")
    skipped_events: int = Field(0, description="How many events of the history were of unknown items.")


class ListedItem(BaseModel):
    """A place in a list."""

    item_id: str
    rank: int = Field(description="From 1.")
    score: float | None = Field(description="Null in the list of popular items.")
    confidence: float | None = Field(description="Null where it was not measured.")
    title: str | None = Field(None, description="Only if the run has titles.")


class ListAnswer(BaseModel):
    """One user's list."""

    event: StatedEvent
    items: list[ListedItem]


class ScoredPair(BaseModel):
    """A rating model gives mean, std, lower and upper. Any other gives score."""

    user_id: str
    item_id: str
    score: float | None = None
    mean: float | None = None
    std: float | None = None
    raw_confidence: float | None = Field(description="The model's own, before calibration.")
    confidence: float | None = Field(description="Null where it was not measured.")
    lower: float | None = None
    upper: float | None = None
    known: bool = Field(description="Whether the run knows both ids.")


class PairsAnswer(BaseModel):
    """A prediction for each pair, in their order."""

    event: StatedEvent
    predictions: list[ScoredPair]


class Health(BaseModel):
    """Which run is being served."""

    status: str = Field(description="Always ok.")
    model: str
    run: str = Field(description="A digest of the run's result.json.")
    as_of: str | None = Field(description="When a forecast's horizon starts, in UTC.")
    horizon_passed: bool
    verdict: dict[str, str] = Field(
        description="For lists, visits and ratings: holds, undecided, overstated or understated, as they were tested."
    )


class Refusal(BaseModel):
    """The body of an answer with a 4xx status."""

    detail: str = Field(description="The cause.")
