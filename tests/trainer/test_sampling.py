from dataclasses import replace

import numpy as np
import pytest
from support import configure, loaded, pairs, read_table, stage_of

from recbole_conf.data.pairs import PairSet
from recbole_conf.model.named import UAMF
from recbole_conf.model.pairwise import PREFERENCE
from recbole_conf.trainer.batches import NegativeBatches, RatedPairBatches


@pytest.mark.parametrize("seed", range(20))
def test_a_pair_set_agrees_with_a_dense_matrix(seed):
    generator = np.random.default_rng(seed)
    dense = generator.random((6, 9)) < generator.random((6, 1)) * seed / 10
    dense[:, 0] = False
    pair_set = PairSet(*np.nonzero(dense), dense.shape)
    np.testing.assert_array_equal(pair_set.contains(*np.indices(dense.shape).reshape(2, -1)), dense.ravel())
    weights = np.r_[0, generator.integers(1, 4, 8)]
    for user, row in enumerate(dense):
        expected = np.repeat(np.arange(9), weights * ~row)
        found = pair_set.unseen_at(np.full(len(expected), user), np.arange(len(expected)), weights)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("mode", ["fixed7", "uni4", "pop4"])
def test_candidates_are_unseen_and_drawn_as_often_as_stated(data, mode):
    stage, frequency = stage_of(data, eval_args={"mode": mode})[1], 0
    split = stage.task.split
    for seed in range(300):
        fold = replace(stage.test, seed=(seed, 1))
        dense = np.zeros(split.test.shape)
        dense[fold.candidates.pairs.users, fold.candidates.pairs.items] = 1
        frequency += dense / 300
    known = split.train.pairs | split.valid.pairs
    assert not frequency[known.users, known.items].any()
    np.testing.assert_allclose(frequency[split.test.users, split.test.items], 1)
    users, items = np.nonzero(frequency)
    users, items = (ids[~fold.had.contains(users, items)] for ids in (users, items))
    assert np.abs(frequency[users, items] - fold.candidates.inclusion(users, items)).mean() < 0.025
    if mode == "fixed7":
        np.testing.assert_array_equal((fold.candidates.pairs.counts - split.test.pairs.counts)[1:], 7)
    assert fold.rivals.all() and not fold.had.contains(fold.relevant.users, fold.rivals).any()


def test_all_models_rank_the_same_candidates(run):
    runs = [run(model, eval_args={"mode": "uni2"}, topk=[10, 50]) for model in ("UAMF", "NeuMF", "Pop")]
    first, *others = (sorted(pairs(read_table(done, "topk"))) for done in runs)
    assert others == [first, first]


@pytest.mark.parametrize("distribution", ["uniform", "popularity"])
def test_training_negatives_follow_their_distribution(data, distribution):
    config = configure(data, train_neg_sample_args={"distribution": distribution, "sample_num": 50})
    dataset, split = loaded(data)
    np.random.seed(0)
    counts = np.zeros(split.train.shape)
    for batch in NegativeBatches(config, dataset, UAMF):
        np.add.at(counts, (batch["user_id"], batch["neg_item_id"]), 1)
    seen = split.train.pairs
    weights = np.tile(np.maximum(seen.item_counts, 1.0) ** (distribution == "popularity"), (len(counts), 1))
    weights[seen.users, seen.items] = weights[:, 0] = 0
    expected = 50 * seen.counts[:, None] * weights / weights.sum(axis=1, keepdims=True)
    assert not counts[weights == 0].any()
    assert (np.abs(counts.sum(0) - expected.sum(0)) <= 4 * np.sqrt(expected.sum(0))).all()


def test_ranknet_pairs_are_two_rated_items_in_the_order_of_their_ratings(data):
    dataset, split = loaded(data)
    rating = np.full(split.train.shape, np.nan)
    rating[split.train.users, split.train.items] = split.train.ratings
    (batch,) = RatedPairBatches(configure(data, min_steps=1), dataset)
    own, other = (rating[batch["user_id"], batch[field]] for field in ("item_id", "neg_item_id"))
    assert (batch["item_id"] != batch["neg_item_id"]).all()
    np.testing.assert_array_equal(batch[PREFERENCE], (own > other) + 0.5 * (own == other))
