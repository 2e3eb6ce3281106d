import numpy as np
import pandas as pd
import pytest
from support import DAY, made_up_log, pairs, read_table

import recbole_conf
from recbole_conf import UserError

KINDS = {"purchase": "hit", "view": 0.25, "scroll": 0}


def shop_log():
    """A third of the items that are viewed are bought some days later."""
    views = made_up_log(users=800, items=100).drop(columns="rating").assign(Event="View")
    bought = views.sample(frac=0.3, random_state=0).assign(Event="purchase")
    bought["timestamp"] += np.random.default_rng(0).integers(7 * DAY, size=len(bought))
    log = pd.concat([views, bought, views.head(50).assign(Event="scroll", item_id="nothing")])
    return log[log.timestamp <= views.timestamp.max()]


@pytest.mark.parametrize("horizon", ["7d", "none"])
def test_only_a_purchase_is_a_hit_and_a_viewed_item_can_be_listed(run, horizon):
    log = shop_log()
    done = run("Stack", log, horizon=horizon, event_kinds=KINDS)
    bought, viewed = (set(pairs(log[log.Event == kind])) for kind in ("purchase", "View"))
    tested = read_table(done, "topk")
    assert (
        set(pairs(tested[tested.hit == 1])) <= bought and "kind purchase" in done.result["event"]["sentence"]
    )
    assert done.metrics["recall@10"] > 0.6 and done.metrics["stated_ratio@10"] == pytest.approx(1, abs=0.25)
    listed = set(pairs(recbole_conf.load(done.path).recommend(held_out=True)))
    if horizon == "7d":  # then only a view of the last days can still lead to a purchase
        viewed = set(pairs(log[(log.Event == "View") & (log.timestamp > log.timestamp.max() - 3 * DAY)]))
    assert not listed & bought and len(listed & viewed) > 0.7 * len(viewed - bought)


def test_a_view_has_its_weight_in_a_history_and_erases_no_purchase(run):
    done = run("DAN", shop_log(), horizon="7d", event_kinds=KINDS)
    history = pd.DataFrame(
        {"user_id": "new", "item_id": ["i1", "i1", "i2"], "event_type": ["purchase", "view", "view"]}
    )
    lists, numbers = done.recommend(history=history, k=100), done.recommender.data.items.numbers
    weights = done.model.weights[numbers(["i1", "i2"])]
    np.testing.assert_allclose(
        lists.score, (weights[0] + 0.25 * weights[1])[numbers(lists.item_id)], atol=1e-6
    )
    assert set(lists.item_id) & {"i1", "i2", "nothing"} == {"i2"}
    assert set(done.model.training_matrix.data) == {0.25, 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"event_kinds": {"purchase": "hit", "veiw": 0.2, "scroll": 0}}, "does not name the kind 'View'"),
        ({"event_kinds": {"view": 0.2}}, "a kind that is a hit"),
        ({"event_kinds": KINDS | {"view": 2}}, "hit, hide, or a weight"),
        ({"KIND_FIELD": "sort"}, "KIND_FIELD"),
        ({"model": "MF"}, "MF needs them"),
    ],
)
def test_kinds_that_do_not_fit_are_refused(run, settings, cause):
    with pytest.raises(UserError, match=cause):
        run(**{"model": "DAN", "dataset": shop_log(), "event_kinds": KINDS} | settings)
