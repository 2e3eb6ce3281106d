"""Our speed on ml-1m, as ratios to peers on the same rows and cores."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy import sparse

import recbole_conf
from benchmarks import stock
from recbole_conf.calibration.calibrated import CalibratedScorer
from recbole_conf.calibration.rating_predictor import as_pairs
from recbole_conf.config.global_state import deterministic
from recbole_conf.data.events import Events
from recbole_conf.evaluator.catalogue import Subject
from recbole_conf.evaluator.evaluate import early_stopping, evaluate
from recbole_conf.evaluator.list_metrics import list_metrics, rank
from recbole_conf.runs.configure import resolve
from recbole_conf.runs.execute import prepare
from recbole_conf.task.on_split import OnSplit
from recbole_conf.trainer.models import Single
from recbole_conf.trainer.training import Training

DATASET = "ml-1m"


class Ours(Training):
    """A model that is ready to train."""

    def __init__(self, **values: Any) -> None:
        setup, plan = prepare(
            resolve([], {"use_gpu": False, "show_progress": False, "horizon": None} | values)
        )
        self.stage, self.split = plan.served, plan.served.task.split
        assert self.stage.valid and self.stage.test
        self.valid, self.test = self.stage.valid, self.stage.test
        super().__init__(setup, self.stage.data)
        self.model, self.stop = (
            Single(setup, self.dataset, self.module),
            early_stopping(self.valid, self.stage.data, setup.settings),
        )

    def tested(self) -> CalibratedScorer:
        return self.model.uncalibrated(self.stage.data.events, self.stage.task)

    def validate(self) -> float | None:
        return self.stop.score(self.model, self.stop.fold)

    def epoch(self) -> None:
        with deterministic(True):
            self.trainer._train_epoch(self.batches, 0)

    def trace(self) -> "Trace":
        trace = Trace()
        with deterministic(True):
            self.fit(lambda: trace.note(self.validate()), self.stop.greater_is_better(self.setup.settings))
        return trace


class Trace:
    """When each validation score was reached."""

    def __init__(self, loading: float = 0.0) -> None:
        self.loading = loading  # the seconds that came before
        self.start, self.points = time.perf_counter(), list[tuple[float, float]]()

    def note(self, score: Any) -> Any:
        self.points.append((time.perf_counter() - self.start, score))
        return score

    @property
    def best(self) -> float:
        return max(score for _, score in self.points)

    def time_to(self, target: float) -> float:
        return next((seconds for seconds, score in self.points if score >= target), np.inf)


@dataclass(frozen=True)
class Bench:
    data_path: Path
    repeats: int
    released: Path | None = None
    models: Sequence[str] = ()

    def ours(self, model: str, **values: Any) -> Ours:
        return Ours(model=model, dataset=DATASET, data_path=self.data_path, **values)

    def stock(self, model: str) -> Any:
        return stock.prepare(model, DATASET, self.data_path)

    def race(self, work: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]]) -> None:
        ours()  # compiles the kernels
        times = [[timed(run) for run in (ours, *peers.values())] for _ in range(self.repeats)]
        for place, name in enumerate(peers, start=1):
            show(work, name, [row[0] for row in times], [row[place] for row in times])


def timed(run: Callable[[], Any]) -> float:
    time.sleep(0.3)  # the last library's threads spin for a while
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def show(work: str, peer: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    print(
        f"{work}: ours {median(ours):.3g} s, {peer} {median(theirs):.3g} s; "
        f"{median(ratios):.3g} times as fast ({min(ratios):.3g} to {max(ratios):.3g}, n={len(ratios)})",
        flush=True,
    )


def matrix(part: Events, rated: bool = False) -> sparse.csr_matrix:
    values = part.ratings if rated else np.ones(len(part), np.float32)
    return sparse.csr_matrix((values, (part.users.astype(np.int32), part.items.astype(np.int32))), part.shape)


def implicit_bpr(**options: Any) -> Any:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    return BayesianPersonalizedRanking(64, num_threads=torch.get_num_threads(), random_state=0, **options)


def fit(bench: Bench) -> None:
    """Every time includes the validations by which it stops. Then the whole command, against stock's load and fit."""
    bench.ours("UAMF", epochs=2).trace()
    theirs = [_stock_fit(bench)] * bench.repeats  # it takes minutes, so one fit stands for all rounds
    rounds = [(bench.ours("UAMF").trace(), _implicit_fit(bench)) for _ in range(bench.repeats)]
    (ours, implicit), target = zip(*rounds, strict=True), theirs[0].best
    print(
        f"Best validation NDCG@10: ours {ours[0].best:.4f}, stock {target:.4f}, implicit {implicit[0].best:.4f}"
    )
    for peer, traces in (("stock BPR", theirs), ("implicit", implicit)):
        show(
            "Reach stock's best", peer, [t.time_to(target) for t in ours], [t.time_to(target) for t in traces]
        )
        show("Whole fit", peer, [t.points[-1][0] for t in ours], [t.points[-1][0] for t in traces])
    command = [sys.executable, str(Path(__file__).parents[1] / "run_recbole_conf.py"), "--model=UAMF"]
    command += [f"--dataset={DATASET}", f"--data_path={bench.data_path}"]
    whole = [timed(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in theirs]
    show("The whole command", "stock's load and fit", whole, [t.loading + t.points[-1][0] for t in theirs])


def _stock_fit(bench: Bench) -> Trace:
    trainer, (train, valid, _), _, loading = bench.stock("BPR")
    trace = Trace(loading)
    trainer.fit(train, valid, saved=False, verbose=False, callback_fn=lambda _, score: trace.note(score))
    return trace


def _implicit_fit(bench: Bench) -> Trace:
    """implicit's defaults, with our validation and RecBole's patience."""
    ours, peer = bench.ours("BPRMF", embedding_size=65), implicit_bpr(iterations=300)
    rows, backbone, trace = matrix(ours.split.train), ours.module.backbone, Trace()

    def validate(*_: Any) -> None:
        backbone.user_embedding.data = torch.from_numpy(peer.user_factors)
        backbone.item_embedding.data = torch.from_numpy(peer.item_factors)
        trace.note(ours.validate())
        if max(score for _, score in trace.points[-11:]) < trace.best:
            raise StopIteration

    try:
        peer.fit(rows, show_progress=False, callback=validate)
    except StopIteration:
        return trace
    return trace


def epoch(bench: Bench) -> None:
    ours, peer = bench.ours("UAMF"), implicit_bpr(iterations=10)
    rows = matrix(ours.split.train)

    def ten() -> None:
        for _ in range(10):
            ours.epoch()

    bench.race("Ten epochs", ten, {"implicit": lambda: peer.fit(rows, show_progress=False)})


def top(bench: Bench) -> None:
    ours, peer = bench.ours("UAMF", epochs=5), implicit_bpr(iterations=5)
    fold, rows = ours.test, matrix(ours.split.train)
    ours.trace()
    peer.fit(rows, show_progress=False)
    names = [name.lower() for name in ours.setup.settings.evaluation.metrics]
    hidden = (rows + matrix(ours.split.valid))[fold.users]
    trainer, (_, _, test), _, _ = bench.stock("BPR")
    bench.race(
        "Top 10 and six metrics",
        lambda: list_metrics(rank(ours.tested(), fold, 10, Subject.LISTS), fold, names, ours.setup.settings),
        {
            "implicit (lists alone)": lambda: peer.recommend(fold.users, hidden, N=10),
            "stock": lambda: trainer.evaluate(test, load_best_model=False),
        },
    )


def load(bench: Bench) -> None:
    ours = bench.ours("UAMF")
    rounds = [(timed(lambda: prepare(ours.setup)), bench.stock("BPR")) for _ in range(bench.repeats)]
    theirs = rounds[0][1][1][2].dataset.inter_feat
    test = Events(theirs["user_id"].numpy(), theirs["item_id"].numpy(), None, None, ours.split.test.shape)
    if not np.array_equal(test.pairs.keys, ours.split.test.pairs.keys):
        raise SystemExit("The splits differ.")
    show(
        "Load and split", "stock", [seconds for seconds, _ in rounds], [prepared[3] for _, prepared in rounds]
    )


def graphs(bench: Bench) -> None:
    """20 of an epoch's 394 steps, which all cost the same."""

    def race(model: str) -> None:
        ours, (trainer, (train, _, _), _, _) = bench.ours(model), bench.stock(model)
        our_batches, their_batches = list(islice(ours.batches, 20)), list(islice(train, 20))

        def our_steps() -> None:
            with deterministic(True):
                ours.trainer._train_epoch(our_batches, 0)

        bench.race(f"{model}, 20 steps", our_steps, {"stock": lambda: trainer._train_epoch(their_batches, 0)})

    for model in ("LightGCN", "NGCF"):
        race(model)


def ease(bench: Bench) -> None:
    """Its constructor is the whole fit."""
    ours, (trainer, (train, _, _), config, _) = bench.ours("EASE"), bench.stock("EASE")
    peers = {"stock": lambda: type(trainer.model)(config, train._dataset)}
    bench.race("EASE's fit", lambda: type(ours.module)(ours.dataset.config, ours.dataset), peers)
    everyone = {"user_id": torch.arange(1, ours.module.n_users)}
    scores = [
        model.full_sort_predict(everyone).view(-1, model.n_items) for model in (ours.module, trainer.model)
    ]
    lists = [one.topk(10).indices for one in scores]
    print(
        f"Scores differ by {(scores[0] - scores[1]).abs().max():.1g} at most, "
        f"and so do {(lists[0] != lists[1]).sum()} places of the top 10."
    )


def gibbs(bench: Bench) -> None:
    """200 sweeps at rank 20, of which 50 are burn-in."""
    import smurff

    split, errors = bench.ours("Biases").split, {}
    truth, mean = np.asarray(split.test.ratings), float(np.mean(np.asarray(split.train.ratings)))

    def by_us(sweeps: int = 200) -> float:
        ours = bench.ours("CBPMF", embedding_size=20, epochs=sweeps, eval_step=0)
        start = time.perf_counter()
        ours.trace()
        predictor: Any = ours.tested().ratings
        errors["ours"] = predictor.predict(*as_pairs(split.train, split.test)).raw.mean - truth
        return time.perf_counter() - start

    def by_smurff() -> None:
        threads, (train, test) = (
            torch.get_num_threads(),
            (matrix(p, True).tocoo() for p in (split.train, split.test)),
        )
        train.data, test.data = train.data - mean, test.data - mean
        session = smurff.TrainSession(["normal"] * 2, 20, threads, burnin=50, nsamples=150, seed=0, verbose=0)
        session.addTrainAndTest(train, test, smurff.AdaptiveNoise())
        errors["SMURFF"] = np.array([np.clip(p.pred_avg, 1 - mean, 5 - mean) - p.val for p in session.run()])

    by_us(2)
    ours, theirs = zip(*((by_us(), timed(by_smurff)) for _ in range(bench.repeats)), strict=True)
    show("CBPMF", "SMURFF", ours, theirs)
    print("Test RMSE: " + ", ".join(f"{name} {np.sqrt(np.mean(e**2)):.4f}" for name, e in errors.items()))


def probit(bench: Bench) -> None:
    """A sweep at CBPMFPlus's default rank, against myFM's ordered probit with both sides' implicit features.

    A sweep is timed after the first, so neither side's preparation counts. Ours is printed apart.
    """
    import myfm

    sweeps, ours = 5, bench.ours("CBPMFPlus")
    train, rank = ours.split.train, ours.dataset.config["embedding_size"]
    levels, (n_users, n_items) = np.unique(np.asarray(train.ratings), return_inverse=True)[1], train.shape

    def with_implicit_features(ids: np.ndarray, rated: sparse.csr_matrix) -> Any:
        """A row's own id, and what it rated over the root of their number, as in myFM's MovieLens examples."""
        shares = sparse.diags(np.maximum(rated.getnnz(axis=1), 1) ** -0.5) @ rated
        features = sparse.hstack([sparse.identity(rated.shape[0]), shares], format="csr", dtype=float)
        return myfm.RelationBlock(ids, features)

    blocks = [
        with_implicit_features(train.users, matrix(train)),
        with_implicit_features(train.items, matrix(train).T.tocsr()),
    ]

    def by_us() -> float:
        ours.epoch()
        start = time.perf_counter()
        for _ in range(sweeps):
            ours.epoch()
        return (time.perf_counter() - start) / sweeps

    def by_myfm() -> float:
        trace = Trace()
        myfm.MyFMOrderedProbit(rank=rank, random_seed=0).fit(
            None,
            levels,
            X_rel=blocks,
            n_iter=sweeps + 1,
            n_kept_samples=1,
            group_shapes=[n_users, n_items, n_items, n_users],
            callback=lambda *_: trace.note((False, None)),
        )
        return (trace.points[-1][0] - trace.points[0][0]) / sweeps

    our_times, their_times = zip(*((by_us(), by_myfm()) for _ in range(bench.repeats)), strict=True)
    show(f"CBPMFPlus, a sweep at rank {rank}", "myFM", our_times, their_times)
    preparation = timed(lambda: type(ours.trainer)(ours.dataset.config, ours.module))
    print(f"Our preparation, with the singular vectors: {preparation:.2g} s")


def after(bench: Bench) -> None:
    settings = {"data_path": bench.data_path, "use_gpu": False, "show_progress": False, "epochs": 10}
    for model in ("UAMF", "CPMF"):
        runs = [recbole_conf.run(model, DATASET, config_dict=settings) for _ in range(bench.repeats)]
        seconds = [run.result["seconds"]["calibrate"] + run.result["seconds"]["report"] for run in runs]
        print(
            f"{model}, calibration and report: {median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
        )
        recommender = runs[0].recommender
        assert isinstance(recommender.task, OnSplit)
        test = recommender.task.test_fold(recommender.data.users)
        evaluation = partial(evaluate, recommender.scorer, test, recommender.settings)
        bench.race(f"{model}, recommend for all", runs[0].recommend, {"its test evaluation": evaluation})
