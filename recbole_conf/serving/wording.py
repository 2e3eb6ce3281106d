"""The sentences that say what a run's confidence is the probability of."""

import time

from recbole_conf.core.clock import DAY, PLAINLY_DATED, date_of, span_in_words
from recbole_conf.serving.fitted import Fitted


def event_record(fitted: Fitted) -> dict[str, object]:
    """What `result.json` says of the event."""
    horizon, as_of = fitted.recommender.event.horizon, fitted.split.history.as_of
    record: dict[str, object] = {
        "kind": "forecast" if horizon else "next" if fitted.split.is_of_next_items else "held_out",
        "sentence": about_lists(fitted),
    }
    if horizon and as_of is not None:
        record |= {"horizon_days": horizon / DAY, "as_of": date_of(as_of)}
    if fitted.recommender.ratings:
        record["rating_sentence"] = about_ratings(fitted)
    return record


def about_lists(fitted: Fitted, as_of: float | None = None) -> str:
    """`as_of` is the moment of the lists, if that is not the run's own."""
    event, as_of = fitted.recommender.event, as_of or fitted.split.history.as_of
    threshold = fitted.settings.evaluation.lowest_hit
    rated = "" if threshold is None else f", with a rating of {threshold:g} or more"
    if kinds := fitted.settings.data.event_kinds:
        rated = f", in an event of the kind {' or '.join(kind for kind in kinds if kinds[kind] == 'hit')}"
    if event.horizon and as_of is not None:
        again = ", again or for the first time," if event.allows_repeats else ""
        what = (
            f"the user takes the item{again} within {span_in_words(event.horizon)} after {date_of(as_of)}{rated}, "
            "whether or not they come back at all"
        )
    elif fitted.split.is_of_next_items:
        what = f"the item is the user's next one, given that there is one{rated.removeprefix(',')}"
    elif fitted.past_lists is not None:
        what = f"the item is among the user's rows in a batch like the audited one{rated}"
    else:
        what = f"the item is among the user's held-out rows{rated}"
    return f"An item's confidence is the chance that {what}."


def about_new_items(fitted: Fitted, by_history: bool = False) -> str:
    """For lists that leave out every held-out row, where the event itself cannot come true."""
    if by_history and fitted.recommender.event.horizon:
        return f"{about_lists(fitted)} For a user with later events, that time starts at their last one."
    if fitted.past_lists is not None or fitted.split.is_of_next_items:
        return about_lists(fitted)
    if fitted.is_held_out_of_timed_data:
        return f"{about_lists(fitted)} It is not the chance that they take the item next, which is usually far lower."
    share = (len(fitted.split.test) or len(fitted.split.valid)) / sum(map(len, fitted.split.parts.values()))
    return (
        f"{about_lists(fitted)} Here that stands for their record growing by the held-out share ({share:.0%}), "
        "with rows like those it has."
    )


def about_strangers(fitted: Fitted) -> str:
    """Of the popular list's confidence."""
    if not fitted.history_calibration.of_popular:
        return "Their confidence was not measured, so it is empty, and they get no list under a threshold."
    if fitted.split.is_of_next_items:
        return "Its confidence is the share of all users whose next item it was."
    if fitted.past_lists is None:
        return "Its confidence is the share of all users who have the item among their held-out rows."
    return (
        "Its confidence is the chance that a new user takes the item in that time, given that they take any."
    )


def staleness(fitted: Fitted) -> str | None:
    """A warning, if the time that the forecast is about has passed."""
    horizon, as_of = fitted.recommender.event.horizon, fitted.split.history.as_of
    if not horizon or as_of is None or as_of < PLAINLY_DATED[0] or time.time() <= as_of + horizon:
        return None
    return f"This forecast's horizon ended at {date_of(as_of + horizon)}. `recbole-conf update` brings in later events."


def about_ratings(fitted: Fitted) -> str:
    assert fitted.recommender.ratings is not None
    given = (
        "for ratings like those that were audited"
        if fitted.has_audited_ratings
        else "given that the user rates the item"
    )
    delta = fitted.recommender.ratings.delta
    return f"A rating's confidence is the chance that it lies within {delta:g} of the mean, {given}."
