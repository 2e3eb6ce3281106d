"""Made-up data, and short cuts that several test files share."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import recbole.config

from recbole_conf.data.loading import read_source
from recbole_conf.data.ratings import judge_ratings
from recbole_conf.model.table.models import MODELS
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.task.split import split_source

ROOT = Path(__file__).parents[1]
START, DAY = 1_700_006_400, 86_400  # midnight on 2023-11-15


def made_up_rows(users=60, items=50, least=10, most=25, seed=0):
    """Users choose and rate items by three hidden factors. Times are seconds apart."""
    generator = np.random.default_rng(seed)
    taste = generator.normal(size=(users, 3)) @ generator.normal(size=(3, items)) + generator.normal(
        size=items
    )
    order = np.argsort(-(taste + generator.gumbel(size=taste.shape)))
    user, place = np.nonzero(np.arange(items) < generator.integers(least, most + 1, (users, 1)))
    item = order[user, place]
    rating = np.clip(np.round(2.6 + 0.5 * taste[user, item] + 0.6 * generator.normal(size=len(user))), 1, 5)
    frame = pd.DataFrame(
        {"user_id": [f"u{u}" for u in user], "item_id": [f"i{i}" for i in item], "rating": rating}
    )
    return frame.assign(timestamp=1_700_000_000 + 3 * generator.permutation(len(frame)))


def made_up_log(users=300, items=60, days=100, seed=0, repeats=False):
    """Users come at steady rates of their own, and choose by three hidden factors. Nothing drifts."""
    generator = np.random.default_rng(seed)
    taste = generator.normal(size=(users, 3)) @ generator.normal(size=(3, items)) / 2 + generator.normal(
        size=items
    )
    counts = generator.poisson(generator.gamma(2, 6, users))
    user = np.repeat(np.arange(users), counts)
    item = np.argmax(taste[user] + generator.gumbel(size=(len(user), items)), axis=1)
    rating = np.clip(np.round(2.6 + 0.5 * taste[user, item] + 0.6 * generator.normal(size=len(user))), 1, 5)
    frame = pd.DataFrame(
        {"user_id": [f"u{u}" for u in user], "item_id": [f"i{i}" for i in item], "rating": rating}
    )
    frame["timestamp"] = START + generator.integers(days * DAY, size=len(user))
    frame = frame.sort_values("timestamp", ignore_index=True)
    return frame if repeats else frame.drop_duplicates(["user_id", "item_id"], ignore_index=True)


def made_up_visits(users, days, items=40, seed=0):
    """Users join over time, and come at rates of their own. In a visit they take a few items, a minute apart."""
    generator = np.random.default_rng(seed)
    taste = generator.normal(size=(users, 3)) @ generator.normal(size=(3, items)) / 2
    taste += generator.normal(size=items)
    joined = generator.uniform(-days, days, users).clip(min=0)
    visitor = np.repeat(
        np.arange(users), generator.poisson(generator.gamma(2, 0.03, users) * (days - joined)) + 1
    )
    began = START + (generator.uniform(joined[visitor], days) * DAY).astype(int)
    order = np.argsort(-(taste[visitor] + generator.gumbel(size=(len(visitor), items))))
    visit, place = np.nonzero(np.arange(items) <= generator.poisson(2.5, (len(visitor), 1)))
    frame = pd.DataFrame(
        {"user_id": [f"u{u}" for u in visitor[visit]], "item_id": [f"i{i}" for i in order[visit, place]]}
    )
    return frame.assign(timestamp=began[visit] + 60 * place).sort_values("timestamp", ignore_index=True)


def write_atomic(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = [f"{name}:{'token' if name.endswith('_id') else 'float'}" for name in frame]
    frame.to_csv(path, sep="\t", index=False, header=header)
    return path


def write_graph(rows, stem):
    """Links every item, and gives each one or two tags. Tags lead on to two themes."""
    items = sorted(set(rows.item_id))
    triples = [(f"e{item}", "tag", f"t{n % 7}") for n, item in enumerate(items)]
    triples += [(f"e{item}", "maker", f"m{n % 3}") for n, item in enumerate(items[::2])]
    triples += [(f"t{n}", "theme", f"x{n % 2}") for n in range(7)]
    write_atomic(
        pd.DataFrame(triples, columns=["head_id", "relation_id", "tail_id"]), stem.with_suffix(".kg")
    )
    write_atomic(
        pd.DataFrame({"item_id": items, "entity_id": [f"e{i}" for i in items]}), stem.with_suffix(".link")
    )


def write_side_files(rows, stem, size=8):
    """A graph with vectors for its entities and relations, and one or two classes for each item."""
    write_graph(rows, stem)
    items, generator = sorted(set(rows.item_id)), np.random.default_rng(0)
    classes = [f"{item}\tc{n % 3}{' d' * (n % 2)}\n" for n, item in enumerate(items)]
    stem.with_suffix(".item").write_text("".join(["item_id:token\tclass:token_seq\n", *classes]))
    for kind, ids in (("ent", [f"e{item}" for item in items[::-1]]), ("rel", ["theme", "tag", "maker"])):
        lines = [f"{one}\t{' '.join(map(str, generator.normal(size=size).round(2)))}\n" for one in ids]
        stem.with_suffix(f".{kind}").write_text("".join([f"{kind}_id:token\t{kind}_emb:float_seq\n", *lines]))


def tiny_sequential(name):
    """Small sizes for a sequential model, and the item file for one that reads it."""
    defaults = MODELS[name].defaults()
    sizes = dict.fromkeys(("embedding_size", "kg_embedding_size", "hidden_size", "inner_size"), 8)
    sizes |= {
        "MAX_ITEM_LIST_LENGTH": 6,
        "mlp_hidden_size": [4],
        "block_num": 1,
        "pretrain_epochs": 1,
        "nh": 2,
    }
    sizes |= {"n_layers": 2 if name == "FEARec" else 1, "n_heads": 1}
    settings = {key: value for key, value in sizes.items() if key in defaults}
    if defaults.keys() & {"selected_features", "item_attribute"}:
        settings["load_col"] = {"item": ["item_id", "class"]}
    return settings


def read_table(run, name):
    ids = dict.fromkeys(("user_id", "item_id"), str)
    return pd.read_csv(run.path / f"{name}.tsv", sep="\t", dtype=ids, keep_default_na=False, na_values=[""])


def pairs(frame):
    return list(zip(frame.user_id, frame.item_id, strict=True))


def setup_of(dataset, model="UAMF", **settings):
    return resolve([], {"model": model, "dataset": dataset} | settings)


def configure(dataset, model="UAMF", **settings):
    return setup_of(dataset, model, **settings).config()


def loaded(dataset, **settings):
    """The dataset of the training rows, and the split."""
    setup = setup_of(dataset, **settings)
    source = read_source(setup.settings, setup.config(), setup.frame)
    return split_source(source, judge_ratings(source, setup.settings, setup.spec.abilities.predicts_ratings))


def stage_of(dataset, model="UAMF", **settings):
    """The setup of such a run, and its first stage."""
    setup, plan = prepare(setup_of(dataset, model, **settings))
    return setup, plan.stages[0]


def dataset_of(dataset, **settings):
    return loaded(dataset, **settings)[0]


def split_of(dataset, **settings):
    return loaded(dataset, **settings)[1]


def parts(dataset, **settings):
    """The training, validation and test rows, with their original ids."""
    rows, split = loaded(dataset, **settings)
    return [rows.catalogues.frame(part) for part in split.parts.values()]


def stock_config(model, path, **settings):
    """Stock RecBole's settings, with only the patch that it needs to start."""
    values = {"data_path": str(path.parents[1]), "show_progress": False, "valid_metric": "NDCG@10"} | settings
    link = path.parents[1] / path.stem
    if not link.exists():
        link.symlink_to(path.parent)
    with (
        mock.patch("sys.argv", ["test"]),
        mock.patch.dict("os.environ"),
        mock.patch.object(recbole.config.Config, "compatibility_settings"),
    ):
        return recbole.config.Config(model, path.stem, config_dict=values | {"gpu_id": ""})
