import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax
from support import configure, dataset_of, made_up_rows, read_table, write_graph

from recbole_conf import UserError
from recbole_conf.model.gnn.kgcl import info_nce, keep_chances
from recbole_conf.model.gnn.neighbours import Neighbours
from recbole_conf.trainer.schedules import TripleBatches


@pytest.fixture
def graph(data, rows):
    write_graph(rows, data)
    return data


def build(path, name, **settings):
    config, dataset = configure(path, name, use_gpu=False, **settings), dataset_of(path, model=name)
    torch.manual_seed(0)
    return config.model_class(config, dataset).requires_grad_(False), config, dataset


def triples_of(dataset):
    forward = set(zip(dataset.head_entities, dataset.relations, dataset.tail_entities, strict=True))
    return forward | {triple[::-1] for triple in forward}


def test_a_missing_graph_is_named(run):
    with pytest.raises(UserError, match=r"made\.kg and no .*made\.link"):
        run("KGCL")


def test_unlinked_items_are_dropped_and_a_general_model_can_get_the_same_rows(run, data, rows, caplog):
    write_graph(rows[~rows.item_id.isin(["i1", "i2"])], data)
    aware, general = run("CKE", epochs=1), run("BPRMF", linked_items_only=True)
    assert "Dropped 2 items" in caplog.text
    assert read_table(aware, "split/test").equals(read_table(general, "split/test"))
    assert not read_table(aware, "topk").item_id.isin(["i1", "i2"]).any()


def test_an_entity_with_no_triple_leads_to_itself(graph):
    neighbours = Neighbours(dataset_of(graph, model="MVIN"))
    neighbours.counts[5] = 0
    assert [part.tolist() for part in neighbours.step(np.array([5, 0]))] == [[0, 0], [5, 0]]


def test_kgat_attends_from_a_head_to_its_tails_and_saves_that(graph):
    model = build(graph, "KGAT")[0].eval()
    model.update_attentive_A()
    head = model.all_hs[-1]
    own = model.all_hs == head - 8
    logits = torch.cat([model.generate_transE_score(h[None], t[None], r) for h, t, r in
                        zip(model.all_hs[own], model.all_ts[own], model.all_rs[own], strict=True)])  # fmt: skip
    torch.testing.assert_close(model.attention[own], logits.softmax(dim=0))
    other = build(graph, "KGAT")[0].eval()
    assert not other.forward()[0].equal(model.forward()[0])
    other.load_state_dict(model.state_dict())
    assert other.forward()[0].equal(model.forward()[0])
    assert model.A_in.to_dense()[head - 8, model.all_ts[own]].sum().item() == pytest.approx(1)


def test_mvin_samples_true_triples(graph):
    model, _, dataset = build(graph, "MVIN")
    known, paths = triples_of(dataset), model.paths[1:].numpy()
    assert dataset.events().pairs.contains(np.repeat(np.arange(1, 61), 64), paths[:, 0].ravel()).all()
    steps = paths[:, :-1].ravel(), model.path_relations[1:].numpy().ravel(), paths[:, 1:].ravel()
    fans = np.repeat(np.arange(1, model.n_entities), 8), model.neighbour_relations[1:], model.neighbours[1:]
    assert set(zip(*steps, strict=True)) | set(zip(*map(np.ravel, fans), strict=True)) <= known


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_mvin_agrees_with_its_outline_written_as_a_recursion(graph, depth):
    model = build(graph, "MVIN", depth=depth, n_neighbors=3)[0]
    entity, (user, item) = model.entity_embedding.mul_(10), (3, 7)
    for weights in (model.head_attention, *(w for name, w in model.named_parameters() if "." in name)):
        weights.normal_(0, 0.3)
    nodes, matrices = entity[model.paths[user]], model.relation_matrices[model.path_relations[user]]
    parts = [(nodes[0] @ model.head_attention).softmax(dim=0) @ nodes[0]]
    for hop in range(2):
        logits = torch.einsum("mi,mij,j->m", nodes[hop], matrices[hop], entity[item])
        parts.append(logits.softmax(dim=0) @ nodes[hop + 1])
    vector = model.to_user(torch.cat(parts))

    def version(node, level, number):
        if number == 0:
            return model.at_depth[level](entity[node] + vector)
        weights = (model.relation_embedding[model.neighbour_relations[node]] @ vector).softmax(dim=0)
        below = weights @ torch.stack(
            [version(child, level + 1, number - 1) for child in model.neighbours[node]]
        )
        return model.rounds[number - 1](version(node, level, number - 1) + below).relu()

    root = model.mix(torch.cat([version(item, 0, number) for number in range(depth + 1)]))
    torch.testing.assert_close(
        model.full_sort_predict({"user_id": torch.tensor([user])})[item], vector @ root
    )


