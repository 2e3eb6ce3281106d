"""An epoch of SASRecPlus beside one of stock RecBole's SASRec, on ml-1m-timed."""

from itertools import islice

from benchmarks import stock
from benchmarks.speed import Bench, Ours, show, timed

DATASET = "ml-1m-timed"
SIZES = ("hidden_size", "inner_size", "n_layers", "n_heads", "MAX_ITEM_LIST_LENGTH")
STOCK_STEPS = 4
STOCK_BATCH = 256  # prefixes; at RecBole's 2,048 a step takes gigabytes


def epoch(bench: Bench) -> None:
    """Stock pads every prefix to the full length, so its steps all cost the same, and a few stand for all."""
    ours = Ours(model="SASRecPlus", dataset=DATASET, data_path=bench.data_path, ties="file")
    sizes = {key: ours.dataset.config[key] for key in SIZES}
    trainer, (train, _, _), _, _ = stock.prepare(
        "SASRec",
        DATASET,
        bench.data_path,
        **sizes,
        train_batch_size=STOCK_BATCH,
        train_neg_sample_args=None,
        load_col={"inter": ["user_id", "item_id", "timestamp"]},
    )
    batches = iter(train)  # which shuffles all the rows, as stock does once an epoch

    def stock_epoch() -> float:
        return timed(lambda: trainer._train_epoch(islice(batches, STOCK_STEPS), 0)) * len(train) / STOCK_STEPS

    ours.trainer._train_epoch(list(islice(ours.batches, 2)), 0)  # the first steps are slow on both sides
    trainer._train_epoch(islice(batches, 1), 0)
    our_time, their_times = timed(ours.epoch), [stock_epoch() for _ in range(bench.repeats)]
    show("SASRecPlus, an epoch", "stock SASRec", [our_time] * bench.repeats, their_times)
    print(
        f"Ours is one whole epoch, timed once. Each of stock's is scaled from {STOCK_STEPS} of its {len(train):,} "
        f"steps of {STOCK_BATCH} prefixes. Both have {', '.join(f'{key}={value}' for key, value in sizes.items())}."
    )
