"""What a stored run is asked, through public names alone, so that an earlier release can be asked the same."""

import json

import pandas as pd

import recbole_conf

USERS = [*(f"u{n}" for n in range(8)), "newcomer", "nobody"]
PAIRS = [(user, item) for user in USERS for item in ("i0", "i7", "i23", "new", "nothing")]


def answers_of(run, later_file, scratch):
    """Plain values by question. A refusal is its message."""
    later = pd.read_csv(later_file)
    history = later[later.user_id.isin(later.user_id.unique()[:6])]
    history = pd.concat([history, history.head(3).assign(user_id="stranger")])
    lists = {"k": 4, "held_out": True}
    questions = {
        "sentence": lambda: run.result["event"]["sentence"],
        "metrics": lambda: run.metrics,
        "recommend": lambda: run.recommend(USERS, **lists),
        "recommend some items": lambda: run.recommend(USERS, items=["i3", "i4", "i5"], **lists),
        "recommend by history": lambda: run.recommend(history=history, **lists),
        "predict": lambda: run.predict(PAIRS),
        "predict by history": lambda: run.predict([("stranger", "i0"), ("stranger", "i9")], history),
        **{
            f"promise {level}": lambda level=level: str(run.promise(level, k=3, held_out=True))
            for level in (0.01, 0.05)
        },
        "audit": lambda: {name: _totals(check) for name, check in run.audit(later).checks.items()},
        "update": lambda: run.update(later, scratch / "next", refit=False).recommend(USERS, **lists),
    }
    return {name: _answer(question) for name, question in questions.items()}


def _totals(check):
    return {"sentence": check.sentence, "stated": check.overall.stated, "observed": check.overall.observed}


def _answer(question):
    try:
        found = question()
    except recbole_conf.UserError as error:
        return f"Refused: {error}"
    return json.loads(found.to_json(orient="records")) if isinstance(found, pd.DataFrame) else found