def test_kgcl_item_vectors_and_layers(graph):
    model, _, dataset = build(graph, "KGCL")
    entity, vectors = model.entity_embedding, model.entity_embedding[: model.n_items].clone()
    for item in range(1, model.n_items):
        links = [(r, t) for h, r, t in triples_of(dataset) if h == item]
        logits = [model.relation_embedding[r] @ model.attend.weight.T @ torch.cat([entity[t], entity[item]])
                  for r, t in links]  # fmt: skip
        weights = softmax([max(value, 0.2 * value) for value in logits])
        vectors[item] += sum(weight * entity[t] for weight, (_, t) in zip(weights, links, strict=True))
    matrix, start = (
        model.graph.matrix(model.graph.weights).to_dense(),
        torch.cat([model.user_embedding, vectors]),
    )
    expected = sum(matrix.matrix_power(power) for power in range(4)) @ start / 4
    torch.testing.assert_close(torch.cat(model.forward()), expected)
    assert model.item_vectors(model.entities < 0).equal(entity[: model.n_items])


def test_kgcl_views_are_symmetric_and_thinned(graph):
    chances = keep_chances(torch.tensor([1.0, 1.5, 2.0]).log())  # w = 0.3, 0.5, 1
    assert chances.tolist() == pytest.approx([0.45, 0.75, 0.95])
    model = build(graph, "KGCL")[0]
    model.draw_views()
    for links, weights in model.views:
        matrix = model.graph.matrix(weights).to_dense()
        torch.testing.assert_close(matrix, matrix.T)
        assert (
            0.3 < links.sum() / (model.entities > 0).sum() < 0.7 and 0.6 < (weights > 0).float().mean() < 0.95
        )
    assert not model.views[0][1].equal(model.views[1][1])


def test_kgcl_contrast_and_transe(graph):
    first, second = np.random.default_rng(0).normal(size=(2, 5, 3))
    cosines = first @ second.T / np.outer(*np.linalg.norm([first, second], axis=2)) / 0.2
    expected = np.mean(logsumexp(cosines, axis=1) - cosines.diagonal())
    assert info_nce(torch.tensor(first), torch.tensor(second), 0.2).item() == pytest.approx(expected)
    model, config, dataset = build(graph, "KGCL", reg_weight=0)
    batch = next(iter(TripleBatches(config, dataset)))
    target = model.entity_embedding[batch["head_id"]] + model.relation_embedding[batch["relation_id"]]
    true, false = (
        ((target - model.entity_embedding[batch[f]]) ** 2).sum(1) for f in ("tail_id", "neg_tail_id")
    )
    assert model.calculate_kg_loss(batch).item() == pytest.approx(
        np.logaddexp(0, (true - false).numpy()).mean()
    )
    assert not (batch["tail_id"] == batch["neg_tail_id"]).any()


@pytest.mark.parametrize("name", ["KGAT", "MVIN", "KGCL"])
def test_they_learn_what_popularity_cannot(run, as_dataset, name):
    rows = made_up_rows(users=300, items=100)
    write_graph(rows, path := as_dataset(rows))
    done = run(name, path, epochs=12, train_batch_size=512)
    assert done.metrics["ndcg@10"] > 1.3 * run("Pop", path, linked_items_only=True).metrics["ndcg@10"]
